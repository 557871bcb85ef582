/* untraced CASE: jobs to attach to. Each rank prints a line once it is about to stay where it is.
 */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define CASE(name) (!strcmp(argv[1], name))
#define WORLD MPI_COMM_WORLD

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static volatile double residual = 1;

/* The tests find each place by the comment on its line. */
/* clang-format off */
APART static void converge(void)
{
    while (residual > 0.5) residual *= 1.0; /* spin */
}

APART static void read_input(void)
{
    mkfifo("input.fifo", 0600);
    residual = open("input.fifo", O_RDONLY); /* fifo */
}

APART static void compute(long turns)
{
    for (long turn = 0; turn < turns; turn++) residual *= 1.0; /* compute */
}

static void *receive(void *unused)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE); /* receive */
    return unused;
}

/* Rank 0 hands out work, and is hardly ever outside its one call. */
static void serve(int rank)
{
    for (int task = 0;; task++) {
        if (rank) compute(50000000);
        if (rank) MPI_Send(&task, 1, MPI_INT, 0, 0, WORLD);
        else MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Rank 0 does nothing but wait for rank 1, at the same line each time. */
static void lag(int rank)
{
    for (long step = 0; step < 1000000; step++) {
        if (rank) compute(50000000);
        MPI_Barrier(WORLD);
    }
}

/* Says so if a system call is cut short, as any stop of a thread inside it would do. */
static void move_bytes(size_t counted)
{
    static char block[16 << 20];
    for (int sink = open("/dev/null", O_WRONLY);;)
        if (getrandom(block, sizeof(block), 0) != sizeof(block) || write(sink, block, counted) < 0)
            dprintf(1, "cut short\n");
}

int main(int argc, char **argv)
{
    int rank, found = 0;
    pthread_t thread;
    if (CASE("before-init")) {
        dprintf(1, "ready\n");
        if (atoi(getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK") ?: "0") == 1)
            pause(); /* before-init */
    }
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0}); /* init */
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    if (CASE("children") && (!popen("sleep 1000", "r") || !fork()))
        pause();
    dprintf(1, "ready\n");

    if (rank == 1 && CASE("spin")) converge();
    if (rank == 1 && CASE("bytes")) move_bytes(1);
    if (rank == 1 && CASE("uncounted")) move_bytes(0);
    if (rank == 1 && CASE("clock")) while (MPI_Wtime() >= 0); /* clock */
    if (CASE("serve")) serve(rank);
    if (CASE("lag")) lag(rank);
    if (rank == 1 && CASE("mutex") && !pthread_mutex_lock(&table))
        pthread_mutex_lock(&table); /* mutex */
    if (CASE("everyone") || (rank == 1 && !CASE("deadlock") && !CASE("healthy"))) read_input();
    for (; CASE("naps") && !found; usleep(200000)) MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE); /* naps */
    if (CASE("deadlock")) receive(NULL);
    if (CASE("thread") && !pthread_create(&thread, NULL, receive, NULL)) pthread_join(thread, NULL);
    while (CASE("poll") && !found) MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE); /* poll */
    do {
        if (CASE("healthy")) compute(rank ? 9000000 : 3000000);
        MPI_Barrier(WORLD); /* barrier */
    } while (CASE("healthy"));
    return MPI_Finalize();
}
