#include "json/walk.h"

#include <ctype.h>

#define EXPONENT_LIMIT 100000000 /* more than a number has digits */
#define REPLACEMENT_CHARACTER 0xfffd

static const char *skip_string(const char *text, const char *end)
{
    for (text++; text < end; text++) {
        if (*text == '"')
            return text + 1;
        if (*text == '\\' && end - text > 1)
            text++;
    }
    return end;
}

static const char *skip_container(const char *text, const char *end)
{
    for (size_t depth = 0; text < end;) {
        char byte = *text;
        text = byte == '"' ? skip_string(text, end) : text + 1;
        if (byte == '{' || byte == '[')
            depth++;
        else if ((byte == '}' || byte == ']') && --depth == 0)
            break;
    }
    return text;
}

static const char *skip_value(const char *text, const char *end)
{
    if (*text == '"')
        return skip_string(text, end);
    if (*text == '{' || *text == '[')
        return skip_container(text, end);
    while (text < end && *text != ',' && *text != '}' && *text != ']' && !json_is_space(*text))
        text++;
    return text;
}

static struct json_walk walk_into(struct json_span value, char opening)
{
    if (!value.size)
        return (struct json_walk){0};
    const char *end = value.data + value.size;
    const char *start = json_skip_space(value.data, end);
    return (struct json_walk){start < end && *start == opening ? start + 1 : end, end};
}

/* Takes the next value, which may come after one `separator`. */
static bool take_value(struct json_walk *walk, char separator, struct json_span *value)
{
    const char *start = json_skip_space(walk->next, walk->end);
    if (start != walk->end && *start == separator)
        start = json_skip_space(start + 1, walk->end);
    if (start == walk->end)
        return false;
    walk->next = skip_value(start, walk->end);
    *value = json_between(start, walk->next);
    return value->size > 0;
}

struct json_walk json_walk_object(struct json_span object)
{
    return walk_into(object, '{');
}

struct json_walk json_walk_array(struct json_span array)
{
    return walk_into(array, '[');
}

bool json_next_member(struct json_walk *walk, struct json_member *member)
{
    struct json_span key;
    if (!take_value(walk, ',', &key) || !json_is_string(key))
        return false;
    member->key = (struct json_span){key.data + 1, key.size - 2};
    return take_value(walk, ':', &member->value);
}

bool json_next_element(struct json_walk *walk, struct json_span *element)
{
    return take_value(walk, ',', element);
}

struct json_span json_find(struct json_span object, const char *key)
{
    struct json_member member;
    for (struct json_walk walk = json_walk_object(object); json_next_member(&walk, &member);)
        if (json_equals(member.key, key))
            return member.value;
    return (struct json_span){0};
}

struct json_span json_element(struct json_span array, int64_t index)
{
    struct json_span value;
    for (struct json_walk walk = json_walk_array(array); json_next_element(&walk, &value);)
        if (index-- == 0)
            return value;
    return (struct json_span){0};
}

/* A number as it is written: the digits on each side of its point, and its exponent. */
struct decimal {
    bool negative;
    struct json_span whole;
    struct json_span fraction;
    int64_t exponent;
};

static struct json_span take_digits(const char **text, const char *end)
{
    const char *start = *text, *next = start;
    while (next < end && json_is_digit(*next))
        next++;
    *text = next;
    return json_between(start, next);
}

static bool take_byte(const char **text, const char *end, char byte)
{
    bool found = *text < end && **text == byte;
    *text += found;
    return found;
}

static inline bool decimal_parse(struct json_span value, struct decimal *decimal)
{
    if (!value.size)
        return false;
    bool quoted = json_is_string(value);
    const char *text = value.data + quoted, *end = value.data + value.size - quoted;
    *decimal = (struct decimal){.negative = take_byte(&text, end, '-')};
    decimal->whole = take_digits(&text, end);
    if (take_byte(&text, end, '.'))
        decimal->fraction = take_digits(&text, end);
    if (take_byte(&text, end, 'e') || take_byte(&text, end, 'E')) {
        bool negative = !take_byte(&text, end, '+') && take_byte(&text, end, '-');
        struct json_span digits = take_digits(&text, end);
        if (!digits.size)
            return false;
        for (size_t i = 0; i < digits.size && decimal->exponent < EXPONENT_LIMIT; i++)
            decimal->exponent = decimal->exponent * 10 + (digits.data[i] - '0');
        if (negative)
            decimal->exponent = -decimal->exponent;
    }
    return decimal->whole.size && text == end;
}

