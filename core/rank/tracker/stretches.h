/*
 * Sums a thread's time outside calls, from the clock readings that the calls take anyway.
 *
 * A stretch is the time from one call's end to the next call's start. A step is a long stretch with
 * what follows it, up to the next long one after a wait. See struct snapshot_stretch.
 *
 * As with the totals, each thread has its own, nothing is freed, and the helper reads at any time.
 */
#pragma once

#include "rank/tracker/totals.h"

/* Stretches that take fewer ticks than two to this power, on average, begin no step. */
#define STEP_TICK_BITS 17

struct step_sums {
    uint64_t count, work, waited; /* the last two in ticks */
};

/* All the stretches from one call and site to another. */
struct stretch {
    struct map_entry entry;
    struct total *from, *to; /* both NULL in the one for those that found no room */
    uint64_t count, ticks;
    struct stretch *next;

    /* Of the steps that it began. */
    struct step_sums short_waits, long_waits;
    uint64_t turns;
    uint64_t last_step; /* the number of the last that it was in */
};

/* A moment, with the thread's waiting up to then. */
struct stretch_mark {
    uint64_t ticks, waited;
};

struct stretches {
    /* The stretch under way. `from` is NULL once it has been counted, or if it is not timed. */
    struct total *from;
    struct stretch_mark start;

    /* The step under way. */
    struct stretch *opener; /* or NULL */
    struct stretch_mark step_start;
    uint64_t step_number;
    uint64_t turn; /* the opener's count when it began */

    /* The one whose steps are logged. The samples of several would have different odds. */
    struct stretch *sampled;

    struct map by_ends;
    struct stretch *_Atomic newest;
    struct stretch rest;
};

void stretches_init(struct stretches *stretches);
void stretches_clear(struct stretches *stretches);

/* Never NULL. */
struct stretch *stretch_find(struct stretches *stretches, struct total *from, struct total *to);

/* Ends the step under way and begins another, if this stretch that has just ended is fit to. */
void stretches_try_step(struct stretches *stretches, struct stretch *stretch);

/* Pauses between polls are waiting, and so are left out. */
static ALWAYS_INLINE uint64_t ticks_worked(struct stretch_mark from, struct stretch_mark to)
{
    int64_t worked = (int64_t)(to.ticks - from.ticks - (to.waited - from.waited));
    return (uint64_t)MAX(worked, 0);
}

static ALWAYS_INLINE void stretch_begin(struct stretches *stretches, struct total *from,
                                        struct stretch_mark now)
{
    WRITE_ONCE(stretches->start.ticks, now.ticks);
    WRITE_ONCE(stretches->start.waited, now.waited);
    WRITE_ONCE(stretches->from, from);
}

/* Counts the stretch under way, if there is one. */
static ALWAYS_INLINE void stretch_end(struct stretches *stretches, struct total *to,
                                      struct stretch_mark now)
{
    struct total *from = stretches->from;
    if (!from)
        return;
    WRITE_ONCE(stretches->from, NULL);
    struct stretch *stretch = to->last_stretch;
    if (UNLIKELY(!stretch || stretch->from != from))
        stretch = to->last_stretch = stretch_find(stretches, from, to);
    ADD(stretch->count, 1);
    ADD(stretch->ticks, ticks_worked(stretches->start, now));
    if (UNLIKELY(stretch->ticks >> STEP_TICK_BITS >= stretch->count))
        stretches_try_step(stretches, stretch);
}
