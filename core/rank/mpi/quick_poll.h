/*
 * A program may test or probe between any two steps of its work, millions of times a second. Most
 * of those are quick polls: they are counted and go straight to MPI, and the hooks run afterwards,
 * and only if something was found. polling.c says how many may pass before one is followed in full.
 */
#pragma once

#include "rank/mpi/wrapper.h"

#define QUICK_POLL_HANDLES 8

/* What the hooks need to know of the moment before the call. */
struct quick_poll {
    struct call_origin origin;
    struct total *total;
    int result;
    MPI_Request handles[QUICK_POLL_HANDLES];
    MPI_Status statuses[QUICK_POLL_HANDLES];
};

/* Returns false if this poll is to be followed in full. */
static ALWAYS_INLINE bool quick_poll_begin(struct quick_poll *poll, int count,
                                           const MPI_Request *variables)
{
    if (UNLIKELY(!own_thread || (unsigned)count > QUICK_POLL_HANDLES || (count && !variables)))
        return false;
    /* Word by word. A wide load of words that were just stored stalls, and memcpy is a call. */
    poll->origin = (struct call_origin){READ_ONCE(rankfs_origin.binding),
                                        READ_ONCE(rankfs_origin.site), rankfs_origin.fortran_site};
    poll->total = polling_take_quick(own_thread, poll->origin.fortran_site ?: poll->origin.site);
    if (UNLIKELY(!poll->total))
        return false;
    for (int i = 0; i < count; i++)
        poll->handles[i] = READ_ONCE(variables[i]);
    rankfs_origin.fortran_site = NULL;
    return true;
}

/* This serves for MPI_STATUS_IGNORE too, which both MPIs give the same value. */
static ALWAYS_INLINE MPI_Status *quick_poll_statuses(struct quick_poll *poll, MPI_Status *statuses)
{
    return statuses == MPI_STATUSES_IGNORE ? poll->statuses : statuses;
}

/* Returns whether the hooks have to run, and count it. `found` is the call's flag or count. */
static ALWAYS_INLINE bool quick_poll_end(struct quick_poll *poll, int result, const int *found)
{
    if (LIKELY(result == MPI_SUCCESS && !*found)) {
        ADD(poll->total->count, 1);
        return false;
    }
    poll->result = result;
    rankfs_origin = poll->origin;
    return true;
}
