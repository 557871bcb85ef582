/*
 * A task is what one thread does for one reader of the mount. The reader may give up on it.
 *
 * Work that can take long calls task_check now and then, and passes its error up. A task that has
 * been abandoned stays so, and some of its work may then have been left out: so call task_check
 * once more before keeping a result. A thread that has no task, as in rankfs-cat, is never stopped.
 */
#pragma once

#include <pthread.h>

#include "base/common.h"

/* The caller sets the first two fields, and zeroes the rest. Only its own thread uses it. */
struct task {
    bool (*is_unwanted)(struct task *task); /* asked every few milliseconds at most */

    /*
     * Bulk tasks take turns, so that about one runs for each processor however many there are. The
     * small files are then not slowed down by the many threads that copy large ones.
     */
    bool bulk;

    bool abandoned;
    int64_t asked_at;
    int64_t processor_time, wall_time; /* up to which its work has been counted */
};

/* Makes `task` the calling thread's, until task_end. */
void task_begin(struct task *task);
void task_end(void);

/* Returns -EINTR if the thread's task is abandoned. A bulk task may wait here for its turn. */
int task_check(void);

/* Starts a thread that has no task and takes no signals. */
int task_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/*
 * Calls `work` with each number below `count`, on several threads at once. There are more of them
 * than processors, since a file server answers many requests as soon as one.
 */
void task_spread(size_t count, void (*work)(size_t number, void *context), void *context);

/* A command may set this, to be told how far a long read of ranks has come. */
extern void (*task_show_progress)(size_t done, size_t count);

/* Locks a mutex that may be held for long, unless the task is abandoned while it waits. */
int task_lock(pthread_mutex_t *mutex);
