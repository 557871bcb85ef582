/* Follows chains of waits to the ranks at their far end, which might still act. */
#pragma once

#include "diagnosis/solve/waits.h"

/* Adds to `ends` the ranks that those in `waiting` wait for in the end. Call it once. */
int chains_follow(struct waits *waits, struct ranks *waiting, struct ranks *ends);
