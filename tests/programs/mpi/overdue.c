/* Jobs that hang, and some that only seem to. */
#include <signal.h>

#include "scenario.h"

#define STEP_MICROSECONDS 50000

/* Ranks `one` and `other` exchange messages until the file "go" appears. */
static void work_together(int one, int other)
{
    for (word = 0; !word;) {
        usleep(STEP_MICROSECONDS);
        if (rank == one) {
            word = !access("go", F_OK);
            send_to(other, 0);
        } else {
            word = receive_from(one, 0);
        }
    }
}

static void one_sleeps(void)
{
    if (rank == 1)
        pause();        /* one_sleeps */
    MPI_Barrier(WORLD); /* barrier */
}

static void all_sleep(void)
{
    pause(); /* all_sleep */
}

static void one_stops(void)
{
    if (rank == 1)
        raise(SIGSTOP); /* one_stops */
    MPI_Barrier(WORLD);
}

static void ignores_termination(void)
{
    signal(SIGTERM, SIG_IGN);
    one_sleeps();
}

static void moves_on(void)
{
    compute();
    pause(); /* moves_on */
}

static void two_work(void)
{
    if (rank < 2)
        work_together(0, 1);
    MPI_Barrier(WORLD);
}

static void two_deadlock_and_two_work(void)
{
    if (rank < 2)
        work_together(0, 1);
    else
        receive_from(rank ^ 1, 0);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(one_sleeps),
        SCENARIO(all_sleep),
        SCENARIO(one_stops),
        SCENARIO(ignores_termination),
        SCENARIO(moves_on),
        SCENARIO(two_work),
        SCENARIO(two_deadlock_and_two_work),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
