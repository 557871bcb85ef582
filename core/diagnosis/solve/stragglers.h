/*
 * Finds the ranks that keep arriving last at collectives, in any format.
 *
 * The last to arrive spends the shortest time inside, so no two ranks' clocks are compared.
 */
#pragma once

#include "diagnosis/result.h"

/* One rank's part in one collective that has ended, and that nobody leaves before all arrive. */
struct arrival {
    uint64_t group;    /* the communicator or process group */
    uint64_t sequence; /* with `group`, the same on every rank that took part */
    int rank;
    int64_t start; /* on any clock of this rank's own */
    int64_t duration;
};

/*
 * Judges a buffer of struct arrival, which it reorders. If there are stragglers, it gives an empty
 * `diagnosis` its verdict, suspects and sentences; else it leaves it alone. Returns how many
 * collectives it could compare across ranks, or a negative errno.
 */
int stragglers_judge(struct buffer *arrivals, struct diagnosis *diagnosis);
