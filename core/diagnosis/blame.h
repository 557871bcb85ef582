/* Separates the ranks at fault in a deadlock from those that are queued behind them. */
#pragma once

#include "diagnosis/waits.h"

/* One wait that is at the root of a deadlock. */
struct fault {
    enum cause cause;
    const struct wait *wait;
    const struct need *need; /* NULL for a cycle */
};

/*
 * From a solved graph with stuck waits: sets the finding's cause and suspects, and appends to
 * `faults` each wait's most specific one.
 */
int blame_deadlock(struct waits *waits, struct diagnosis *finding, struct buffer *faults);
