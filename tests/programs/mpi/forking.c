/* forking CASE: rank 1 waits for a child process, which hangs or dies, while rank 0 waits for it.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void convert(int crashes)
{
    if (crashes)
        *(volatile int *)NULL = 0; /* crash */
    pause();                       /* fork */
}

static void hand_over(const char *which)
{
    int status;
    if (!strcmp(which, "system")) {
        status = system("sleep 1000; true");
    } else if (!strcmp(which, "popen")) {
        status = fgetc(popen("sleep 1000; true", "r"));
    } else if (fork()) {
        wait(&status);
    } else {
        convert(!strcmp(which, "crash"));
        _exit(0);
    }
    MPI_Abort(MPI_COMM_WORLD, status ? 2 : 1);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        hand_over(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
