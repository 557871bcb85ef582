/*
 * Sums up the sizes that a collective's arguments give for each pair of ranks, so that the
 * diagnosis can tell when two members disagree on one. See `balance` in struct snapshot_collective.
 */
#pragma once

#include "rank/mpi/wrapper.h"

/* What a rank sends or receives, as the program gave it. The arrays are by rank. */
struct share {
    const void *buffer;
    int64_t count;
    MPI_Datatype type;
    const void *counts; /* if there is one for each rank: MPI_Count in a large call, else int */
    const MPI_Datatype *types;
};

#define SAME_FOR_ALL(buffer, count, type) ((struct share){buffer, count, type, NULL, NULL})
#define FOR_EACH_RANK(buffer, counts, type) ((struct share){buffer, 0, type, counts, NULL})
#define TYPED_FOR_EACH_RANK(buffer, counts, types) \
    ((struct share){buffer, 0, MPI_DATATYPE_NULL, counts, types})

/*
 * For a call with one size, after the hook that begins it: its own block must be as large as those
 * that it has for the others.
 */
void balance_blocks(struct call *call, struct share own, struct share each);

/* These begin the calls whose sizes vary by rank. */
void balance_gather(struct call *call, MPI_Comm comm, int root, struct share send,
                    struct share receive);
void balance_scatter(struct call *call, MPI_Comm comm, int root, struct share send,
                     struct share receive);
void balance_allgather(struct call *call, MPI_Comm comm, struct share send, struct share receive);
void balance_alltoall(struct call *call, MPI_Comm comm, struct share send, struct share receive);
void balance_reduce_scatter(struct call *call, MPI_Comm comm, struct share parts);
void balance_neighbors(struct call *call, MPI_Comm comm, struct share send);
