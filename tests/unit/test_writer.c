/* librankfs among the threads, signals and descriptors of its host. It runs under TSan too. */
#include <fcntl.h>
#include <pthread.h>
#include <rankfs.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "../programs/first_slot.h"
#include "base/file.h"
#include "host/spools.h"
#include "store/events.h"
#include "store/run_folder.h"
#include "store/spool.h"
#include "support.h"

#define THREAD_LIMIT 2000

/* Each event has a series and its number in that series. */
static rankfs_type tick;
static int64_t recorded[THREAD_LIMIT];
static int64_t events_each;
static pthread_barrier_t barrier;
static atomic_bool stopping;

static void open_trace(const char *source)
{
    char here[PATH_MAX];
    setenv("RANKFS_SPOOL_DIR", getcwd(here, sizeof(here)), 1);
    setenv("RANKFS_RUN", "run", 1);
    ck_assert_int_eq(rankfs_open(source, 0, 1), 0);
    rankfs_type type = rankfs_define("tick", "series:int n:int");
    if (!tick)
        tick = type;
    ck_assert(type && type == tick);
}

static void record_one(int64_t *count)
{
    rankfs_instant(tick, (rankfs_value[]){{.i = count - recorded}, {.i = (*count)++}});
}

static void *record_series(void *count)
{
    for (int64_t i = 0; i < events_each; i++)
        record_one(count);
    return NULL;
}

