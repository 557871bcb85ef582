/* Integers as text. Most of a rank's file is digits, so this sets how fast it can be read. */
#pragma once

#include <string.h>

#include "base/common.h"

#define DECIMAL_MOST_SIZE 20 /* with the sign */
#define DECIMAL_GROUP UINT64_C(100000000)
#define DECIMAL_QUAD 10000

/* Each number's four digits, one a byte and the first lowest. */
extern uint32_t decimal_quads[DECIMAL_QUAD];

/* How many digits numbers have, by their highest bit. */
extern struct decimal_length {
    uint64_t least;
    uint64_t longer_from;
} decimal_lengths[64];

static inline size_t decimal_size_unsigned(uint64_t value)
{
    if (value < 10)
        return 1;
    const struct decimal_length *length = &decimal_lengths[63 ^ __builtin_clzll(value)];
    return length->least + (value >= length->longer_from);
}

static inline size_t decimal_size(int64_t value)
{
    return UNLIKELY(value < 0) ? 1 + decimal_size_unsigned(-(uint64_t)value)
                               : decimal_size_unsigned((uint64_t)value);
}

/* The eight digits of a value below DECIMAL_GROUP, laid out as in decimal_quads. */
static inline uint64_t decimal_digits(uint64_t value)
{
    uint32_t narrow = (uint32_t)value;
    return decimal_quads[narrow / DECIMAL_QUAD] | (uint64_t)decimal_quads[narrow % DECIMAL_QUAD]
                                                      << 32;
}

/* These return the end of the text, and may write up to eight bytes past it. */

static inline char *decimal_put_digits(char *out, uint64_t digits, unsigned skipped)
{
    uint64_t text = (digits | 0x3030303030303030) >> 8 * skipped;
    memcpy(out, &text, sizeof(text));
    return out + sizeof(text) - skipped;
}

/* With its leading zeros. */
static inline char *decimal_put_group(char *out, uint64_t value)
{
    return decimal_put_digits(out, decimal_digits(value), 0);
}

/* Of a value above 0. */
static inline char *decimal_put_first_group(char *out, uint64_t value)
{
    uint64_t digits = decimal_digits(value);
    return decimal_put_digits(out, digits, (unsigned)__builtin_ctzll(digits) / 8);
}

static ALWAYS_INLINE char *decimal_put_unsigned(char *out, uint64_t value)
{
    if (value < 10) {
        *out = (char)('0' + value);
        return out + 1;
    }
    if (LIKELY(value < DECIMAL_GROUP))
        return decimal_put_first_group(out, value);
    uint64_t high = value / DECIMAL_GROUP;
    if (high < DECIMAL_GROUP)
        out = decimal_put_first_group(out, high);
    else
        out = decimal_put_group(decimal_put_first_group(out, high / DECIMAL_GROUP),
                                high % DECIMAL_GROUP);
    return decimal_put_group(out, value % DECIMAL_GROUP);
}

static ALWAYS_INLINE char *decimal_put(char *out, int64_t value)
{
    if (LIKELY(value >= 0))
        return decimal_put_unsigned(out, (uint64_t)value);
    *out = '-';
    return decimal_put_unsigned(out + 1, -(uint64_t)value);
}
