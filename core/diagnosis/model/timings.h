/*
 * How long each rank has waited, which is what tells the late ranks from the early ones.
 *
 * A trace may give this in two ways: at each of some collectives, and by period of the whole run.
 * Only lengths of time are compared between ranks, and never their clocks.
 */
#pragma once

#include "base/buffer.h"

/* One rank's part in one collective that has ended, and that nobody leaves before all arrive. */
struct timings_arrival {
    uint64_t group;    /* the communicator or process group */
    uint64_t sequence; /* with `group`, the same on every rank that took part */
    int rank;
    uint32_t cycle; /* it changes where the trace leaves time out, as between a profiler's cycles */
    int64_t start;  /* on any clock of this rank's own */
    int64_t duration;
};

#define HISTORY_PERIODS 64
#define HISTORY_FULL UINT16_MAX

/* A part of a run, counted from its start. */
struct time_window {
    double from, until;
};

/* What share of each period of a run something took. */
struct series {
    double period;
    float shares[HISTORY_PERIODS];
};

/* The time that it took within `window`. */
double series_sum(const struct series *series, struct time_window window);

/* Their periods may differ. */
void series_add(struct series *sum, const struct series *series, double weight);

/* One rank's run so far, in periods of equal length. */
struct timings_history {
    int rank;
    uint32_t partner; /* an index that leads to the first of the histories that are linked */
    int64_t period;
    int64_t elapsed;
    uint32_t period_count; /* that are full */
    float starved;         /* the share of the time in which it lacked a processor */
    uint64_t calls;
    uint64_t has_calls;                /* a bit for each period in which a call ended */
    uint16_t waiting[HISTORY_PERIODS]; /* shares of HISTORY_FULL */
};

/* Zeroed, it is empty. */
struct timings {
    struct buffer arrivals;  /* of struct timings_arrival, in any order */
    struct buffer histories; /* of struct timings_history, by rank */

    /* The greatest among the histories. */
    double length, period;
    double last_call; /* the end of the last period in which a call ended */
};

void timings_free(struct timings *timings);

/* Ranks must be added in rising order. */
void timings_add_history(struct timings *timings, const struct timings_history *history);

/* NULL if the rank has none. */
const struct timings_history *timings_history(const struct timings *timings, int rank);

/* Returns false if the rank has no history. */
bool timings_waiting_series(const struct timings *timings, int rank, struct series *series);

/* The share of `window` for which the rank waited, as far as its history goes; or 0. */
double timings_waiting(const struct timings *timings, int rank, struct time_window window);

/*
 * Notes that the rank added last keeps step with `rank`, if that has a history too. Only ranks that
 * are linked, directly or through others, can keep each other waiting.
 */
void timings_link(struct timings *timings, int rank);

/* The index of the first history among those that are linked with history `index`. */
uint32_t timings_first_linked(struct timings *timings, uint32_t index);