static pthread_t start_thread(void *(*run)(void *), int series)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run, &recorded[series]), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static void run_threads(void *(*run)(void *), int first, int count)
{
    pthread_t threads[THREAD_LIMIT];
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(run, first + i);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static int open_in_run(const char *source, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/run/%s", source, name);
    int fd = open(path, O_RDONLY);
    ck_assert_int_ge(fd, 0);
    return fd;
}

/* Sets `ends` to where each series has got. Returns false if one has a gap or is out of order. */
static bool read_block(const struct block *block, int64_t *ends, bool from_zero)
{
    struct unpacker unpacker;
    struct event_memory remembered[MEMORY_SLOTS];
    struct events_header header;
    bool sound = unpacker_init(&unpacker, remembered, block, &header);
    for (uint64_t tag, series, n; sound && header.count--;) {
        sound = unpack_event(&unpacker, &tag) && unpack_number(&unpacker, 0, &series) &&
                unpack_number(&unpacker, 1, &n) && series < THREAD_LIMIT &&
                ((int64_t)n == ends[series] || (!from_zero && !ends[series]));
        if (sound)
            ends[series] = (int64_t)n + 1;
    }
    return sound;
}

static void read_log(const char *source, int64_t *ends, bool from_zero)
{
    struct header header;
    int fd = open_in_run(source, "rank0.0.log");
    struct block_reader reader = {
        .from = WHOLE_FILE(fd), .file = &header, .offset = sizeof(header)};
    ck_assert_int_eq(header_read(fd, FILE_LOG, &header), 0);
    for (struct block block; block_read(&reader, &block) > 0;)
        ck_assert(block.kind != BLOCK_EVENTS || read_block(&block, ends, from_zero));
    block_reader_free(&reader);
    close(fd);
}

static void expect_all_recorded(const char *source)
{
    int64_t ends[THREAD_LIMIT] = {0};
    read_log(source, ends, true);
    ck_assert_mem_eq(ends, recorded, sizeof(ends));
}

static void close_and_expect_all(const char *source)
{
    ck_assert_int_eq(rankfs_close(), 0);
    expect_all_recorded(source);
}

START_TEST(threads_that_outrun_the_helper_lose_nothing)
{
    open_trace("traces");
    events_each = 200000;
    run_threads(record_series, 0, 8);
    close_and_expect_all("traces");
}

START_TEST(short_lived_threads_reuse_rings)
{
    open_trace("traces");
    events_each = 3;
    for (int first = 0; first < THREAD_LIMIT; first += 4)
        run_threads(record_series, first, 4);
    struct stat spool;
    struct state state;
    int run = open_in_run("traces", ".");
    ck_assert_int_eq(state_load(run, first_slot(run), &state), 0);
    close(run);
    ck_assert_int_eq(stat(spool_path(&state.file).text, &spool), 0);
    ck_assert_int_le(spool.st_size, 7 * sizeof(struct ring_memory));
    close_and_expect_all("traces");
}

static void *record_in_two_traces(void *count)
{
    for (int trace = 0; trace < 2; trace++) {
        record_one(count);
        pthread_barrier_wait(&barrier);
        record_series(count);
        if (pthread_barrier_wait(&barrier)) { /* true for one thread */
            close_and_expect_all(trace ? "second" : "first");
            memset(recorded, 0, sizeof(recorded));
            if (!trace)
                open_trace("second");
        }
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

START_TEST(more_threads_than_rings_share_one_also_after_reopening)
{
    open_trace("first");
    events_each = 500;
    pthread_barrier_init(&barrier, NULL, 300);
    run_threads(record_in_two_traces, 0, 300);
}

static pthread_key_t late_key;

static void record_late(void *count)
{
    record_one(count);
}

static void *record_until_the_very_end(void *count)
{
    pthread_setspecific(late_key, count);
    return record_series(count);
}

START_TEST(a_threads_destructors_record_in_order)
{
    open_trace("traces");
    record_one(&recorded[0]);
    pthread_key_create(&late_key, record_late);
    events_each = 2;
    for (int first = 1; first < 800; first += 8)
        run_threads(record_until_the_very_end, first, 8);
    close_and_expect_all("traces");
    ck_assert_int_eq(recorded[1], 3);
}

static void *use_every_call(void *count)
{
    while (!stopping) {
        record_one(count);
        rankfs_request request = rankfs_request_start("request %d", 1);
        rankfs_wait_begin("wait");
        rankfs_request_update(request, "request %d", 2);
        rankfs_wait_end();
        rankfs_request_done(request);
        rankfs_define("other", NULL);
        if (*(int64_t *)count % 1000 == 0)
            rankfs_sync();
    }
    return NULL;
}

START_TEST(a_trace_may_close_and_open_under_running_threads)
{
    setenv("RANKFS_PROGRESS_TIMEOUT", "0.01", 1);
    open_trace("first");
    pthread_t threads[] = {start_thread(use_every_call, 0), start_thread(use_every_call, 1)};
    ck_assert_int_eq(rankfs_close(), 0);
    for (char source[] = "a"; *source < 'u'; ++*source) {
        int64_t ends[THREAD_LIMIT] = {0};
        open_trace(source);
        ck_assert_int_eq(rankfs_sync(), 0);
        ck_assert_int_eq(rankfs_close(), 0);
        read_log(source, ends, false);
    }
    stopping = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

START_TEST(a_child_forked_at_any_moment_leaves_the_trace_alone)
{
    open_trace("traces");
    pthread_t thread = start_thread(use_every_call, 0);
    for (int i = 0, status; i < 30; i++) {
        record_one(&recorded[1]);
        if (fork() == 0) {
            record_one(&recorded[1]);
            _exit(rankfs_request_start("child") || rankfs_sync() || rankfs_close());
        }
        ck_assert(wait(&status) > 0 && status == 0);
    }
    stopping = true;
    pthread_join(thread, NULL);
    close_and_expect_all("traces");
}

static void *record_while_cancelled(void *count)
{
    pthread_cancel(pthread_self());
    record_series(count);
    rankfs_sync();
    record_one(count);
    return NULL;
}

START_TEST(no_call_is_a_cancellation_point)
{
    open_trace("traces");
    events_each = 100000;
    run_threads(record_while_cancelled, 0, 3);
    close_and_expect_all("traces");
    ck_assert_int_eq(recorded[2], 100001);
}

START_TEST(no_call_changes_errno)
{
    test_write_file("file", "", 0);
    setenv("RANKFS_TRACE_LEVEL", "2", 1);
    errno = EDOM;
    bool worked = rankfs_open("file/traces", 0, 1) == -ENOTDIR && !rankfs_open("traces", 0, 1) &&
                  rankfs_open("traces", 0, 1) == -EALREADY && !rankfs_define("bad", "field");
    tick = rankfs_define("tick", "series:int n:int");
    events_each = 100000;
    record_series(recorded);
    RANKFS_DEBUG("%d", 1);
    rankfs_wait_begin("wait");
    rankfs_request_done(rankfs_request_start("%ls", L"\xd800"));
    rankfs_wait_end();
    worked = worked && !rankfs_sync() && !rankfs_close();
    int error = errno;
    ck_assert(worked && error == EDOM);
}

START_TEST(signals_stay_the_programs)
{
    struct sigaction before[SIGSYS] = {0}, after;
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    open_trace("traces");
    sigset_t set;
    pthread_sigmask(SIG_SETMASK, NULL, &set);
    for (int number = 1; number < SIGSYS; number++) {
        sigaction(number, NULL, &after);
        ck_assert(after.sa_handler == before[number].sa_handler && !sigismember(&set, number));
    }

    /* If a thread of the library's took this signal, the process would die of it. */
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    ck_assert_int_eq(rankfs_sync(), 0);
    ck_assert_int_eq(sigwaitinfo(&set, NULL), SIGUSR1);
    ck_assert_int_eq(rankfs_close(), 0);
}

START_TEST(a_warning_to_a_closed_pipe_raises_no_signal)
{
    int ends[2];
    ck_assert(!pipe(ends) && !close(ends[0]) && dup2(ends[1], STDERR_FILENO) > 0);
    ck_assert_int_eq(rankfs_open("traces", 4, 4), -EINVAL);
}

#ifndef __SANITIZE_THREAD__
START_TEST(the_programs_descriptors_are_its_own)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    int lowest_free = dup(ends[0]);
    close(lowest_free);
    open_trace("traces");
    ck_assert_int_eq(dup(ends[0]), lowest_free);
    close(ends[1]);
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);

    closefrom(lowest_free);
    ck_assert_int_eq(chdir("traces"), 0);
    record_one(recorded);
    close_and_expect_all(".");
}
#endif

START_TEST(calls_do_nothing_without_a_trace)
{
    unsetenv("RANKFS_DIR");
    ck_assert_int_eq(rankfs_open(NULL, -1, -1), -EINVAL);
    ck_assert(!rankfs_define("tick", NULL) && !rankfs_request_start("request"));
    ck_assert(!rankfs_sync() && !rankfs_close());

    open_trace("traces");
    rankfs_begin(0, NULL);
    rankfs_end(0);
    rankfs_instant(0, NULL);
    rankfs_request_update(0, "none");
    rankfs_request_done(0);
    rankfs_wait_end();
    ck_assert_int_eq(rankfs_close(), 0);
    rankfs_instant(tick, NULL);
    expect_all_recorded("traces");
}

START_TEST(debug_arguments_are_evaluated_only_at_level_2)
{
    int evaluations = 0;
    RANKFS_DEBUG("%d", evaluations++);
    for (char level[] = "0"; *level <= '2'; ++*level) {
        setenv("RANKFS_TRACE_LEVEL", level, 1);
        open_trace(level);
        RANKFS_DEBUG("%d", evaluations++);
        ck_assert_int_eq(rankfs_close(), 0);
        RANKFS_DEBUG("%d", evaluations++);
        ck_assert_int_eq(evaluations, *level == '2');
    }
}

START_TEST(after_sync_the_log_has_everything)
{
    open_trace("traces");
    for (int i = 0; i < 20; i++) {
        record_one(recorded);
        ck_assert_int_eq(rankfs_sync(), 0);
        expect_all_recorded("traces");
    }
    ck_assert_int_eq(rankfs_close(), 0);
}

void tests_add(TCase *tests)
{
    tcase_add_test(tests, threads_that_outrun_the_helper_lose_nothing);
    tcase_add_test(tests, short_lived_threads_reuse_rings);
    tcase_add_test(tests, more_threads_than_rings_share_one_also_after_reopening);
    tcase_add_test(tests, a_threads_destructors_record_in_order);
    tcase_add_test(tests, a_trace_may_close_and_open_under_running_threads);
    tcase_add_test(tests, a_child_forked_at_any_moment_leaves_the_trace_alone);
    tcase_add_test(tests, no_call_is_a_cancellation_point);
    tcase_add_test(tests, no_call_changes_errno);
    tcase_add_test(tests, signals_stay_the_programs);
    tcase_add_test(tests, a_warning_to_a_closed_pipe_raises_no_signal);
#ifndef __SANITIZE_THREAD__
    tcase_add_test(tests, the_programs_descriptors_are_its_own);
#endif
    tcase_add_test(tests, calls_do_nothing_without_a_trace);
    tcase_add_test(tests, debug_arguments_are_evaluated_only_at_level_2);
    tcase_add_test(tests, after_sync_the_log_has_everything);
}
