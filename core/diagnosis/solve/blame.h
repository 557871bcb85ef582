/* Separates the ranks at fault in a deadlock or a stall from those that are queued behind them. */
#pragma once

#include "diagnosis/solve/waits.h"

/* From a solved graph with stuck waits: marks those at fault, and sets the cause and suspects. */
int blame_deadlock(struct waits *waits, struct diagnosis *diagnosis);

/*
 * Follows the chains of waits from the ranks in `waiting`, and adds to `ends` the ranks at their
 * far end, which might still act. Call it once.
 */
int blame_stall(struct waits *waits, struct ranks *waiting, struct ranks *ends);

/* What the other side has left out, if it never makes the call that `operation` needs. */
enum cause blame_omission(const struct job_operation *operation);
