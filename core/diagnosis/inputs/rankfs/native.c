/* Takes one look at every rank of a rankfs run, and lets the report look into their stacks. */
#include <signal.h>

#include "base/task.h"
#include "diagnosis/inputs/inputs.h"
#include "diagnosis/inputs/rankfs/snapshots.h"
#include "stacks/rank_stacks.h"

/* Stacks show where a rank is if it has not moved on since they were taken. */
static bool are_current(const struct snapshot *stacks, const struct member *member)
{
    const struct stacks_capture *capture = stacks_capture(stacks);
    int64_t unmoved = member->since_call > 0 ? member->since_call : member->since_progress;
    return capture && time_between(capture->time, member->heartbeat) <= (double)unmoved;
}

static bool locate(const struct job *job, const struct member *member, int tid, struct place *place)
{
    struct snapshot stacks = {0};
    bool is_usable = (member->failure && !rank_stacks_of_crash(job->run, member->rank, &stacks)) ||
                     (!member->failure && !rank_stacks_latest(job->run, member->rank, &stacks) &&
                      are_current(&stacks, member));
    *place = (struct place){0};
    bool found = is_usable && rank_stacks_place(&stacks, tid, place);
    snapshot_free(&stacks);
    return found;
}

/* Looking for a crash file costs an open, which a rank that is at work or in a wait is spared. */
static bool may_have_failed(const struct observation *seen)
{
    const struct snapshot_runtime *runtime = snapshot_row(&seen->snapshot, SNAPSHOT_RUNTIMES, 1);
    return (seen->state != RANK_RUNNING && seen->state != RANK_STALLED) || !runtime ||
           runtime->phase > SNAPSHOT_WORKING || seen->since_call > 0;
}

/*
 * A rank that hung may answer rankfs-run's SIGTERM by finishing in good order. What it publishes
 * is still its state before the signal, so it counts as killed in that state.
 */
static void discount_orderly_end(struct observation *seen, int64_t ended_after)
{
    if (ended_after && seen->since_progress >= ended_after &&
        (seen->state == RANK_COMPLETE || seen->exited)) {
        seen->state = RANK_DEAD;
        seen->exited = false;
        seen->death = (struct death){.time = seen->heartbeat_time, .forwarded = SIGTERM};
    }
}

int native_read(struct job *job, struct run *run)
{
    struct buffer list = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    const int *ranks = BUFFER_ITEMS(&list, int);
    size_t count = BUFFER_COUNT(&list, int);
    job->size = MAX(size, count ? ranks[count - 1] + 1 : 0);
    job->run = run;
    job->locate = locate;
    struct settings settings = native_run_settings(run);
    job->hang = (enum hang_kind)MAX(settings.hang, HANG_NONE);
    job->ended_after = MAX(settings.ended, 0);

    struct snapshot_reader reader = {.job = job};
    for (size_t i = 0; i < count && !error; i++) {
        struct observation seen;
        struct crash crash = {0};
        native_observe(run, ranks[i], &seen);
        discount_orderly_end(&seen, job->ended_after);
        if (may_have_failed(&seen))
            native_crash(run, ranks[i], &crash);
        error = task_check();
        if (!error && seen.state != RANK_MISSING)
            error = snapshot_reader_add(&reader, ranks[i], &seen, &crash);
        snapshot_free(&seen.snapshot);
    }
    snapshot_reader_close(&reader);
    buffer_free(&list);
    return error;
}
