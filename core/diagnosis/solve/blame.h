/* Separates the ranks at fault in a deadlock from those that are queued behind them. */
#pragma once

#include "diagnosis/solve/waits.h"

/* From a solved graph with stuck waits: marks those at fault, and sets the cause and suspects. */
int blame_deadlock(struct waits *waits, struct diagnosis *diagnosis);

/* What the other side has left out, if it never makes the call that `operation` needs. */
enum cause blame_omission(const struct operation *operation);
