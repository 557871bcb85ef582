/* Turns MPI's handles, ranks and tags into the tracker's. */
#pragma once

#include "rank/mpi/abi.h"
#include "rank/tracker/comms.h"

/* These lock for themselves. Those that end in _at take the address of a handle, or NULL. */
struct comm *comm_lookup(MPI_Comm comm);
struct comm *comm_lookup_at(const MPI_Comm *comm);
struct comm *window_lookup(MPI_Win window);
struct comm *window_lookup_at(const MPI_Win *window);
struct comm *file_lookup(MPI_File file);
struct comm *file_lookup_at(const MPI_File *file);

/* These ask MPI, without communicating. */
void members_read_group(struct members *members, MPI_Group group);
void members_read_comm(struct members *local, struct members *remote, MPI_Comm comm);

/* The world rank or special value for a peer as the program gave it. `comm` may be NULL. */
static ALWAYS_INLINE int comm_peer(const struct comm *comm, int rank)
{
    if (LIKELY(rank >= 0 && comm))
        return members_world_rank(comm->remote.size ? &comm->remote : &comm->local, rank);
    if (rank == MPI_ANY_SOURCE)
        return SNAPSHOT_ANY;
    return rank == MPI_PROC_NULL ? SNAPSHOT_NONE : SNAPSHOT_UNKNOWN;
}

static ALWAYS_INLINE int tag_lookup(int tag)
{
    return LIKELY(tag >= 0) ? tag : tag == MPI_ANY_TAG ? SNAPSHOT_ANY : SNAPSHOT_NONE;
}
