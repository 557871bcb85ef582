/*
 * Starts and stops the helper: the thread that does all of a rank's writing, as duties.h describes.
 * It takes no signals and never calls MPI.
 *
 * These calls come from the program's threads. Each gives up with -ETIMEDOUT if storage hangs.
 */
#pragma once

#include "rank/guest/runtime.h"
#include "rank/launch/launch.h"

/* helper_start and helper_stop must not overlap. */
int helper_start(const struct launch *launch);
int helper_stop(enum writer_phase phase);

int helper_sync(void);
void helper_publish(void);

void helper_forget_after_fork(void);
