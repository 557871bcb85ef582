/* Integers must come out as printf writes them, and as long as they were measured to be. */
#include <inttypes.h>
#include <stdio.h>

#include "support.h"
#include "json/decimal.h"

static void check_number(uint64_t bits)
{
    char expected[32], text[32];
    *decimal_put(text, (int64_t)bits) = '\0';
    unsigned size = (unsigned)sprintf(expected, "%" PRId64, (int64_t)bits);
    if (strcmp(text, expected) || decimal_size((int64_t)bits) != size)
        ck_abort_msg("%s came out as %s", expected, text);

    *decimal_put_unsigned(text, bits) = '\0';
    size = (unsigned)sprintf(expected, "%" PRIu64, bits);
    if (strcmp(text, expected) || decimal_size_unsigned(bits) != size)
        ck_abort_msg("%s came out as %s", expected, text);
}

static void check_around(uint64_t bits)
{
    for (uint64_t near = bits - 2; near != bits + 3; near++) {
        check_number(near);
        check_number(-near);
    }
}

START_TEST(numbers_at_each_change_of_length_match_printf)
{
    uint64_t power = 1;
    for (int digits = 0; digits < 20; digits++, power *= 10)
        check_around(power);
    for (int bit = 0; bit < 64; bit++)
        check_around(UINT64_C(1) << bit);
}
END_TEST

START_TEST(each_half_of_a_group_matches_printf)
{
    for (uint64_t half = 0; half < 10000; half++)
        check_number(half * 10000 + (9999 - half));
}
END_TEST

START_TEST(random_numbers_of_every_size_match_printf)
{
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++)
        check_number(test_random(&seed) >> i % 64);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, numbers_at_each_change_of_length_match_printf);
    tcase_add_test(tests, each_half_of_a_group_matches_printf);
    tcase_add_test(tests, random_numbers_of_every_size_match_printf);
}
