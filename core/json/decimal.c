#include "json/decimal.h"

uint32_t decimal_quads[DECIMAL_QUAD];
struct decimal_length decimal_lengths[64];

static __attribute__((constructor)) void fill_tables(void)
{
    for (uint32_t value = 0; value < DECIMAL_QUAD; value++)
        decimal_quads[value] =
            value / 1000 | value / 100 % 10 << 8 | value / 10 % 10 << 16 | value % 10 << 24;

    struct decimal_length length = {.least = 1, .longer_from = 10};
    for (unsigned bit = 0; bit < COUNT_OF(decimal_lengths); bit++) {
        if (UINT64_C(1) << bit >= length.longer_from)
            length = (struct decimal_length){length.least + 1, length.longer_from * 10};
        decimal_lengths[bit] = length;
    }
}
