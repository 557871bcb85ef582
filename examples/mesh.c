/*
 * Refines a mesh: an ordinary MPI program that knows nothing of rankfs.
 *
 * It has a bug. At step 20 rank 2 logs a warning while it holds the log's lock, and the job hangs.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void warn(const char *text)
{
    pthread_mutex_lock(&log_lock);
    fprintf(stderr, "%s\n", text);
    pthread_mutex_unlock(&log_lock);
}

static double refine(int step, int rank)
{
    usleep(100000); /* stands for the computing */
    double error = 1.0 / step;
    pthread_mutex_lock(&log_lock);
    if (rank == 2 && step == 20)
        warn("a cell is inside out");
    pthread_mutex_unlock(&log_lock);
    return error;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 1; step <= 100; step++) {
        double error = refine(step, rank);
        MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
