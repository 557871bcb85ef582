/* The search for stragglers and findings, on made-up jobs whose truth is known. */
#include <stdio.h>
#include <stdlib.h>

#include "diagnosis/report/findings.h"
#include "support.h"

#define PERIOD SECOND
#define PERIODS 60
#define RUN_TIME ((double)PERIOD * PERIODS)

/* The share of period `period` that something takes on `rank`. */
typedef double period_share(int rank, int period);

static int slow_rank;
static float slow_rank_starved, others_starved;
static struct texts texts;
static struct job job;
static struct buffer text;

/* Every rank is linked with rank 0, and ends calls in every period. */
static void make_job(int size, period_share *waiting)
{
    job_init(&job, &texts);
    for (int rank = 0; rank < size; rank++) {
        struct timings_history history = {
            .rank = rank,
            .period = PERIOD,
            .elapsed = PERIOD * PERIODS,
            .period_count = PERIODS,
            .starved = rank == slow_rank ? slow_rank_starved : others_starved,
            .calls = 1000,
            .has_calls = UINT64_MAX >> (64 - PERIODS),
        };
        for (int period = 0; period < PERIODS; period++)
            history.waiting[period] = (uint16_t)(waiting(rank, period) * HISTORY_FULL);
        timings_add_history(&job.timings, &history);
        timings_link(&job.timings, 0);
    }
}

/* Gives the verdict and the sentences, and ends the job. */
static const char *conclude_after(enum verdict verdict)
{
    struct diagnosis diagnosis = {.verdict = verdict};
    struct slowness slowness;
    ck_assert_int_eq(slowness_find(&slowness, &job, &diagnosis), 0);
    ck_assert_int_eq(findings_describe(&slowness, &job, &diagnosis), 0);
    text.size = 0;
    buffer_printf(&text, "%s", verdict_name(diagnosis.verdict));
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis.findings, struct finding); i++)
        buffer_printf(&text, " %s",
                      cause_name(BUFFER_ITEMS(&diagnosis.findings, struct finding)[i].cause));
    buffer_printf(&text, ": %s", buffer_string(&diagnosis.sentences));
    slowness_free(&slowness);
    diagnosis_free(&diagnosis);
    job_free(&job);
    return buffer_string(&text);
}

static const char *conclude(void)
{
    return conclude_after(VERDICT_OK);
}

static const char *judge(int size, period_share *waiting)
{
    make_job(size, waiting);
    return conclude();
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
                     "ok: rank 1 was often late, but the ranks were short of processors, which can "
                     "explain that\n");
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
                     "ok: rank 0 kept the others waiting for about 30 s at first, but not since\n");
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
    job_init(&job, &texts);
    for (int rank = 0; rank < 4; rank++) {
        for (uint32_t step = 0; step < 6; step++) {
            int64_t end = step / 3 * (60 * SECOND) + step * (100 * MILLISECOND);
            int64_t waited = (rank == 1 ? 40 : 100) * MILLISECOND;
            struct timings_arrival arrival = {0, step, rank, step / 3, end - waited, waited};
            buffer_append(&job.timings.arrivals, &arrival, sizeof(arrival));
        }
    }
    ck_assert_str_eq(
        conclude(),
        "straggler: rank 1 keeps arriving last at collectives\nrank 1 was late for 6 of 6 "
        "collectives, which cost each of the others about 360 ms, or 60% of that time\n");
}
END_TEST

static double each_for_half(int rank, int period)
{
    return rank == period / (PERIODS / 2) ? 0 : 0.6;
}

static double half_waiting(int rank, int period)
{
    (void)rank, (void)period;
    return 0.5;
}

/* Rank 1 is last at each of the latest collectives, but has waited as long as rank 0 in all. */
START_TEST(the_wait_is_followed_past_the_rank_that_comes_last)
{
    make_job(2, _i ? each_for_half : half_waiting);
    for (int rank = 0; rank < 2; rank++) {
        for (uint32_t step = 0; step < 64; step++) {
            int64_t waited = rank ? 0 : 60 * MILLISECOND, end = step * (100 * MILLISECOND);
            struct timings_arrival arrival = {0, step, rank, 0, end - waited, waited};
            buffer_append(&job.timings.arrivals, &arrival, sizeof(arrival));
        }
    }
    ck_assert_str_eq(conclude(), "ok: ");
}
END_TEST

