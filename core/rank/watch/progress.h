/* Works out, from one look at a rank to the next, for how long the rank has not got on. */
#pragma once

#include "rank/watch/computing.h"

/* Zeroed, it has seen nothing. Its durations leave out the time for which the rank was stopped. */
struct progress {
    int64_t waited;           /* in a wait, with no call completed */
    int64_t waited_unchanged; /* in a wait, with the same snapshot too */
    int64_t since_progress;   /* these four are as in struct heartbeat */
    int64_t since_call;
    int64_t since_processor;
    int64_t since_computing;

    struct activity last; /* what the last look found */
    uint64_t last_events;
    struct computing computing;
};

/* Looks at the rank, `gap` after the last time. `events` changes when the rank records one. */
void progress_update(struct progress *progress, const struct tick_scale *scale, uint64_t events,
                     int64_t gap, int64_t timeout);

/* Adds `gap` to each duration that has begun, as if a look had found no change. */
void progress_prolong(struct progress *progress, int64_t gap);

/* For a provisional trace: what rankfs_runtime_watch_early has found of its process so far. */
struct progress progress_of_early_start(void);
