/* The tracker under a made-up runtime. The tests play the helper thread themselves. */
#include <check.h>
#include <stdlib.h>
#include <unistd.h>

#include "rank/tracker/profile.h"
#include "rank/tracker/tracker.h"
#include "rank/watch/periods.h"

#define WORKERS 4
#define ROUNDS 2000
#define BYTES 24

static const struct call_type send_type = {"send", CALL_NONBLOCKING, false};
static const struct call_type sum_type = {"sum", CALL_NONBLOCKING, false};
static const struct call_type wait_type = {"wait", CALL_BLOCKING, true};
static const struct call_type test_type = {"test", CALL_POLLING, true};

static struct comm *world;
static struct snapshot snapshot, profile;

static void end_call(struct call *call, enum outcome outcome)
{
    call_returned(call);
    state_begin();
    call_stop(call, outcome, NULL);
    state_end();
    call_leave(call);
}

static void cut_short(struct call *call)
{
    end_call(call, OUTCOME_REFUSED);
}

const struct tracker_runtime runtime = {.kind = SNAPSHOT_RUNTIME_TORCH, .cut_short = cut_short};

static void start_runtime(void)
{
    struct members members = {0};
    for (int rank = 0; rank < 8; rank++)
        members_add(&members, rank);
    rankfs_trace_level = 1;
    tracker_allow_threads();
    state_begin();
    world = comm_create(SNAPSHOT_PROCESS_GROUP, 1, 1, &members, &(struct members){0});
    tracker_set_phase(SNAPSHOT_WORKING);
    state_end();
}

static struct site *site_of_line(struct site *inner, const char *file, uint32_t line,
                                 const char *function)
{
    struct map *sites = &thread_join()->callers.sites;
    uint64_t key = hash_text(line, file);
    struct site model = {.inner = inner, .file = file, .function = function, .line = line};
    return site_find(sites, inner, key) ?: site_add(sites, &model, key);
}

static struct request *post(const struct call_type *type, struct site *site, uint64_t handle,
                            struct operation model)
{
    struct call *call = call_enter(type, site);
    state_begin();
    struct operation *operation = call_add(call, model.kind, world, model.peer);
    operation->tag = model.tag;
    operation->bytes = BYTES;
    operation->sequence = model.sequence;
    call_start(call);
    call_returned(call);
    struct request *request = call_make_request(call, handle, NULL);
    state_end();
    call_leave(call);
    return request;
}

static struct request *post_send(struct site *site, uint64_t handle, int peer, int tag)
{
    return post(&send_type, site, handle,
                (struct operation){.kind = SNAPSHOT_SEND, .peer = peer, .tag = tag});
}

static struct request *post_sum(struct site *site, uint64_t sequence)
{
    return post(&sum_type, site, sequence,
                (struct operation){
                    .kind = SNAPSHOT_COLLECTIVE, .peer = SNAPSHOT_NONE, .sequence = sequence});
}

static void complete(struct request *request)
{
    state_begin();
    request_end(request, OUTCOME_DONE, NULL, 0);
    request_destroy(request);
    state_end();
}

static struct call *begin_wait(uint64_t handle)
{
    struct call *call = call_enter(&wait_type, NULL);
    *call_keep_handles(call, 1) = handle;
    state_begin();
    call->awaits = AWAITS_ALL_HANDLES;
    call_start(call);
    state_end();
    return call;
}

static void poll_in_vain(struct request *request)
{
    struct call *call = call_enter(&test_type, NULL);
    call_returned(call);
    polling_note(call, true);
    state_lock();
    polling_add_request(call->thread, request);
    state_unlock();
    call_leave(call);
}

static struct tick_scale scale_at(uint64_t ticks)
{
    return (struct tick_scale){.ticks = ticks, .rate = UINT64_C(1) << 32};
}

/* Fills `snapshot` and `profile` as they would be after `delay`. */
static struct activity observe_after(int64_t delay)
{
    struct tick_scale scale = scale_at(runtime_ticks() + (uint64_t)delay);
    struct activity activity = observer.look(&scale);
    do
        snapshot_free(&snapshot);
    while (!observer.describe(&snapshot, &scale));
    profile.tables[SNAPSHOT_TOTALS].size = profile.tables[SNAPSHOT_TRAFFIC].size = 0;
    profile.tables[SNAPSHOT_STRETCHES].size = 0;
    observer.profile(&profile, &scale);
    return activity;
}

static struct snapshot_total total_of(const char *call, uint32_t flags)
{
    struct snapshot_total sum = {0};
    const struct snapshot_total *total;
    for (uint32_t row = 1; (total = snapshot_row(&profile, SNAPSHOT_TOTALS, row)); row++) {
        if (strcmp(snapshot_text(&profile, total->call), call) || (total->flags & flags) != flags)
            continue;
        sum.count += total->count;
        sum.bytes += total->bytes;
        sum.time += total->time;
        sum.under_way += total->under_way;
    }
    return sum;
}