/* The rest have samples, a hundred a second. */

#define PLACE(cause, site, function, doing)  \
    {                                        \
        cause, site, function, "", doing, "" \
    }

static const struct work_place advance = PLACE(CAUSE_COMPUTE, "a.c:10", "advance", ""),
                               refine = PLACE(CAUSE_COMPUTE, "a.c:20", "refine", ""),
                               refine_more = PLACE(CAUSE_COMPUTE, "a.c:21", "refine", ""),
                               join = PLACE(CAUSE_BLOCKED, "a.c:30", "main", "futex"),
                               load = PLACE(CAUSE_INPUT, "a.py:7", "<module>", "poll"),
                               decode = PLACE(CAUSE_INPUT, "a.py:3", "decode", ""),
                               fault = PLACE(CAUSE_PAGING, "a.c:50", "look_up", ""),
                               unready = PLACE(CAUSE_SHARED_PROCESSOR, "", "", ""),
                               start_send = PLACE(CAUSE_LATE_SEND, "a.c:60", "", ""),
                               sum = PLACE(CAUSE_NONE, "a.c:40", "main", "MPI_Allreduce"),
                               serve = PLACE(CAUSE_NONE, "a.c:90", "serve", "MPI_Recv"),
                               loop = {CAUSE_NONE, "a.c:40",        "main",
                                       "",         "MPI_Allreduce", "MPI_Allreduce at a.c:40"};

static struct time_use *use_of(int rank)
{
    return time_uses_at(&job.uses, (size_t)rank);
}

static void make_sampled_job(int size, period_share *waiting)
{
    make_job(size, waiting);
    for (int rank = 0; rank < size; rank++) {
        struct time_use use = {
            .rank = rank,
            .has_sums = true,
            .time = RUN_TIME,
            .processors = {"n0", "0-1", "", .processor_count = 2, .busy_threads = 1,
                           .neighbour = ""},
            .is_examined = true,
        };
        buffer_append(&job.uses.ranks, &use, sizeof(use));
    }
}

/* The rank spends `share` of each period from `first` on at the place. */
static struct spot *spend_from(int rank, const struct work_place *place, double share, int first)
{
    struct spot spot = {.place = place, .time = share * PERIOD * (PERIODS - first)};
    spot.count = place == &unready ? 0 : spot.time / (10 * MILLISECOND);
    spot.kind = *place->until ? SPOT_STRETCH : place->cause ? SPOT_MAIN : SPOT_WAIT;
    spot.shares.period = place->cause ? PERIOD : 0;
    for (int period = first; period < PERIODS; period++)
        spot.shares.shares[period] = (float)share;
    struct buffer *spots = &use_of(rank)->spots;
    buffer_append(spots, &spot, sizeof(spot));
    return (struct spot *)(spots->data + spots->size) - 1;
}

static struct spot *spend(int rank, const struct work_place *place, double share)
{
    return spend_from(rank, place, share, 0);
}

static void lack_processor(int rank, double share, double outside_share)
{
    use_of(rank)->ready = share * RUN_TIME;
    use_of(rank)->outside_ready = outside_share * RUN_TIME;
    spend(rank, &unready, outside_share);
}

static double slow_from_a_third_on(int rank, int period)
{
    return rank == 1 || period < 20 ? 0 : 0.6;
}

START_TEST(extra_work_has_its_line_its_cost_and_its_beginning)
{
    make_sampled_job(3, slow_from_a_third_on);
    for (int rank = 0; rank < 3; rank++) {
        spend(rank, &advance, 0.6);
        spend(rank, &sum, rank == 1 ? 0 : 0.4);
    }
    spend_from(1, &refine, 0.25, 20);
    spend_from(1, &refine_more, 0.35, 20);
    ck_assert_str_eq(
        conclude(), "straggler compute: rank 1 keeps the others waiting\n"
                    "rank 1 computes 24 s longer than the others in refine at a.c:21, since 20 s "
                    "into the run\nthat has cost the job 24 s, or 40% of its 60 s; the others wait "
                    "in MPI_Allreduce at a.c:40\n");
}
END_TEST

