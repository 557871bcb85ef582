/* Turns what the tracker knows into the rows of a snapshot. */
#pragma once

#include "store/snapshot.h"
#include "store/ticks.h"

/*
 * For the helper, under the memory lock. Returns false if the state changed meanwhile. If `brief`,
 * a peer's many tags share one row.
 */
bool describe_state(struct snapshot *snapshot, const struct tick_scale *scale, bool brief);
