#include "supervisor/hang/watchdog.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "diagnosis/diagnosis.h"
#include "formats/native/pass.h"
#include "formats/source.h"
#include "stacks/rank_stacks.h"
#include "supervisor/hang/lease.h"
#include "supervisor/job_log.h"

/* With no notice for this long, the rank has made progress or the job is suspended. */
#define NOTICE_PATIENCE (2 * SECOND)
#define LONGEST_TICK (3 * OVERDUE_INTERVAL)

/* A deadlock that has not begun needs the whole limit, so a few tests in that time find it. */
#define TESTS_PER_LIMIT 4

/* Reading the ranks takes at most one part in this many of the time. */
#define READING_SHARE 10

/* For the ranks' last dumps and stacks. One that is stopped depends on its rankfs-run to notice. */
#define DUMP_PATIENCE (20 * SECOND)
#define SILENT_DUMP_PATIENCE (3 * SECOND)

/* The ranks that stall at one moment need this long to say so, and to have their stacks taken. */
#define FIRST_REPORT_DELAY (400 * MILLISECOND)
#define STACKS_PATIENCE (2 * SECOND)

/* A job that may be ended so soon gets one message, and not two. */
#define ENDING_SOON (5 * SECOND)

#define EXIT_WARNED 2

struct watchdog {
    char *path; /* of its run */
    struct worker worker;
    int socket; /* to the worker */
};

struct watchdog_worker {
    struct overdue_rank rank;
    int socket;
    bool has_warned;

    int64_t now; /* moves only while the rank runs and is overdue */
    int64_t ticked_at;
    struct overdue_limits limits;

    struct lease lease;

    /* These are set once it has held the lease. */
    struct source *source;
    struct run *run;
    struct buffer ranks;     /* of struct timed_rank, by rank */
    int64_t placeless_since; /* the suspects have had no stacks; or 0 */
};

/*
 * Each rank measures its own time without progress, so no two hosts' clocks are compared. A rank
 * that has stopped publishing is timed from here.
 */
struct timed_rank {
    bool seen;
    int64_t uptime;       /* at its last heartbeat */
    int64_t uptime_since; /* that heartbeat was no later than this */
};

/* What one pass over the ranks finds. */
struct job_progress {
    int64_t since_progress, since_computing; /* the least of any rank */
    int readable;
    bool unreadable;
    bool all_have_started;
};

/* On this host, a first look already tells how old a heartbeat is. */
static int64_t known_age(const struct observation *seen)
{
    char host[sizeof(seen->host)] = "";
    gethostname(host, sizeof(host) - 1);
    int64_t now = time_now(CLOCK_REALTIME);
    bool is_past = seen->heartbeat.time > 0 && seen->heartbeat.time < now;
    return is_past && !strcmp(host, seen->host) ? now - seen->heartbeat.time : 0;
}

/* For how long the rank has published nothing; 0 while it is live. */
static int64_t time_silent(struct timed_rank *timed, const struct observation *seen, int64_t now)
{
    bool live = rank_state_is_beating(seen->state);
    if (!timed->seen || timed->uptime != seen->heartbeat.uptime)
        *timed = (struct timed_rank){
            .seen = true,
            .uptime = seen->heartbeat.uptime,
            .uptime_since = timed->seen || live ? now : now - known_age(seen),
        };
    return live ? 0 : now - timed->uptime_since;
}

static void keep_least(int64_t *least, int64_t published, int64_t silence)
{
    *least = MIN(*least, MIN(MAX(published, 0), INT64_MAX / 4) + silence);
}

/* No rank leaves MPI_Init before all have entered it. */
static bool has_left_mpi_init(const struct snapshot *snapshot)
{
    const struct snapshot_runtime *runtime;
    for (uint32_t row = 1; (runtime = snapshot_row(snapshot, SNAPSHOT_RUNTIMES, row)); row++)
        if (runtime->kind == SNAPSHOT_RUNTIME_MPI && runtime->phase != SNAPSHOT_STARTING)
            return true;
    return false;
}

/* NULL if memory ran out. */
static struct timed_rank *timed_rank_of(struct watchdog_worker *self, int rank)
{
    while (BUFFER_COUNT(&self->ranks, struct timed_rank) <= (size_t)rank && !self->ranks.failed)
        buffer_append(&self->ranks, &(struct timed_rank){0}, sizeof(struct timed_rank));
    return self->ranks.failed ? NULL : BUFFER_ITEMS(&self->ranks, struct timed_rank) + rank;
}