START_TEST(with_too_few_samples_the_stretch_is_named)
{
    slow_rank = 1;
    make_sampled_job(2, slow_throughout);
    spend(0, &loop, 0.4);
    spend(1, &loop, 0.9);
    spend(1, &refine, 0.5)->count = 3;
    use_of(1)->asleep = _i * RUN_TIME / 2;
    const char *found = conclude();
    ck_assert_ptr_nonnull(strstr(found, _i ? "straggler blocked: " : "straggler compute: "));
    ck_assert_ptr_nonnull(strstr(found, " 30 s longer than the others between MPI_Allreduce at "
                                        "a.c:40 and MPI_Allreduce at a.c:40\n"));
}
END_TEST

START_TEST(a_main_thread_that_waits_for_its_threads_is_looked_through)
{
    slow_rank = 1;
    make_sampled_job(2, slow_throughout);
    for (int rank = 0; rank < 2; rank++) {
        spend(rank, &join, rank ? 0.9 : 0.4);
        spend(rank, &refine, rank ? 3.6 : 1.6)->kind = SPOT_THREADS;
    }
    ck_assert_ptr_nonnull(
        strstr(conclude(), "rank 1 computes 30 s longer than the others in refine"));
}
END_TEST

static double two_wait_little(int rank, int period)
{
    (void)period;
    return rank < 2 ? 0 : 0.6;
}

START_TEST(a_rank_in_another_role_does_not_hide_a_straggler)
{
    make_sampled_job(6, two_wait_little);
    for (int rank = 0; rank < 6; rank++)
        spend(rank, rank ? &sum : &serve, two_wait_little(rank, 0) + 0.01);
    ck_assert_ptr_nonnull(strstr(conclude(), "straggler: rank 1 keeps"));
}
END_TEST

/* Rank 1 is late by 30% on a crowded host: by chance, or because it has more to do. */
START_TEST(a_crowded_host_excuses_only_a_rank_that_does_no_more)
{
    slow_rank = 1;
    make_sampled_job(4, somewhat_slow);
    for (int rank = 0; rank < 4; rank++) {
        double outside = 1 - somewhat_slow(rank, 0), ready = rank != 1 ? 0.2 : _i ? 0.35 : 0.5;
        spend(rank, &advance, outside)->ready = ready * RUN_TIME;
        lack_processor(rank, 0.5, ready);
    }
    const char *found = conclude();
    if (_i)
        ck_assert_ptr_nonnull(strstr(found, "straggler shared-processor compute: rank 1 keeps"));
    else
        ck_assert_str_eq(found, "slow shared-processor: ranks 0-3 share processors 0-1 of n0\n"
                                "that has cost the job 30 s, or 50% of its 60 s\n");
}
END_TEST

static double never(int rank, int period)
{
    (void)rank, (void)period;
    return 0;
}

START_TEST(a_lack_of_processors_says_why)
{
    static const struct {
        struct processor_facts facts;
        const char *words;
    } cases[] = {
        {{"n0", "0", "1", 1, 1, 0, "", 0},
         "ranks 0 and 1 share processor 0 of n0, while processor 1 is idle\n"},
        {{"n0", "0-3", "", 4, 4, 0, "", 0},
         "ranks 0 and 1 have too many threads: 8 are busy on processors 0-3 of n0\n"},
        {{"n0", "0-1", "", 2, 1, 0, "make", 77},
         "ranks 0 and 1 share processors 0-1 of n0 with another process, make (pid 77)\n"},
        {{"n0", "0-7", "2-7", 8, 1, 1.5, "", 0},
         "ranks 0 and 1 are held to a control group's quota of 1.5 processors on n0\n"},
    };
    make_sampled_job(2, never);
    for (int rank = 0; rank < 2; rank++) {
        lack_processor(rank, 0.5, 0.5);
        use_of(rank)->processors = cases[_i].facts;
    }
    const char *found = conclude(), *start = "slow shared-processor: ";
    ck_assert_mem_eq(found, start, strlen(start));
    ck_assert_mem_eq(found + strlen(start), cases[_i].words, strlen(cases[_i].words));
}
END_TEST

