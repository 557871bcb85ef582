/*
 * Threads that wait in every way, move large blocks and compute, until there is a file `stop`. The
 * file `done` shows that each has had a turn. It then prints what went wrong, which is nothing
 * unless a call was cut short, a wait was woken or lengthened, or a result changed.
 *
 * With -DWITH_MPI it is an MPI program. It can also be loaded as a library.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#define BLOCK_SIZE (16 << 20)
#define WAIT_MILLISECONDS 500
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static const struct timespec length = {.tv_nsec = WAIT_MILLISECONDS * 1000000L};
static char sent[BLOCK_SIZE], received[BLOCK_SIZE];
static int pipe_ends[2], socket_ends[2], quiet_socket[2], epoll, timer, file;
static aio_context_t aio;
static sigset_t all, none;
static atomic_long faults, turns_had, signals_sent, signals_handled;

static bool use_nanosleep(void)
{
    return nanosleep(&length, NULL) == 0;
}

static bool use_poll(void)
{
    return poll(NULL, 0, WAIT_MILLISECONDS) == 0;
}

/* A signal that came while all were blocked would end this wait. */
static bool use_ppoll(void)
{
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    return ppoll(NULL, 0, &length, &none) == 0;
}

static bool use_select(void)
{
    return select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = length.tv_nsec / 1000}) == 0;
}

static bool use_epoll(void)
{
    return epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MILLISECONDS) == 0;
}

static bool use_sigtimedwait(void)
{
    sigset_t most = all;
    sigdelset(&most, SIGPROF);
    sigdelset(&most, SIGCHLD);
    return sigtimedwait(&most, NULL, &length) < 0 && errno == EAGAIN;
}

static bool use_recv_timeout(void)
{
    return recv(quiet_socket[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN;
}

static bool use_timerfd(void)
{
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value = length}, NULL);
    return read(timer, &(long){0}, sizeof(long)) == sizeof(long);
}

static bool use_semaphore(void)
{
    sem_t semaphore;
    struct timespec end;
    sem_init(&semaphore, 0, 0);
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + length.tv_nsec) / 1000000000;
    end.tv_nsec = (end.tv_nsec + length.tv_nsec) % 1000000000;
    return sem_timedwait(&semaphore, &end) < 0 && errno == ETIMEDOUT;
}

static bool use_aio(void)
{
    return syscall(SYS_io_getevents, aio, 1, 1, &(struct io_event){0}, &length) == 0;
}

static bool write_blocks(void)
{
    return write(pipe_ends[1], sent, BLOCK_SIZE) == BLOCK_SIZE &&
           send(socket_ends[1], sent, BLOCK_SIZE, 0) == BLOCK_SIZE &&
           pwrite(file, sent, BLOCK_SIZE, 0) == BLOCK_SIZE &&
           pread(file, sent, BLOCK_SIZE, 0) == BLOCK_SIZE &&
           getrandom(sent, BLOCK_SIZE, 0) == BLOCK_SIZE;
}

static bool read_blocks(void)
{
    for (ssize_t left = BLOCK_SIZE, count; left; left -= count)
        if ((count = read(pipe_ends[0], received, (size_t)left)) <= 0)
            return false;
    return recv(socket_ends[0], received, BLOCK_SIZE, MSG_WAITALL) == BLOCK_SIZE;
}

static void count_signal(int number)
{
    signals_handled += number == SIGUSR1;
}

static double sum(void)
{
    double total = 0;
    for (int i = 1; i < 1000000; i++)
        total += 1.0 / i;
    return total;
}

/* It computes with every signal blocked, and then looks for any that has come. */
static bool compute(void)
{
    static double first;
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    double total = sum();
    first = first ?: total;
    bool is_quiet = ppoll(NULL, 0, &(struct timespec){.tv_nsec = 1}, &none) == 0;
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    raise(SIGUSR1);
    return is_quiet && total == first && ++signals_sent == signals_handled;
}

static const struct task {
    const char *name;
    bool (*run)(void);
    bool waits;
} tasks[] = {
    {"nanosleep", use_nanosleep, true},
    {"poll", use_poll, true},
    {"ppoll", use_ppoll, true},
    {"select", use_select, true},
    {"epoll_wait", use_epoll, true},
    {"sigtimedwait", use_sigtimedwait, true},
    {"recv", use_recv_timeout, true},
    {"timerfd", use_timerfd, true},
    {"sem_timedwait", use_semaphore, true},
    {"io_getevents", use_aio, true},
    {"write", write_blocks, false},
    {"read", read_blocks, false},
    {"compute", compute, false},
};

static long count_sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw - usage.ru_majflt - usage.ru_minflt;
}

/* A wait that is woken and begun again, which is how one is lengthened, sleeps twice. */
static void *repeat(void *context)
{
    const struct task *task = context;
    pthread_setname_np(pthread_self(), task->name);
    for (long turn = 0;; turn++) {
        long sleeps = count_sleeps();
        bool is_whole = task->run();
        if (!is_whole && faults++ < 20)
            printf("%s was cut short: %s\n", task->name, strerror(errno));
        if (task->waits && turn && count_sleeps() - sleeps > 1 && faults++ < 20)
            printf("%s was woken\n", task->name);
        turns_had += turn == 2;
    }
    return NULL;
}

/*
 * As some runtimes do, it first resets every real-time signal. glibc passes setuid on to each
 * thread with the signal that rankfs uses too, and waits for ever if that is not handled.
 */
int unharmed(void);
int unharmed(void)
{
    sigfillset(&all);
    sigemptyset(&none);
    for (int number = SIGSYS + 1; number <= SIGRTMAX; number++)
        signal(number, SIG_DFL);
    signal(SIGUSR1, count_signal);
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, quiet_socket) || syscall(SYS_io_setup, 1, &aio) ||
        setsockopt(quiet_socket[0], SOL_SOCKET, SO_RCVTIMEO,
                   &(struct timeval){.tv_usec = length.tv_nsec / 1000}, sizeof(struct timeval)) ||
        setuid(getuid()))
        return 2;
    epoll = epoll_create1(0);
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    file = open("block", O_RDWR | O_CREAT, 0600);
    unlink("block");
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        pthread_create(&(pthread_t){0}, NULL, repeat, (void *)&tasks[i]);
    close(creat("ready", 0600));
    while (turns_had < (long)COUNT_OF(tasks) && !faults)
        usleep(10000);
    close(creat("done", 0600));
    while (access("stop", F_OK))
        usleep(10000);
    printf("%ld faults\n", (long)faults);
    fflush(stdout);
    return faults != 0;
}

#ifdef WITH_MPI
int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    int status = unharmed();
    MPI_Finalize();
    return status;
}
#endif
