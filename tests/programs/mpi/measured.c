/* Programs whose counts, bytes and times are known. A comment names each line that a test seeks. */
#include "scenario.h"

#define STEPS 10

/* Rank 1 sleeps in each step. Every rank times its own waits, and prints their sum. */
static void timed_sums(void)
{
    double in[16] = {0}, out[16], waited = 0;
    for (int step = 0; step < STEPS; step++) {
        usleep(rank == 1 ? 60000 : 0);
        waited -= MPI_Wtime();
        MPI_Allreduce(in, out, 16, MPI_DOUBLE, MPI_SUM, WORLD); /* sum */
        waited += MPI_Wtime();
    }
    MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* last sum */
    printf("waited %d %f\n", rank, waited);
}

static void timed_polling(void)
{
    MPI_Request request;
    double start = MPI_Wtime();
    usleep(rank == 1 ? 800000 : 0);
    MPI_Ibarrier(WORLD, &request);
    for (int done = 0; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* poll */
    printf("waited %d %f\n", rank, MPI_Wtime() - start);
}

/* Rank r sends the next 3 messages of r + 1 ints, and 2 more through a persistent request. */
static void messages(void)
{
    MPI_Request requests[2];
    for (int i = 0; i < 3; i++)
        MPI_Sendrecv(block, rank + 1, MPI_INT, next_rank(), 0, block + 64, 64, MPI_INT,
                     previous_rank(), 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send_init(block, rank + 1, MPI_INT, next_rank(), 1, WORLD, &requests[0]);
    MPI_Recv_init(block + 64, 64, MPI_INT, previous_rank(), 1, WORLD, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Send(SMALL, MPI_PROC_NULL, 0, WORLD);
}

/* World rank 0 puts 2 ints to rank 2, and gets 3 from it, in a window whose ranks are reversed. */
static void one_sided(void)
{
    int *base;
    MPI_Win window;
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, split(0, -rank), &base, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(block, 2, MPI_INT, size - 3, 0, 2, MPI_INT, window);
        MPI_Get(block + 8, 3, MPI_INT, size - 3, 4, 3, MPI_INT, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

/* Rank 1 sends rank 0 one message of 4 parts of 2 ints, where MPI has partitions. */
static void partitioned(void)
{
#if MPI_VERSION >= 4
    MPI_Request request;
    if (rank > 1)
        return;
    if (rank == 1)
        MPI_Psend_init(block, 4, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(block, 4, 2, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 1)
        MPI_Pready_range(0, 3, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
#endif
}

static void many_calls(void)
{
    for (int i = 0; i < 200000; i++)
        MPI_Send(SMALL, MPI_PROC_NULL, i % 1000, WORLD); /* many */
}

static void *wait_for_message(void *tag)
{
    int value, peer = previous_rank();
    MPI_Recv(&value, 1, MPI_INT, peer, (int)(size_t)tag, WORLD, MPI_STATUS_IGNORE); /* thread */
    return NULL;
}

static void threads_wait_at_once(void)
{
    pthread_t threads[8];
    for (size_t tag = 0; tag < 8; tag++)
        pthread_create(&threads[tag], NULL, wait_for_message, (void *)tag);
    usleep(300000);
    for (int tag = 0; tag < 8; tag++)
        send_to(next_rank(), tag);
    for (size_t tag = 0; tag < 8; tag++)
        pthread_join(threads[tag], NULL);
}

static void hang(void)
{
    if (rank == 1)
        compute();
    MPI_Barrier(WORLD); /* hang */
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(timed_sums),
        SCENARIO(timed_polling),
        SCENARIO(messages),
        SCENARIO(one_sided),
        SCENARIO(partitioned),
        SCENARIO(many_calls),
        SCENARIO(threads_wait_at_once),
        SCENARIO(hang),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