START_TEST(ranks_that_spin_for_a_straggler_lose_nothing_by_sharing)
{
    slow_rank = 1;
    make_sampled_job(4, slow_throughout);
    for (int rank = 0; rank < 4; rank++) {
        lack_processor(rank, rank == 1 ? 0 : 0.33, 0);
        spend(rank, &refine, rank == 1 ? 0.9 : 0.4);
    }
    ck_assert_ptr_nonnull(strstr(conclude(), "straggler compute: "));
}
END_TEST

/* Rank 0's workers keep ahead only because it waits for rank 1, whose workers do not. */
START_TEST(no_rank_is_blamed_for_input_that_all_lack)
{
    slow_rank = 1;
    make_sampled_job(2, slow_throughout);
    for (int rank = 0; rank < 2; rank++) {
        use_of(rank)->input = spend(rank, &load, rank ? 0.7 : 0.2)->time;
        use_of(rank)->loaders_busy = 0.97;
        spend(rank, &decode, 0.97)->kind = SPOT_CHILDREN;
    }
    ck_assert_str_eq(conclude(),
                     "slow input: ranks 0 and 1 wait up to 42 s for the DataLoader, at a.py:7; all "
                     "ranks' workers are busy, mostly in decode at a.py:3\n"
                     "that has cost the job 42 s, or 70% of its 60 s\n");
}
END_TEST

START_TEST(a_finding_makes_a_job_slow_only_from_a_fifth_on)
{
    static const char *const starts[] = {"ok: ", "ok paging: ", "slow paging: "};
    make_sampled_job(2, never);
    for (int rank = 0; rank < 2; rank++)
        use_of(rank)->paging = spend(rank, &fault, 0.07 * (_i + 1))->time;
    ck_assert_mem_eq(conclude(), starts[_i], strlen(starts[_i]));
}
END_TEST

START_TEST(a_job_that_has_failed_keeps_its_verdict_and_has_its_findings)
{
    make_sampled_job(2, never);
    use_of(0)->paging = spend(0, &fault, 0.5)->time;
    ck_assert_str_eq(conclude_after(VERDICT_CRASHED), "crashed paging: ");
}
END_TEST

static double third_waiting(int rank, int period)
{
    (void)rank, (void)period;
    return 1.0 / 3;
}

/* Of 2,000 steps of 30 ms, each rank works through half, and waits for 20 ms of each other one. */
static void make_turns(uint64_t turns_of_rank_1, int64_t early_work)
{
    make_sampled_job(2, third_waiting);
    for (int rank = 0; rank < 2; rank++) {
        struct spot *spot = spend(rank, &loop, 2.0 / 3);
        spot->short_waits = (struct snapshot_steps){1000, 30 * SECOND, 0};
        spot->long_waits = (struct snapshot_steps){1000, early_work, 20 * SECOND};
        spot->turns = rank ? turns_of_rank_1 : 0x5555555555555555;
        spot->is_sampled = true;
        spot = spend(rank, &advance, 1.0 / 3);
        spot->before_short_wait = spot->before_long_wait = 10 * SECOND;
        spend(rank, &refine, 1.0 / 3)->before_short_wait = 20 * SECOND;
    }
}

START_TEST(ranks_are_late_in_turn_only_if_work_explains_their_waits)
{
    make_turns(0xaaaaaaaaaaaaaaaa, 10 * SECOND);
    ck_assert_str_eq(conclude(),
                     "slow compute: ranks 0 and 1 are late in turn, computing in refine at a.c:20\n"
                     "that has cost the job 40 s, or 67% of its 60 s\n");

    /* Both wait in the same steps, for a large message. */
    make_turns(0x5555555555555555, 10 * SECOND);
    ck_assert_str_eq(conclude(), "ok: ");

    /* The waits vary, but not with the work. */
    make_turns(0xaaaaaaaaaaaaaaaa, 30 * SECOND);
    ck_assert_str_eq(conclude(), "ok: ");
}
END_TEST

