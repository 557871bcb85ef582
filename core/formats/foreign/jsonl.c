/* Reads JSON Lines: whatever program prints one JSON object a line. */
#include "formats/foreign/bounds.h"
#include "formats/foreign/names.h"
#include "formats/foreign/scanner.h"
#include "json/mend.h"

struct position {
    uint64_t offset; /* of the first line not yet taken */
    size_t wanted;   /* the size of the next view, when a usual one held no whole line */
};

/* Whether the line at `text` looks like an object and has its newline. Moves on to the next. */
static bool pass_object_line(const char **text, const char *end)
{
    const char *first = *text, *last = memchr(first, '\n', (size_t)(end - first));
    *text = last ? json_skip_space(last, end) : end;
    while (last && last > first && json_is_space(*last))
        last--;
    return last && *first == '{' && *last == '}';
}

static bool may_have_rank(const char *name)
{
    return name_ends_with(name, ".json") ? name_rank(name, FORMAT_JSONL) != NAME_NO_RANK
                                         : strpbrk(name, "0123456789") != NULL;
}

static bool recognize(const char *name, const char *sample, size_t size, struct facts *facts)
{
    (void)facts;
    const char *end = sample + size;
    const char *text = json_skip_space(scanner_skip_mark(sample, end), end);
    bool named = name_ends_with(name, ".jsonl") || name_ends_with(name, ".ndjson");
    if (named && (text == end || *text == '{'))
        return true;

    /* One line alone is as likely to be a program's settings, unless the name has a rank. */
    if (*text != '[' && pass_object_line(&text, end))
        return named || (text < end ? *text == '{' : may_have_rank(name));
    while (named && text < end)
        if (pass_object_line(&text, end))
            return true;
    return false;
}

static struct json_span find_string(const struct json_event *object, const char *key)
{
    struct json_span value = json_event_find(object, key);
    return json_is_string(value) ? value : (struct json_span){0};
}

static void emit_object(struct decoder *decoder, const struct json_event *object)
{
    struct event event = {
        .tid = json_event_find(object, "tid"),
        .name = find_string(object, "name"),
        .cat = find_string(object, "cat"),
        .args = object->text,
    };
    struct json_span phase = find_string(object, "ph");
    if (phase.size == strlen("\"X\""))
        event.ph = phase;
    event.has_ts =
        json_integer(json_event_find(object, "ts"), &event.ts) && event.ts >= EARLIEST_TIME;
    event.has_dur = event.has_ts && json_integer(json_event_find(object, "dur"), &event.dur);
    decoder_emit(decoder, &event);
}

/* Parses a copy, so that a line that breaks off cannot run on into the next. */
static enum json_result take_line(struct decoder *decoder, struct json_object *object,
                                  struct json_span text, uint64_t offset)
{
    struct buffer *line = &decoder->scratch;
    line->size = 0;
    json_put(line, text);
    enum json_result result = json_compact_buffer(object, line);
    struct json_mender mender = {.next = line->data, .end = line->data + line->size};
    if (result == JSON_TOO_DEEP || object->text.failed)
        return result;
    if (result != JSON_WHOLE || json_skip_space(object->stop, mender.end) != mender.end)
        result = json_mend_object(&mender, object);

    if (result == JSON_WHOLE && json_skip_space(object->stop, mender.end) == mender.end) {
        struct json_event event = scanner_event(object);
        emit_object(decoder, &event);
        decoder->repaired += mender.repaired;
    } else if (result != JSON_TOO_DEEP) {
        decoder_skip(decoder, offset);
    }
    return result;
}

/* Takes the whole lines, and returns how many bytes they have, or a negative errno. */
static ssize_t take_lines(struct decoder *decoder, const char *start, const char *end)
{
    const struct position *position = decoder->state;
    struct json_object object = {0};
    const char *line = start, *newline;
    int error = 0;
    for (; !error && (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        /* Files joined by cat have a byte order mark at the start of each. */
        const char *first = json_skip_space(scanner_skip_mark(line, newline), newline);
        uint64_t offset = position->offset + (uint64_t)(line - start);
        if (first < newline &&
            take_line(decoder, &object, json_between(first, newline), offset) == JSON_TOO_DEEP)
            error = scanner_fail_depth(decoder, offset);
    }
    if (object.text.failed)
        error = -ENOMEM;
    json_object_free(&object);
    return error ? error : line - start;
}

/* Says why the text after the last newline is not shown, where that can be told. */
static const char *explain_rest(const char *rest, const char *end)
{
    if (json_search(json_between(rest, end), "}\r{"))
        return "its lines end with CR alone, and must end with LF or CRLF";
    if (rest < end && end[-1] == '}')
        return "its last line has no newline yet, and is left out until it has";
    return NULL;
}

static int step(struct decoder *decoder)
{
    struct position *position = decoder->state;
    const char *text;
    size_t wanted = MAX(position->wanted, decoder->step_size);
    ssize_t size = input_view(&decoder->input, position->offset, wanted, &text);
    ssize_t taken = size < 0 ? size : take_lines(decoder, text, text + size);
    if (taken < 0)
        return (int)taken;
    position->offset += (uint64_t)taken;
    position->wanted = 0;

    if ((size_t)size < wanted) {
        const char *end = text + size;
        decoder->complete = position->offset > 0 && json_skip_space(text + taken, end) == end;
        decoder->why_unfinished = explain_rest(text + taken, end);
        return STEP_DONE;
    }
    if (!taken) {
        if (wanted >= EVENT_LIMIT)
            return scanner_fail_size(decoder, position->offset);
        position->wanted = MIN(2 * wanted, EVENT_LIMIT);
    }
    return STEP_AGAIN;
}

static uint64_t next_offset(const void *state)
{
    return ((const struct position *)state)->offset;
}

const struct reader jsonl_reader = {
    .format = FORMAT_JSONL,
    .recognize = recognize,
    .step = step,
    .position = next_offset,
    .state_size = sizeof(struct position),
};
