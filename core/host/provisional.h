/*
 * A provisional trace is one that rankfs-run has opened for a process which has not reached
 * MPI_Init or init_process_group. Until it does, nothing proves that the process is a rank. So the
 * trace gives way to the rank's own, and goes if the process turns out to be none.
 */
#pragma once

#include "store/state.h"

/*
 * Removes the rank's files if its trace is provisional and of this host, and returns whether it
 * did. Unless `pid` is 0, the trace must be for that process. One that is sealed goes only with
 * `even_if_sealed`.
 */
bool provisional_remove(int run, int rank, pid_t pid, bool even_if_sealed);
