/* With -DLIBRARY, a library that calls MPI from two depths. Without, a program that uses it. */
#include <alloca.h>
#include <mpi.h>

void library_sum(int count);
void library_solve(int scratch_size);

#ifdef LIBRARY

void library_sum(int count)
{
    int values[8] = {0};
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* Its frame has another size each time, which moves its callers' return addresses. */
void library_solve(int scratch_size)
{
    volatile char *scratch = alloca((size_t)scratch_size);
    scratch[0] = 1;
    library_sum(scratch[0]);
    scratch[0] = 0;
}

#else

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 30; step++) {
        library_sum(2); /* every step */
        if (step % 3 == 0)
            library_sum(8);                 /* every third step */
        library_solve(16 + step % 4 * 160); /* solve */
        library_solve(16 + step % 3 * 160); /* solve again */
    }
    return MPI_Finalize();
}

#endif
