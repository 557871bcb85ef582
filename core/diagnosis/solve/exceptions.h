/*
 * Tells when an exception that is under way is the cause of what follows.
 *
 * Programs also make calls in handlers when all is well. So an exception never makes a verdict by
 * itself: it only picks the rank at fault among those that are already in trouble.
 */
#pragma once

#include "diagnosis/solve/waits.h"

/*
 * Gives a failure to each rank that has left its groups during an exception, if that has left
 * another rank waiting. Its launcher may kill it before the exception does. Call it first.
 */
void exceptions_count_as_failures(struct job *job);

/*
 * Call it once there is a verdict. If exceptions took some ranks where the rest did not follow,
 * it makes those the only suspects. `raisers` gets the suspects whose exceptions are the cause.
 */
void exceptions_blame(const struct waits *waits, struct diagnosis *diagnosis,
                      struct ranks *raisers);

/* Whether the member is in one of the first few calls that it has made during an exception. */
bool exception_is_new(const struct job_member *member);
