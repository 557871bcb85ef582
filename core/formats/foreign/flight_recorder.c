/* Reads the dumps of PyTorch's Flight Recorder, as JSON or as a pickle: an event an entry. */
#include <stdio.h>

#include "formats/foreign/pickle.h"
#include "formats/foreign/reader.h"

#define ENTRIES "entries"
#define FIRST_VIEW (1 << 20)
#define ENTRY_LIMIT (16 << 20)
#define NANOSECOND_DIGITS_OF_MILLISECOND 6

/* Members are listed in a string, as "[0, 1]". The job has at least the highest of them. */
static void take_group(struct facts *facts, struct json_span members)
{
    struct json_span member;
    for (struct json_walk walk = json_walk_array(members); json_next_element(&walk, &member);) {
        int64_t rank;
        if (json_integer(member, &rank) && rank < INT64_MAX)
            facts->size = MAX(facts->size, rank + 1);
    }
}

static void take_header(struct facts *facts, const struct json_member *member)
{
    if (!json_equals(member->key, "pg_config"))
        return;
    struct json_member group;
    for (struct json_walk walk = json_walk_object(member->value); json_next_member(&walk, &group);)
        take_group(facts, json_inside(json_find(group.value, "ranks")));
}

static void emit_entry(struct decoder *decoder, struct json_span entry)
{
    struct reader_event event = {.args = entry};
    struct json_member member;
    int64_t thread;
    for (struct json_walk walk = json_walk_object(entry); json_next_member(&walk, &member);) {
        struct json_span value = member.value;
        if (json_equals(member.key, "profiling_name") && json_is_string(value))
            event.name = value;
        else if (json_equals(member.key, "time_created_ns"))
            event.has_ts = json_scaled(value, 0, &event.ts);
        else if (json_equals(member.key, "duration_ms"))
            event.has_dur = json_scaled(value, NANOSECOND_DIGITS_OF_MILLISECOND, &event.dur);
        else if (json_equals(member.key, "thread_id") &&
                 (json_is_string(value) || json_integer(value, &thread)))
            event.tid = value;
    }
    decoder_emit(decoder, &event);
}

static void emit_json_entry(struct decoder *decoder, const struct json_event *entry)
{
    emit_entry(decoder, entry->text);
}

static const struct json_layout layout = {
    .array_key = ENTRIES,
    .header_marks = (const char *const[]){"pg_config", "pg_status", "comm_lib_version",
                                          "nccl_version", "nccl_comm_state", NULL},
    .event_marks = (const char *const[]){"collective_seq_id", "profiling_name", NULL},
    .event_keys = (const char *const[]){"collective_seq_id", "profiling_name", "record_id", NULL},
    .header = take_header,
    .late_facts = true,
    .event = emit_json_entry,
};

const struct reader flight_recorder_reader = {.format = FORMAT_FLIGHT_RECORDER, .layout = &layout};

struct pickle_pass {
    bool opened;
    struct pickle pickle;
    size_t size;
    uint32_t next_entry; /* a link in the pickle */
};

static bool mentions(const char *sample, size_t size, const char *word)
{
    return memmem(sample, size, word, strlen(word));
}

/* One that is named as PyTorch names them counts whatever it holds, so that its rank says why. */
static bool recognize_pickle(const char *name, const char *sample, size_t size, struct facts *facts)
{
    (void)facts;
    if (!pickle_starts(sample, size))
        return false;
    return strstr(name, "trace_rank_") || mentions(sample, size, "pg_config") ||
           (mentions(sample, size, ENTRIES) &&
            (mentions(sample, size, "version") || mentions(sample, size, "profiling_name")));
}

/* Gives the whole file, or more than a pickle may hold. */
static ssize_t view_all(struct input *input, const char **data)
{
    if (!input->compressed && input->file_size > PICKLE_SIZE_LIMIT)
        return PICKLE_SIZE_LIMIT + 1;
    for (size_t wanted = FIRST_VIEW;; wanted = MIN(wanted * 2, PICKLE_SIZE_LIMIT + 1)) {
        ssize_t size = input_view(input, 0, wanted, data);
        if (size < (ssize_t)wanted || size > PICKLE_SIZE_LIMIT)
            return size;
    }
}

