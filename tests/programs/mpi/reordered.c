/*
 * Rank 0 sends rank 1 messages whose order its calls do not show at a glance.
 *
 * No two are of one length, so a trace shows whether the two ends of an arrow belong together.
 */
#include "scenario.h"

static void send_bytes(int count, int tag)
{
    MPI_Send(block, count, MPI_CHAR, 1, tag, WORLD);
}

static void receive_bytes(int tag)
{
    char data[999];
    MPI_Recv(data, sizeof(data), MPI_CHAR, 0, tag, WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0's part in most of these. */
static bool sends_three(void)
{
    for (int count = 1; rank == 0 && count <= 3; count++)
        send_bytes(count, 0);
    return rank == 0;
}

static void overtaken_wildcard(void)
{
    MPI_Request request;
    if (sends_three())
        return;
    receive_bytes(0);
    MPI_Irecv(block, 9, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, &request);
    receive_bytes(0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void overtaken_probe(void)
{
    MPI_Message message;
    if (sends_three())
        return;
    receive_bytes(0);
    MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, MPI_STATUS_IGNORE);
    receive_bytes(0);
    MPI_Mrecv(block, 9, MPI_CHAR, &message, MPI_STATUS_IGNORE);
}

static void cancelled_receive(void)
{
    MPI_Request request;
    if (rank == 1) {
        MPI_Irecv(block, 9, MPI_CHAR, 0, 0, WORLD, &request);
        MPI_Cancel(&request);
    }
    MPI_Barrier(WORLD);
    if (sends_three())
        return;
    for (int i = 0; i < 3; i++)
        receive_bytes(0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Whether it is withdrawn is up to the MPI. */
static void cancelled_send(void)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled = 0;
    if (rank == 0) {
        send_bytes(1, 0);
        MPI_Isend(block, 2, MPI_CHAR, 1, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        send_bytes(3, 0);
    }
    MPI_Bcast(&cancelled, 1, MPI_INT, 0, WORLD);
    for (int i = cancelled; rank == 1 && i < 3; i++)
        receive_bytes(0);
}

static void truncated(void)
{
    if (sends_three())
        return;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    receive_bytes(0);
    MPI_Recv(block, 1, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    receive_bytes(0);
}

/* Two threads take turns, so each one's lines lie together in another order than the messages. */
static void *send_in_turns(void *first)
{
    static _Atomic int next = 2;
    for (int count = *(int *)first; count < 102; count += 2, next++) {
        while (next != count)
            sched_yield();
        send_bytes(count, 1);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t other;
    if (rank == 1) {
        for (int i = 0; i <= 100; i++)
            receive_bytes(i > 0);
        return;
    }
    send_bytes(1, 0);
    pthread_create(&other, NULL, send_in_turns, &(int){2});
    send_in_turns(&(int){3});
    pthread_join(other, NULL);
}

/* The test raises the trace level while the job computes. */
static void untraced(void)
{
    if (rank == 0)
        send_bytes(9, 0);
    MPI_Barrier(WORLD);
    puts("sent");
    fflush(stdout);
    compute();
    if (!sends_three())
        for (int i = 0; i < 4; i++)
            receive_bytes(0);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(overtaken_wildcard), SCENARIO(overtaken_probe),
        SCENARIO(cancelled_receive),  SCENARIO(cancelled_send),
        SCENARIO(truncated),          SCENARIO(threads),
        SCENARIO(untraced),           {0},
    };
    return scenario_main(argc, argv, scenarios);
}
