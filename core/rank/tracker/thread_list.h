/*
 * Lists the program's threads, as the kernel sees them. Where any thread may call the runtime, as
 * under MPI_THREAD_MULTIPLE, any may release a blocked one, whether or not it has called before.
 */
#pragma once

#include "base/buffer.h"

struct listed_thread {
    int tid;
    bool parked; /* asleep with no timeout, and only another thread of the process can wake it */
    int64_t cpu_time;
};

/* Threads that appear between these two calls are the runtime's own, and are never listed. */
void thread_list_before_start(void);
void thread_list_after_start(void);

/* These are the helper's. thread_list_update returns whether it found anything new. */
bool thread_list_update(void);
size_t thread_list_entries(const struct listed_thread **entries);
void thread_list_add_runtimes(struct buffer *tids); /* appends the runtime's own, as ints */
