#include "rank/watch/progress.h"

#include "rank/launch/process.h"
#include "rank/watch/runtimes.h"

/* A longer gap between looks means that the whole process was stopped, or that storage hung. */
#define LONGEST_GAP SECOND

void progress_update(struct progress *progress, const struct tick_scale *scale, uint64_t events,
                     int64_t gap, int64_t timeout)
{
    struct activity activity = runtimes_look(scale);
    const struct activity *last = &progress->last;
    bool none_completed = activity.progress == last->progress;
    bool unchanged = activity.version == last->version;
    bool waiting = activity.waiting && last->waiting && none_completed;
    bool no_call = !activity.waiting && !last->waiting && none_completed && unchanged &&
                   events == progress->last_events;
    /* Entering a wait is a call, but no progress. */
    bool no_progress = no_call || (activity.waiting && none_completed);

    /* A wait must reach its timeout however slow the looks are, but no job is ended on a guess. */
    int64_t waited = MIN(gap, LONGEST_GAP), seen = gap > LONGEST_GAP ? 0 : gap;
    progress->waited = waiting ? progress->waited + waited : 0;
    progress->waited_unchanged = waiting && unchanged ? progress->waited_unchanged + waited : 0;
    progress->since_progress = no_progress ? progress->since_progress + seen : 0;
    progress->since_call = no_call ? progress->since_call + seen : 0;
    if (no_progress)
        computing_update(&progress->computing, &activity, scale, seen, timeout);
    else
        progress->computing = (struct computing){0};
    progress->since_computing = progress->computing.idle;
    progress->since_processor = MIN(progress->since_computing, progress->since_call);
    progress->last = activity;
    progress->last_events = events;
}

void progress_prolong(struct progress *progress, int64_t gap)
{
    int64_t *durations[] = {&progress->waited,          &progress->waited_unchanged,
                            &progress->since_progress,  &progress->since_call,
                            &progress->since_processor, &progress->since_computing};
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        if (*durations[i])
            *durations[i] += gap;
}

static struct computing early;

int64_t rankfs_runtime_watch_early(int64_t gap, int64_t timeout)
{
    computing_update(&early, &(struct activity){.is_outside = true}, NULL, gap, timeout);
    return early.idle;
}

struct progress progress_of_early_start(void)
{
    int64_t age = process_age();
    return (struct progress){
        .since_progress = age,
        .since_call = age,
        .since_processor = early.idle,
        .since_computing = early.idle,
        .computing = early,
    };
}
