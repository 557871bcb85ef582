/*
 * loads STEPS SECONDS: takes about that long, in four ways in turn, and prints the time of each.
 * A comment names each line that a test seeks. Compile it with -fopenmp.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))
#define SPIN(rounds) for (volatile long spun = 0; spun < (rounds); spun++)

/* The work between two looks at the clock. */
#define ROUNDS 100000

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* clang-format off */
NOT_INLINED static void large(double until)
{
    while (now() < until) SPIN(ROUNDS); /* large */
}

NOT_INLINED static void small(double until)
{
    while (now() < until) SPIN(ROUNDS + 1); /* small */
}

NOT_INLINED static void parallel(double until)
{
#pragma omp parallel num_threads(2)
    while (now() < until) SPIN(ROUNDS); /* parallel */
}
/* clang-format on */

NOT_INLINED static void asleep(double until)
{
    while (now() < until)
        usleep((useconds_t)((until - now() + 1e-3) * 1e6) % 1000000); /* asleep */
}

int main(int argc, char **argv)
{
    struct {
        const char *name;
        void (*work)(double until);
        double share, seconds;
    } loads[] = {
        {"large", large, 0.35, 0},
        {"small", small, 0.15, 0},
        {"parallel", parallel, 0.25, 0},
        {"asleep", asleep, 0.25, 0},
    };
    int steps = atoi(argv[1]), rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < steps; step++) {
        for (int i = 0; i < 4; i++) {
            double start = now();
            loads[i].work(start + loads[i].share * atof(argv[2]) / steps);
            loads[i].seconds += now() - start;
        }
        MPI_Barrier(MPI_COMM_WORLD); /* barrier */
    }
    for (int i = 0; i < 4; i++)
        printf("took %s %f\n", loads[i].name, loads[i].seconds);
    return MPI_Finalize();
}
