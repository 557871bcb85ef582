#include "rank/watch/computing.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/proc.h"
#include "rank/launch/process.h"
#include "rank/watch/runtimes.h"

/* The threads with which MPI, NCCL and Python keep watch take less than one part in this many. */
#define IDLE_SHARE 50

/*
 * A long pause is measured in longer spans, and it takes more work to count as computing in it. So
 * a monitor that wakes now and then does not hide a hang. That grows only so far that steady work
 * still counts within the timeout.
 */
#define SHORTEST_SPAN (200 * MILLISECOND)
#define LONGEST_SPAN SECOND
#define SPANS_PER_PAUSE 64
#define CREDITS_PER_PAUSE 16

/* Other processes are costly to read, so that begins after one part in this many of the timeout. */
#define CHILDREN_DELAY_SHARE 8

struct waiting_thread {
    int tid;
    int64_t time;
};

/* Of struct waiting_thread, as they were at the span's start. */
static struct buffer waiting_threads;

static void note_waiting_threads(const struct tick_scale *scale)
{
    struct buffer list = {0};
    runtimes_list_waiting(&list, scale);
    const int *tids = BUFFER_ITEMS(&list, int);
    waiting_threads.size = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&list, int); i++) {
        size_t first = 0; /* two runtimes may both list a thread */
        while (tids[first] != tids[i])
            first++;
        struct waiting_thread thread = {tids[i], proc_own_thread_time(tids[i])};
        if (first == i && thread.tid)
            buffer_append(&waiting_threads, &thread, sizeof(thread));
    }
    buffer_free(&list);
}

static int64_t time_used_by_waiting(void)
{
    int64_t used = 0;
    const struct waiting_thread *threads = BUFFER_ITEMS(&waiting_threads, struct waiting_thread);
    for (size_t i = 0; i < BUFFER_COUNT(&waiting_threads, struct waiting_thread); i++)
        used += MAX(proc_own_thread_time(threads[i].tid) - threads[i].time, 0);
    return used;
}

static int64_t from_timeval(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * (MILLISECOND / 1000);
}

/* A process that has ended counts in the sum of whoever has reaped it. */
static int64_t reaped_time(void)
{
    struct proc_stat stat;
    if (process_described())
        return proc_stat(process_described(), 0, &stat) ? 0 : stat.reaped_time;
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    return from_timeval(reaped.ru_utime) + from_timeval(reaped.ru_stime);
}

static int64_t children_time(void)
{
    int64_t time = reaped_time();
    if (!process_described() && waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT))
        return time; /* there are none */

    struct buffer pids = {0};
    proc_list_descendants(&pids, process_described() ?: PROC_SELF);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, pid_t); i++) {
        struct proc_stat stat;
        proc_stat(BUFFER_ITEMS(&pids, pid_t)[i], 0, &stat);
        time += stat.user_time + stat.kernel_time + stat.reaped_time;
    }
    buffer_free(&pids);
    return time;
}

/* Without the helper's, which calls this. */
static int64_t own_time(void)
{
    clockid_t clock;
    struct timespec used = {0};
    if (!process_described())
        return time_now(CLOCK_PROCESS_CPUTIME_ID) - time_now(CLOCK_THREAD_CPUTIME_ID);
    if (!clock_getcpuclockid(process_described(), &clock))
        clock_gettime(clock, &used);
    return time_from_timespec(used);
}

/* The main thread's alone, since the helper writes too, and so may a monitor of the program's. */
static uint64_t bytes_moved(void)
{
    struct buffer text = {0};
    pid_t pid = process_described() ?: getpid();
    proc_read(&text, pid, pid, "io");
    uint64_t bytes = 0;
    for (const char *line = buffer_string(&text); (line = strstr(line, "char: ")); line++)
        bytes += strtoull(line + strlen("char: "), NULL, 10);
    buffer_free(&text);
    return bytes;
}

static void end_span(struct computing *computing, int64_t used, int64_t timeout)
{
    int64_t enough = MIN(computing->pause / CREDITS_PER_PAUSE, timeout > 0 ? timeout : INT64_MAX);
    computing->credit = MAX(computing->credit + used * IDLE_SHARE - computing->span, 0);
    computing->idle += computing->span;
    if (computing->credit > enough)
        computing->idle = computing->credit = 0;
}

void computing_update(struct computing *computing, const struct activity *activity,
                      const struct tick_scale *scale, int64_t gap, int64_t timeout)
{
    computing->pause += gap;
    computing->span += gap;
    int64_t full_span = MIN(MAX(computing->pause / SPANS_PER_PAUSE, SHORTEST_SPAN), LONGEST_SPAN);
    if (computing->in_span && computing->span < full_span)
        return;

    bool with_children = timeout > 0 && computing->pause >= timeout / CHILDREN_DELAY_SHARE;
    int64_t children = with_children ? children_time() : 0;
    int64_t own = own_time();
    uint64_t bytes = activity->is_outside ? bytes_moved() : 0;
    if (computing->in_span) {
        int64_t used = MAX(own - computing->own_time - time_used_by_waiting(), 0);
        if (with_children && computing->has_children_time)
            used += MAX(children - computing->children_time, 0);
        end_span(computing, activity->awaits_device ? 0 : used, timeout);
        if (bytes != computing->bytes)
            computing->idle = 0;
    }
    note_waiting_threads(scale);
    computing->in_span = true;
    computing->has_children_time = with_children;
    computing->span = 0;
    computing->own_time = own;
    computing->bytes = bytes;
    computing->children_time = children;
}
