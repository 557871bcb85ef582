/* Works out how a rank failed, from its crash file and from what its runtime last published. */
#pragma once

#include "diagnosis/model/job.h"
#include "store/crash.h"

/*
 * Sets `failure` and `gave_up` in a member whose state is set. `runtime` is a row of `snapshot`, or
 * NULL, and `site` is that row's.
 */
void failure_read(struct job *job, struct member *member, const struct crash *crash,
                  const struct snapshot *snapshot, const struct snapshot_runtime *runtime,
                  const struct site *site);

/* Whether an operation of the member's that failed may be what stopped it, and was not survived. */
bool failure_may_follow_wait(const struct member *member);
