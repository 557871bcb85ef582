/* Reads the stacks that rankfs-run stored for a rank, and finds the threads in them that matter. */
#pragma once

#include "formats/run.h"
#include "symbols/place.h"

/*
 * Fills a zeroed `stacks` with the rank's latest, which the caller frees with snapshot_free.
 * Returns -ENOENT if none were taken, as in every run of another format.
 */
int rank_stacks_latest(struct run *run, int rank, struct snapshot *stacks);

/* The same for the latest that were taken at a crash. A dump may have followed them. */
int rank_stacks_of_crash(struct run *run, int rank, struct snapshot *stacks);

/* As stacks_visit. Returns -ENOENT if none were taken. */
int rank_stacks_visit(struct run *run, int rank, int (*visit)(struct snapshot *, void *),
                      void *context);

/* Changes whenever the rank's stacks do, and is 0 while it has none. It costs one stat. */
uint64_t rank_stacks_version(struct run *run, int rank);

/* Whether a thread only waits for work, as those of pools, of MPI and of rankfs do. */
bool rank_stacks_is_idle(const struct snapshot *stacks, const struct stack *thread);

/* The same of the process in row `child`, as a pool's worker or multiprocessing's helpers do. */
bool rank_stacks_child_is_idle(const struct snapshot *stacks, uint32_t child);

/* Whether it waits for a lock, or for a thread's end. */
bool rank_stacks_waits_for_a_thread(const struct snapshot *stacks, const struct stack *thread);

/*
 * Whether it has a frame in a Python file whose path holds one of `parts`, which end in NULL. With
 * `inside_users`, only frames inside the innermost of the user's count.
 */
bool rank_stacks_runs_python(const struct snapshot *stacks, const struct stack *thread,
                             const char *const *parts, bool inside_users);

/*
 * Thread `tid` of the process in row `child`, or of the rank if that is 0; or NULL. With no `tid`,
 * the thread that says most about where the process is: the one that crashed; else the main thread,
 * unless it waits for a lock or a thread while another runs the user's code.
 */
const struct stack *rank_stacks_choose(const struct snapshot *stacks, uint32_t child, int tid);

/*
 * The place of the rank's thread that is so chosen. With none, false and a place with only `cut`.
 */
bool rank_stacks_place(const struct snapshot *stacks, int tid, struct place *place);

/* The outer part of a stack, which stays the same from look to look while its thread waits. */
struct steady_part {
    uint32_t depth; /* of its innermost frame */
    bool in_mpi;    /* that frame is a call of MPI's */
};

struct steady_part rank_stacks_steady_part(const struct snapshot *stacks,
                                           const struct stack *thread);
