/* Says what a blocked thread waits for: its system call, and the file, lock or child of it. */
#pragma once

#include "inspect/threads.h"

/* Appends such as open("input.fifo"). `threads` is the process's buffer of struct thread. */
void system_call_describe(struct buffer *out, struct process *process, const struct buffer *threads,
                          const struct thread *thread, const struct proc_call *call);

/* Whether a stop would end the call with part of its work done, as it does a write to a pipe. */
bool system_call_would_end_short(const struct proc_call *call);
