/* Keeps a rank's elapsed and waiting time, in all and by period of the run. */
#pragma once

#include "rank/guest/runtime.h"

/* Zeroed, the run has not begun. Only the helper uses it. */
struct periods {
    struct snapshot_times times;
    struct snapshot_period rows[SNAPSHOT_PERIOD_LIMIT];
    uint64_t calls;  /* that are in `rows` */
    int64_t waited;  /* the sum over all threads, at the last look */
    int64_t overlap; /* how much of that is not in `rows`, as threads waited at the same time */
    int64_t starved_before; /* the run began */
};

/* Shares out, evenly over the time since the last look, what has happened since. */
void periods_advance(struct periods *periods, const struct activity *activity,
                     const struct tick_scale *scale);

void periods_describe(const struct periods *periods, struct snapshot *snapshot,
                      const struct tick_scale *scale);
