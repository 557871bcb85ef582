/*
 * The last way to sample a thread that runs: to stop it for a moment, with ptrace.
 *
 * A stop cuts short a system call that the thread is busy in, and nothing shows beforehand whether
 * it is in one. So only a thread is stopped that has been watched for a while, has read and written
 * nothing in all that time, and has not slept lately. Only attaching uses this, where perf events
 * are forbidden: a traced rank has a timer.
 */
#pragma once

#include "inspect/machine.h"

/* Begins to watch `pid` and the processes below it. The caller may stop threads until it ends. */
void stopper_enable(pid_t pid);
bool stopper_is_enabled(void);

/* Returns NULL if the thread may be stopped, and else why not. The first calls only watch it. */
const char *stopper_check(const struct process *process, pid_t tid);

/*
 * Stops it, if it still may be and has not just been. That gives its registers, and makes its stack
 * the process's copy. It waits until the thread has had a processor.
 */
bool stopper_take(struct process *process, pid_t tid, struct registers *registers);
