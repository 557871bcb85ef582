#include "json/compact.h"

#include <ctype.h>

#include "base/text.h"

/*
 * No loop here looks for the end of the text: the zeros after it are invalid everywhere. Strings,
 * digits and white space are passed a block at a time.
 */
typedef signed char block __attribute__((vector_size(16)));

/* Every helper is inlined, so that the cursor stays in registers. */
#define INLINE static inline __attribute__((always_inline))

struct json_cursor {
    const char *in;
    char *out;
};

INLINE block block_load(const char *text)
{
    block bytes;
    memcpy(&bytes, text, sizeof(bytes));
    return bytes;
}

/* How many bytes come before the first for which a comparison held. */
INLINE size_t block_first(block matches)
{
#ifdef __SSE2__
    typedef char plain_block __attribute__((vector_size(16)));
    unsigned mask = (unsigned)__builtin_ia32_pmovmskb128((plain_block)matches);
    return (size_t)__builtin_ctz(mask | 1U << sizeof(block));
#else
    uint64_t half[2];
    memcpy(half, &matches, sizeof(half));
    if (half[0])
        return (size_t)__builtin_ctzll(half[0]) / 8;
    return half[1] ? 8 + (size_t)__builtin_ctzll(half[1]) / 8 : sizeof(block);
#endif
}

INLINE void copy(struct json_cursor *cursor, size_t size)
{
    memcpy(cursor->out, cursor->in, size);
    cursor->in += size;
    cursor->out += size;
}

/* Stores the whole block, and keeps what precedes the first stop. False if there was none. */
INLINE bool copy_until(struct json_cursor *cursor, block bytes, block stops)
{
    size_t count = block_first(stops);
    memcpy(cursor->out, &bytes, sizeof(bytes));
    cursor->in += count;
    cursor->out += count;
    return count < sizeof(block);
}

/* Returns the first byte after any white space. */
INLINE char skip_space(struct json_cursor *cursor)
{
    if (*cursor->in > ' ')
        return *cursor->in;
    if (cursor->in[0] == ' ' && cursor->in[1] > ' ')
        return *++cursor->in;
    for (size_t count = sizeof(block); count == sizeof(block); cursor->in += count) {
        block bytes = block_load(cursor->in);
        count =
            block_first(~((bytes == ' ') | (bytes == '\n') | (bytes == '\r') | (bytes == '\t')));
    }
    return *cursor->in;
}

/* The length of the escape or non-ASCII character at `text`, or 0 if it is neither. */
static size_t special_length(const char *text)
{
    if (*text & 0x80)
        return text_character_length(text, JSON_PADDING);
    if (*text != '\\' || !text[1])
        return 0;
    if (text[1] != 'u')
        return strchr("\"\\/bfnrt", text[1]) ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)text[i]))
            return 0;
    return 6;
}

INLINE bool copy_string(struct json_cursor *cursor)
{
    copy(cursor, 1);
    for (;;) {
        /* Bytes past ASCII are negative, so they stop it as control characters do. */
        block bytes = block_load(cursor->in);
        if (!copy_until(cursor, bytes, (bytes == '"') | (bytes == '\\') | (bytes < ' ')))
            continue;
        if (LIKELY(*cursor->in == '"'))
            break;
        size_t length = special_length(cursor->in);
        if (!length)
            return false;
        copy(cursor, length);
    }
    copy(cursor, 1);
    return true;
}

/* Copies a run of digits, of which there must be at least one. */
INLINE bool copy_digits(struct json_cursor *cursor)
{
    if (!json_is_digit(*cursor->in))
        return false;
    for (;;) {
        block bytes = block_load(cursor->in);
        if (copy_until(cursor, bytes, (bytes < '0') | (bytes > '9')))
            return true;
    }
}

INLINE bool copy_byte(struct json_cursor *cursor, char byte)
{
    if (*cursor->in != byte)
        return false;
    copy(cursor, 1);
    return true;
}

INLINE bool copy_number(struct json_cursor *cursor)
{
    copy_byte(cursor, '-');
    if (!copy_byte(cursor, '0') && !copy_digits(cursor))
        return false;
    if (copy_byte(cursor, '.') && !copy_digits(cursor))
        return false;
    if (LIKELY((*cursor->in | 0x20) != 'e'))
        return true;
    copy(cursor, 1);
    if (!copy_byte(cursor, '+'))
        copy_byte(cursor, '-');
    return copy_digits(cursor);
}

INLINE bool copy_word(struct json_cursor *cursor, const char *word)
{
    if (memcmp(cursor->in, word, strlen(word)))
        return false;
    copy(cursor, strlen(word));
    return true;
}

