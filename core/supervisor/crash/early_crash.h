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

#include <sys/types.h>

#include "base/ranks.h"

/* What the traces that were opened so far rule out. Start it zeroed. */
struct known_ranks {
    struct ranks numbers;
    struct ranks pids;
};

/* Neither `pid` nor the launchers and scripts above it are to be given a trace. */
void early_crash_rule_out(struct known_ranks *known, pid_t pid);

/*
 * For a worker, whose environment it replaces. If `pid` is a rank, leaves an empty trace that is
 * ready to be sealed, sets `*number`, and returns the run's folder. Else it returns -1. `program`
 * is rankfs-run's own child.
 */
int early_crash_make_trace(struct known_ranks *known, pid_t pid, pid_t program, int *number);
