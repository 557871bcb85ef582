/*
 * The last way to sample a thread that runs: to stop it for a moment, with ptrace.
 *
 * A stop cuts short a system call that the thread is busy in, and nothing shows beforehand whether
 * it is in one. So only a thread is stopped that has been watched for a while, has read and written
 * nothing in all that time, and has not slept lately. Only attaching uses this, where perf events
 * are forbidden: a traced rank has a timer.
 */
#pragma once

#include "base/table.h"
#include "inspect/machine.h"

/* What has been seen of one process's threads. Zeroed, it has seen nothing. */
struct stopper {
    struct table threads;
};

void stopper_free(struct stopper *stopper);

/*
 * Gives the thread's registers, and makes its stack the process's copy; or else returns why it may
 * not be stopped. The first calls for a thread only watch it. It waits until the thread has had a
 * processor.
 */
const char *stopper_take(struct stopper *stopper, struct process *process,
                         const struct process_thread *thread, struct registers *registers);