INLINE bool copy_scalar(struct json_cursor *cursor, char first)
{
    if (first == '"')
        return copy_string(cursor);
    if (first <= '9')
        return copy_number(cursor);
    return copy_word(cursor, "true") || copy_word(cursor, "false") || copy_word(cursor, "null");
}

/* Copies a key and its colon. */
INLINE bool copy_key(struct json_cursor *cursor)
{
    return skip_space(cursor) == '"' && copy_string(cursor) && skip_space(cursor) == ':' &&
           copy_byte(cursor, ':');
}

INLINE void note_listed_object(const struct json_cursor *cursor, struct json_object *object)
{
    object->lists_objects = true;
    if (!object->stray && cursor->out[-1] == ',' && cursor->out[-2] != '}')
        object->stray = cursor->in;
}

/* Copies the object or array at the cursor, which is a member's value. */
INLINE enum json_result copy_container(struct json_cursor *cursor, struct json_object *object)
{
    char outer[JSON_DEPTH_LIMIT - 1]; /* the closing bracket of each level around this one */
    size_t depth = 0;
    char closing = '}';
    for (;;) {
        char first = skip_space(cursor);
        if (first == '{' || first == '[') {
            if (depth == sizeof(outer))
                return JSON_TOO_DEEP;
            if (first == '{' && closing == ']')
                note_listed_object(cursor, object);
            outer[depth++] = closing;
            closing = first == '{' ? '}' : ']';
            copy(cursor, 1);
            if (skip_space(cursor) != closing) {
                if (closing == '}' && !copy_key(cursor))
                    return JSON_INVALID;
                continue;
            }
        } else if (!copy_scalar(cursor, first)) {
            return JSON_INVALID;
        }

        while (depth && skip_space(cursor) == closing) {
            copy(cursor, 1);
            closing = outer[--depth];
        }
        if (!depth)
            return JSON_WHOLE;
        if (!copy_byte(cursor, ',') || (closing == '}' && !copy_key(cursor)))
            return JSON_INVALID;
    }
}

INLINE enum json_result copy_member(struct json_cursor *cursor, struct json_object *object)
{
    const char *key = cursor->out + 1;
    if (!copy_key(cursor))
        return JSON_INVALID;
    const char *value = cursor->out;
    char first = skip_space(cursor);
    if (first == '{' || first == '[') {
        enum json_result result = copy_container(cursor, object);
        if (result != JSON_WHOLE)
            return result;
    } else if (!copy_scalar(cursor, first)) {
        return JSON_INVALID;
    }

    struct json_member *member = (void *)buffer_reserve(&object->members, sizeof(*member));
    if (!member) {
        object->text.failed = true;
        return JSON_INVALID;
    }
    member->key = json_between(key, value - strlen("\":"));
    member->value = json_between(value, cursor->out);
    object->members.size += sizeof(*member);
    return JSON_WHOLE;
}

INLINE enum json_result copy_object(struct json_cursor *cursor, struct json_object *object)
{
    if (!copy_byte(cursor, '{'))
        return JSON_INVALID;
    if (skip_space(cursor) != '}') {
        do {
            enum json_result result = copy_member(cursor, object);
            if (result != JSON_WHOLE)
                return result;
            skip_space(cursor);
        } while (copy_byte(cursor, ','));
    }
    return copy_byte(cursor, '}') ? JSON_WHOLE : JSON_INVALID;
}

enum json_result json_compact(struct json_object *object, const char *text, const char *end)
{
    object->text.size = object->members.size = 0;
    object->lists_objects = false;
    object->stray = NULL;
    object->stop = text;
    struct json_cursor cursor = {
        text, buffer_reserve(&object->text, (size_t)(end - text) + JSON_PADDING)};
    if (!cursor.out)
        return JSON_INVALID;

    enum json_result result = copy_object(&cursor, object);
    object->text.size = (size_t)(cursor.out - object->text.data);
    object->stop = cursor.in;
    return result == JSON_INVALID && cursor.in == end ? JSON_CUT : result;
}

enum json_result json_compact_buffer(struct json_object *object, struct buffer *text)
{
    char *end = buffer_reserve(text, JSON_PADDING);
    if (!end || text->failed) {
        object->text.failed = true;
        return JSON_INVALID;
    }
    memset(end, 0, JSON_PADDING);
    return json_compact(object, text->data, end);
}

void json_object_free(struct json_object *object)
{
    buffer_free(&object->text);
    buffer_free(&object->members);
}
