#include "supervisor/hang/late_starts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/proc.h"
#include "protocol/channel.h"
#include "rank/guest/runtime.h"

/* Most programs open their trace within one part in this many of the timeout, with no worker. */
#define WORKER_DELAY_SHARE 8
#define LEAST_WORKER_DELAY (250 * MILLISECOND)

/* However short the timeout, a process that is busy may be this far behind its peers ... */
#define USUAL_LAG (3 * SECOND)
/* ... and a whole job may take this long to load. */
#define USUAL_START (60 * SECOND)

/* A process that no rank has waited for by this age is taken for none. */
#define LONGEST_START (3600 * SECOND)

/* Each try opens files in SOURCE, so the pause before it is one part in this many of the age. */
#define PAUSE_SHARE 8

#define LOOK_INTERVAL (200 * MILLISECOND)
#define GONE_INTERVAL (50 * MILLISECOND)

/* By this long after a worker's end, all that it has sent has been read. */
#define FORGETTING_DELAY (10 * SECOND)

#define DROP_SIGNAL SIGUSR1

struct late_start {
    pid_t pid, program;
    int64_t began, forget_at; /* on the monotonic clock */
    bool needs_worker, is_dropped;
    struct worker worker;
};

/* As a rank would have them from this process's variables. */
static struct overdue_limits read_limits(void)
{
    struct settings settings = SETTINGS_DEFAULT;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (setting_variable(setting) && getenv(setting_variable(setting)))
            settings_set(&settings, setting, getenv(setting_variable(setting)));
    struct heartbeat heartbeat = {0};
    heartbeat_set_settings(&heartbeat, settings);
    return (struct overdue_limits){settings_idle_limit(&settings), settings_busy_limit(&settings),
                                   heartbeat_timeout(&heartbeat)};
}

static struct late_start *find(const struct late_starts *starts, pid_t pid)
{
    struct late_start *all = BUFFER_ITEMS(&starts->list, struct late_start);
    for (size_t i = 0; i < BUFFER_COUNT(&starts->list, struct late_start); i++)
        if (all[i].pid == pid)
            return &all[i];
    return NULL;
}

void late_starts_add(struct late_starts *starts, pid_t pid)
{
    struct late_start start = {pid, .began = time_now(CLOCK_MONOTONIC), .needs_worker = true};
    if (pid > 0 && !find(starts, pid) && read_limits().timeout) /* each exec tells it again */
        buffer_append(&starts->list, &start, sizeof(start));
}

static void drop(struct late_start *start)
{
    if (start->worker.pid && !start->is_dropped)
        kill(start->worker.pid, DROP_SIGNAL);
    start->is_dropped = true;
    start->needs_worker = false;
}

void late_starts_drop(struct late_starts *starts, pid_t pid)
{
    struct late_start *start = find(starts, pid);
    if (start)
        drop(start);
}

bool late_starts_has_dropped(const struct late_starts *starts, pid_t pid)
{
    const struct late_start *start = find(starts, pid);
    return start && start->is_dropped;
}

/* It lives long, so it must hold nobody's connection or pipe, and it has nothing to say. */
static void let_go_of_descriptors(void)
{
    worker_close_all_but(-1);
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR);
}

/* Returns false if the process has been dropped, or has gone. Schedulers send that signal too. */
static bool is_wanted_after(const struct late_start *start, int64_t duration)
{
    sigset_t set;
    siginfo_t signal;
    struct timespec patience = time_to_timespec(duration);
    sigemptyset(&set);
    sigaddset(&set, DROP_SIGNAL);
    bool is_dropped = sigtimedwait(&set, &signal, &patience) > 0 && signal.si_pid == getppid();
    return !is_dropped && !proc_is_gone(start->pid);
}

/* Half of each limit leaves the time to take its stacks before the job is told of, or ended. */
static bool try_open(const struct late_start *start, struct overdue_limits limits, int64_t age,
                     int64_t idle)
{
    struct untraced_process process;
    if (!untraced_describe(&process, start->pid, start->program) || !process.may_be_rank)
        return false;
    bool is_idle = idle >= limits.timeout / 2;
    bool is_overlong =
        age >= MAX(limits.timeout, USUAL_START) || (limits.busy && age >= limits.busy / 2);
    struct early_claim claim = {
        .pid = start->pid,
        .may_make_run = process.is_surely_rank && !untraced_is_quiet() && (is_idle || is_overlong),
        .least_run_age = MAX(limits.timeout / 2, limits.idle ? 0 : USUAL_LAG),
    };
    if (is_idle || claim.may_make_run)
        claim.least_run_age = 0;
    return !rankfs_runtime_open_early(&claim);
}

/* Returns whether it has opened a trace for the process. */
static bool await_lateness(const struct late_start *start)
{
    struct overdue_limits limits = read_limits();
    for (int64_t try_at = limits.timeout / 2; is_wanted_after(start, LOOK_INTERVAL);) {
        int64_t idle = rankfs_runtime_watch_early(LOOK_INTERVAL, limits.timeout);
        int64_t age = time_now(CLOCK_MONOTONIC) - start->began;
        if (age >= try_at && try_open(start, limits, age, idle))
            return true;
        if (age >= MAX(LONGEST_START, limits.timeout))
            break;
        if (age >= try_at)
            try_at = age + age / PAUSE_SHARE;
    }
    return false;
}

/* It ends as a killed rank does, and so the trace is sealed with the process's own death. */
static int stand_for_process(void *context)
{
    const struct late_start *start = context;
    struct untraced_process process;
    let_go_of_descriptors();
    if (untraced_describe(&process, start->pid, start->program) && !process.is_child_of_rank &&
        await_lateness(start))
        while (is_wanted_after(start, GONE_INTERVAL))
            continue;
    return 0;
}

int64_t late_starts_work(struct late_starts *starts, struct known_ranks *known, pid_t program)
{
    if (!starts->list.size)
        return INT64_MAX;
    struct late_start *all = BUFFER_ITEMS(&starts->list, struct late_start);
    int64_t delay = MAX(read_limits().timeout / WORKER_DELAY_SHARE, LEAST_WORKER_DELAY);
    int64_t now = time_now(CLOCK_MONOTONIC), next = INT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&starts->list, struct late_start); i++) {
        struct late_start *start = &all[i];
        if (start->worker.pid)
            start->forget_at = now + FORGETTING_DELAY;
        worker_reap(&start->worker);
        if (ranks_contain(&known->pids, start->pid))
            drop(start);
        if (start->needs_worker && now >= start->began + delay) {
            start->needs_worker = false;
            start->program = program;
            if (!proc_is_gone(start->pid))
                worker_start(&start->worker, stand_for_process, start, 0);
        }
        if (start->needs_worker)
            next = MIN(next, start->began + delay);
        if (start->needs_worker || start->worker.pid || now < start->forget_at)
            all[kept++] = *start;
    }
    starts->list.size = kept * sizeof(*all);
    return next;
}
