/* Reads what torch.profiler writes, and any other JSON in Chrome's Trace Event Format. */
#include "formats/foreign/reader.h"

#define MICROSECONDS_TO_NANOSECONDS 3 /* as a power of ten */

static void read_header(struct facts *facts, const struct json_member *member)
{
    int64_t number;
    if (json_equals(member->key, "baseTimeNanoseconds")) {
        json_scaled(member->value, 0, &facts->time_base);
    } else if (json_equals(member->key, "host_name")) {
        facts_take_text(facts->host, sizeof(facts->host), member->value);
    } else if (json_equals(member->key, "distributedInfo")) {
        struct json_span rank = json_find(member->value, "rank");
        if (json_scaled(rank, 0, &number))
            facts->rank = MAX(number, FACT_UNKNOWN);
        else if (rank.size && json_is_digit(*rank.data))
            facts->rank = INT64_MAX;
        facts_take_size(facts, json_find(member->value, "world_size"));
    }
}

static bool take_once(struct json_span *field, struct json_span value)
{
    if (field->size)
        return false;
    *field = value;
    return true;
}

static bool take_time(bool *has_time, int64_t *time, struct json_span value, int64_t base)
{
    int64_t relative;
    if (*has_time || !json_scaled(value, MICROSECONDS_TO_NANOSECONDS, &relative))
        return false;
    *has_time = !__builtin_add_overflow(base, relative, time);
    return *has_time;
}

/* Keeps a member beside the usual ones, with `opening` before its key. */
static void keep(struct decoder *decoder, const char *opening, const struct json_member *member)
{
    buffer_puts(&decoder->scratch, opening);
    json_put(&decoder->scratch,
             json_between(member->key.data, member->value.data + member->value.size));
}

/* False if a rank file gives the key a meaning that this member cannot have. */
static bool take_member(struct decoder *decoder, struct reader_event *event,
                        const struct json_member *member)
{
    struct json_span key = member->key, value = member->value;
    if (json_equals(key, "ts"))
        return take_time(&event->has_ts, &event->ts, value, decoder->facts.time_base);
    if (json_equals(key, "dur"))
        return take_time(&event->has_dur, &event->dur, value, 0);
    if (json_equals(key, "ph"))
        return json_is_string(value) && take_once(&event->ph, value);
    if (json_equals(key, "name"))
        return json_is_string(value) && take_once(&event->name, value);
    if (json_equals(key, "tid"))
        return take_once(&event->tid, value);
    if (json_equals(key, "cat"))
        return take_once(&event->cat, value);
    if (json_equals(key, "args"))
        return take_once(&event->args, value);
    if (json_equals(key, "rank"))
        return false;
    if (decoder->facts.pid <= 0 && json_equals(key, "pid"))
        json_integer(value, &decoder->facts.pid);
    keep(decoder, ",\"", member);
    return true;
}

static bool is_collective(struct json_span name)
{
    return json_starts(name, "\"gloo:") || json_starts(name, "\"nccl:");
}

static void read_event(struct decoder *decoder, const struct json_event *source)
{
    struct reader_event event = {0};
    decoder->scratch.size = 0;
    for (size_t i = 0; i < source->count; i++) {
        const struct json_member *member = &source->members[i];
        if (!take_member(decoder, &event, member)) {
            keep(decoder, ",\"source_", member);
            decoder->repaired += !json_equals(member->key, "rank");
        }
    }
    decoder->facts.has_collectives |= is_collective(event.name);
    event.others = json_in_buffer(&decoder->scratch);
    decoder_emit(decoder, &event);
}

static const struct json_layout layout = {
    .array_key = "traceEvents",
    .bare = true,
    .header_marks = (const char *const[]){"traceEvents", "schemaVersion", "deviceProperties",
                                          "distributedInfo", "displayTimeUnit", NULL},
    .event_marks = (const char *const[]){"ph", NULL},
    .event_keys = (const char *const[]){"ph", "ts", NULL},
    .header = read_header,
    .late_facts = true,
    .event = read_event,
};

const struct reader kineto_reader = {.format = FORMAT_KINETO, .layout = &layout};