/* Writes `value` into the scratch buffer, after what is there. */
static int render(struct decoder *decoder, const struct pickle *pickle,
                  const struct pickle_value *value, bool *replaced)
{
    if (value->expanded_size > ENTRY_LIMIT)
        return decoder_fail(decoder, "a value is past the size limit of %d MiB", ENTRY_LIMIT >> 20);
    *replaced = pickle_put_json(pickle, value, &decoder->scratch);
    return buffer_error(&decoder->scratch);
}

static int keep_header(struct decoder *decoder, const struct pickle *pickle,
                       const struct pickle_value *key, const struct pickle_value *value)
{
    struct buffer *text = &decoder->scratch;
    text->size = 0;
    buffer_putc(text, '{');
    pickle_put_key(pickle, key, text);
    bool replaced;
    int error = render(decoder, pickle, value, &replaced);

    struct json_member member;
    struct json_walk walk = json_walk_object(json_in_buffer(text));
    if (!error && json_next_member(&walk, &member)) {
        take_header(&decoder->facts, &member);
        decoder_keep_header(decoder, &member);
    }
    return error;
}

static int open_dump(struct decoder *decoder, struct pickle_pass *dump)
{
    struct pickle *pickle = &dump->pickle;
    const char *data = NULL;
    ssize_t size = view_all(&decoder->input, &data);
    if (size < 0)
        return (int)size;
    int error = pickle_read(pickle, data, (size_t)size);
    if (error == -EAGAIN) {
        snprintf(decoder->note, sizeof(decoder->note),
                 "the pickle has no end yet: still being written, or cut off");
        return STEP_DONE;
    }
    if (error)
        return error == -EINVAL ? decoder_fail(decoder, "%s", pickle->why) : error;
    if (pickle_root(pickle)->kind != PICKLE_DICTIONARY)
        return decoder_fail(decoder, "the pickle holds no dictionary, so it is no dump");

    for (uint32_t link = pickle_root(pickle)->items.first; link && !error;) {
        const struct pickle_value *key = pickle_next(pickle, &link);
        const struct pickle_value *value = pickle_next(pickle, &link);
        if (!pickle_is_string(pickle, key, ENTRIES))
            error = keep_header(decoder, pickle, key, value);
        else if (value->kind == PICKLE_LIST || value->kind == PICKLE_TUPLE)
            dump->next_entry = value->items.first;
        else
            error = decoder_fail(decoder, "the pickle's entries are not a list");
    }
    dump->opened = true;
    dump->size = (size_t)size;
    return error ? error : STEP_AGAIN;
}

static int step_pickle(struct decoder *decoder)
{
    struct pickle_pass *dump = decoder->state;
    if (!dump->opened)
        return open_dump(decoder, dump);

    /* The strings stay in the input's window, which may have moved since the last step. */
    ssize_t size = input_view(&decoder->input, 0, dump->size, &dump->pickle.data);
    if (size < (ssize_t)dump->size)
        return size < 0 ? (int)size : -ESTALE;

    for (size_t emitted = 0; dump->next_entry && emitted < decoder->step_size;) {
        const struct pickle_value *entry = pickle_next(&dump->pickle, &dump->next_entry);
        if (entry->kind != PICKLE_DICTIONARY) {
            decoder->skipped++;
            continue;
        }
        bool replaced = false;
        decoder->scratch.size = 0;
        int error = render(decoder, &dump->pickle, entry, &replaced);
        if (error)
            return error;
        decoder->repaired += replaced;
        emit_entry(decoder, json_in_buffer(&decoder->scratch));
        emitted += decoder->scratch.size;
    }
    decoder->complete = !dump->next_entry;
    return decoder->complete ? STEP_DONE : STEP_AGAIN;
}

static void release_pickle(void *state)
{
    struct pickle_pass *dump = state;
    pickle_free(&dump->pickle);
}

const struct reader flight_recorder_pickle_reader = {
    .format = FORMAT_FLIGHT_RECORDER,
    .recognize = recognize_pickle,
    .step = step_pickle,
    .state_size = sizeof(struct pickle_pass),
    .release = release_pickle,
};
