/*
 * Measures how far ranks are late in turn, which leaves them all with the same sums.
 *
 * A rank's steps with a short wait are those for which it was late. If they have more work in them
 * than its steps with a long wait, and are not the same steps as the other ranks', the ranks take
 * turns to keep each other waiting. No clocks are compared.
 */
#pragma once

#include "diagnosis/solve/excess.h"

/* Zeroed, it is empty. */
struct turns {
    struct ranks ranks; /* those of the examined that were late in some steps */
    int worst;
    size_t examined;
    double extra;   /* the work that made them late, summed over them */
    double ready;   /* their time with no processor outside calls, summed likewise */
    double waiting; /* what that made the mean rank wait */

    /* The steps with short waits, and as many with long waits: by sample and by stretch. */
    struct breakdown late, early, late_stretches, early_stretches;
};

int turns_measure(struct turns *turns, const struct time_uses *uses);

/* Returns -ENOMEM if it was incomplete. */
int turns_free(struct turns *turns);
