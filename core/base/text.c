#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

size_t text_character_length(const char *text, size_t size)
{
    const unsigned char *byte = (const unsigned char *)text;
    if (byte[0] < 0x80)
        return 1;
    size_t length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
    if (byte[0] < 0xc2 || byte[0] > 0xf4 || length > size)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = byte[0] == 0xe0 ? 0xa0 : byte[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = byte[0] == 0xed ? 0x9f : byte[0] == 0xf4 ? 0x8f : 0xbf;
    if (byte[1] < low || byte[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((byte[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

/* The code of a C0 or C1 control character or DEL, which terminals act on; else -1. */
static int control_code(const char *character, size_t length)
{
    const unsigned char *byte = (const unsigned char *)character;
    if (length == 1 && (byte[0] < 0x20 || byte[0] == 0x7f))
        return byte[0];
    return length == 2 && byte[0] == 0xc2 && byte[1] < 0xa0 ? byte[1] : -1;
}

static const char *short_escape(int code)
{
    return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : NULL;
}

bool text_put_json(struct buffer *out, const char *text, size_t size)
{
    bool replaced = false;
    buffer_putc(out, '"');
    for (const char *end = text + size; text < end;) {
        const char *plain = text;
        while (text < end && text_is_plain(*text))
            text++;
        buffer_append(out, plain, (size_t)(text - plain));
        if (text == end)
            break;

        size_t length = text_character_length(text, (size_t)(end - text));
        int code = control_code(text, length);
        if (length == 0) {
            buffer_puts(out, "\xef\xbf\xbd");
            replaced = true;
        } else if (short_escape(code)) {
            buffer_puts(out, short_escape(code));
        } else if (code >= 0) {
            buffer_printf(out, "\\u%04x", code);
        } else {
            if (length == 1)
                buffer_putc(out, '\\');
            buffer_append(out, text, length);
        }
        text += MAX(length, 1);
    }
    buffer_putc(out, '"');
    return replaced;
}

void text_put_printable(struct buffer *out, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = text_character_length(text, (size_t)(end - text));
        int code = length ? control_code(text, length) : (unsigned char)*text;
        if (short_escape(code))
            buffer_puts(out, short_escape(code));
        else if (code >= 0)
            buffer_printf(out, "\\x%02x", code);
        else
            buffer_append(out, text, length);
        text += MAX(length, 1);
    }
}

void text_put_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "%+,-./0123456789:=@ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
                                "abcdefghijklmnopqrstuvwxyz";
    bool quoted = !*word || word[strspn(word, plain)];
    buffer_puts(out, quoted ? "'" : "");
    for (; *word; word++)
        if (*word == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_putc(out, *word);
    buffer_puts(out, quoted ? "'" : "");
}

void text_put_double(struct buffer *out, double value)
{
    if (!isfinite(value)) {
        buffer_puts(out, isnan(value) ? "\"nan\"" : value > 0 ? "\"inf\"" : "\"-inf\"");
        return;
    }
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof(digits), "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    buffer_puts(out, digits);
    /* Readers take 2 for an integer, and -0 for one with no sign. */
    if (!strpbrk(digits, ".e"))
        buffer_puts(out, ".0");
}

int text_parse_number(const char *text, uint64_t limit, uint64_t *number)
{
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value > limit)
        return -EINVAL;
    *number = value;
    return 0;
}

struct duration_text duration_text(int64_t duration)
{
    struct duration_text out;
    double seconds = (double)duration / SECOND;
    if (seconds < 1)
        snprintf(out.text, sizeof(out.text), "%.*f ms", seconds < 0.01, seconds * 1000);
    else if (seconds < 120)
        snprintf(out.text, sizeof(out.text), "%.*f s", seconds < 10, seconds);
    else if (seconds < 7200)
        snprintf(out.text, sizeof(out.text), "%.0f min", seconds / 60);
    else
        snprintf(out.text, sizeof(out.text), "%.1f h", seconds / 3600);
    return out;
}

void text_put_bytes(struct buffer *out, double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    buffer_printf(out, "%.*f %s", unit && bytes < 9.95, bytes, units[unit]);
}

const char *signal_name(int number)
{
#define NAME(name) [SIG##name] = #name
    static const char names[][8] = {
        NAME(HUP),  NAME(INT),  NAME(QUIT),   NAME(ILL),    NAME(TRAP), NAME(ABRT),  NAME(BUS),
        NAME(FPE),  NAME(KILL), NAME(USR1),   NAME(SEGV),   NAME(USR2), NAME(PIPE),  NAME(ALRM),
        NAME(TERM), NAME(CHLD), NAME(CONT),   NAME(STOP),   NAME(TSTP), NAME(TTIN),  NAME(TTOU),
        NAME(URG),  NAME(XCPU), NAME(XFSZ),   NAME(VTALRM), NAME(PROF), NAME(WINCH), NAME(POLL),
        NAME(PWR),  NAME(SYS),  NAME(STKFLT),
    };
#undef NAME
    return (size_t)number < COUNT_OF(names) && *names[number] ? names[number] : NULL;
}