static void add_rank_progress(struct job_progress *progress, struct watchdog_worker *self,
                              const struct rank_look *look)
{
    const struct observation *seen = &look->seen;
    struct timed_rank *timed = timed_rank_of(self, look->rank);
    if (!timed || seen->state == RANK_ERROR) {
        progress->unreadable = true;
    } else if (seen->state != RANK_MISSING) {
        int64_t silence = time_silent(timed, seen, self->now);
        keep_least(&progress->since_progress, seen->heartbeat.since_progress, silence);
        keep_least(&progress->since_computing, seen->heartbeat.since_computing, silence);
        progress->all_have_started |= has_left_mpi_init(look->snapshot);
        progress->readable++;
    }
}

static struct job_progress read_job_progress(struct watchdog_worker *self)
{
    struct job_progress progress = {.since_progress = INT64_MAX, .since_computing = INT64_MAX};
    struct buffer ranks = {0};
    int size = run_ranks(self->run, &ranks);
    struct rank_pass pass = rank_pass_begin(self->run, &ranks, LOOK_AT_SNAPSHOT);
    for (const struct rank_look *look; (look = rank_pass_next(&pass));)
        add_rank_progress(&progress, self, look);
    progress.unreadable |= rank_pass_end(&pass) != 0;
    /* A rank with no files has made no call yet, unless it is known to run without a trace. */
    progress.unreadable |= size < 0 || ranks.failed || !progress.readable ||
                           (progress.readable < size && progress.all_have_started);
    buffer_free(&ranks);
    return progress;
}

/* -1 if there is none. */
static int64_t deadlock_duration(struct run *run)
{
    struct diagnosis diagnosis;
    bool found = !diagnosis_make(run, &diagnosis) && diagnosis.verdict == VERDICT_DEADLOCK;
    int64_t duration = found ? MAX(diagnosis.duration, 0) : -1;
    diagnosis_free(&diagnosis);
    return duration;
}

struct hang {
    enum hang_kind kind;
    int64_t earliest; /* for HANG_NONE: for so long it is not worth testing again */
    bool unseen;      /* for HANG_NONE: it might be hung, but has ranks that cannot be read */
};

/* Reads every rank once. */
static struct hang find_hang(struct watchdog_worker *self)
{
    struct overdue_limits limits = self->limits;
    struct job_progress progress = read_job_progress(self);
    int64_t until_idle = limits.idle - progress.since_computing;
    int64_t until_busy = limits.busy ? limits.busy - progress.since_progress : INT64_MAX;
    int64_t until_due = MIN(until_idle, until_busy);
    if (until_due <= 0 && !progress.unreadable)
        return (struct hang){.kind = until_idle <= 0 ? HANG_IDLE : HANG_BUSY};
    int64_t deadlock = deadlock_duration(self->run);
    if (deadlock >= limits.idle)
        return (struct hang){.kind = HANG_DEADLOCK};

    int64_t earliest = MIN(limits.idle - deadlock, limits.idle / TESTS_PER_LIMIT);
    return (struct hang){
        .earliest = until_due > 0 ? MIN(earliest, until_due) : earliest,
        .unseen = until_due <= 0,
    };
}

/* Waits for a notice that is yet to come. Returns false if none does. */
static bool tick(struct watchdog_worker *self)
{
    struct overdue_limits old;
    while (recv(self->socket, &old, sizeof(old), MSG_DONTWAIT) > 0)
        continue;
    struct pollfd notices = {.fd = self->socket, .events = POLLIN};
    if (poll(&notices, 1, NOTICE_PATIENCE / MILLISECOND) <= 0 ||
        recv(self->socket, &self->limits, sizeof(old), 0) != sizeof(old))
        return false;
    int64_t now = time_now(CLOCK_MONOTONIC);
    self->now += MIN(now - self->ticked_at, LONGEST_TICK);
    self->ticked_at = now;
    return true;
}

static void warn_once(struct watchdog_worker *self, const char *why)
{
    if (!self->has_warned)
        log_warning("rankfs-run: --abort-after cannot end the job in %s: %s", self->rank.path, why);
    self->has_warned = true;
}

struct awaited_dump {
    int rank;
    bool silent;
    uint64_t dumps, stacks; /* their versions before the request */
};

