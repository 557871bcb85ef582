/*
 * Tells whether a run that has a free place for this rank was left by an earlier launch.
 *
 * Some launches look just like the one before: a job that is started again at the same address, or
 * torchrun's next attempt on several hosts. If a rank of the earlier one died before it opened its
 * trace, its successor must not fill that gap.
 */
#pragma once

#include "rank/launch/launcher.h"

/*
 * `run` is the run's folder, and `now` the time on its filesystem's clock. It may watch the run for
 * a few seconds, if ranks on other hosts have only just fallen still.
 */
bool stale_run_check(int run, const struct launch_identity *launch, int64_t now);
