/*
 * Tells what there is to know of a process that has opened no trace, and so may or may not be a
 * rank. Shells, tools and data loaders have a rank's variables too, and a launcher may be another's
 * task.
 */
#pragma once

#include "base/ranks.h"
#include "rank/launch/launch.h"

/* What the traces that were opened so far rule out. Start it zeroed. */
struct known_ranks {
    struct ranks numbers;
    struct ranks pids;
};

/* Neither `pid` nor the launchers and scripts above it are to be given a trace. */
void known_ranks_rule_out(struct known_ranks *known, pid_t pid);

struct untraced_process {
    struct launch_place place;
    bool is_launched; /* the launcher itself started it */
    bool has_mpi, has_torch;
    bool is_child_of_rank; /* a process above it has the same place, and MPI or PyTorch */

    /* It has one of those; or it was launched, and nothing below it has one. */
    bool may_be_rank;

    /* It is what its launcher started, with the runtime that such a launcher is for. */
    bool is_surely_rank;
};

/*
 * For a worker, in which librankfs takes `pid` for its own process from then on. Returns false if
 * no launcher has given it a place. `program` is rankfs-run's own child.
 */
bool untraced_describe(struct untraced_process *process, pid_t pid, pid_t program);

/*
 * A site puts rankfs-run --quiet before every task, and the run of one that is no rank would hide
 * its user's real job.
 */
bool untraced_is_quiet(void);
