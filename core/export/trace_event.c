#include "export/trace_event.h"

#define NANOSECONDS_PER_MICROSECOND 1000

/* Larger args are joined with no search for repeated keys, of which JSON readers take the last. */
#define SEARCHED_ARGS_LIMIT 4096

void trace_event_put_json(struct buffer *out, const char *before, struct json_span value)
{
    buffer_puts(out, before);
    json_put(out, value);
}

/* By hand, since printf would be most of an export's time. */
static void put_digits(struct buffer *out, uint64_t number, size_t least)
{
    char digits[sizeof("18446744073709551615")];
    size_t count = 0;
    for (; number || count < least; number /= 10)
        digits[sizeof(digits) - ++count] = (char)('0' + number % 10);
    buffer_append(out, digits + sizeof(digits) - count, count);
}

void trace_event_put_number(struct buffer *out, const char *before, uint64_t number)
{
    buffer_puts(out, before);
    put_digits(out, number, 1);
}

void trace_event_put_time(struct buffer *out, const char *before, int64_t from, int64_t to)
{
    uint64_t time = (uint64_t)MAX(from, to) - (uint64_t)MIN(from, to);
    buffer_puts(out, before);
    trace_event_put_number(out, to < from ? "-" : "", time / NANOSECONDS_PER_MICROSECOND);
    if (time % NANOSECONDS_PER_MICROSECOND) {
        buffer_putc(out, '.');
        put_digits(out, time % NANOSECONDS_PER_MICROSECOND, 3);
    }
}

void trace_event_put_member(struct buffer *out, const struct json_member *member)
{
    trace_event_put_json(out, ",\"", member->key);
    trace_event_put_json(out, "\":", member->value);
}

/* Members are written with a comma before each. This makes the first, at `start`, a brace. */
static void close_object(struct buffer *out, size_t start)
{
    if (out->size > start)
        out->data[start] = '{';
    buffer_puts(out, out->size > start ? "}" : "{}");
}

static bool has_member(struct json_span object, struct json_span key)
{
    struct json_member member;
    for (struct json_walk walk = json_walk_object(object); json_next_member(&walk, &member);)
        if (member.key.size == key.size && !memcmp(member.key.data, key.data, key.size))
            return true;
    return false;
}

void trace_event_put_args(struct buffer *out, struct json_span earlier, struct json_span later)
{
    buffer_puts(out, ",\"args\":");
    if (earlier.size && earlier.data[0] == '{' && !later.size) {
        json_put(out, earlier);
        return;
    }
    size_t start = out->size;
    struct json_member member;
    for (struct json_walk walk = json_walk_object(earlier); json_next_member(&walk, &member);)
        if (later.size > SEARCHED_ARGS_LIMIT || !has_member(later, member.key))
            trace_event_put_member(out, &member);
    for (struct json_walk walk = json_walk_object(later); json_next_member(&walk, &member);)
        trace_event_put_member(out, &member);
    close_object(out, start);
}

void trace_event_put_restored(struct buffer *out, const struct line *line, int64_t base)
{
    size_t start = out->size;
    struct json_member member;
    for (struct json_walk walk = json_walk_object(line->text); json_next_member(&walk, &member);) {
        if (line->has_ts && json_equals(member.key, "ts"))
            trace_event_put_time(out, ",\"ts\":", base, line->ts);
        else if (line->has_dur && json_equals(member.key, "dur"))
            trace_event_put_time(out, ",\"dur\":", 0, line->dur);
        else if (!json_equals(member.key, "rank"))
            trace_event_put_member(out, &member);
    }
    close_object(out, start);
}
