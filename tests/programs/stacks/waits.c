/* waits CASE: comes to rest in one way, having printed a line. Comments mark the lines. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static volatile long result;
static const char *path = "input.fifo";

static void *hold_table(void *barrier)
{
    pthread_mutex_lock(&table);
    pthread_barrier_wait(barrier);
    result = pause();
    return NULL;
}

static pthread_t start_holder(void)
{
    static pthread_barrier_t barrier;
    pthread_t holder;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&holder, NULL, hold_table, &barrier);
    pthread_setname_np(holder, "holder");
    pthread_barrier_wait(&barrier);
    return holder;
}

static int open_fifo(int flags)
{
    mkfifo(path, 0600);
    return open(path, flags);
}

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

APART static void in_open(void)
{
    mkfifo(path, 0600);
    ready();
    result = open(path, O_RDONLY); /* open */
}

APART static void in_read(void)
{
    int fd = open_fifo(O_RDWR);
    ready();
    result = read(fd, &(char){0}, 1); /* read */
}

APART static void in_input(void)
{
    ready();
    result = getchar(); /* input */
}

APART static void in_redirected(void)
{
    dup2(open_fifo(O_RDWR), STDIN_FILENO);
    ready();
    result = getchar(); /* redirected */
}

APART static void in_write(void)
{
    static char data[1 << 20];
    int fd = open_fifo(O_RDWR);
    ready();
    result = write(fd, data, sizeof(data)); /* write */
}

APART static void in_poll(void)
{
    struct pollfd polled = {open_fifo(O_RDWR), POLLIN, 0};
    ready();
    result = poll(&polled, 1, -1); /* poll */
}

APART static void in_flock(void)
{
    flock(open("locked", O_RDWR | O_CREAT, 0600), LOCK_EX);
    int fd = open("locked", O_RDWR);
    ready();
    result = flock(fd, LOCK_EX); /* flock */
}

APART static void in_mutex(void)
{
    start_holder();
    ready();
    result = pthread_mutex_lock(&table); /* mutex */
}

APART static void in_join(void)
{
    pthread_t holder = start_holder();
    ready();
    result = pthread_join(holder, NULL); /* join */
}

APART static void in_child(void)
{
    if (!fork())
        execlp("sleep", "sleep", "600", NULL);
    ready();
    result = wait(NULL); /* child */
}

APART static void in_sleep(void)
{
    ready();
    result = sleep(600); /* sleep */
}

/* A parent waits for vfork's child in state D. */
APART static void in_vfork(void)
{
    ready();
    if (!vfork()) /* vfork */
        _exit(pause());
}

APART static void in_spin(void)
{
    ready();
    for (;;)
        result++; /* spin */
}

static void handle(int number)
{
    ready();
    result = number + pause(); /* handler */
}

APART static void in_handler(void)
{
    signal(SIGUSR1, handle);
    result = raise(SIGUSR1); /* raise */
}

APART static long descend(long depth)
{
    if (!depth)
        in_sleep();
    else
        result = descend(depth - 1); /* descend */
    return result;
}

APART static void in_recursion(void)
{
    result = descend(10000);
}

/* Fills this frame's saved registers, and its callers' frames, with what `path` seeds. */
APART static void in_corruption(void)
{
    unsigned seed = (unsigned)atoi(path);
    void *volatile *frame = __builtin_frame_address(0);
    void *choices[] = {NULL,
                       (void *)frame,
                       (void *)(frame + 2),
                       __builtin_return_address(0),
                       (char *)in_corruption + 20,
                       (void *)-8,
                       (void *)0x4141414141414141};
    for (int i = 0; i < 16; i++)
        frame[i] = choices[rand_r(&seed) % 7];
    ready();
    for (;;)
        pause(); /* corruption */
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*wait)(void);
    } cases[] = {
        {"open", in_open},           {"read", in_read},
        {"input", in_input},         {"redirected", in_redirected},
        {"write", in_write},         {"poll", in_poll},
        {"flock", in_flock},         {"mutex", in_mutex},
        {"join", in_join},           {"child", in_child},
        {"sleep", in_sleep},         {"vfork", in_vfork},
        {"spin", in_spin},           {"handler", in_handler},
        {"recursion", in_recursion}, {"corruption", in_corruption},
    };
    path = argc > 2 ? argv[2] : path;
    if (argc > 3)
        prctl(PR_SET_NAME, argv[3]);
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].wait(); /* main */
    return 0;
}
