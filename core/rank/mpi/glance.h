/*
 * A program may test or probe between any two steps of its work, millions of times a second. Most
 * of those polls get only a glance: they go straight to MPI, and the hooks run afterwards, and only
 * if something was found. polling.c says how many may pass before one is followed in full.
 */
#pragma once

#include "rank/mpi/call.h"

#define GLANCE_HANDLES 8

/* What the hooks need to know of the moment before the call. */
struct glance {
    struct origin origin;
    int result;
    MPI_Request handles[GLANCE_HANDLES];
    MPI_Status statuses[GLANCE_HANDLES];
};

/* Returns false if this poll is to be followed in full. */
static inline bool glance_begin(struct glance *glance, int count, const MPI_Request *variables)
{
    struct thread *thread = own_thread;
    uint64_t epoch = atomic_load_explicit(&rankfs_runtime_recent_ticks, memory_order_relaxed);
    if (UNLIKELY(!thread || !thread->streak.glances || thread->streak.epoch != epoch ||
                 (unsigned)count > GLANCE_HANDLES || (count && !variables)))
        return false;
    thread->streak.glances--;
    /* Word by word. A wide load of words that were just stored stalls, and memcpy is a call. */
    for (int i = 0; i < count; i++)
        glance->handles[i] = PEEK(variables[i]);
    glance->origin = (struct origin){PEEK(rankfs_origin.binding), PEEK(rankfs_origin.site),
                                     rankfs_origin.fortran_site};
    rankfs_origin.fortran_site = NULL;
    return true;
}

/* This serves for MPI_STATUS_IGNORE too, which both MPIs give the same value. */
static inline MPI_Status *glance_statuses(struct glance *glance, MPI_Status *statuses)
{
    return statuses == MPI_STATUSES_IGNORE ? glance->statuses : statuses;
}

/* Returns whether the hooks have to run. `found` is the call's flag or count. */
static inline bool glance_end(struct glance *glance, int result, const int *found)
{
    if (LIKELY(result == MPI_SUCCESS && !*found))
        return false;
    glance->result = result;
    rankfs_origin = glance->origin;
    return true;
}
