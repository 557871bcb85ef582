#include "json/mend.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

#define END (-1)
#define KEY_LIMIT 256 /* how far to look for the end of a key that was never escaped */

/* Where a string stands, which says what may follow its closing quote. */
enum json_place {
    PLACE_KEY,
    PLACE_OUTER_MEMBER, /* a value in the outermost object */
    PLACE_MEMBER,
    PLACE_ELEMENT,
};

/* All text is read through this, so that `saw_end` tells whether more could change the answer. */
static int peek(struct json_mender *mender, const char *text)
{
    if (text < mender->end)
        return (unsigned char)*text;
    mender->saw_end = true;
    return END;
}

static const char *after_space(const struct json_mender *mender, const char *text)
{
    return json_skip_space(text, mender->end);
}

static int peek_token(struct json_mender *mender, const char *text)
{
    return peek(mender, after_space(mender, text));
}

static bool is_one_of(int byte, const char *set)
{
    return byte > 0 && strchr(set, byte);
}

static size_t escape_length(struct json_mender *mender, const char *text)
{
    int letter = peek(mender, text + 1);
    if (letter != 'u')
        return is_one_of(letter, "\"\\/bfnrt") ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (!isxdigit(peek(mender, text + i)))
            return 0;
    return 6;
}

/* The closing quote of the properly escaped string that opens at `text`, or NULL. */
static const char *escaped_string_end(struct json_mender *mender, const char *text)
{
    for (text++;;) {
        int byte = peek(mender, text);
        if (byte == '"')
            return text;
        size_t length = byte == '\\' ? escape_length(mender, text) : byte >= ' ';
        if (!length)
            return NULL;
        text += length;
    }
}

static bool is_proper_key(struct json_mender *mender, const char *text)
{
    const char *quote = peek(mender, text) == '"' ? escaped_string_end(mender, text) : NULL;
    return quote && peek_token(mender, quote + 1) == ':';
}

/* A key with quotes in it counts, if one is followed by a colon before any is by a comma. */
static bool is_key(struct json_mender *mender, const char *text)
{
    if (is_proper_key(mender, text))
        return true;
    if (peek(mender, text) != '"')
        return false;
    for (const char *next = text + 1; next - text < KEY_LIMIT; next++) {
        int byte = peek(mender, next);
        int following = byte == '"' ? peek_token(mender, next + 1) : 0;
        if (byte == END || byte == '\n' || is_one_of(following, ":,}"))
            return following == ':';
    }
    return false;
}

/* Whether the bracket at `text` may close an inner object or array, by what follows it. */
static bool closes_container(struct json_mender *mender, const char *text)
{
    return is_one_of(peek_token(mender, text + 1), ",}]");
}

/*
 * An event should show as soon as its last byte is written. So the text after the outermost brace
 * is awaited only where there is reason to think that the brace is a string's text.
 */
static bool closes_object(struct json_mender *mender, const char *brace, enum json_place place,
                          bool may_be_text)
{
    if (place == PLACE_MEMBER)
        return closes_container(mender, brace);
    if (!may_be_text || json_is_space(brace[-1]))
        return true;
    int next = peek(mender, brace + 1);
    return next == END || is_one_of(next, ",]{ \t\r\n");
}

/* Whether what follows the quote at `text` is what follows a string in that place. */
static bool closes_string(struct json_mender *mender, const char *text, enum json_place place,
                          bool may_be_text)
{
    text = after_space(mender, text + 1);
    int byte = peek(mender, text);
    if (place == PLACE_KEY)
        return byte == ':';
    if (byte != ',' && byte != (place == PLACE_ELEMENT ? ']' : '}'))
        return false;
    while (peek(mender, text) == ',')
        text = after_space(mender, text + 1);

    byte = peek(mender, text);
    if (place != PLACE_ELEMENT)
        return byte == '}' ? closes_object(mender, text, place, may_be_text) : is_key(mender, text);
    if (byte == ']')
        return closes_container(mender, text);
    return is_one_of(byte, "\"[{-0123456789tfnNiI");
}

