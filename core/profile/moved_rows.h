/*
 * Pairs the rows of two runs' profiles that are the same code, although lines may have been added
 * or removed above it, or its file renamed, between the runs.
 *
 * Rows pair only within one function, and only with rows of their kind. An edit shifts all the
 * lines below it alike, so the shift that pairs the most rows is tried first, and then the next.
 */
#pragma once

#include "base/buffer.h"

/* A row of `profile` or of `hotspots`. Its texts are borrowed, and "" where there is none. */
struct timed_row {
    const char *site, *function;
    const char *call;          /* of the profile */
    const char *state, *doing; /* of hotspots */
    const char *role;
    double time;  /* nanoseconds of a mean rank, or PROFILE_UNKNOWN */
    bool is_sure; /* it is no matter of chance that the run has this row */

    const struct timed_row *partner; /* in the other run, or NULL */

    /* These are for the pairing. */
    uint64_t file, scope, kind;
    int64_t position; /* its line, or in code with none its offset */
};

/* Takes two buffers of struct timed_row, reorders them, and sets each `partner`. */
int moved_rows_pair(struct buffer rows[2]);
