/*
 * sampled CASE: repeats one kind of work on each rank, until rank 0 finds a file `stop`. It then
 * prints how many things went wrong. A comment names each line that a test seeks.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))
#define SPIN(rounds) for (volatile long spun = 0; spun < (rounds); spun++)
#define EXPECT(truth) ((truth) || printf("fault %d: %s\n", ++faults, #truth))
#define BLOCK_SIZE (4 << 20)

static int faults, pipe_ends[2];
static char block[BLOCK_SIZE];

/* clang-format off */
NOT_INLINED static void compute(void)
{
    SPIN(2000000); /* compute */
}

NOT_INLINED static void *work(void *unused)
{
    SPIN(300000000); /* work */
    return unused;
}

NOT_INLINED static void be_child(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) SPIN(1000000); /* child */
}

NOT_INLINED static void briefly(void)
{
    SPIN(20000); /* briefly */
}
/* clang-format on */

static void start_thread(void *(*body)(void *))
{
    EXPECT(!pthread_create(&(pthread_t){0}, NULL, body, NULL));
}

static void join_thread(void *(*body)(void *))
{
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, body, NULL) && !pthread_join(thread, NULL)); /* join */
}

static void *drain(void *unused)
{
    static char received[BLOCK_SIZE];
    while (read(pipe_ends[0], received, sizeof(received)) > 0)
        continue;
    return unused;
}

static void *idle(void *unused)
{
    pause(); /* idle */
    return unused;
}

static void *visit(void *unused)
{
    compute();
    return unused;
}

/* A signal or a stop would cut any of these short. */
static void make_long_calls(void)
{
    EXPECT(write(pipe_ends[1], block, BLOCK_SIZE) == BLOCK_SIZE);
    compute();
    EXPECT(getrandom(block, BLOCK_SIZE, 0) == BLOCK_SIZE); /* kernel */
    EXPECT(poll(NULL, 0, 2) == 0);
}

static void expect_success(pid_t child)
{
    int status = -1;
    EXPECT(wait(&status) == child && status == 0);
    EXPECT(wait(NULL) < 0 && errno == ECHILD);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[256] = "";
        count += readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
                 strstr(target, "perf_event");
    }
    closedir(folder);
    return count;
}

/* Threads, processes and code all come and go under the sampler's eyes. */
static void churn(void)
{
    join_thread(visit);
    pid_t child = fork();
    if (!child) {
        compute();
        execlp("true", "true", NULL);
        _exit(1);
    }
    expect_success(child);
    EXPECT(!posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ));
    expect_success(child);
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    compute();
    EXPECT(library && !dlclose(library));
    EXPECT(!count_descriptors());
}

static void read_slowly(void)
{
    int fifo = open("input", O_RDONLY);
    EXPECT(read(fifo, block, 1) >= 0); /* read */
    close(fifo);
}

/* Rank 0 is nearly always in the call, and rank 1 nearly never. */
static void keep_waiting(int rank)
{
    (rank ? compute : briefly)();
}

int main(int argc, char **argv)
{
#define CASE(name) (!strcmp(argv[1], name))
    int rank, stops = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (CASE("calls") && !pipe(pipe_ends))
        start_thread(drain);
    if (CASE("threads"))
        start_thread(idle);
    if (CASE("child") && !fork())
        be_child();
    if (CASE("undumpable"))
        prctl(PR_SET_DUMPABLE, 0);
    while (!stops) {
        if (CASE("calls"))
            make_long_calls();
        else if (CASE("churn"))
            churn();
        else if (CASE("threads"))
            join_thread(work);
        else if (CASE("read"))
            read_slowly();
        else if (CASE("waiting"))
            keep_waiting(rank);
        else if (CASE("compute"))
            compute();
        else
            usleep(20000); /* nap */
        int found = !rank && !access("stop", F_OK);
        MPI_Allreduce(&found, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    printf("%d faults\n", faults);
    MPI_Finalize();
    return faults != 0;
}
