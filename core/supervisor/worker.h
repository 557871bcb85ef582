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

/*
 * Starts a worker that outlives this process, and gets SIGHUP when that ends. It is outside this
 * process's group, which is what launchers kill, and keeps no descriptor but `kept`, so none waits
 * for it. It begins with every signal blocked.
 */
void worker_start_apart(struct worker *worker, const char *name, worker_task *task, void *context,
                        int kept);

/* The same for one that does its task only if this process ends first. */
void worker_start_backup(struct worker *worker, worker_task *task, void *context, int kept);

/* In a worker: has it killed after `seconds` from now. */
void worker_limit_time(unsigned seconds);

/* If it has just ended, makes it idle and gives its exit status. Else, or if it was killed, -1. */
int worker_reap(struct worker *worker);

/* Makes it idle at once. */
void worker_cancel(struct worker *worker);

/* fork, with a child that is killed when this process ends. */
pid_t worker_fork(void);

/* In a child: takes a name by which nobody who looks for rankfs-run or its program finds it. */
void worker_rename(const char *name);

/* Closes every descriptor of this process but one. */
void worker_close_all_but(int kept);
