/* A program, its solver and a library's wrapper. Each part is compiled if its name is defined. */
#include <mpi.h>
#include <unistd.h>

void wrapper_sleep(void), wrapper_wait(void), solver_sleep(void), solver_wait(void);

#ifdef WRAPPER
void wrapper_sleep(void)
{
    pause(); /* wrapper sleeps */
}

void wrapper_wait(void)
{
    MPI_Barrier(MPI_COMM_WORLD); /* wrapper waits */
}
#endif

#ifdef SOLVER
void solver_sleep(void)
{
    wrapper_sleep(); /* solver sleeps */
}

void solver_wait(void)
{
    wrapper_wait(); /* solver waits */
}
#endif

#ifdef PROGRAM
int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        solver_sleep(); /* program sleeps */
    solver_wait();      /* program waits */
    return MPI_Finalize();
}
#endif
