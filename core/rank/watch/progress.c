#include "rank/watch/progress.h"

/* A longer gap between looks means that the whole process was stopped, or that storage hung. */
#define LONGEST_GAP SECOND

/*
 * The program uses the processor if it has it for one part in this many of a span. The threads
 * with which MPI, NCCL and Python keep watch on a blocked program take less.
 */
#define PROCESSOR_SPAN (200 * MILLISECOND)
#define PROCESSOR_SHARE 50

/* That of all threads but the helper. */
static int64_t program_processor_time(void)
{
    return time_now(CLOCK_PROCESS_CPUTIME_ID) - time_now(CLOCK_THREAD_CPUTIME_ID);
}

/* For a rank that makes no call. One that does is spared the system calls. */
static void update_processor_use(struct progress *progress, int64_t gap)
{
    progress->span += gap;
    if (progress->in_span && progress->span < PROCESSOR_SPAN)
        return;
    int64_t time = program_processor_time();
    bool idle =
        progress->in_span && (time - progress->processor_time) * PROCESSOR_SHARE < progress->span;
    progress->since_processor = idle ? progress->since_processor + progress->span : 0;
    progress->in_span = true;
    progress->span = 0;
    progress->processor_time = time;
}

void progress_update(struct progress *progress, struct activity activity, uint64_t events,
                     int64_t gap)
{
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
    if (no_call) {
        update_processor_use(progress, seen);
    } else {
        progress->since_processor = progress->span = 0;
        progress->in_span = false;
    }
    progress->last = activity;
    progress->last_events = events;
}

void progress_prolong(struct progress *progress, int64_t gap)
{
    int64_t *durations[] = {&progress->waited, &progress->waited_unchanged,
                            &progress->since_progress, &progress->since_call,
                            &progress->since_processor};
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        if (*durations[i])
            *durations[i] += gap;
}
