/* The hooks that begin collective calls. */
#pragma once

#include <limits.h>

#include "rank/mpi/wrapper.h"

#define NO_ROOT INT_MIN
void collective_begin(struct call *call, struct comm *comm);
void collective_begin_data(struct call *call, MPI_Comm handle, int root, int64_t count,
                           MPI_Datatype datatype);

/* A gather or scatter: each rank's own block, and a block as the root sees it. */
void collective_begin_blocks(struct call *call, MPI_Comm comm, int root, const void *own,
                             int64_t own_count, MPI_Datatype own_type, int64_t root_count,
                             MPI_Datatype root_type);

/* For a call in which each member has a size of its own. `bytes` may be NO_BYTES. */
void collective_begin_varied(struct call *call, struct comm *comm, int root, int64_t bytes);

void collective_begin_open(struct call *call, MPI_Comm comm, const char *filename);