/* Zeros follow the digits that are written. */
static unsigned decimal_digit(const struct decimal *decimal, size_t index)
{
    if (index < decimal->whole.size)
        return (unsigned)(decimal->whole.data[index] - '0');
    index -= decimal->whole.size;
    return index < decimal->fraction.size ? (unsigned)(decimal->fraction.data[index] - '0') : 0;
}

static inline bool decimal_round(const struct decimal *decimal, int scale, int64_t *number)
{
    int64_t count = (int64_t)decimal->whole.size + decimal->exponent + scale;
    size_t written = decimal->whole.size + decimal->fraction.size;
    uint64_t magnitude = 0;
    for (size_t i = 0; (int64_t)i < count && (i < written || magnitude); i++) {
        if (magnitude > INT64_MAX / 10)
            return false;
        magnitude = magnitude * 10 + decimal_digit(decimal, i);
    }
    magnitude += count >= 0 && decimal_digit(decimal, (size_t)count) >= 5;
    if (magnitude > INT64_MAX)
        return false;
    *number = decimal->negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

bool json_scaled(struct json_span value, int scale, int64_t *number)
{
    struct decimal decimal;
    return decimal_parse(value, &decimal) && decimal_round(&decimal, scale, number);
}

bool json_integer(struct json_span value, int64_t *number)
{
    struct decimal decimal;
    return decimal_parse(value, &decimal) && !decimal.fraction.size && !decimal.exponent &&
           decimal_round(&decimal, 0, number);
}

int json_rank(struct json_span value)
{
    int64_t rank;
    return json_integer(value, &rank) && rank >= 0 && rank < RANK_LIMIT ? (int)rank : -1;
}

/* The UTF-16 code unit that a \u escape at `text` stands for, or -1. */
static int32_t code_unit(const char *text, const char *end)
{
    if (end - text < 6 || text[0] != '\\' || text[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int digit = tolower((unsigned char)text[i]);
        if (!isxdigit(digit))
            return -1;
        unit = unit * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    }
    return unit;
}

static void put_utf8(struct buffer *out, int32_t code)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_putc(out, (char)(leads[following] | code >> 6 * following));
    while (following--)
        buffer_putc(out, (char)(0x80 | (code >> 6 * following & 0x3f)));
}

/* Appends what the escape at `text` stands for, and returns its end. */
static const char *put_unescaped(struct buffer *out, const char *text, const char *end)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    int32_t code = code_unit(text, end);
    if (code < 0) {
        const char *letter = strchr(letters, text[1]);
        buffer_append(out, letter ? &controls[letter - letters] : &text[1], 1);
        return text + 2;
    }
    int32_t low = code_unit(text + 6, end);
    if (code >= 0xd800 && code < 0xdc00 && low >= 0xdc00 && low < 0xe000) {
        put_utf8(out, 0x10000 + (code - 0xd800) * 0x400 + (low - 0xdc00));
        return text + 12;
    }
    put_utf8(out, code >= 0xd800 && code < 0xe000 ? REPLACEMENT_CHARACTER : code);
    return text + 6;
}

void json_unescape(struct json_span inside, struct buffer *text)
{
    if (!inside.size)
        return;
    for (const char *next = inside.data, *end = inside.data + inside.size; next < end;) {
        const char *escape = memchr(next, '\\', (size_t)(end - next));
        json_put(text, json_between(next, escape ? escape : end));
        next = escape ? put_unescaped(text, escape, end) : end;
    }
}

bool json_unquote(struct json_span value, struct buffer *text)
{
    if (json_is_string(value))
        json_unescape(json_inside(value), text);
    return json_is_string(value);
}
