/* lifetimes CASE: a job in which something happens before MPI_Init, at an exit, or after
 * MPI_Finalize. */
#include <err.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) (!strcmp(argv[1], name))
#define WORLD MPI_COMM_WORLD

static int launched_as(void)
{
    const char *rank = getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK");
    return rank ? atoi(rank) : 0;
}

/* As a slow disk would have it: with hardly any use of the processor. It ends once "go" exists. */
static void write_slowly(void)
{
    int fd = open("/dev/null", O_WRONLY);
    while (access("go", F_OK) && write(fd, "results", 7) > 0)
        usleep(20000);
}

static void give_up(int status)
{
    exit(status); /* give_up */
}

static void finalize(void)
{
    MPI_Finalize();
}

static void abort_job(int number)
{
    MPI_Abort(WORLD, number);
}

static void before_start(char **argv, int rank)
{
    if (CASE("all_early"))
        pause(); /* all_early */

    for (volatile long turns = 0; CASE("early_spin") && rank == 1; turns++) /* early_spin */
        continue;
    if (CASE("late"))
        usleep((useconds_t)atoi(argv[2 + rank]) * 1000);
    if (CASE("long_set_up") && rank == 1)
        write_slowly();
    if (CASE("tool")) {
        while (access("go", F_OK))
            usleep(20000);
        exit(atoi(argv[2]));
    }
    if (CASE("early_call") && rank == 1)
        MPI_Comm_rank(WORLD, &rank); /* early_call */
    if (CASE("early_abort") && rank == 1)
        MPI_Abort(WORLD, 9); /* early_abort */
    if (CASE("early_exit") && rank == 1)
        exit(4); /* early_exit */
}

static void reduce_in_steps(int extra_step)
{
    for (int step = 0, value = 0; step < 200; step++) {
        if (step == extra_step)
            MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD); /* extra */
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void at_work(char **argv, int rank)
{
    int value = 0;
    if (CASE("quick_exit") && rank == 1)
        _exit(6); /* quick_exit */
    if (CASE("libc_exits") && rank == 1)
        errx(8, "no input"); /* libc_exits */
    if (CASE("exit_finalizes") && rank == 1 && !atexit(finalize))
        give_up(0);
    if (CASE("child_exits") && fork() == 0)
        _exit(9);
    if (CASE("child_exits"))
        wait(NULL);
    if (CASE("extra"))
        reduce_in_steps(rank == 1 ? 5 : -1);
    if (CASE("root_differs") && rank == 0)
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    else if (CASE("root_differs"))
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    if (CASE("root_differs") && rank == 1)
        exit(MPI_Finalize());
    if (CASE("harmless_mismatch"))
        MPI_Bcast(&value, 1, MPI_INT, rank, WORLD);
    for (MPI_Request request; CASE("lost_requests") && value++ < 20000;)
        MPI_Recv_init(&value, 1, MPI_INT, 0, 0, WORLD, &request); /* lost_requests */
    if (CASE("lost_requests") && rank == 1)
        MPI_Send(&value, 1, MPI_INT, 99, 0, WORLD);
    for (MPI_Request request; CASE("all_requests");)
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request); /* all_requests */
    if (CASE("aborts_when_told") && signal(SIGTERM, abort_job) != SIG_ERR)
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank = launched_as();
    before_start(argv, rank);
    if (CASE("early_return") && rank == 1)
        return 7;
    MPI_Init(&argc, &argv);
    MPI_Barrier(WORLD);
    at_work(argv, rank);
    MPI_Barrier(WORLD);
    MPI_Finalize(); /* finalize */

    if (CASE("quick_end"))
        _exit(rank == 1 ? atoi(argv[2]) : 0); /* quick_end */
    if (CASE("runs_another"))
        execlp("true", "true", NULL);
    if (CASE("long_write") && rank == 1)
        write_slowly();
    if (CASE("late_call") && rank == 1)
        MPI_Barrier(WORLD); /* late_call */
    return 0;
}
