/* Programs in which rank 2 dies or keeps the others waiting, and some in which all goes well. */
#include <signal.h>

#include "scenario.h"

#define STEPS 12
#define STEP_MICROSECONDS 80000

static void sum(void)
{
    MPI_Allreduce(&word, &total, 1, MPI_INT, MPI_SUM, WORLD);
}

/* Returns true on the rank that is to die. The others go on to wait for it. */
static bool is_doomed(void)
{
    sum();
    if (rank != 2)
        sum();
    return rank == 2;
}

static void segmentation_fault(void)
{
    signal(SIGSEGV, SIG_DFL); /* a sanitizer's handler would turn it into an exit */
    if (is_doomed())
        raise(SIGSEGV);
}

static void failed_assertion(void)
{
    if (is_doomed())
        abort();
}

static void out_of_memory(void)
{
    if (is_doomed())
        raise(SIGKILL);
}

static void early_exit(void)
{
    if (is_doomed())
        exit(3);
}

static void calls_abort(void)
{
    if (is_doomed())
        MPI_Abort(WORLD, 3);
}

static void fatal_mpi_error(void)
{
    if (is_doomed())
        send_to(size, 0);
}

static void crash_after_a_stall(void)
{
    if (is_doomed()) {
        compute();
        raise(SIGSEGV);
    }
}

static void one_slow_rank(void)
{
    for (int step = 0; step < STEPS; step++) {
        usleep(rank == 2 ? STEP_MICROSECONDS : 0);
        sum();
    }
}

static void one_slow_rank_in_a_half(void)
{
    MPI_Comm half = split(rank % 2, rank);
    for (int step = 0; step < STEPS; step++) {
        usleep(rank == 2 ? STEP_MICROSECONDS : 0);
        MPI_Barrier(half);
    }
}

static void one_slow_rank_before_a_wait(void)
{
    for (int step = 0; step < STEPS; step++) {
        MPI_Request request;
        usleep(rank == 2 ? STEP_MICROSECONDS : 0);
        MPI_Iallreduce(&word, &total, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void balanced(void)
{
    for (int step = 0; step < STEPS; step++) {
        usleep(STEP_MICROSECONDS);
        sum();
    }
}

static void slow_to_start(void)
{
    usleep(rank == 2 ? STEPS * STEP_MICROSECONDS / 2 : 0);
    balanced();
}

/* Every collective whose sizes vary by rank, called rightly, for three ranks. */
static void uneven_sizes(void)
{
    int counts[] = {1, 0, 3}, places[] = {0, 4, 8}, *out = block, *in = block + 16;
    int own = counts[rank], from_each[] = {own, own, own}, mutual[] = {rank, rank + 1, rank + 2};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT}, bytes[] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    MPI_Gatherv(out, own, MPI_INT, in, counts, places, MPI_INT, 1, WORLD);
    MPI_Gatherv(rank == 2 ? MPI_IN_PLACE : out, rank == 2 ? 9 : own, MPI_INT, in,
                rank == 2 ? counts : NULL, places, MPI_INT, 2, WORLD);
    MPI_Scatterv(out, counts, places, MPI_INT, in, own * 4, MPI_BYTE, 1, WORLD);
    MPI_Scatterv(out, counts, places, MPI_INT, rank ? in : MPI_IN_PLACE, rank ? own : 9, MPI_INT, 0,
                 WORLD);
    MPI_Allgatherv(out, own, MPI_INT, in, counts, places, MPI_INT, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, from_each, places, MPI_INT, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, mutual, places, MPI_INT, WORLD);
    MPI_Alltoallw(out, (int[]){4, 0, 12}, places, bytes, in, from_each, (int[]){0, 16, 32}, ints,
                  WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(out, 1, MPI_INT, in, rank ? 9 : 1, MPI_INT, 0, WORLD);
    MPI_Scatter(out, rank ? 9 : 1, MPI_INT, rank ? in : MPI_IN_PLACE, rank ? 1 : 9, MPI_INT, 0,
                WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD);
#if MPI_VERSION >= 4
    MPI_Allgatherv_c(out, own, MPI_INT, in, (MPI_Count[]){1, 0, 3}, (MPI_Aint[]){0, 4, 8}, MPI_INT,
                     WORLD);
#endif
}

static void more_expected_than_sent(void)
{
    MPI_Gatherv(SMALL, block, (int[]){1, 2, 1}, (int[]){0, 4, 8}, MPI_INT, 0, WORLD);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(segmentation_fault),
        SCENARIO(failed_assertion),
        SCENARIO(out_of_memory),
        SCENARIO(early_exit),
        SCENARIO(calls_abort),
        SCENARIO(fatal_mpi_error),
        SCENARIO(crash_after_a_stall),
        SCENARIO(one_slow_rank),
        SCENARIO(one_slow_rank_in_a_half),
        SCENARIO(one_slow_rank_before_a_wait),
        SCENARIO(balanced),
        SCENARIO(slow_to_start),
        SCENARIO(uneven_sizes),
        SCENARIO(more_expected_than_sent),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
