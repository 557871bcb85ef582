/* What the parts of the search for findings share: what they look at, and what they have found. */
#pragma once

#include "diagnosis/solve/excess.h"
#include "diagnosis/solve/stragglers.h"

/* What a finding must cost, unless it explains a straggler: a share of the run, and a time. */
#define DELAY_LEAST_SHARE 0.1
#define DELAY_LEAST_COST (500 * MILLISECOND)

/* A finding, before it is put into words. */
struct delay {
    enum cause cause;
    struct ranks ranks;
    int worst; /* the one of them that it is told of */
    bool in_turn;
    bool is_lateness; /* it is why stragglers are late */
    double cost;
    double since;                  /* or FROM_THE_START */
    struct excess excess;          /* its places may be NULL */
    const struct work_place *call; /* the one call for which its ranks are late, or NULL */
};

struct delay_search {
    const struct timings *timings;
    const struct time_uses *uses;
    struct stragglers *stragglers;
    struct time_window window; /* from the start */
    double least_waiting;      /* of any rank: what no steady straggler explains */
    double ready_explained; /* for how long a straggler's extra work had to wait for a processor */
    double waiting_explained; /* how much of `least_waiting` the findings so far account for */
    struct buffer *delays;    /* of struct delay */
    int error;
};

/* Takes over its ranks. Ranks are late side by side, so one matter costs what its worst does. */
void delays_add(struct delay_search *search, struct delay delay);

/* The time from which the series stays high, if it was low before; else FROM_THE_START. */
double delays_onset(const struct delay_search *search, const struct series *series);

/* How much longer than `rank` the examined ranks that are no suspects waited; -1 is no rank. */
struct series delays_waiting_beyond(const struct delay_search *search, int rank);

/* Adds the mean of the examined ranks that are no suspects, without `rank`; -1 is no rank. */
void delays_add_others(const struct delay_search *search, int rank, struct breakdown *breakdown,
                       enum spot_kind kind, struct time_window window);

static inline double delays_waiting_of(const struct delay_search *search, int rank)
{
    return timings_waiting(search->timings, rank, search->window) * search->window.until;
}

static inline bool delays_is_suspect(const struct delay_search *search, int rank)
{
    return ranks_contain(&search->stragglers->suspects, rank);
}

static inline bool delays_is_costly(const struct delay_search *search, double cost, double share)
{
    return cost >= MAX(search->window.until * share, DELAY_LEAST_COST);
}

static inline void delays_note_error(struct delay_search *search, int error)
{
    search->error = search->error ?: error;
}