/* The last byte of JSON that was pasted into a string at `text`; or where it stopped being JSON. */
static const char *pasted_json_end(struct json_mender *mender, const char *text, bool *whole)
{
    const char *inner = text + 1;
    *whole = false;
    if (*text == '{' ? !is_proper_key(mender, inner)
                     : peek(mender, inner) != '"' || is_one_of(peek(mender, inner + 1), ",]}"))
        return text;
    for (size_t depth = 0;; text++) {
        int byte = peek(mender, text);
        const char *last = byte == '"' ? escaped_string_end(mender, text) : text;
        if (byte < ' ' || !last)
            return text;
        text = last;
        depth += byte == '{' || byte == '[';
        if ((byte == '}' || byte == ']') && --depth == 0) {
            *whole = true;
            return text;
        }
    }
}

/*
 * The closing quote of a string that was never escaped, or NULL. Meeting the next member first
 * means that the damage is of another kind, and that a longer string would swallow good fields.
 */
static const char *raw_string_end(struct json_mender *mender, const char *text,
                                  enum json_place place)
{
    const char *tried = text; /* no pasted JSON starts up to here */
    size_t brackets = 0;
    for (text++;; text++) {
        int byte = peek(mender, text);
        if (byte == END || byte == '\0' || (byte == '\n' && place == PLACE_KEY))
            return NULL;
        if (byte == '"' && closes_string(mender, text, place, true))
            return text;
        if ((byte == '\n' || (byte == ',' && !brackets)) && text > tried) {
            tried = after_space(mender, text + 1) - 1;
            if (is_proper_key(mender, tried + 1))
                return NULL;
        }

        bool whole = false;
        if ((byte == '{' || byte == '[') && text > tried)
            tried = pasted_json_end(mender, text, &whole);
        if (whole)
            text = tried;
        else if (is_one_of(byte, "{[("))
            brackets++;
        else if (is_one_of(byte, "}])") && brackets)
            brackets--;
    }
}

static void put_valid_utf8(struct json_mender *mender, const char *text, const char *end)
{
    while (text < end) {
        size_t length = text_character_length(text, (size_t)(end - text));
        if (length) {
            buffer_append(mender->out, text, length);
        } else {
            buffer_puts(mender->out, "\xef\xbf\xbd");
            mender->repaired = true;
        }
        text += MAX(length, 1);
    }
}

static bool mend_string(struct json_mender *mender, enum json_place place)
{
    const char *start = mender->next;
    const char *quote = escaped_string_end(mender, start);
    if (quote && closes_string(mender, quote, place, mender->brace_may_be_text)) {
        put_valid_utf8(mender, start, quote + 1);
    } else {
        /* The string was never escaped, so every backslash in it is one that the user typed. */
        quote = raw_string_end(mender, start, place);
        if (!quote)
            return false;
        text_put_json(mender->out, start + 1, (size_t)(quote - start - 1));
        mender->repaired = true;
    }
    mender->next = quote + 1;
    return true;
}

static bool word_is(struct json_span word, const char *text)
{
    return word.size == strlen(text) && !strncasecmp(word.data, text, word.size);
}

/* Other words and numbers are copied, to be checked with the whole. */
static bool mend_word(struct json_mender *mender)
{
    const char *start = mender->next;
    while (isalnum(peek(mender, mender->next)) || is_one_of(peek(mender, mender->next), "+-."))
        mender->next++;
    if (mender->next == start)
        return false;

    struct json_span word = json_between(start + is_one_of(*start, "+-"), mender->next);
    bool infinite = word_is(word, "inf") || word_is(word, "infinity");
    if (infinite || word_is(word, "nan")) {
        buffer_puts(mender->out, !infinite ? "\"nan\"" : *start == '-' ? "\"-inf\"" : "\"inf\"");
        mender->repaired = true;
    } else {
        json_put(mender->out, json_between(start, mender->next));
    }
    return true;
}