static const struct snapshot_request *request_row(uint32_t row)
{
    return snapshot_row(&snapshot, SNAPSHOT_REQUESTS, row);
}

static const struct snapshot_thread *waiter_of(uint32_t row)
{
    return snapshot_row(&snapshot, SNAPSHOT_THREADS, request_row(row)->waiter);
}

START_TEST(a_wait_shows_its_operation_with_the_given_sequence_and_lines)
{
    struct site *inner = site_of_line(NULL, "c10d.py", 30, "all_reduce");
    post_sum(site_of_line(inner, "train.py", 7, "step"), 41);
    begin_wait(41);
    struct activity activity = observe_after(5 * SECOND);

    ck_assert(activity.waiting);
    ck_assert_uint_eq(request_row(1)->sequence, 41);
    ck_assert_str_eq(snapshot_text(&snapshot, waiter_of(1)->call), "wait");
    const struct snapshot_site *site =
        snapshot_row(&snapshot, SNAPSHOT_SITES, request_row(1)->site);
    const struct snapshot_site *caller = snapshot_row(&snapshot, SNAPSHOT_SITES, site->caller);
    ck_assert_str_eq(snapshot_text(&snapshot, site->function), "all_reduce");
    ck_assert_str_eq(snapshot_text(&snapshot, caller->file), "train.py");
    ck_assert(caller->line == 7 && !caller->caller);

    struct snapshot_total wait = total_of("wait", SNAPSHOT_WAITS);
    ck_assert(wait.count == 1 && wait.under_way == 1 && wait.time >= 5 * SECOND);
    ck_assert_int_eq(wait.time, (int64_t)activity.waited);
}

START_TEST(a_failed_operation_stays_and_is_no_progress)
{
    struct request *request = post_sum(NULL, 1);
    struct call *call = begin_wait(1);
    state_begin();
    request_fail(request);
    state_end();
    end_call(call, OUTCOME_FAILED);

    struct activity activity = observe_after(0);
    ck_assert(!activity.waiting && !activity.progress);
    ck_assert(request_row(1)->flags & SNAPSHOT_FAILED);
    ck_assert_uint_eq(request_row(1)->waiter, 0);
}

START_TEST(a_stream_waits_for_its_first_operation_alone)
{
    struct request *requests[] = {post_sum(NULL, 1), post_sum(NULL, 2), post_sum(NULL, 3)};
    state_begin();
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        request_queue(requests[i], 9);
    state_end();
    complete(requests[0]);

    ck_assert(observe_after(0).waiting);
    ck_assert(request_row(1)->sequence == 2 && waiter_of(1)->stream == 9);
    ck_assert_ptr_null(waiter_of(2));
    complete(requests[1]);
    complete(requests[2]);
    ck_assert(!observe_after(0).waiting);
}

START_TEST(sites_past_the_limit_are_summed)
{
    for (uint32_t line = 1; line <= PROFILE_ROW_LIMIT + 10; line++)
        complete(post_send(site_of_line(NULL, "long.py", line, "f"), 1, 1, 0));
    observe_after(0);
    ck_assert_uint_eq(snapshot_count(&profile, SNAPSHOT_TOTALS), PROFILE_ROW_LIMIT + 1);
    ck_assert_uint_eq(total_of("send", 0).count, PROFILE_ROW_LIMIT + 10);
    ck_assert_uint_eq(total_of("send", SNAPSHOT_REST).bytes, UINT64_C(10) * BYTES);
}

START_TEST(the_costliest_site_and_peer_keep_their_rows_though_they_come_last)
{
    const int last = PROFILE_ROW_LIMIT + 10;
    for (int peer = 1; peer <= last; peer++)
        complete(post_send(site_of_line(NULL, "long.py", (uint32_t)peer, "f"), 1, peer, 0));
    for (int i = 0; i < 1000; i++)
        complete(post_send(site_of_line(NULL, "long.py", (uint32_t)last, "f"), 1, last, 0));
    observe_after(0);

    uint64_t at_last_site = 0, to_last_peer = 0, to_others = 0;
    const struct snapshot_total *total;
    for (uint32_t row = 1; (total = snapshot_row(&profile, SNAPSHOT_TOTALS, row)); row++) {
        const struct snapshot_site *site = snapshot_row(&profile, SNAPSHOT_SITES, total->site);
        at_last_site += site && site->line == (uint32_t)last ? total->count : 0;
    }
    const struct snapshot_traffic *traffic;
    for (uint32_t row = 1; (traffic = snapshot_row(&profile, SNAPSHOT_TRAFFIC, row)); row++) {
        to_last_peer += traffic->peer == last ? traffic->messages : 0;
        to_others += traffic->peer == SNAPSHOT_UNKNOWN ? traffic->messages : 0;
    }
    ck_assert_uint_eq(at_last_site, 1001);
    ck_assert_uint_eq(to_last_peer, 1001);
    ck_assert_uint_eq(to_others, 10);
    ck_assert_uint_eq(snapshot_count(&profile, SNAPSHOT_TRAFFIC), PROFILE_ROW_LIMIT + 1);
}