START_TEST(a_held_send_counts_only_if_its_receiver_waits)
{
    make_sampled_job(2, half_waiting);
    use_of(0)->send = (struct held_send){&start_send, 1, RUN_TIME / 2, _i * RUN_TIME / 2};
    ck_assert_str_eq(conclude(), _i ? "slow late-send: rank 0 starts a send at a.c:60 that moves "
                                      "only in its next call, so rank 1 waits 30 s for it\n"
                                      "that has cost the job 30 s, or 50% of its 60 s\n"
                                    : "ok: ");
}
END_TEST

static double both_wait_unequally(int rank, int period)
{
    (void)period;
    return rank ? 0.25 : 0.8;
}

START_TEST(a_send_is_not_why_a_straggler_is_awaited)
{
    make_sampled_job(2, both_wait_unequally);
    use_of(1)->send = (struct held_send){&start_send, 0, RUN_TIME * 0.75, RUN_TIME * 0.8};
    ck_assert_ptr_nonnull(strstr(conclude(), "straggler: rank 1 keeps"));
}
END_TEST

/* Rank 1 is late for the sum. That is its own doing only if it has more work than rank 0. */
START_TEST(a_rank_that_is_late_for_one_call_is_named_only_for_work_of_its_own)
{
    make_sampled_job(2, half_waiting);
    spend(0, &advance, 0.5);
    spend(1, _i ? &refine : &advance, 0.5);
    spend(0, &sum, 0.5);
    spend(1, &sum, 0.01);
    spend(1, &serve, 0.49);
    ck_assert_str_eq(conclude(),
                     _i ? "slow compute: rank 1 computes 29 s longer than the others in refine at "
                          "a.c:20\nthat has cost the job 29 s, or 49% of its 60 s; the others wait "
                          "in MPI_Allreduce at a.c:40\n"
                        : "ok: ");
}
END_TEST

START_TEST(only_steady_growth_of_memory_is_a_finding)
{
    make_sampled_job(4, never);
    for (int i = 0; i < MEMORY_READINGS; i++) {
        use_of(0)->memory[i] = 1e8F * (float)MIN(i, 6); /* it has filled up */
        use_of(1)->memory[i] = 1e9F + 1e8F * (float)MAX(i - 8, 0);
        use_of(2)->memory[i] = i < 12 ? 1e8F : 1e9F;   /* one allocation */
        use_of(3)->memory[i] = 1e7F + 1e6F * (float)i; /* too little */
    }
    for (int rank = 0; rank < 4; rank++)
        use_of(rank)->memory_time = RUN_TIME;
    ck_assert_str_eq(conclude(),
                     "ok memory-growth: the memory of rank 1 grows steadily from 1.0 GB "
                     "to 1.8 GB in 30 s, since 30 s into the run\n");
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
    tcase_add_loop_test(tests, the_wait_is_followed_past_the_rank_that_comes_last, 0, 2);
    tcase_add_test(tests, extra_work_has_its_line_its_cost_and_its_beginning);
    tcase_add_loop_test(tests, with_too_few_samples_the_stretch_is_named, 0, 2);
    tcase_add_test(tests, a_main_thread_that_waits_for_its_threads_is_looked_through);
    tcase_add_test(tests, a_rank_in_another_role_does_not_hide_a_straggler);
    tcase_add_loop_test(tests, a_crowded_host_excuses_only_a_rank_that_does_no_more, 0, 2);
    tcase_add_loop_test(tests, a_lack_of_processors_says_why, 0, 4);
    tcase_add_test(tests, ranks_that_spin_for_a_straggler_lose_nothing_by_sharing);
    tcase_add_test(tests, no_rank_is_blamed_for_input_that_all_lack);
    tcase_add_loop_test(tests, a_finding_makes_a_job_slow_only_from_a_fifth_on, 0, 3);
    tcase_add_test(tests, a_job_that_has_failed_keeps_its_verdict_and_has_its_findings);
    tcase_add_test(tests, ranks_are_late_in_turn_only_if_work_explains_their_waits);
    tcase_add_loop_test(tests, a_held_send_counts_only_if_its_receiver_waits, 0, 2);
    tcase_add_test(tests, a_send_is_not_why_a_straggler_is_awaited);
    tcase_add_loop_test(tests, a_rank_that_is_late_for_one_call_is_named_only_for_work_of_its_own,
                        0, 2);
    tcase_add_test(tests, only_steady_growth_of_memory_is_a_finding);
}
