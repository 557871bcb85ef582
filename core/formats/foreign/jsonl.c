/*
 * Reads JSON Lines: whatever program prints one JSON object a line.
 *
 * A record ends at its closing brace, and what follows that is read as another line would be. So a
 * last record needs no newline, and no later text can take it back.
 */
#include "formats/foreign/bounds.h"
#include "formats/foreign/names.h"
#include "formats/foreign/scanner.h"
#include "json/mend.h"

struct jsonl_position {
    uint64_t offset; /* of the first text not yet taken */
    size_t wanted;   /* the size of the next view, when a usual one held no whole record */
};

/* Reads the record at the mender's place. Its text has JSON_PADDING zeros after it. */
static enum json_result read_record(struct json_mender *mender, struct json_object *object)
{
    enum json_result result =
        *mender->next == '{' ? json_compact(object, mender->next, mender->end) : JSON_INVALID;
    if (result == JSON_WHOLE || result == JSON_TOO_DEEP || object->text.failed)
        return result;
    return json_mend_object(mender, object);
}

static bool is_whole_record(const char *text, const char *end)
{
    struct json_object object = {0};
    struct json_mender mender = {.next = text, .end = end, .unfinished = true};
    bool is_whole = read_record(&mender, &object) == JSON_WHOLE;
    json_object_free(&object);
    return is_whole;
}

/* Whether the line at `text` looks like an object. Moves on to the next. */
static bool pass_object_line(const char **text, const char *end)
{
    const char *first = *text, *last = memchr(first, '\n', (size_t)(end - first));
    *text = last ? json_skip_space(last, end) : end;
    if (!last)
        return is_whole_record(first, end);
    while (last > first && json_is_space(*last))
        last--;
    return *first == '{' && *last == '}';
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

static void emit_object(struct decoder *decoder, const struct json_event *object)
{
    struct reader_event event = {
        .tid = json_event_find(object, "tid"),
        .name = json_event_string(object, "name"),
        .cat = json_event_string(object, "cat"),
        .args = object->text,
    };
    struct json_span phase = json_event_string(object, "ph");
    if (phase.size == strlen("\"X\""))
        event.ph = phase;
    event.has_ts =
        json_scaled(json_event_find(object, "ts"), 0, &event.ts) && event.ts >= EARLIEST_TIME;
    event.has_dur = event.has_ts && json_scaled(json_event_find(object, "dur"), 0, &event.dur);
    decoder_emit(decoder, &event);
}

/* Files joined by cat have a byte order mark at the start of each. */
static const char *skip_to_record(const char *text, const char *end)
{
    return json_skip_space(scanner_skip_mark(json_skip_space(text, end), end), end);
}

/*
 * Takes the records of the line at `offset`, and returns how many of its bytes are done with, or a
 * negative errno. It parses a copy, so that a line that breaks off cannot run on into the next.
 */
static ssize_t take_line(struct decoder *decoder, struct json_object *object, struct json_span text,
                         uint64_t offset, bool has_newline)
{
    struct buffer *line = &decoder->scratch;
    line->size = 0;
    if (!buffer_reserve(line, text.size + JSON_PADDING))
        return -ENOMEM;
    json_put(line, text);
    memset(line->data + line->size, 0, JSON_PADDING);

    const char *next = line->data, *end = next + line->size;
    for (const char *record; (record = skip_to_record(next, end)) < end; next = object->stop) {
        struct json_mender mender = {.next = record, .end = end, .unfinished = !has_newline};
        enum json_result result = read_record(&mender, object);
        uint64_t place = offset + (uint64_t)(next - line->data);
        if (object->text.failed)
            return -ENOMEM;
        if (result == JSON_TOO_DEEP)
            return scanner_fail_depth(decoder, place);
        if (result != JSON_WHOLE && has_newline)
            decoder_skip(decoder, place);
        if (result != JSON_WHOLE)
            break;
        struct json_event event = scanner_event(object);
        emit_object(decoder, &event);
        decoder->repaired += mender.repaired;
    }
    return has_newline ? (ssize_t)text.size + 1 : next - line->data;
}

/* Takes the whole records, and returns how many bytes are done with, or a negative errno. */
static ssize_t take_lines(struct decoder *decoder, const char *start, const char *end)
{
    const struct jsonl_position *position = decoder->state;
    struct json_object object = {0};
    const char *line = start, *newline;
    ssize_t taken;
    do {
        newline = memchr(line, '\n', (size_t)(end - line));
        taken = take_line(decoder, &object, json_between(line, newline ?: end),
                          position->offset + (uint64_t)(line - start), newline);
        line += MAX(taken, 0);
    } while (newline && taken >= 0);
    json_object_free(&object);
    return taken < 0 ? taken : line - start;
}

static int step(struct decoder *decoder)
{
    struct jsonl_position *position = decoder->state;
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
        bool is_cut = json_skip_space(text + taken, end) < end;
        decoder->complete = position->offset > 0 && !is_cut;
        decoder->why_unfinished = is_cut ? "its last line is not a whole JSON object yet" : NULL;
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
    return ((const struct jsonl_position *)state)->offset;
}

const struct reader jsonl_reader = {
    .format = FORMAT_JSONL,
    .recognize = recognize,
    .step = step,
    .position = next_offset,
    .state_size = sizeof(struct jsonl_position),
};