static void list_awaited_dumps(struct run *run, struct buffer *list)
{
    struct buffer ranks = {0};
    run_ranks(run, &ranks);
    rank_files_begin_keeping();
    for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++) {
        int rank = BUFFER_ITEMS(&ranks, int)[i];
        struct observation seen;
        native_observe(run, rank, &seen, NULL, NULL);
        struct awaited_dump dump = {rank, seen.state == RANK_SILENT,
                                    native_version(run, rank, FILE_DUMPS),
                                    rank_stacks_version(run, rank)};
        if (dump.silent ? !dump.stacks : rank_state_is_beating(seen.state))
            buffer_append(list, &dump, sizeof(dump));
    }
    rank_files_end_keeping();
    buffer_free(&ranks);
}

static bool has_come(struct run *run, const struct awaited_dump *dump, int64_t waited)
{
    if (waited >= (dump->silent ? SILENT_DUMP_PATIENCE : DUMP_PATIENCE))
        return true;
    return rank_stacks_version(run, dump->rank) != dump->stacks &&
           (dump->silent || native_version(run, dump->rank, FILE_DUMPS) != dump->dumps);
}

/* The index of the first dump, from `next` on, that has not come. */
static size_t find_awaited(struct run *run, const struct buffer *list, size_t next, int64_t waited)
{
    rank_files_begin_keeping();
    while (next < BUFFER_COUNT(list, struct awaited_dump) &&
           has_come(run, BUFFER_ITEMS(list, struct awaited_dump) + next, waited))
        next++;
    rank_files_end_keeping();
    return next;
}

/* Returns false if the rank has stopped being overdue meanwhile. */
static bool await_dumps(struct watchdog_worker *self)
{
    struct run *run = self->run;
    struct buffer list = {0};
    list_awaited_dumps(run, &list);
    int64_t asked_at = self->now;
    bool overdue = true;
    size_t count = BUFFER_COUNT(&list, struct awaited_dump), next = 0;
    if (!native_setting_write(self->source, run, SETTING_DUMP, "all"))
        while (overdue && (next = find_awaited(run, &list, next, self->now - asked_at)) < count)
            overdue = tick(self) && lease_hold(&self->lease, self->now) > 0;
    buffer_free(&list);
    return overdue;
}

static void announce_ending(struct watchdog_worker *self, enum hang_kind kind, const char *seconds)
{
    struct buffer why = {0};
    buffer_printf(&why, "%s for %s s%s",
                  kind == HANG_DEADLOCK ? "a deadlock has lasted" : "no rank has completed a call",
                  seconds, kind == HANG_BUSY ? ", the limit of --abort-busy-after" : "");
    job_log_tell_ending(self->rank.run, self->run, buffer_string(&why));
    buffer_free(&why);
}

/* The dumps take a while, and give every rank a new heartbeat, so the test is made again. */
static bool end_job(struct watchdog_worker *self)
{
    if (!await_dumps(self))
        return false;
    enum hang_kind kind = find_hang(self).kind;
    if (!kind || !tick(self))
        return false;
    struct buffer seconds = {0};
    setting_put_seconds(&seconds, kind == HANG_BUSY ? self->limits.busy : self->limits.idle);
    /* The diagnosis reads the first line, and the second soon ends this process. */
    int error =
        native_setting_write(self->source, self->run, SETTING_HANG, setting_hang_name(kind));
    if (!error) {
        announce_ending(self, kind, buffer_string(&seconds));
        error =
            native_setting_write(self->source, self->run, SETTING_ENDED, buffer_string(&seconds));
    }
    if (error)
        warn_once(self, strerror(-error));
    buffer_free(&seconds);
    return !error;
}

/* Returns how long to wait before the next test, or -1 if the job is being ended. */
static int64_t test_job(struct watchdog_worker *self)
{
    int64_t start = time_now(CLOCK_MONOTONIC);
    struct hang hang = find_hang(self);
    int64_t cost = time_now(CLOCK_MONOTONIC) - start;
    if (hang.kind && end_job(self))
        return -1;
    if (hang.unseen)
        warn_once(self, "some of its ranks have no trace to show whether they make progress");
    return MAX(hang.kind ? self->limits.idle : hang.earliest, cost * READING_SHARE);
}

/* The suspect's line is the best of a diagnosis, and its stacks may be on their way. */
static bool is_worth_waiting_for_stacks(struct watchdog_worker *self, struct diagnosis *diagnosis)
{
    if (!verdict_is_failure(diagnosis->verdict) || diagnosis->places.size) {
        self->placeless_since = 0;
        return false;
    }
    self->placeless_since = self->placeless_since ?: self->now;
    return self->now - self->placeless_since < STACKS_PATIENCE;
}

/*
 * Prints the diagnosis if it is news, and returns how long to wait before the next. A rank may wait
 * for days by design, so that grows to the progress timeout.
 */
