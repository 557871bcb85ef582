#include "supervisor/crash/rank_crash.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/proc.h"
#include "host/slots.h"
#include "supervisor/job_log.h"

/* A handler that ends the process does so within this long, backtrace and all. */
#define RECOVERY_TIME (5 * SECOND)

/* A program whose children fail as a matter of course is held up only so often. */
#define CHILD_BURST 4
#define CHILD_INTERVAL (60 * SECOND)

/* Slurm's signal reaches all of a job's hosts within this long. */
#define SIGNAL_SPREAD (1500 * MILLISECOND)

#define GROUPS "/sys/fs/cgroup"
#define COUNT_LINE "\noom_kill "
#define FILE_SIZE_LIMIT (1 << 20)

static int64_t read_kills(const char *path)
{
    struct buffer text = {0};
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    if (fd >= 0)
        file_read_rest(fd, 0, FILE_SIZE_LIMIT, &text);
    file_close(&fd);
    const char *line = strstr(buffer_string(&text), COUNT_LINE);
    int64_t count = line ? strtoll(line + strlen(COUNT_LINE), NULL, 10) : -1;
    buffer_free(&text);
    return count;
}

static bool try_file(struct rank_crash *crash, const char *top, int length, const char *group,
                     const char *name)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s%.*s/%s", top, length, group, name);
    crash->kills = read_kills(buffer_string(&path));
    if (crash->kills >= 0)
        crash->kills_path = strdup(buffer_string(&path));
    buffer_free(&path);
    return crash->kills >= 0;
}

/* A group that does not control memory itself is counted in the nearest one above it that does. */
static bool try_version_2(struct rank_crash *crash, const char *group)
{
    for (int length = (int)strcspn(group, "\n"); length >= 0; length--)
        if (strchr("/\n", group[length]) && try_file(crash, GROUPS, length, group, "memory.events"))
            return true;
    return false;
}

void rank_crash_init(struct rank_crash *crash, pid_t pid)
{
    static const char version_1[] = ":memory:", version_2[] = "0::/";
    struct buffer text = {0};
    *crash = (struct rank_crash){.kills = -1, .next_childs_at = INT64_MIN};
    proc_read(&text, pid, 0, "cgroup");
    const char *group;
    if ((group = strstr(buffer_string(&text), version_1))) {
        group += strlen(version_1);
        try_file(crash, GROUPS "/memory", (int)strcspn(group, "\n"), group, "memory.oom_control");
    } else if ((group = strstr(buffer_string(&text), version_2)) &&
               !try_version_2(crash, strchr(group, '/'))) {
        try_file(crash, "/proc", 0, "", "vmstat"); /* the top group's count is the host's */
    }
    buffer_free(&text);
}

void rank_crash_free(struct rank_crash *crash)
{
    free(crash->kills_path);
}

bool rank_crash_count_kills(struct rank_crash *crash)
{
    int64_t before = crash->kills;
    crash->kills = crash->kills_path ? read_kills(crash->kills_path) : -1;
    return before >= 0 && crash->kills > before;
}

void rank_crash_check_memory(struct rank_crash *crash, struct death *death)
{
    bool maybe_killed = death->signal == SIGKILL || death->exit_code == DEATH_STATUS_UNKNOWN;
    if (!maybe_killed || crash_is_fatal(&crash->record) || !rank_crash_count_kills(crash))
        return;
    *death = (struct death){.time = death->time, .signal = SIGKILL};
    crash->record =
        (struct crash){.time = death->time, .cause = CRASH_OUT_OF_MEMORY, .signal = SIGKILL};
}

int rank_crash_store(int run, struct rank_slot slot, const struct crash *record)
{
    struct rank_store store;
    struct state state;
    int error = slot_open(&store, &state, run, slot);
    if (!error && record)
        error = crash_write(&store, state.file.header, *record);
    else if (!error)
        crash_remove(&store);
    slot_close(&store, &state.file.identity);
    return error;
}

