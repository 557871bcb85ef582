/* consumer FILE: rank 1 fills 64 MiB, and writes 4 MiB to FILE and reads half of it back. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MEBIBYTE (1 << 20)

static char *volatile memory;

static void consume(const char *path)
{
    memory = memset(malloc(64 * MEBIBYTE), 1, 64 * MEBIBYTE);
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    if (write(fd, memory, 4 * MEBIBYTE) < 0 || pread(fd, memory, 2 * MEBIBYTE, 0) < 0)
        abort();
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        consume(argv[1]);
    for (int step = 0; step < 30; step++) {
        usleep(20000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
