#include "rank/preload/connect.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rank/preload/next.h"
#include "rank/preload/origin.h"
#include "rank/preload/timer_service.h"

/* How long a stand-in may take to start. */
#define CONNECT_TRIES 300
#define CONNECT_PAUSE_MILLISECONDS 10

#define CHILD_STACK_SIZE ((size_t)32 << 10)

static char channel_name[CHANNEL_NAME_LIMIT];
static char program[PATH_MAX];

static void copy_variable(const char *name, char *value, size_t size)
{
    const char *found = getenv(name);
    if (found && strlen(found) < size)
        memcpy(value, found, strlen(found) + 1);
}

bool connect_prepare(void)
{
    copy_variable(CHANNEL_VARIABLE, channel_name, sizeof(channel_name));
    copy_variable(STAND_IN_VARIABLE, program, sizeof(program));
    return *channel_name;
}

/* Both children borrow this process's memory, since a fork is not safe beside RDMA. */
struct start {
    const char *name;
    char *stacks;
    bool started;
};

static int become_stand_in(void *context)
{
    struct start *start = context;
    char *const words[] = {"rankfs-run", "--" STAND_IN_OPTION, (char *)start->name, NULL};
    setsid(); /* so that it outlives a kill of the rank's group, and can seal the rank */
    start->started = true;
    execve(program, words, environ);
    start->started = false;
    return EXIT_FAILURE;
}

/* It ends at once, so the stand-in is no child of the program's. Its own end sends no SIGCHLD. */
static int be_middle_process(void *context)
{
    const struct start *start = context;
    return clone(become_stand_in, start->stacks + CHILD_STACK_SIZE,
                 CLONE_VM | CLONE_VFORK | SIGCHLD, context) < 0;
}

static bool start_stand_in(const char *name)
{
    struct start start = {
        .name = name,
        .stacks = mmap(NULL, 2 * CHILD_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
    };
    if (start.stacks == MAP_FAILED)
        return false;
    pid_t middle = clone(be_middle_process, start.stacks + 2 * CHILD_STACK_SIZE,
                         CLONE_VM | CLONE_VFORK, &start);
    if (middle > 0)
        waitpid(middle, NULL, (int)__WCLONE);
    munmap(start.stacks, 2 * CHILD_STACK_SIZE);
    return start.started;
}

/* The process that has itself chosen who may read it. A child of a fork does not inherit that. */
static _Atomic pid_t chooser;
static _Atomic unsigned long choice;

DEFINE_NEXT(prctl)

EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_PTRACER) {
        choice = words[0];
        chooser = getpid();
    }
    return next_prctl()(option, words[0], words[1], words[2], words[3]);
}

/*
 * Names rankfs-run as the process that may read this one, which Yama requires on many systems. A
 * process can name only one. MPI libraries name everyone, so that ranks can copy from each other's
 * memory. That admits rankfs-run too and must stand, so the program's own choice is never replaced.
 */
static void allow_reading(pid_t supervisor)
{
    if (!supervisor || chooser == getpid())
        return;
    next_prctl()(PR_SET_PTRACER, (unsigned long)supervisor, 0UL, 0UL, 0UL);
    /* Another thread may have chosen at this very moment. */
    if (chooser == getpid())
        next_prctl()(PR_SET_PTRACER, choice, 0UL, 0UL, 0UL);
}

__attribute__((constructor)) static void find_prctl(void)
{
    next_prctl();
}

static int connect_or_start(const char *name)
{
    pid_t supervisor;
    int channel = channel_connect(name, &supervisor);
    if (channel == -ECONNREFUSED && *program && start_stand_in(name)) {
        for (int tries = 0; channel == -ECONNREFUSED && tries < CONNECT_TRIES; tries++) {
            poll(NULL, 0, CONNECT_PAUSE_MILLISECONDS);
            channel = channel_connect(name, &supervisor);
        }
    }
    if (channel >= 0)
        allow_reading(supervisor);
    return channel;
}

int rankfs_connect(const char *name)
{
    int channel = connect_or_start(name);
    if (channel >= 0)
        timer_service_start();
    return channel;
}

bool connect_and_tell(enum notice_kind kind)
{
    pid_t supervisor;
    int channel = channel_connect(channel_name, &supervisor);
    if (channel < 0)
        return false;
    if (kind == NOTICE_STARTED)
        allow_reading(supervisor);
    channel_send(channel, &(struct notice){.kind = kind}, NULL, -1);
    close(channel);
    return true;
}

int connect_to_supervisor(void)
{
    return connect_or_start(channel_name);
}
