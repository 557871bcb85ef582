/* The test for stragglers, on histories whose truth is known. */
#include <stdio.h>
#include <stdlib.h>

#include "diagnosis/solve/stragglers.h"
#include "support.h"

#define PERIOD SECOND
#define PERIODS 60

/* The share of period `period` for which `rank` waits. */
typedef double waiting_share(int rank, int period);

static int slow_rank;
static float slow_rank_starved, others_starved;
static struct buffer text;

/* Every rank is linked with rank 0, and ends calls in every period. */
static const char *judge(int size, waiting_share *share)
{
    struct timings timings = {0};
    for (int rank = 0; rank < size; rank++) {
        struct timings_history history = {
            .rank = rank,
            .period = PERIOD,
            .period_count = PERIODS,
            .starved = rank == slow_rank ? slow_rank_starved : others_starved,
            .calls = 1000,
            .has_calls = UINT64_MAX,
        };
        for (int period = 0; period < PERIODS; period++)
            history.waiting[period] = (uint16_t)(share(rank, period) * HISTORY_FULL);
        timings_add_history(&timings, &history);
        timings_link(&timings, 0);
    }

    struct diagnosis diagnosis = {0};
    struct buffer remark = {0};
    ck_assert_int_eq(stragglers_find(&timings, NULL, &diagnosis, &remark), PERIODS);
    text.size = 0;
    buffer_printf(&text, "%s: %s%s", verdict_name(diagnosis.verdict),
                  buffer_string(&diagnosis.sentences), buffer_string(&remark));
    buffer_free(&remark);
    diagnosis_free(&diagnosis);
    timings_free(&timings);
    return buffer_string(&text);
}

static double slow_throughout(int rank, int period)
{
    (void)period;
    return rank == slow_rank ? 0.1 : 0.6;
}

START_TEST(one_slow_rank_is_found_at_any_size)
{
    slow_rank = 1;
    static const int sizes[] = {2, 3, 257, 20000};
    ck_assert_str_eq(judge(sizes[_i], slow_throughout),
                     "straggler: rank 1 keeps the others waiting\n"
                     "rank 1 has cost the job about 30 s, or 50% of its 60 s\n");
}
END_TEST

static double somewhat_slow(int rank, int period)
{
    (void)period;
    return rank == slow_rank ? 0.3 : 0.6;
}

START_TEST(a_lack_of_processors_excuses_a_rank_only_if_all_share_it)
{
    slow_rank = 1;
    slow_rank_starved = others_starved = 0.6F;
    ck_assert_str_eq(judge(8, somewhat_slow),
                     "ok: rank 1 was often late, but ranks waited for a processor for 60% of the "
                     "time, which can explain that");
    ck_assert_ptr_nonnull(strstr(judge(8, slow_throughout), "straggler: rank 1 "));
    others_starved = 0;
    ck_assert_ptr_nonnull(strstr(judge(8, somewhat_slow), "straggler: rank 1 "));
    slow_rank_starved = 0.2F;
    others_starved = 0.8F;
    ck_assert_ptr_nonnull(strstr(judge(8, somewhat_slow), "straggler: rank 1 "));
    slow_rank_starved = others_starved = 0;
}
END_TEST

static double slow_at_the_end(int rank, int period)
{
    return period < PERIODS - 5 || rank == 2 ? 0.1 : 0.9;
}

START_TEST(a_rank_that_turns_slow_is_charged_from_then_on)
{
    ck_assert_str_eq(judge(8, slow_at_the_end),
                     "straggler: rank 2 keeps the others waiting\n"
                     "rank 2 has cost the job about 4.0 s, or 80% of the last 5.0 s\n");
}
END_TEST

static double slow_at_first(int rank, int period)
{
    return period >= 30 || rank == 0 ? 0 : 1;
}

START_TEST(a_rank_that_was_slow_only_at_first_is_mentioned)
{
    ck_assert_str_eq(judge(8, slow_at_first),
                     "ok: rank 0 kept the others waiting for about 30 s at first, but not since");
}
END_TEST

static double slow_in_turn(int rank, int period)
{
    return rank == period / 5 % 4 ? 0 : 0.8;
}

static double one_idle_rank(int rank, int period)
{
    (void)period;
    return rank == 0 ? 0.95 : 0.02;
}

START_TEST(no_rank_is_blamed_where_none_is_slower)
{
    ck_assert_str_eq(judge(4, slow_in_turn), "ok: ");
    ck_assert_str_eq(judge(3, one_idle_rank), "ok: ");
    ck_assert_str_eq(judge(4, one_idle_rank), "ok: ");
}
END_TEST

static double noise(int rank, int period)
{
    (void)period;
    return (rank == slow_rank ? 0 : 0.5) + 0.3 * drand48();
}

START_TEST(noise_neither_makes_a_straggler_nor_hides_one)
{
    srand48(_i);
    int size = 2 + (int)(lrand48() % 30);
    slow_rank = -1;
    ck_assert_str_eq(judge(size, noise), "ok: ");

    slow_rank = (int)(lrand48() % size);
    char expected[64];
    snprintf(expected, sizeof(expected), "straggler: rank %d keeps", slow_rank);
    ck_assert_mem_eq(judge(size, noise), expected, strlen(expected));
}
END_TEST

/* Two cycles of three steps of 100 ms, a minute apart, in each of which rank 1 is 60 ms late. */
START_TEST(the_share_is_of_the_time_that_was_profiled)
{
    struct timings timings = {0};
    for (int rank = 0; rank < 4; rank++) {
        for (uint32_t step = 0; step < 6; step++) {
            int64_t end = step / 3 * (60 * SECOND) + step * (100 * MILLISECOND);
            int64_t waited = (rank == 1 ? 40 : 100) * MILLISECOND;
            struct timings_arrival arrival = {0, step, rank, step / 3, end - waited, waited};
            buffer_append(&timings.arrivals, &arrival, sizeof(arrival));
        }
    }
    struct diagnosis diagnosis = {0};
    struct buffer remark = {0};
    ck_assert_int_eq(stragglers_find(&timings, NULL, &diagnosis, &remark), 6);
    ck_assert_str_eq(
        buffer_string(&diagnosis.sentences),
        "rank 1 keeps arriving last at collectives\nrank 1 was late for 6 of 6 "
        "collectives, which cost each of the others about 360 ms, or 60% of that time\n");
    buffer_free(&remark);
    diagnosis_free(&diagnosis);
    timings_free(&timings);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_loop_test(tests, one_slow_rank_is_found_at_any_size, 0, 4);
    tcase_add_test(tests, a_lack_of_processors_excuses_a_rank_only_if_all_share_it);
    tcase_add_test(tests, a_rank_that_turns_slow_is_charged_from_then_on);
    tcase_add_test(tests, a_rank_that_was_slow_only_at_first_is_mentioned);
    tcase_add_test(tests, no_rank_is_blamed_where_none_is_slower);
    tcase_add_loop_test(tests, noise_neither_makes_a_straggler_nor_hides_one, 0, 100);
    tcase_add_test(tests, the_share_is_of_the_time_that_was_profiled);
}
