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

/* Uses the processor until the file "go" appears. */
static void evaluate(void)
{
    /* One line, wherever in it the stack is taken. */
    // clang-format off
    for (volatile long turns = 0; turns % 1000000 || access("go", F_OK); turns++) {} /* evaluate */
    // clang-format on
}

static void all_compute(void)
{
    evaluate();
}

static void one_computes(void)
{
    if (rank == 0)
        evaluate();
    MPI_Barrier(WORLD);
}

/* As a compiler's driver does, its child leaves the work to brief processes of its own. */
static void a_child_computes(void)
{
    if (rank == 0)
        total = system("for i in $(seq 20000); do [ -e go ] || seq 1000000 >/dev/null; done");
    MPI_Barrier(WORLD);
}

static void a_child_sleeps(void)
{
    total = system("exec sleep 100"); /* a_child_sleeps */
}

static void *evaluate_and_send(void *unused)
{
    evaluate();
    send_to(1, 0);
    return unused;
}

static void threads_compute_beside_a_wait(void)
{
    pthread_t thread;
    if (rank == 0) {
        pthread_create(&thread, NULL, evaluate_and_send, NULL);
        receive_from(1, 0);
        pthread_join(thread, NULL);
    } else {
        receive_from(0, 0);
        send_to(0, 0);
    }
}

static void poll_for_rank_1(long work)
{
    if (rank == 1)
        pause(); /* one_polls */
    for (int found = 0; !found; MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE))
        for (volatile long turns = 0; turns < work; turns++) {
        }
}

static void one_polls(void)
{
    poll_for_rank_1(0);
}

static void one_computes_between_polls(void)
{
    poll_for_rank_1(5000000);
}

static void carry_on(int number)
{
    (void)number;
}

static void finishes_when_told(void)
{
    signal(SIGTERM, carry_on);
    if (rank == 1)
        pause(); /* finishes_when_told */
    MPI_Barrier(WORLD);
}

static void one_stops_and_one_sleeps(void)
{
    if (rank == 1)
        raise(SIGSTOP);
    pause(); /* one_stops_and_one_sleeps */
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
        SCENARIO(all_compute),
        SCENARIO(one_computes),
        SCENARIO(a_child_computes),
        SCENARIO(a_child_sleeps),
        SCENARIO(threads_compute_beside_a_wait),
        SCENARIO(one_polls),
        SCENARIO(one_computes_between_polls),
        SCENARIO(finishes_when_told),
        SCENARIO(one_stops_and_one_sleeps),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
