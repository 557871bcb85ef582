/*
 * When a rank that is sampled for its whole life gets its next tick.
 *
 * Ticks are frequent at first, so that a short run has enough, and grow rarer as the run goes on.
 * They are rarer too for a rank whose ticks are costly, so every rank loses about as little.
 */
#pragma once

#include "sampling/sampling.h"

/* Start it zeroed. Both are processor time of the calling process. */
struct pace {
    int64_t used;
    int64_t tick_cost; /* a running median */
};

/* Call it once after each tick. The time is on the monotonic clock. */
int64_t pace_next_tick(struct pace *pace, const struct sampling *sampling);
