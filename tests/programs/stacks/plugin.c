/*
 * Built twice: with -DLIBRARY as a library of the user's own, and as the program that calls it. The
 * program waits for the file "go". With the argument "hang", rank 1 then stays out of the barrier.
 */
#include <mpi.h>
#include <unistd.h>

int synchronise(int absent);

#ifdef LIBRARY
int synchronise(int absent)
{
    if (absent)
        pause();                             /* absent */
    return MPI_Barrier(MPI_COMM_WORLD) != 0; /* barrier */
}
#else
int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* allreduce */
    while (access("go", F_OK))
        usleep(10000);
    int failed = synchronise(argc > 1 && rank == 1); /* synchronise */
    return MPI_Finalize() || failed;
}
#endif
