/* What each waiting thread or stream of a job needs, and from whom, as a wait-for graph. */
#pragma once

#include "diagnosis/solve/needs.h"

struct solver_wait {
    const struct job_member *member;
    const struct job_waiter *waiter;
    struct slice needs;
    uint32_t node;
    uint8_t firmness; /* enum firmness: that of its firmest need */
    bool is_behind;   /* a GPU is in a collective that other members have finished */

    /* If it is at the root of a deadlock: its most specific fault, and the need that shows it. */
    uint8_t fault;                 /* enum cause */
    const struct need *fault_need; /* NULL for a cycle */
};

struct waits {
    struct job *job;
    struct needs needs;
    struct buffer list; /* of struct solver_wait, by rank */
    struct buffer need_list;
    uint32_t *starts;      /* of each member's waits in the list, and then its end */
    struct ranks behind;   /* those whose one wait `is_behind` */
    uint32_t pollers_node; /* free if the ranks that poll may give up and do something else */
};

/* Free `waits` whatever it returns. */
int waits_build(struct waits *waits, struct job *job);
void waits_free(struct waits *waits);

/* Solves the graph, and returns how many waits are stuck or a negative errno. */
int waits_solve(struct waits *waits, bool pollers_may_act);

static inline size_t waits_count(const struct waits *waits)
{
    return BUFFER_COUNT(&waits->list, struct solver_wait);
}

static inline struct solver_wait *waits_at(const struct waits *waits, size_t index)
{
    return &BUFFER_ITEMS(&waits->list, struct solver_wait)[index];
}

/* Where a member's waits are in the list. */
static inline struct slice waits_of(const struct waits *waits, const struct job_member *member)
{
    const uint32_t *start = &waits->starts[job_index(waits->job, member)];
    return (struct slice){start[0], start[1] - start[0]};
}

static inline const struct need *wait_need(const struct waits *waits,
                                           const struct solver_wait *wait, size_t index)
{
    return &BUFFER_ITEMS(&waits->need_list, struct need)[wait->needs.first + index];
}

/* Whether `need` is among those that explain the wait; the others may well be complete. */
bool wait_hinges_on(const struct solver_wait *wait, const struct need *need);

/* Whether one of its threads is outside any wait. */
bool waits_member_is_active(const struct waits *waits, const struct job_member *member);
