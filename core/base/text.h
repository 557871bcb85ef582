/* Turns untrusted bytes and numbers into text that is safe to show, and reads numbers. */
#pragma once

#include "base/buffer.h"

/* The length of the valid UTF-8 character that starts `text`, or 0. `size` is at least 1. */
size_t text_character_length(const char *text, size_t size);

/* Whether a byte stands for itself in a JSON string, and is no part of a longer character. */
static inline bool text_is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

/* Appends a quoted JSON string. Returns true if invalid UTF-8 had to become U+FFFD. */
bool text_put_json(struct buffer *out, const char *text, size_t size);

/* Appends `text` with control characters and invalid UTF-8 spelled out as \n or \x1b. */
void text_put_printable(struct buffer *out, const char *text);

/* Appends `word`, in quotes if a shell would need them. */
void text_put_shell_word(struct buffer *out, const char *word);

/* Appends a short JSON float that reads back as `value` exactly; or "nan", "inf" or "-inf". */
void text_put_double(struct buffer *out, double value);

/* Reads the whole of `text` as a decimal number from 0 to `limit`. Returns 0 or -EINVAL. */
int text_parse_number(const char *text, uint64_t limit, uint64_t *number);

/* A duration for a sentence: "40 ms", "2.5 s", "12 s", "3 min", "5.2 h". */
struct duration_text {
    char text[24];
};

struct duration_text duration_text(int64_t duration);

/* Appends a size for a sentence: "512 B", "1.5 MB", "40 GB". */
void text_put_bytes(struct buffer *out, double bytes);

/*
 * "SEGV" for SIGSEGV; NULL for a real-time signal, or a number that is no signal. glibc has these
 * names only from 2.32 on.
 */
const char *signal_name(int number);
