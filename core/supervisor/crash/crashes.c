#include "supervisor/crash/crashes.h"

#include <signal.h>

#include "base/file.h"
#include "host/seal.h"

/* A handler that ends the process does so within this long, backtrace and all. */
#define RECOVERY_TIME (5 * SECOND)

static void take_stacks(struct capture_request request, const struct received *received)
{
    const struct notice *notice = &received->notice;
    request.cause = STACKS_CRASH;
    request.crashed = notice->crash.record.tid;
    request.registers = notice->crash.has_registers ? &notice->crash.registers : NULL;
    request.traceback = *received->text ? received->text : NULL;
    capture_stacks(&request);
}

struct report {
    const struct supervised *rank;
    const struct received *notice; /* NULL if the stacks have been taken already */
};

/* The record comes first, since the launcher may kill rankfs-run at any moment. */
static int store(void *context)
{
    const struct report *report = context;
    const struct supervised *rank = report->rank;
    int error = crash_write(rank->run, rank->number, rank->crash);
    if (report->notice)
        take_stacks(supervised_capture_request(rank), report->notice);
    return error != 0;
}

void crashes_take(struct supervised *rank, const struct received *notice)
{
    const struct crash *crash = &notice->notice.crash.record;
    if (crash_is_fatal(&rank->crash))
        return;
    /* A handler that raises the signal again, or aborts, only shows that the first was fatal. */
    bool confirms = rank->crash.cause && rank->crash.tid == crash->tid;
    if (!confirms)
        rank->crash = *crash;
    else if (crash_is_fatal(crash))
        rank->crash.flags &= ~(unsigned)CRASH_MAY_RECOVER;
    else
        return;
    rank->crash_expires_at =
        crash_is_fatal(&rank->crash) ? 0 : time_now(CLOCK_MONOTONIC) + RECOVERY_TIME;
    rank->wanted.cause = 0;
    worker_cancel(&rank->reader);
    worker_start(&rank->reader, store, &(struct report){rank, confirms ? NULL : notice},
                 CRASH_SECONDS);
}

struct early_report {
    pid_t pid;
    const struct received *notice;
    struct known_ranks *known;
    pid_t program;
};

static int store_early(void *context)
{
    const struct early_report *report = context;
    struct capture_request request = {.pid = report->pid};
    request.run =
        early_crash_make_trace(report->known, report->pid, report->program, &request.rank);
    if (request.run < 0)
        return 1;
    struct crash crash = report->notice->notice.crash.record;
    crash.flags |= CRASH_BEFORE_START;
    crash_write(request.run, request.rank, crash);
    struct death death = {
        .time = crash.time,
        .signal = crash.signal,
        .exit_code = crash.signal ? 0 : DEATH_STATUS_UNKNOWN,
    };
    seal_rank(request.run, request.rank, &death);
    take_stacks(request, report->notice);
    return 0;
}

void crashes_take_early(struct worker *worker, pid_t pid, const struct received *notice,
                        struct known_ranks *known, pid_t program)
{
    /* A process that recovers must still find its rank free. */
    if (crash_is_fatal(&notice->notice.crash.record))
        worker_start(worker, store_early, &(struct early_report){pid, notice, known, program},
                     CRASH_SECONDS);
}

static int remove_record(void *context)
{
    const struct supervised *rank = context;
    crash_remove(rank->run, rank->number);
    return 0;
}

void crashes_withdraw(struct supervised *rank)
{
    rank->crash = (struct crash){0};
    rank->crash_expires_at = 0;
    worker_start(&rank->reader, remove_record, rank, CRASH_SECONDS);
}

void crashes_check_memory(struct supervised *rank, struct supervised_list *ranks)
{
    struct death *death = &rank->death;
    bool maybe_killed = death->signal == SIGKILL || death->exit_code == DEATH_STATUS_UNKNOWN;
    if (!maybe_killed || !rank->needs_seal || crash_is_fatal(&rank->crash) ||
        !memory_kills_rose(&rank->memory_kills))
        return;
    *death = (struct death){.time = death->time, .signal = SIGKILL};
    rank->crash =
        (struct crash){.time = death->time, .cause = CRASH_OUT_OF_MEMORY, .signal = SIGKILL};
    /* That kill is accounted for, and is not the cause of the launcher's kills that follow. */
    for (struct supervised *other = LIST_FIRST(ranks); other; other = LIST_NEXT(other, link))
        memory_kills_rose(&other->memory_kills);
}

void crashes_settle(const struct supervised *rank)
{
    bool ended_well = !rank->needs_seal || (!rank->death.signal && !rank->death.exit_code);
    if (rank->crash.cause == CRASH_OUT_OF_MEMORY)
        crash_write(rank->run, rank->number, rank->crash);
    else if (rank->crash.flags & CRASH_MAY_RECOVER && ended_well)
        crash_remove(rank->run, rank->number);
}
