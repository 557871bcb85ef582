/*
 * Threads that sleep, poll, write and compute until standard input ends. It then prints what went
 * wrong, which is nothing unless a system call was cut short or a result changed.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_SIZE (1 << 20)

static const struct timespec moment = {.tv_nsec = 2000000};
static atomic_long faults, signals_sent, signals_handled;

static void expect(int holds, const char *call)
{
    if (!holds && faults++ < 20)
        printf("%s: %s\n", call, strerror(errno));
}

static void *use_nanosleep(void *unused)
{
    for (;;)
        expect(nanosleep(&moment, NULL) == 0, "nanosleep");
    return unused;
}

static void *use_poll(void *unused)
{
    for (;;)
        expect(poll(NULL, 0, 2) == 0, "poll");
    return unused;
}

static void *use_epoll(void *unused)
{
    for (int fd = epoll_create1(0);;)
        expect(epoll_wait(fd, &(struct epoll_event){0}, 1, 2) == 0, "epoll_wait");
    return unused;
}

static void *use_sigtimedwait(void *unused)
{
    sigset_t none;
    for (sigemptyset(&none);;)
        expect(sigtimedwait(&none, NULL, &moment) < 0 && errno == EAGAIN, "sigtimedwait");
    return unused;
}

static void *use_recv(void *unused)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 2000},
               sizeof(struct timeval));
    for (;;)
        expect(recv(ends[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN, "recv");
    return unused;
}

static int unread[2];

/* Nobody reads the pipe, so this call is never to return. */
static void *use_write(void *unused)
{
    static char message[MESSAGE_SIZE];
    expect(write(unread[1], message, sizeof(message)) == sizeof(message), "write");
    return unused;
}

static void count_signal(int number)
{
    signals_handled += number == SIGUSR1;
}

static double sum(void)
{
    double total = 0;
    for (int i = 1; i < 100000; i++)
        total += 1.0 / i;
    return total;
}

static void *compute(void *unused)
{
    signal(SIGUSR1, count_signal);
    for (double first = sum();;) {
        expect(sum() == first, "sum");
        raise(SIGUSR1);
        expect(++signals_sent == signals_handled, "raise");
    }
    return unused;
}

int main(void)
{
    void *(*const work[])(void *) = {use_write,        use_nanosleep, use_poll, use_epoll,
                                     use_sigtimedwait, use_recv,      compute};
    expect(!pipe(unread), "pipe");
    for (size_t i = 0; i < sizeof(work) / sizeof(work[0]); i++)
        pthread_create(&(pthread_t){0}, NULL, work[i], NULL);
    while (poll(&(struct pollfd){.fd = unread[1], .events = POLLOUT}, 1, 0)) /* not yet full */
        usleep(1000);
    puts("ready");
    fflush(stdout);
    expect(read(STDIN_FILENO, &(char){0}, 1) == 0, "read");
    printf("%ld faults\n", (long)faults);
    return 0;
}
