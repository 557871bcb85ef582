/*
 * Reads values out of valid JSON where it lies: no tree, no allocation and no doubles.
 *
 * Text that is not valid gives wrong answers, but is never read past its end.
 */
#pragma once

#include "base/buffer.h"

/* One value as it is written, so a string has its quotes. An absent value has size 0. */
struct json_span {
    const char *data;
    size_t size;
};

#define JSON_SPAN(literal) ((struct json_span){literal, sizeof(literal) - 1})

struct json_member {
    struct json_span key; /* without its quotes; escapes are left as they are */
    struct json_span value;
};

/* What is left of an object or an array. */
struct json_walk {
    const char *next;
    const char *end;
};

/*
 *     struct json_member member;
 *     for (struct json_walk walk = json_walk_object(line); json_next_member(&walk, &member);)
 *         if (json_equals(member.key, "ts"))
 *             ...
 *
 * A value of another kind, or an absent one, has no members and no elements.
 */
struct json_walk json_walk_object(struct json_span object);
bool json_next_member(struct json_walk *walk, struct json_member *member);
struct json_walk json_walk_array(struct json_span array);
bool json_next_element(struct json_walk *walk, struct json_span *element);

/* The value of the first member called `key`, or an absent one. */
struct json_span json_find(struct json_span object, const char *key);

/* The element at `index`, from 0, or an absent one. */
struct json_span json_element(struct json_span array, int64_t index);

/*
 * Reads a number, or a string that holds only a number, times ten to the power `scale`. It is exact
 * but for rounding to the nearest integer. False if it is no number or does not fit.
 */
bool json_scaled(struct json_span value, int scale, int64_t *number);

/* The same for a value that is written as a whole number. */
bool json_integer(struct json_span value, int64_t *number);

/* The value as a rank's number, or -1 if it is none. */
int json_rank(struct json_span value);

/* Appends the text of a string, with its escapes undone. False if the value is no string. */
bool json_unquote(struct json_span value, struct buffer *text);

/* The same for all or part of what lies between a string's quotes. */
void json_unescape(struct json_span inside, struct buffer *text);

static inline bool json_equals(struct json_span span, const char *text)
{
    return span.size == strlen(text) && !memcmp(span.data, text, span.size);
}

static inline bool json_starts(struct json_span span, const char *text)
{
    return span.size >= strlen(text) && !memcmp(span.data, text, strlen(text));
}

static inline bool json_is_string(struct json_span value)
{
    return value.size >= 2 && value.data[0] == '"';
}

/* A string without its quotes, and with its escapes as they are. Any other value is unchanged. */
static inline struct json_span json_inside(struct json_span value)
{
    return json_is_string(value) ? (struct json_span){value.data + 1, value.size - 2} : value;
}

/* Where `text` first occurs in the span, or NULL. */
static inline const char *json_search(struct json_span span, const char *text)
{
    return span.data ? memmem(span.data, span.size, text, strlen(text)) : NULL;
}

static inline bool json_is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline bool json_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline const char *json_skip_space(const char *text, const char *end)
{
    while (text < end && json_is_space(*text))
        text++;
    return text;
}

static inline struct json_span json_between(const char *start, const char *end)
{
    return (struct json_span){start, (size_t)(end - start)};
}

static inline struct json_span json_in_buffer(const struct buffer *buffer)
{
    return (struct json_span){buffer->data, buffer->size};
}

static inline void json_put(struct buffer *out, struct json_span span)
{
    buffer_append(out, span.data, span.size);
}
