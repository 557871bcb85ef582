#include "formats/foreign/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define LINE_FRAME 192 /* more than a line's own keys and numbers take */
#define DIGITS_LIMIT 20

static inline char *put(char *out, struct json_span text)
{
    return mempcpy(out, text.data, text.size);
}

static inline char *put_member(char *out, struct json_span key, struct json_span value)
{
    return value.size ? put(put(out, key), value) : out;
}

/* Writes up to DIGITS_LIMIT bytes past the number. */
static inline char *put_integer(char *out, int64_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    char digits[2 * DIGITS_LIMIT];
    char *end = digits + DIGITS_LIMIT, *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        start -= 2;
        memcpy(start, &pairs[rest % 100 * 2], 2);
        rest /= 100;
    } while (rest);
    start += *start == '0';
    if (number < 0)
        *out++ = '-';
    memcpy(out, start, DIGITS_LIMIT);
    return out + (end - start);
}

void decoder_emit(struct decoder *decoder, const struct event *event)
{
    size_t most = LINE_FRAME + event->tid.size + event->ph.size + event->name.size +
                  event->cat.size + event->args.size + event->others.size;
    char *start = buffer_reserve(&decoder->lines, most), *out = start;
    if (!start)
        return;

    if (event->has_ts) {
        out = put_integer(put(out, JSON_SPAN("{\"ts\":")), event->ts);
        out = put(out, JSON_SPAN(",\"rank\":"));
        if (!decoder->first_time)
            decoder->first_time = event->ts;
        decoder->last_time = event->ts;
    } else {
        out = put(out, JSON_SPAN("{\"rank\":"));
    }
    out = put_integer(out, decoder->rank);
    out = put_member(out, JSON_SPAN(",\"tid\":"), event->tid);
    out = put_member(out, JSON_SPAN(",\"ph\":"), event->ph.size ? event->ph : JSON_SPAN("\"i\""));
    out = put(out, JSON_SPAN(",\"name\":"));
    out = put(out, event->name.size ? event->name : JSON_SPAN("\"\""));
    out = put_member(out, JSON_SPAN(",\"cat\":"), event->cat);
    if (event->has_dur)
        out = put_integer(put(out, JSON_SPAN(",\"dur\":")), event->dur);
    out = put_member(out, JSON_SPAN(""), event->others);
    out = put_member(out, JSON_SPAN(",\"args\":"), event->args);
    out = put(out, JSON_SPAN("}\n"));

    decoder->lines.size += (size_t)(out - start);
    if (!decoder->events++)
        decoder->first_base = decoder->facts.time_base;
}

void decoder_keep_header(struct decoder *decoder, const struct json_member *member)
{
    struct buffer *header = decoder->header;
    if (!header)
        return;
    buffer_puts(header, header->size ? ",\"" : "\"");
    json_put(header, member->key);
    buffer_puts(header, "\":");
    json_put(header, member->value);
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
