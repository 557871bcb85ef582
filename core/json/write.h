/*
 * Writes JSON, with no white space, at the end of a buffer.
 *
 *     json_begin_object(out, NULL);
 *     json_write_integer(out, "rank", 3);
 *     json_end_object(out);
 *
 * Each call takes the member's key, which must need no escaping, or NULL for an element of an array
 * or a whole document. There is no state: the byte before tells whether a comma is due.
 */
#pragma once

#include "base/ranks.h"
#include "json/walk.h"

/* These append a number alone. */
void json_put_integer(struct buffer *out, int64_t value);
void json_put_unsigned(struct buffer *out, uint64_t value);

/* Appends a comma, if one is due. */
static inline void json_put_comma(struct buffer *out)
{
    char last = (char)(out->size ? out->data[out->size - 1] : '\n');
    if (last != '{' && last != '[' && last != ':' && last != '\n')
        buffer_putc(out, ',');
}

/* Starts a value, which the caller appends. It is inline so that a key is copied as a constant. */
static ALWAYS_INLINE void json_write_key(struct buffer *out, const char *key)
{
    json_put_comma(out);
    size_t size = key ? strlen(key) : 0;
    char *end = key ? buffer_reserve(out, size + strlen("\"\":")) : NULL;
    if (end) {
        *end = '"';
        end = mempcpy(end + 1, key, size);
        end[0] = '"';
        end[1] = ':';
        out->size += size + strlen("\"\":");
    }
}

/* `value` is JSON already. */
static ALWAYS_INLINE void json_write_raw(struct buffer *out, const char *key,
                                         struct json_span value)
{
    json_write_key(out, key);
    json_put(out, value);
}

static ALWAYS_INLINE void json_write_integer(struct buffer *out, const char *key, int64_t value)
{
    json_write_key(out, key);
    json_put_integer(out, value);
}

static ALWAYS_INLINE void json_write_unsigned(struct buffer *out, const char *key, uint64_t value)
{
    json_write_key(out, key);
    json_put_unsigned(out, value);
}

static ALWAYS_INLINE void json_begin_object(struct buffer *out, const char *key)
{
    json_write_raw(out, key, JSON_SPAN("{"));
}

static inline void json_end_object(struct buffer *out)
{
    buffer_putc(out, '}');
}

static inline void json_begin_array(struct buffer *out, const char *key)
{
    json_write_raw(out, key, JSON_SPAN("["));
}

static inline void json_end_array(struct buffer *out)
{
    buffer_putc(out, ']');
}

/* Ends the outermost object, and its line. */
static inline void json_end_document(struct buffer *out)
{
    buffer_puts(out, "}\n");
}

void json_write_member(struct buffer *out, const struct json_member *member);
void json_write_null(struct buffer *out, const char *key);
void json_write_boolean(struct buffer *out, const char *key, bool value);

/* Null unless it is known. */
void json_write_integer_if(struct buffer *out, const char *key, bool is_known, int64_t value);

/* A finite value with that many decimals; or, with JSON_EXACT, any as text_put_double writes it. */
#define JSON_EXACT (-1)
void json_write_real(struct buffer *out, const char *key, double value, int decimals);

/* Any bytes, as a string. NULL is null. Returns true if invalid UTF-8 had to become U+FFFD. */
bool json_write_text(struct buffer *out, const char *key, const char *text);

/* The same, but that empty text is null too. */
void json_write_text_if_any(struct buffer *out, const char *key, const char *text);

/*
 * An array of the lowest `limit` ranks other than `except`; then, as KEY_more, how many are left.
 */
void json_write_ranks(struct buffer *out, const char *key, struct ranks *ranks, size_t limit,
                      int except);