static uint64_t messages_sent(void)
{
    uint64_t sent = 0;
    const struct snapshot_channel *channel;
    for (uint32_t row = 1; (channel = snapshot_row(&snapshot, SNAPSHOT_CHANNELS, row)); row++)
        sent += channel->sent;
    return sent;
}

START_TEST(each_tag_has_a_row_once_the_rank_holds_still)
{
    for (int tag = 0; tag < CHANNEL_LIMIT + 5; tag++)
        complete(post_send(NULL, 1, 1, tag));
    observe_after(0);
    ck_assert_uint_lt(snapshot_count(&snapshot, SNAPSHOT_CHANNELS), 200);
    ck_assert_uint_eq(messages_sent(), CHANNEL_LIMIT + 5);
    observe_after(SECOND);
    ck_assert_uint_eq(snapshot_count(&snapshot, SNAPSHOT_CHANNELS), CHANNEL_LIMIT + 1);
    ck_assert_uint_eq(messages_sent(), CHANNEL_LIMIT + 5);
}

START_TEST(a_poller_waits_while_it_sleeps_but_not_while_it_computes)
{
    struct request *request = post_sum(NULL, 1);
    for (int round = 0; round < 3; round++) {
        usleep(round ? 120000 : 0);
        poll_in_vain(request);
    }
    ck_assert(observe_after(POLLING_GAP + MILLISECOND).waiting);
    ck_assert_int_eq(waiter_of(1)->activity, SNAPSHOT_POLLING);
    ck_assert_int_ge(total_of("test", 0).time, 120 * MILLISECOND);
    ck_assert(!observe_after(60 * SECOND).waiting);

    for (int64_t start = time_now(CLOCK_THREAD_CPUTIME_ID);
         time_now(CLOCK_THREAD_CPUTIME_ID) - start < 120 * MILLISECOND;)
        continue;
    poll_in_vain(request);
    ck_assert(!observe_after(POLLING_GAP + MILLISECOND).waiting);
}

/* A call from the made-up time `*now`, after so much `work`, which lasts for `wait`. */
static void call_after(uint64_t *now, uint32_t line, int64_t work, int64_t wait)
{
    struct call *call = call_enter(&wait_type, site_of_line(NULL, "steps.py", line, "f"));
    call->start.ticks = *now += (uint64_t)work;
    call->end = *now += (uint64_t)wait;
    call_leave(call);
}

static const struct snapshot_stretch *stretch_between(uint32_t from_line, uint32_t to_line)
{
    const struct snapshot_stretch *stretch;
    for (uint32_t row = 1; (stretch = snapshot_row(&profile, SNAPSHOT_STRETCHES, row)); row++) {
        const struct snapshot_site *from =
            snapshot_row(&profile, SNAPSHOT_SITES, stretch->from_site);
        const struct snapshot_site *to = snapshot_row(&profile, SNAPSHOT_SITES, stretch->to_site);
        if (from && to && from->line == from_line && to->line == to_line)
            return stretch;
    }
    ck_abort_msg("no stretch from line %u to line %u", from_line, to_line);
}

/* Every second step is long and has no wait. A short stretch lies between each step's two calls. */
START_TEST(stretches_are_exact_and_steps_are_told_apart_by_their_waits)
{
    uint64_t now = 0;
    observe_after(0);
    call_after(&now, 2, 0, 1);
    for (int step = 0; step <= 40; step++) {
        call_after(&now, 1, (step % 2 ? 30 : 10) * MILLISECOND, 1);
        call_after(&now, 2, MILLISECOND, step % 2 ? 0 : 20 * MILLISECOND);
    }
    observe_after(0);

    const struct snapshot_stretch *major = stretch_between(2, 1), *minor = stretch_between(1, 2);
    ck_assert(major->count == 41 && major->time == (21 * 10 + 20 * 30) * MILLISECOND);
    ck_assert(minor->count == 41 && minor->time == 41 * MILLISECOND);
    ck_assert(!minor->short_waits.count && !minor->long_waits.count);
    ck_assert(major->short_waits.count == 20 && major->long_waits.count == 20);
    ck_assert_int_eq(major->short_waits.work, 20 * (31 * MILLISECOND));
    ck_assert_int_eq(major->long_waits.work, 20 * (11 * MILLISECOND));
    ck_assert_int_eq(major->long_waits.waiting, 20 * (20 * MILLISECOND + 1));
    ck_assert_uint_eq(major->turns, 0x5555555555);

    ck_assert_uint_eq(rankfs_runtime_steps.count, 41);
    for (size_t step = 0; step < 40; step++)
        ck_assert_uint_eq(rankfs_runtime_steps.steps[step + 1].outcome,
                          step % 2 ? STEP_SHORT_WAIT : STEP_LONG_WAIT);
}

