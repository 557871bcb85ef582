/*
 * A rank's stacks at one moment, and the file that holds them.
 *
 * They are four tables of a snapshot of their own, so they are read, and grow, as snapshot.h says.
 * rankfs-run takes them and stores every frame with its name and line, which therefore outlast the
 * program's files.
 *
 * The file has one BLOCK_STACKS for each capture, the newest first. It is replaced whole.
 */
#pragma once

#include "store/rank_store.h"
#include "store/snapshot.h"
#include "store/stack_rows.h"

/* NULL if `stacks` is empty. */
static inline const struct stacks_capture *stacks_capture(const struct snapshot *stacks)
{
    return snapshot_row(stacks, SNAPSHOT_CAPTURE, 1);
}

/* Threads are numbered from 1. NULL past the last. */
static inline const struct stack *stacks_thread(const struct snapshot *stacks, uint32_t row)
{
    return snapshot_row(stacks, SNAPSHOT_STACKS, row);
}

/* So are the processes below the rank. Rows past the limit are not read. */
static inline const struct stack_child *stacks_child(const struct snapshot *stacks, uint32_t row)
{
    return row <= STACK_CHILD_LIMIT ? snapshot_row(stacks, SNAPSHOT_CHILDREN, row) : NULL;
}

/* Depth 0 is the innermost frame. NULL past the outermost. */
static inline const struct stack_frame *stacks_frame(const struct snapshot *stacks,
                                                     const struct stack *thread, uint32_t depth)
{
    if (depth >= thread->frames)
        return NULL;
    return snapshot_row(stacks, SNAPSHOT_FRAMES, thread->first_frame + depth);
}

const char *stack_state_name(uint32_t state); /* "running", "blocked", "stopped", "crashed" */

/* Puts a capture first in the file of the rank whose state has `header`. The oldest may go. */
int stacks_store(struct rank_store *store, struct header header, const struct snapshot *stacks);

bool stacks_exist(struct rank_store *store);

/* Fills zeroed `stacks` with the newest capture. */
int stacks_read_latest(struct rank_store *store, struct snapshot *stacks);

/*
 * Calls `visit` with each of the rank's captures, newest first, until it returns other than 0.
 * It may take the capture for itself, leaving zeros. What precedes any damage is visited.
 */
int stacks_visit(struct rank_store *store, int (*visit)(struct snapshot *stacks, void *context),
                 void *context);
