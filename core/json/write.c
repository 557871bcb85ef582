#include "json/write.h"

#include "base/text.h"
#include "json/decimal.h"

#define NUMBER_ROOM (DECIMAL_MOST_SIZE + sizeof(uint64_t))

void json_write_member(struct buffer *out, const struct json_member *member)
{
    json_put_comma(out);
    buffer_putc(out, '"');
    json_put(out, member->key);
    buffer_puts(out, "\":");
    json_put(out, member->value);
}

void json_write_null(struct buffer *out, const char *key)
{
    json_write_raw(out, key, JSON_SPAN("null"));
}

void json_write_boolean(struct buffer *out, const char *key, bool value)
{
    json_write_raw(out, key, value ? JSON_SPAN("true") : JSON_SPAN("false"));
}

void json_put_integer(struct buffer *out, int64_t value)
{
    char *end = buffer_reserve(out, NUMBER_ROOM);
    if (end)
        out->size += (size_t)(decimal_put(end, value) - end);
}

void json_put_unsigned(struct buffer *out, uint64_t value)
{
    char *end = buffer_reserve(out, NUMBER_ROOM);
    if (end)
        out->size += (size_t)(decimal_put_unsigned(end, value) - end);
}

void json_write_integer_if(struct buffer *out, const char *key, bool is_known, int64_t value)
{
    if (is_known)
        json_write_integer(out, key, value);
    else
        json_write_null(out, key);
}

void json_write_real(struct buffer *out, const char *key, double value, int decimals)
{
    json_write_key(out, key);
    if (decimals == JSON_EXACT)
        text_put_double(out, value);
    else
        buffer_printf(out, "%.*f", decimals, value);
}

bool json_write_text(struct buffer *out, const char *key, const char *text)
{
    json_write_key(out, key);
    if (!text)
        buffer_puts(out, "null");
    return text && text_put_json(out, text, strlen(text));
}

void json_write_text_if_any(struct buffer *out, const char *key, const char *text)
{
    json_write_text(out, key, *text ? text : NULL);
}

void json_write_ranks(struct buffer *out, const char *key, struct ranks *ranks, size_t limit,
                      int except)
{
    const struct rank_range *ranges;
    size_t count = ranks_ranges(ranks, &ranges), listed = 0;
    json_begin_array(out, key);
    for (size_t i = 0; i < count && listed < limit; i++) {
        for (int rank = ranges[i].first; rank <= ranges[i].last && listed < limit; rank++) {
            if (rank != except)
                json_write_integer(out, NULL, rank);
            listed += rank != except;
        }
    }
    json_end_array(out);
    size_t more = ranks_count(ranks) - ranks_contain(ranks, except) - listed;
    if (more)
        buffer_printf(out, ",\"%s_more\":%zu", key, more);
}
