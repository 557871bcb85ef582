/* Says what a blocked thread waits for: its system call, and the file, lock or child of it. */
#pragma once

#include "inspect/process.h"

/* Appends such as open("input.fifo"). */
void system_call_describe(struct buffer *out, struct process *process,
                          const struct process_thread *thread, const struct proc_call *call);

/* Whether it is a call in which a thread waits for something to do, rather than moves data. */
bool system_call_awaits_event(int64_t number);
