/*
 * Makes a trace for a rank that fails before it has opened one, as before MPI_Init.
 *
 * Shells, tools and data loaders have a rank's variables too, and one that took a rank's place
 * would split the run. So a process counts only if the launcher itself started it, or if it has
 * loaded MPI and no trace has its number. A site puts rankfs-run --quiet before every task, and the
 * run of one that is no rank would hide its user's real job. So there a task must also have loaded
 * MPI, or be one of several with PyTorch.
 */
#pragma once

#include "protocol/channel.h"
#include "supervisor/untraced.h"
#include "supervisor/worker.h"

/*
 * Takes a NOTICE_CRASH from a process that has opened no trace, as rank_crash_take does. The worker
 * exits with 0 if the process was a rank. `program` is rankfs-run's own child.
 */
void early_crash_take(struct worker *worker, pid_t pid, const struct received *notice,
                      struct known_ranks *known, pid_t program);
