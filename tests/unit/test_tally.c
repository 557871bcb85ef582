/* A tally must stay small however many stacks it is given, and lose none of their time. */
#include "sampling/thread.h"
#include "support.h"

#define DEPTH 8
#define WEIGHT (10 * MILLISECOND)

struct run_so_far {
    struct tally tally;
    struct snapshot names;
    uint32_t file, function;
    int64_t now;
};

static void add_at_line(struct run_so_far *run, uint32_t line, uint64_t path)
{
    struct stack_frame frames[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        frames[i] = (struct stack_frame){.function = run->function,
                                         .file = run->file,
                                         .line = i ? 1 + (uint32_t)(path >> 2 * i) % 4 : line,
                                         .owner = CODE_USER};
    struct weighed_sample sample = {.state = SAMPLE_RUNNING,
                                    .role = SAMPLE_MAIN,
                                    .span = {run->now, run->now + WEIGHT},
                                    .time = WEIGHT,
                                    .count = 1};
    run->now += WEIGHT;
    tally_add(&run->tally, &sample,
              &(struct named_stack){&run->names, frames, DEPTH,
                                    table_key(frames, sizeof(frames), 0), "", SAMPLE_PLAIN});
    tally_trim(&run->tally);
}

/* Every fourth sample is at line 7, and the others are spread over 5,000 lines. */
static void describe_run(int count, struct rank_samples *samples)
{
    struct run_so_far run = {0};
    struct resources resources = {0};
    uint64_t seed = 1;
    run.file = snapshot_add_text(&run.names, "/home/user/solver.c");
    run.function = snapshot_add_text(&run.names, "solve");
    tally_begin_periods(&run.tally, 0);
    for (int i = 0; i < count; i++) {
        uint64_t path = test_random(&seed);
        add_at_line(&run, i % 4 ? 100 + (uint32_t)(path >> 32) % 5000 : 7, i % 4 ? path : 0);
    }
    tally_describe(&run.tally, run.now, samples, &resources);
    ck_assert_int_eq(resources.total.outside_running, count * WEIGHT);
    tally_free(&run.tally);
    snapshot_free(&run.names);
}

START_TEST(no_time_is_lost_and_the_costliest_line_stays_exact)
{
    struct rank_samples samples = {0};
    describe_run(20000, &samples);
    int64_t of_places = 0, of_stacks = 0;
    for (uint32_t row = 1; samples_place(&samples, row); row++)
        of_places += samples_place(&samples, row)->time;
    for (uint32_t row = 1; samples_stack(&samples, row); row++)
        of_stacks += samples_stack(&samples, row)->time;
    ck_assert_int_eq(of_places, 20000 * WEIGHT);
    ck_assert_int_eq(of_stacks, 20000 * WEIGHT);

    const struct sampled_place *place = samples_place(&samples, 1);
    if (!place->site) /* the sum of the rest */
        place = samples_place(&samples, 2);
    ck_assert_str_eq(snapshot_text(&samples.summary, place->site), "solver.c:7");
    ck_assert_int_eq(place->time, 5000 * WEIGHT);
    samples_free(&samples);
}
END_TEST

START_TEST(ten_times_the_samples_take_about_the_same_room)
{
    size_t sizes[2];
    for (size_t i = 0; i < 2; i++) {
        struct rank_samples samples = {0};
        struct buffer encoded = {0};
        describe_run(i ? 30000 : 3000, &samples);
        ck_assert_int_eq(samples_encode(&samples, &encoded), 0);
        sizes[i] = encoded.size;
        buffer_free(&encoded);
        samples_free(&samples);
    }
    ck_assert_uint_le(sizes[1], sizes[0] * 12 / 10);
}
END_TEST

START_TEST(time_is_shared_only_within_one_state_of_one_thread)
{
    struct taken_sample all[] = {
        {.tid = 1, .looks = 1, .weight = {.time = 90, .ready = 40}},
        {.tid = 1, .looks = 1, .weight.time = 7, .is_asleep = true},
        {.tid = 2, .looks = 1, .weight.time = 5},
        {.tid = 1, .looks = 0, .weight.time = 1000},
        {.tid = 1, .looks = 3, .weight.time = 10},
    };
    taken_samples_even_out(&(struct buffer){.data = (char *)all, .size = sizeof(all)});
    const int64_t expected[] = {25, 7, 5, 1000, 75};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ck_assert_int_eq(all[i].weight.time, expected[i]);
    ck_assert_int_eq(all[4].weight.ready, 30);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, no_time_is_lost_and_the_costliest_line_stays_exact);
    tcase_add_test(tests, ten_times_the_samples_take_about_the_same_room);
    tcase_add_test(tests, time_is_shared_only_within_one_state_of_one_thread);
}
