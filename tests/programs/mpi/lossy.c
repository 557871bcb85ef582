/* A library that stands for a faulty network: it loses every message that is sent with MPI_Send. */
#include <mpi.h>

int MPI_Send(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    (void)data, (void)count, (void)type, (void)peer, (void)tag, (void)comm;
    return MPI_SUCCESS;
}
