/* Cuts a job's timings into the rounds that the test for stragglers is given. */
#pragma once

#include "diagnosis/model/timings.h"
#include "diagnosis/solve/lateness.h"

struct rank_lateness {
    int rank;
    bool is_hub; /* it makes far more calls than the ranks it is linked with, as a master does */
    struct lateness lateness;
};

/*
 * Each fills an empty `ranks` with a struct rank_lateness for each rank that it has data of, and
 * returns how many rounds there were, or a negative errno.
 */
int rounds_of_collectives(struct timings *timings, struct buffer *ranks);
int rounds_of_periods(struct timings *timings, struct buffer *ranks);
