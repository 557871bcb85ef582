/* Finds the collectives in one rank's Kineto trace that no rank leaves before all have arrived. */
#pragma once

#include "formats/run.h"

struct collective {
    /* Collectives of one series come in the same order on every rank that has the series. */
    uint64_t series;
    int rank;
    bool names_group; /* else the series may hold the collectives of several groups */
    int64_t sequence; /* the backend's own number, or 0 */
    int64_t start, end;
    uint32_t cycle; /* of the profiler, which records nothing between two */
};

/* Appends the rank's collectives, as struct collective and in no order, to `found`. */
int kineto_events_read(struct buffer *found, struct run *run, int rank);
