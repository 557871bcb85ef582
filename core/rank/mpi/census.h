/*
 * Lists the program's threads, as the kernel sees them. Under MPI_THREAD_MULTIPLE any of them may
 * release a blocked one, whether or not it has called MPI before.
 */
#pragma once

#include "base/common.h"

struct census_entry {
    int tid;
    bool parked; /* asleep with no timeout, and only another thread of the process can wake it */
    int64_t cpu_time;
};

/* Threads that appear between these two calls are MPI's own, and are never listed. */
void census_before_init(void);
void census_after_init(void);

/* These are the helper's. census_take returns whether it found anything new. */
bool census_take(void);
size_t census_entries(const struct census_entry **entries);
