/* The least that a tracer of MPI_Send and MPI_Recv can do: read the clock twice, and store both. */
#include <mpi.h>

#include "store/record.h"
#include "store/ticks.h"

#define WRAPPER __attribute__((visibility("default")))

static volatile uint64_t ring[RING_WORDS];
static uint64_t head;

static inline void store(uint64_t label)
{
    ring[head++ % RING_WORDS] = label;
    ring[head++ % RING_WORDS] = ticks_read(true);
}

WRAPPER int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                     MPI_Comm comm)
{
    store(PHASE_BEGIN);
    int result = PMPI_Send(buf, count, datatype, dest, tag, comm);
    store(PHASE_END);
    return result;
}

WRAPPER int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                     MPI_Comm comm, MPI_Status *status)
{
    store(PHASE_BEGIN);
    int result = PMPI_Recv(buf, count, datatype, source, tag, comm, status);
    store(PHASE_END);
    return result;
}
