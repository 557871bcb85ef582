/*
 * A growing array of bytes, or of any one kind of struct.
 *
 * A zeroed buffer is empty. If memory runs out, `failed` is set and stays set, so a caller appends
 * freely and asks buffer_error once at the end.
 */
#pragma once

#include <errno.h>
#include <string.h>

#include "base/common.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))

void buffer_free(struct buffer *buffer);
char *buffer_grow(struct buffer *buffer, size_t extra);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* The contents with a NUL after them, which `size` does not count. Empty if memory ran out. */
const char *buffer_string(struct buffer *buffer);

/* Returns room for `extra` bytes at the end, or NULL. The caller adds what it used to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (LIKELY(extra < buffer->capacity - buffer->size))
        return buffer->data + buffer->size;
    return buffer_grow(buffer, extra);
}

/* Returns whether it has added anything. Most callers leave that to buffer_error. */
static inline bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *end = size ? buffer_reserve(buffer, size) : NULL;
    if (end) {
        memcpy(end, data, size);
        buffer->size += size;
    }
    return end;
}

static inline void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_putc(struct buffer *buffer, char byte)
{
    buffer_append(buffer, &byte, 1);
}

static inline int buffer_error(const struct buffer *buffer)
{
    return buffer->failed ? -ENOMEM : 0;
}
