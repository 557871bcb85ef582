/*
 * Rank 0's message moves only in its MPI_Wait, so two equal loads run one after the other. That
 * needs an MPI whose receiver does not fetch the message by itself.
 */
#include <mpi.h>

static char block[1 << 20];

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 40; step++) {
        MPI_Request sent = MPI_REQUEST_NULL;
        if (rank == 0)
            MPI_Isend(block, sizeof block, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &sent); /* late-send */
        else
            MPI_Recv(block, sizeof block, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (double end = MPI_Wtime() + 0.04; MPI_Wtime() < end;)
            ;
        MPI_Wait(&sent, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
