#include "formats/foreign/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "json/decimal.h"
#include "json/write.h"

#define LINE_FRAME 192 /* more than a line's own keys and numbers take */

extern const struct reader kineto_reader;
extern const struct reader execution_trace_reader;
extern const struct reader param_reader;
extern const struct reader flight_recorder_reader;
extern const struct reader flight_recorder_pickle_reader;
extern const struct reader parsec_reader;
extern const struct reader jsonl_reader;

const struct reader *const readers[] = {
    &kineto_reader,
    &execution_trace_reader,
    &param_reader,
    &flight_recorder_reader,
    &flight_recorder_pickle_reader,
    &parsec_reader,
    &jsonl_reader,
    NULL,
};

static inline char *put(char *out, struct json_span text)
{
    return mempcpy(out, text.data, text.size);
}

static inline char *put_member(char *out, struct json_span key, struct json_span value)
{
    return value.size ? put(put(out, key), value) : out;
}

void decoder_emit(struct decoder *decoder, const struct reader_event *event)
{
    size_t most = LINE_FRAME + event->tid.size + event->ph.size + event->name.size +
                  event->cat.size + event->args.size + event->others.size;
    char *start = buffer_reserve(&decoder->lines, most), *out = start;
    if (!start)
        return;

    if (event->has_ts) {
        out = decimal_put(put(out, JSON_SPAN("{\"ts\":")), event->ts);
        out = put(out, JSON_SPAN(",\"rank\":"));
        if (!decoder->first_time)
            decoder->first_time = event->ts;
        decoder->last_time = event->ts;
    } else {
        out = put(out, JSON_SPAN("{\"rank\":"));
    }
    out = decimal_put(out, decoder->rank);
    out = put_member(out, JSON_SPAN(",\"tid\":"), event->tid);
    out = put_member(out, JSON_SPAN(",\"ph\":"), event->ph.size ? event->ph : JSON_SPAN("\"i\""));
    out = put(out, JSON_SPAN(",\"name\":"));
    out = put(out, event->name.size ? event->name : JSON_SPAN("\"\""));
    out = put_member(out, JSON_SPAN(",\"cat\":"), event->cat);
    if (event->has_dur)
        out = decimal_put(put(out, JSON_SPAN(",\"dur\":")), event->dur);
    out = put_member(out, JSON_SPAN(""), event->others);
    out = put_member(out, JSON_SPAN(",\"args\":"), event->args);
    out = put(out, JSON_SPAN("}\n"));

    decoder->lines.size += (size_t)(out - start);
    if (!decoder->events++)
        decoder->first_base = decoder->facts.time_base;
}

void decoder_keep_header(struct decoder *decoder, const struct json_member *member)
{
    if (decoder->header)
        json_write_member(decoder->header, member);
}

void decoder_skip(struct decoder *decoder, uint64_t offset)
{
    if (!decoder->skipped++)
        snprintf(decoder->note, sizeof(decoder->note),
                 "the first text that was skipped is at byte %" PRIu64, offset);
}

int decoder_fail(struct decoder *decoder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(decoder->note, sizeof(decoder->note), format, arguments);
    va_end(arguments);
    decoder->damaged = true;
    return -EBADMSG;
}

void facts_take_text(char *text, size_t size, struct json_span value)
{
    struct buffer unquoted = {0};
    if (json_unquote(value, &unquoted))
        snprintf(text, size, "%s", buffer_string(&unquoted));
    buffer_free(&unquoted);
}

void facts_take_size(struct facts *facts, struct json_span value)
{
    int64_t size;
    if (json_scaled(value, 0, &size) && size <= RANK_LIMIT)
        facts->size = MAX(facts->size, size);
}
