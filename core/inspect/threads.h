/* A process's threads as /proc shows them, and stopping one for an instant. */
#pragma once

#include "inspect/machine.h"

struct thread {
    pid_t tid;
    pid_t own_tid; /* as the process knows it, which differs in a container */
    pid_t tracer;
    char name[64];
    char state; /* the kernel's letter: R, S, D, T, t or Z */
    int64_t processor_time;
};

/* Appends the threads to a buffer of struct thread, the main one first. Returns how many exist. */
size_t threads_list(pid_t pid, struct buffer *threads);

/* Reads its name, state and time again. False if it has ended. */
bool thread_refresh(pid_t pid, struct thread *thread);

/*
 * Stops the thread, calls `use` with its registers, and lets it go on with no sign of the stop.
 * `seen` is from thread_peek, or has the number -1. Never do it to a thread in state D, which would
 * stop only later. Returns -ETIMEDOUT if the thread does not stop.
 */
int thread_stop(const struct thread *thread, const struct proc_call *seen,
                void (*use)(const struct registers *registers, void *context), void *context);
