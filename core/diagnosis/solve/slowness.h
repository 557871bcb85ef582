/*
 * Finds what makes a job slower than it need be, and what each thing costs.
 *
 * stragglers.h says which ranks are steadily late, and turns.h which steps are. late_work.h
 * explains both, by the comparison of excess.h. shortages.h needs no other side to compare with.
 */
#pragma once

#include "diagnosis/model/job.h"
#include "diagnosis/solve/delays.h"

/* Zeroed, nothing is known. */
struct slowness {
    struct stragglers stragglers;
    struct buffer delays; /* of struct delay, the costliest first */
    bool has_failed;
    struct time_window window; /* the part of the run that is judged */
    double waiting;            /* the ranks' mean share of that, or -1 */

    /* Of the ranks that are not late: where they wait most, or NULL; and their longest stretch. */
    const struct work_place *wait;
    struct excess stretch;
};

/*
 * A job that already has a verdict is judged up to its last calls, as what followed is no slowness.
 * Any other gets the verdict `straggler` or `slow` if it has earned one. Free `slowness` whatever
 * it returns.
 */
int slowness_find(struct slowness *slowness, struct job *job, struct diagnosis *diagnosis);
void slowness_free(struct slowness *slowness);

static inline size_t slowness_count(const struct slowness *slowness)
{
    return BUFFER_COUNT(&slowness->delays, struct delay);
}

static inline struct delay *slowness_at(const struct slowness *slowness, size_t index)
{
    return &BUFFER_ITEMS(&slowness->delays, struct delay)[index];
}
