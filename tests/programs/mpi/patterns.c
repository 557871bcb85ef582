/*
 * Jobs whose ranks wait unequally. In some that is a fault, and in the rest it is by design.
 */
#include "scenario.h"

#define MILLISECONDS(count) usleep((count)*1000)
#define STOP (-1)

static void exchange(MPI_Comm comm)
{
    int own, count;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    MPI_Sendrecv(SMALL, (own + 1) % count, 0, &total, 1, MPI_INT, (own + count - 1) % count, 0,
                 comm, MPI_STATUS_IGNORE);
}

static void steps(int count, int slow_rank)
{
    for (int step = 0; step < count; step++) {
        MILLISECONDS(rank == slow_rank ? 50 : 10);
        exchange(WORLD);
    }
}

static void turns_slow_late(void)
{
    steps(500, STOP);
    steps(20, 1);
}

/* Odd and even ranks wait at different lines. */
static void slow_among_odd_and_even(void)
{
    for (int step = 0; step < 30; step++) {
        MILLISECONDS(rank == 1 ? 50 : 10);
        if (rank % 2) {
            MPI_Ssend(SMALL, next_rank(), step, WORLD);
            MPI_Recv(SMALL, previous_rank(), step, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(SMALL, previous_rank(), step, WORLD, MPI_STATUS_IGNORE);
            MPI_Ssend(SMALL, next_rank(), step, WORLD);
        }
    }
}

/* All ranks wait alike in sum, but for rank 0 in one call and for rank 1 in the other. */
static void uneven_phases(void)
{
    for (int step = 0; step < 30; step++) {
        MILLISECONDS(rank == 0 ? 45 : 0); /* first phase */
        MPI_Barrier(WORLD);
        MILLISECONDS(rank == 1 ? 45 : 0); /* second phase */
        MPI_Allreduce(&word, &total, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void sleeps_in_turn(void)
{
    for (int step = 0; step < 40; step++) {
        MILLISECONDS(rank == step % size ? 50 : 0); /* in turn */
        MPI_Barrier(WORLD);
    }
}

/* Rank 0 has a job of its own, and hardly waits. Of the workers, rank 2 is slow. */
static void slow_worker_beside_a_busy_master(void)
{
    MPI_Comm workers = split(rank > 0, rank);
    for (int step = 0; step < 30; step++) {
        if (rank == 0) {
            MILLISECONDS(48);
            MPI_Recv(SMALL, 1, 0, WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        MILLISECONDS(rank == 2 ? 50 : 5);
        MPI_Barrier(workers);
        if (rank == 1)
            MPI_Send(SMALL, 0, 0, WORLD);
    }
}

static void reads_the_input(void)
{
    MILLISECONDS(rank == 0 ? 1000 : 0);
    MPI_Bcast(SMALL, 0, WORLD);
    steps(30, STOP);
}

static void reads_the_input_in_parts(void)
{
    for (int part = 0; part < 12; part++) {
        MILLISECONDS(rank == 0 ? 60 : 0);
        MPI_Bcast(SMALL, 0, WORLD);
    }
    steps(70, STOP);
}

static void writes_the_output(void)
{
    steps(30, STOP);
    MILLISECONDS(rank == 0 ? 1000 : 0);
    MPI_Barrier(WORLD);
}

/* Master and workers call MPI from the same two lines, those of send_to and receive_from. */
static void farm(int master_time, int worker_time)
{
    for (int task = 0; task < 20; task++) {
        if (rank > 0) {
            receive_from(0, 0);
            MILLISECONDS(worker_time);
            send_to(0, 0);
            continue;
        }
        for (int worker = 1; worker < size; worker++) {
            MILLISECONDS(master_time);
            send_to(worker, 0);
        }
        for (int worker = 1; worker < size; worker++)
            receive_from(worker, 0);
    }
}

static void idle_master(void)
{
    farm(0, 50);
}

static void busy_master(void)
{
    farm(20, 1);
}

static void master_of_one(void)
{
    for (int task = 0; task < 20 && rank < 2; task++) {
        if (rank == 0) {
            MPI_Send(SMALL, 1, 0, WORLD);
            MPI_Recv(SMALL, 1, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(SMALL, 0, 0, WORLD, MPI_STATUS_IGNORE);
            MILLISECONDS(50);
            MPI_Send(SMALL, 0, 0, WORLD);
        }
    }
}

static void idle_master_of_collectives(void)
{
    for (int task = 0; task < 20; task++) {
        MILLISECONDS(rank == 0 ? 0 : 50);
        MPI_Allreduce(&word, &total, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void filling_pipeline(void)
{
    for (int item = 0; item < 5; item++) {
        if (rank > 0)
            receive_from(rank - 1, 0);
        MILLISECONDS(200);
        if (rank < size - 1)
            send_to(rank + 1, 0);
    }
}

/* Rank 0 never waits, but nobody waits for it: the others are slow in turn. */
static void separate_ways(void)
{
    MPI_Comm part = split(rank > 0, rank);
    for (int step = 0; step < 15; step++) {
        MILLISECONDS(rank == 0 || rank == 1 + step % (size - 1) ? 40 : 0);
        MPI_Barrier(part);
    }
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(turns_slow_late),
        SCENARIO(slow_among_odd_and_even),
        SCENARIO(uneven_phases),
        SCENARIO(sleeps_in_turn),
        SCENARIO(slow_worker_beside_a_busy_master),
        SCENARIO(reads_the_input),
        SCENARIO(reads_the_input_in_parts),
        SCENARIO(writes_the_output),
        SCENARIO(idle_master),
        SCENARIO(busy_master),
        SCENARIO(master_of_one),
        SCENARIO(idle_master_of_collectives),
        SCENARIO(filling_pipeline),
        SCENARIO(separate_ways),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
