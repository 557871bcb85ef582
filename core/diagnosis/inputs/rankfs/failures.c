#include "diagnosis/inputs/rankfs/failures.h"

#include <signal.h>

/* What Python makes of the SIGINT with which a user or a launcher ends a job. */
#define INTERRUPT "KeyboardInterrupt"

static bool read_runtime(struct job *job, struct failure *failure, const struct snapshot *snapshot,
                         const struct snapshot_runtime *runtime)
{
    if (!runtime || (runtime->phase != SNAPSHOT_ABORTING && runtime->phase != SNAPSHOT_FAILING))
        return false;
    failure->kind = runtime->phase == SNAPSHOT_ABORTING ? FAILURE_ABORT : FAILURE_ERROR;
    failure->time = runtime->time ?: failure->time;
    failure->code = runtime->code;
    failure->has_code = runtime->time && failure->kind == FAILURE_ABORT;
    failure->call = texts_keep(job->texts, snapshot_text(snapshot, runtime->call));
    failure->text = texts_keep(job->texts, snapshot_text(snapshot, runtime->message));
    return true;
}

static bool read_crash(struct job *job, struct failure *failure, const struct member *member,
                       const struct crash *crash)
{
    static const enum failure_kind kinds[] = {
        [CRASH_SIGNAL] = FAILURE_SIGNAL,        [CRASH_EXCEPTION] = FAILURE_EXCEPTION,
        [CRASH_ABORT_CALL] = FAILURE_ABORT,     [CRASH_LIBRARY_ERROR] = FAILURE_ERROR,
        [CRASH_OUT_OF_MEMORY] = FAILURE_MEMORY,
    };
    if (!crash->cause || crash->cause >= COUNT_OF(kinds) ||
        (!crash_is_fatal(crash) && member->state != RANK_DEAD) ||
        !strncmp(crash->text, INTERRUPT, strlen(INTERRUPT)))
        return false;
    failure->kind = kinds[crash->cause];
    failure->time = crash->time;
    failure->signal = crash->signal;
    failure->code = crash->code;
    failure->has_code = failure->kind == FAILURE_ABORT;
    failure->before_start = crash->flags & CRASH_BEFORE_START;
    failure->text = crash->flags & CRASH_STACK_OVERFLOW ? "stack overflow"
                                                        : texts_keep(job->texts, crash->text);
    return true;
}

void failure_read(struct job *job, struct member *member, const struct crash *crash,
                  const struct snapshot *snapshot, const struct snapshot_runtime *runtime,
                  const struct site *site)
{
    struct failure found = {
        .time = member->heartbeat, .tid = crash->tid, .text = "", .call = "", .site = site};
    if (read_runtime(job, &found, snapshot, runtime) || read_crash(job, &found, member, crash)) {
        struct failure *failure = job_allocate(job, sizeof(*failure));
        if (failure)
            *failure = found;
        member->failure = failure;
    }

    /* A watchdog aborts a rank that has waited for too long, and leaves its waits as they were. */
    bool was_aborted = member->death.signal == SIGABRT || found.signal == SIGABRT;
    member->gave_up =
        was_aborted && member->stalled && member->runtime && member->runtime->times_out;
}

bool failure_may_follow_wait(const struct member *member)
{
    return member->failure || member->state == RANK_DEAD || member->phase > SNAPSHOT_WORKING ||
           member->since_progress >= JOB_HOLD_TIME;
}
