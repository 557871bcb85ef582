/*
 * slow CASE STEPS: steps of equal work and an MPI_Allreduce on two ranks, made slower in one way.
 * Built with -DUNREADABLE, it keeps a user without privileges from sampling it.
 */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CASE(name) (!strcmp(argv[1], name))
#define STEPS atoi(argv[2])
#define WORK 3000000

static volatile double sum;

/* Each loop is on one line, which then has all its samples. */
/* clang-format off */
__attribute__((noinline)) static void advance(void)
{
    for (long i = 0; i < WORK; i++) sum += 1.0 / (i + 1); /* advance */
}

__attribute__((noinline)) static void refine(void)
{
    for (long i = 0; i < 2 * WORK; i++) sum += 2.0 / (i + 3); /* refine */
}
/* clang-format on */

/* Binds the rank to the first or the second of the processors that it may use. */
static void bind_to(int number)
{
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    int processor = -1;
    for (number %= CPU_COUNT(&set); number >= 0; number -= CPU_ISSET(processor, &set))
        processor++;
    CPU_ZERO(&set);
    CPU_SET(processor, &set);
    sched_setaffinity(0, sizeof set, &set);
}

static void start_busy_neighbour(void)
{
    if (fork())
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (alarm(60);;)
        ;
}

int main(int argc, char **argv)
{
    int rank, size;
    char line[8];
    double mine = 1, all;
#ifdef UNREADABLE
    prctl(PR_SET_DUMPABLE, 0);
#endif
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bind_to(CASE("one-core") ? 0 : rank % 2);
    if (CASE("neighbour") && rank == 1)
        start_busy_neighbour();
    FILE *feed = CASE("input") && rank == 1 ? popen("while sleep 0.03; do echo; done", "r") : NULL;

    for (int step = 0; step < STEPS; step++) {
        advance();
        if (CASE("everyone") || (CASE("compute") && rank == 1) ||
            (CASE("in-turn") && rank == step % size) ||
            (CASE("half-way") && rank == 1 && step >= STEPS / 2) ||
            (CASE("now-and-then") && rank == 1 && step % 2) ||
            (CASE("each-for-half") && rank == step * size / STEPS))
            refine();
        if (feed && !fgets(line, sizeof line, feed)) /* input */
            abort();
        if (CASE("leak") && rank == 1)
            sum += *(char *)memset(malloc(2 << 20), 1, 2 << 20);
        MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* sum */
    }
    return MPI_Finalize();
}
