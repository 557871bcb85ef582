/*
 * A worker is a forked child that does one piece of work which might hang or crash: all that
 * touches a trace's filesystem, a binary or a rank's memory. So rankfs-run itself always passes
 * signals on.
 */
#pragma once

#include <sys/types.h>

#include "base/common.h"

/* Zeroed, it is idle. */
struct worker {
    pid_t pid;
};

/* Returns the worker's exit status. */
typedef int worker_task(void *context);

/* The worker is killed after `seconds`, unless that is 0, and when this process ends. */
void worker_start(struct worker *worker, worker_task *task, void *context, unsigned seconds);

/* If it has just ended, makes it idle and gives its exit status. Else, or if it was killed, -1. */
int worker_reap(struct worker *worker);

/* Makes it idle at once. */
void worker_cancel(struct worker *worker);

/* fork, with a child that is killed when this process ends. */
pid_t worker_fork(void);