static int64_t report_job(struct watchdog_worker *self)
{
    int64_t start = time_now(CLOCK_MONOTONIC);
    int64_t pause = MAX(MIN(self->now / 2, self->limits.timeout), SECOND);
    struct diagnosis diagnosis;
    int error = diagnosis_make(self->run, &diagnosis);
    int64_t cost = time_now(CLOCK_MONOTONIC) - start;
    if (!error && is_worth_waiting_for_stacks(self, &diagnosis))
        pause = FIRST_REPORT_DELAY;
    else if (!error)
        job_log_tell_failure(self->rank.run, self->run, &diagnosis);
    diagnosis_free(&diagnosis);
    return MAX(pause, cost * READING_SHARE);
}

static int64_t first_report_delay(struct overdue_limits limits)
{
    return limits.idle && limits.idle - limits.timeout < ENDING_SOON ? 2 * ENDING_SOON
                                                                     : FIRST_REPORT_DELAY;
}

/* Returns as lease_hold does. */
static int hold_lease_and_open_run(struct watchdog_worker *self)
{
    int result = lease_hold(&self->lease, self->now);
    if (result <= 0 || self->source)
        return result;
    const struct source_options options = {.format = FORMAT_RANKFS};
    return source_open(self->rank.path, &options, &self->source)
               ?: source_find_run(self->source, NULL, &self->run) ?: 1;
}

/* Returns whether the job is being ended. */
static bool watch_while_overdue(struct watchdog_worker *self)
{
    int held = 0;
    int64_t lease_at = 0, test_at = 0, report_at = 0;
    for (struct overdue_limits last = {0}; tick(self); last = self->limits) {
        if (last.idle != self->limits.idle || last.busy != self->limits.busy)
            test_at = 0;
        report_at = report_at ?: self->now + first_report_delay(self->limits);
        if (held >= 0 && self->now >= lease_at) {
            held = hold_lease_and_open_run(self);
            lease_at = self->now + self->lease.interval;
        }
        if (held < 0 && self->limits.idle && self->rank.number == 0)
            warn_once(self, strerror(-held));
        if (held > 0 && self->now >= report_at && job_log_is_on())
            report_at = self->now + report_job(self);
        if (held <= 0 || !self->limits.idle || self->now < test_at)
            continue;
        int64_t pause = test_job(self);
        if (pause < 0)
            return true;
        test_at = self->now + pause;
    }
    return false;
}

static int run_worker(void *context)
{
    struct watchdog_worker *self = context;
    lease_init(&self->lease, self->rank.run, self->rank.number);
    if (watch_while_overdue(self))
        while (tick(self)) /* until the rank has heard of the end */
            continue;
    lease_release(&self->lease);
    return self->has_warned ? EXIT_WARNED : 0;
}

static void start_watchdog(struct watchdogs *watchdogs, struct overdue_rank rank)
{
    int ends[2];
    if (!buffer_reserve(&watchdogs->list, sizeof(struct watchdog)) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    struct watchdog_worker self = {
        .rank = rank, .socket = ends[1], .has_warned = watchdogs->have_warned};
    struct watchdog watchdog = {.path = strdup(rank.path), .socket = ends[0]};
    if (watchdog.path)
        worker_start(&watchdog.worker, run_worker, &self, 0);
    close(ends[1]);
    buffer_append(&watchdogs->list, &watchdog, sizeof(watchdog));
}

void watchdogs_note_overdue(struct watchdogs *watchdogs, struct overdue_rank rank,
                            struct overdue_limits limits)
{
    if (limits.idle <= 0 && !job_log_is_on())
        return;
    const struct watchdog *list = BUFFER_ITEMS(&watchdogs->list, struct watchdog);
    for (size_t i = 0; i < BUFFER_COUNT(&watchdogs->list, struct watchdog); i++) {
        if (list[i].worker.pid && !strcmp(list[i].path, rank.path)) {
            send(list[i].socket, &limits, sizeof(limits), MSG_DONTWAIT | MSG_NOSIGNAL);
            return;
        }
    }
    start_watchdog(watchdogs, rank);
}

void watchdogs_reap(struct watchdogs *watchdogs)
{
    struct watchdog *list = BUFFER_ITEMS(&watchdogs->list, struct watchdog);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&watchdogs->list, struct watchdog); i++) {
        watchdogs->have_warned |= worker_reap(&list[i].worker) == EXIT_WARNED;
        if (list[i].worker.pid) {
            list[kept++] = list[i];
        } else {
            close(list[i].socket);
            free(list[i].path);
        }
    }
    watchdogs->list.size = kept * sizeof(*list);
}