/* Moves to the next byte that is not white space, and returns it. */
static int next_token(struct json_mender *mender)
{
    mender->next = after_space(mender, mender->next);
    return peek(mender, mender->next);
}

static enum json_result mend_container(struct json_mender *mender, int depth);

static enum json_result mend_value(struct json_mender *mender, enum json_place place, int depth)
{
    int byte = next_token(mender);
    if (byte == '{' || byte == '[')
        return mend_container(mender, depth + 1);
    if (place != PLACE_ELEMENT && (byte == ',' || byte == '}')) {
        buffer_puts(mender->out, "null");
        mender->repaired = true;
        return JSON_WHOLE;
    }
    bool taken = byte == '"' ? mend_string(mender, place) : mend_word(mender);
    return taken ? JSON_WHOLE : JSON_INVALID;
}

static enum json_result mend_member(struct json_mender *mender, int depth)
{
    if (next_token(mender) != '"' || !mend_string(mender, PLACE_KEY) || next_token(mender) != ':')
        return JSON_INVALID;
    buffer_putc(mender->out, *mender->next++);
    return mend_value(mender, depth == 1 ? PLACE_OUTER_MEMBER : PLACE_MEMBER, depth);
}

static enum json_result mend_container(struct json_mender *mender, int depth)
{
    if (depth > JSON_DEPTH_LIMIT)
        return JSON_TOO_DEEP;
    char closing = *mender->next == '{' ? '}' : ']';
    buffer_putc(mender->out, *mender->next++);
    for (bool first = true;; first = false) {
        size_t commas = 0;
        for (; next_token(mender) == ','; mender->next++)
            commas++;
        bool last = next_token(mender) == closing;
        size_t needed = !first && !last;
        if (commas < needed)
            return JSON_INVALID;
        mender->repaired |= commas > needed;
        if (last)
            break;
        buffer_append(mender->out, ",", needed);
        enum json_result result =
            closing == '}' ? mend_member(mender, depth) : mend_value(mender, PLACE_ELEMENT, depth);
        if (result != JSON_WHOLE)
            return result;
    }
    buffer_putc(mender->out, *mender->next++);
    return JSON_WHOLE;
}

static enum json_result finish(struct json_mender *mender, enum json_result result,
                               struct json_object *object)
{
    if (mender->saw_end && mender->unfinished)
        result = JSON_CUT;
    if (result == JSON_WHOLE && json_compact_buffer(object, mender->out) != JSON_WHOLE)
        result = JSON_INVALID;
    object->stop = mender->next;
    buffer_free(mender->out);
    mender->out = NULL;
    return result;
}

enum json_result json_mend_object(struct json_mender *mender, struct json_object *object)
{
    struct buffer text = {0};
    mender->out = &text;
    mender->saw_end = false;
    bool opens = peek(mender, mender->next) == '{';
    mender->brace_may_be_text = opens && is_one_of(peek(mender, mender->next + 1), "\r\n");
    return finish(mender, opens ? mend_container(mender, 1) : JSON_INVALID, object);
}

enum json_result json_mend_member(struct json_mender *mender, struct json_object *object)
{
    struct buffer text = {0};
    mender->out = &text;
    mender->saw_end = false;
    buffer_putc(&text, '{');
    enum json_result result = mend_member(mender, 1);
    buffer_putc(&text, '}');
    return finish(mender, result, object);
}

enum json_result json_check_ending(const char *start, const char *stop, const char *end)
{
    if (stop[-2] != '"' || (start[1] != '\n' && start[1] != '\r'))
        return JSON_WHOLE;
    if (stop == end)
        return JSON_CUT;
    return is_one_of(*stop, ",] \t\r\n") ? JSON_WHOLE : JSON_INVALID;
}
