/* Jobs for the tests of what is printed in a job's own log. */
#include "scenario.h"

#define LONG_RUN_SECONDS 62

/* Rank 1 reads a byte from the FIFO "steps", while the others wait for it. */
#define HOLD_UP_OTHERS()                                 \
    do {                                                 \
        if (rank == 1 && (!steps || getc(steps) == EOF)) \
            abort();                                     \
        MPI_Barrier(WORLD);                              \
    } while (0)

static void three_times_at_two_lines(void)
{
    FILE *steps = rank == 1 ? fopen("steps", "r") : NULL;
    for (int turn = 0; turn < 2; turn++)
        HOLD_UP_OTHERS(); /* first */
    HOLD_UP_OTHERS();     /* second */
}

static void all_crash(void)
{
    MPI_Barrier(WORLD);
    abort(); /* all_crash */
}

static void last_crashes(void)
{
    MPI_Barrier(WORLD);
    if (next_rank() == 0)
        abort(); /* last_crashes */
    MPI_Barrier(WORLD);
}

static void error_when_told_to(void)
{
    compute();
    if (rank == 1)
        send_to(size, 0);
    pause();
}

static void all_receive(void)
{
    receive_from(next_rank(), 0); /* all_receive */
}

static void exchange_for_ever(void)
{
    printf("begun\n");
    fflush(stdout);
    for (;;) {
        usleep(1000);
        MPI_Barrier(WORLD); /* exchange */
    }
}

/* The late rank of each step is `stride` after that of the one before. */
static void work_for_long(int late, int stride)
{
    for (double start = MPI_Wtime(); !total; late = (late + stride) % size) {
        usleep(rank == late ? 100000 : 20000); /* sleeps */
        word = MPI_Wtime() - start > LONG_RUN_SECONDS;
        MPI_Allreduce(&word, &total, 1, MPI_INT, MPI_MAX, WORLD);
    }
}

static void long_and_even(void)
{
    work_for_long(-1, 0);
}

static void long_and_uneven(void)
{
    work_for_long(1, 0);
}

static void long_and_in_turn(void)
{
    work_for_long(0, 1);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(three_times_at_two_lines),
        SCENARIO(all_crash),
        SCENARIO(last_crashes),
        SCENARIO(error_when_told_to),
        SCENARIO(all_receive),
        SCENARIO(exchange_for_ever),
        SCENARIO(long_and_even),
        SCENARIO(long_and_uneven),
        SCENARIO(long_and_in_turn),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