void rank_crash_take_stacks(struct capture_request request, const struct received *received)
{
    const struct notice *notice = &received->notice;
    request.cause = request.crashed_child ? STACKS_CHILD_CRASH : STACKS_CRASH;
    request.childs_crash = &notice->crash.record;
    request.crashed = notice->crash.record.tid;
    request.registers = notice->crash.has_registers ? &notice->crash.registers : NULL;
    request.traceback = *received->text ? received->text : NULL;
    capture_stacks(&request);
}

struct crash_report {
    struct capture_request rank;
    const struct crash *record;
    const struct received *notice; /* NULL if the stacks have been taken already */
};

/* The record comes first, since the launcher may kill rankfs-run at any moment. */
static int store(void *context)
{
    const struct crash_report *report = context;
    int error = rank_crash_store(report->rank.run, report->rank.slot, report->record);
    if (report->notice)
        rank_crash_take_stacks(report->rank, report->notice);
    if (!error && crash_is_fatal(report->record))
        job_log_tell_end(report->rank.run, RANK_END_CRASH);
    return error != 0;
}

bool rank_crash_take(struct rank_crash *crash, struct worker *worker, struct capture_request rank,
                     const struct received *notice)
{
    const struct crash *new = &notice->notice.crash.record;
    struct crash *record = &crash->record;
    /* A handler that raises the signal again, or aborts, only shows that the first was fatal. */
    bool confirms = record->cause && record->tid == new->tid;
    if (crash_is_fatal(record) || (confirms && !crash_is_fatal(new)))
        return false;
    if (confirms)
        record->flags &= ~(unsigned)CRASH_MAY_RECOVER;
    else
        *record = *new;
    crash->expires_at = crash_is_fatal(record) ? 0 : time_now(CLOCK_MONOTONIC) + RECOVERY_TIME;
    worker_cancel(worker);
    worker_start(worker, store, &(struct crash_report){rank, record, confirms ? NULL : notice},
                 CRASH_SECONDS);
    crash->holder = worker->pid;
    return true;
}

bool rank_crash_may_be_effect(const struct rank_crash *crash, const struct worker *worker)
{
    const struct crash *record = &crash->record;
    return (record->cause == CRASH_LIBRARY_ERROR || record->cause == CRASH_EXCEPTION) &&
           worker->pid && worker->pid == crash->holder &&
           time_now(CLOCK_REALTIME) - record->time < SIGNAL_SPREAD;
}

static int store_childs(void *context)
{
    const struct crash_report *report = context;
    rank_crash_take_stacks(report->rank, report->notice);
    return 0;
}

void rank_crash_take_childs(struct rank_crash *crash, struct worker *worker,
                            struct capture_request rank, const struct received *notice)
{
    const struct crash *record = &notice->notice.crash.record;
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (crash->record.cause || !crash_is_fatal(record) || now < crash->next_childs_at ||
        (record->cause != CRASH_SIGNAL && record->cause != CRASH_EXCEPTION))
        return;
    /* The first of several at once is the one to keep. */
    if (worker->pid && worker->pid == crash->childs_worker)
        return;
    crash->next_childs_at =
        MAX(crash->next_childs_at, now - (CHILD_BURST - 1) * CHILD_INTERVAL) + CHILD_INTERVAL;
    worker_cancel(worker);
    worker_start(worker, store_childs, &(struct crash_report){rank, record, notice}, CRASH_SECONDS);
    crash->childs_worker = worker->pid;
}

static int remove_record(void *context)
{
    const struct capture_request *rank = context;
    rank_crash_store(rank->run, rank->slot, NULL);
    return 0;
}

void rank_crash_withdraw(struct rank_crash *crash, struct worker *worker,
                         struct capture_request rank)
{
    crash->record = (struct crash){0};
    crash->expires_at = 0;
    worker_start(worker, remove_record, &rank, CRASH_SECONDS);
}

void rank_crash_settle(const struct rank_crash *crash, int run, struct rank_slot slot,
                       bool ended_well)
{
    if (crash->record.cause == CRASH_OUT_OF_MEMORY)
        rank_crash_store(run, slot, &crash->record);
    else if (crash->record.flags & CRASH_MAY_RECOVER && ended_well)
        rank_crash_store(run, slot, NULL);
}