static struct request *_Atomic handed_over;
static _Atomic int workers_ended;

/* Each ends the request that the one before it left, which may be another thread. */
static void *work(void *argument)
{
    int peer = (int)(intptr_t)argument;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t handle = (uint64_t)peer * ROUNDS + (uint64_t)round;
        struct site *site = site_of_line(NULL, "work.py", (uint32_t)round % 5, "work");
        struct request *request = post_send(site, handle, peer, round % 3);
        poll_in_vain(request);
        end_call(begin_wait(handle), OUTCOME_DONE);
        request = atomic_exchange(&handed_over, request);
        if (request)
            complete(request);
    }
    workers_ended++;
    return NULL;
}

START_TEST(threads_count_exactly_while_the_helper_looks)
{
    pthread_t workers[WORKERS];
    for (intptr_t i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, work, (void *)i);
    while (workers_ended < WORKERS) {
        observe_after(0);
        ck_assert_uint_le(snapshot_count(&snapshot, SNAPSHOT_REQUESTS), 2 * WORKERS + 1);
    }
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);

    uint64_t sends = (uint64_t)WORKERS * ROUNDS;
    ck_assert_uint_eq(observe_after(0).calls, 2 * sends);
    ck_assert_uint_eq(messages_sent(), sends);
    ck_assert_uint_eq(total_of("send", 0).bytes, sends * BYTES);
    ck_assert_uint_eq(total_of("test", 0).count, sends);
    ck_assert_uint_eq(snapshot_count(&profile, SNAPSHOT_TRAFFIC), WORKERS);
    const struct snapshot_traffic *traffic = snapshot_row(&profile, SNAPSHOT_TRAFFIC, 1);
    ck_assert(traffic->messages == ROUNDS && traffic->bytes == (uint64_t)ROUNDS * BYTES);
}

/* For 90 s the rank waits a tenth of the time, and for the last 10 s half of it. */
START_TEST(periods_double_and_keep_a_late_change_apart)
{
    struct periods periods = {0};
    struct activity activity = {.working_since = SECOND};
    struct tick_scale scale = scale_at(SECOND);
    for (int64_t step = 0; step < 1000; step++) {
        scale.ticks += 100 * MILLISECOND;
        activity.waited += step < 900 ? 10 * MILLISECOND : 50 * MILLISECOND;
        activity.calls += 3;
        periods_advance(&periods, &activity, &scale);
    }
    periods_describe(&periods, &snapshot, &scale);

    const struct snapshot_times *times = snapshot_row(&snapshot, SNAPSHOT_TIMES, 1);
    ck_assert(times->elapsed == 100 * SECOND && times->waiting == 14 * SECOND);
    ck_assert_int_eq(times->period, 1600 * MILLISECOND);
    ck_assert_uint_eq(snapshot_count(&snapshot, SNAPSHOT_PERIODS), 63);
    const struct snapshot_period *early = snapshot_row(&snapshot, SNAPSHOT_PERIODS, 1);
    const struct snapshot_period *late = snapshot_row(&snapshot, SNAPSHOT_PERIODS, 62);
    ck_assert(early->waiting == 160 * MILLISECOND && early->calls == 48);
    ck_assert(late->waiting == 800 * MILLISECOND && late->calls == 48);
}

/* The tracker's state is the process's, so each test relies on Check to run it in a new one. */
int main(void)
{
    Suite *suite = suite_create("tracker");
    TCase *tests = tcase_create("tracker");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, start_runtime, NULL);
    tcase_add_test(tests, a_wait_shows_its_operation_with_the_given_sequence_and_lines);
    tcase_add_test(tests, a_failed_operation_stays_and_is_no_progress);
    tcase_add_test(tests, a_stream_waits_for_its_first_operation_alone);
    tcase_add_test(tests, stretches_are_exact_and_steps_are_told_apart_by_their_waits);
    tcase_add_test(tests, sites_past_the_limit_are_summed);
    tcase_add_test(tests, the_costliest_site_and_peer_keep_their_rows_though_they_come_last);
    tcase_add_test(tests, each_tag_has_a_row_once_the_rank_holds_still);
    tcase_add_test(tests, a_poller_waits_while_it_sleeps_but_not_while_it_computes);
    tcase_add_test(tests, threads_count_exactly_while_the_helper_looks);
    tcase_add_test(tests, periods_double_and_keep_a_late_change_apart);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
