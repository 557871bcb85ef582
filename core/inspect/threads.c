#include "inspect/threads.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "store/stack_rows.h"

/* A thread stops when it next runs, which on a crowded host is not at once. */
#define STOP_PATIENCE (2 * SECOND)

bool thread_refresh(pid_t pid, struct thread *thread)
{
    struct proc_stat stat;
    if (proc_stat(pid, thread->tid, &stat))
        return false;
    memcpy(thread->name, stat.name, sizeof(thread->name));
    thread->state = stat.state;
    thread->processor_time = stat.user_time + stat.kernel_time;
    return !strchr("ZX", stat.state);
}

struct listing {
    pid_t pid;
    struct buffer *threads;
    size_t count;
};

static void add_thread(struct listing *listing, pid_t tid)
{
    struct buffer status = {0};
    if (listing->count++ < STACK_THREAD_LIMIT && !proc_read(&status, listing->pid, tid, "status")) {
        struct thread thread = {
            .tid = tid,
            .own_tid = (pid_t)proc_status_number(status.data, "NSpid", 10) ?: tid,
            .tracer = (pid_t)proc_status_number(status.data, "TracerPid", 10),
        };
        buffer_append(listing->threads, &thread, sizeof(thread));
    }
    buffer_free(&status);
}

static int add_other_thread(pid_t tid, void *context)
{
    struct listing *listing = context;
    if (tid != listing->pid)
        add_thread(listing, tid);
    return 0;
}

size_t threads_list(pid_t pid, struct buffer *threads)
{
    struct listing listing = {.pid = pid, .threads = threads};
    add_thread(&listing, pid);
    proc_list_threads(pid, add_other_thread, &listing);
    return listing.count;
}

struct stop {
    pid_t tid;
    const struct proc_call *seen;
    void (*use)(const struct registers *registers, void *context);
    void *context;
    int error;
};

static void *trace(void *context)
{
    struct stop *stop = context;
    int status;
    if (ptrace(PTRACE_SEIZE, stop->tid, NULL, NULL) ||
        ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL) ||
        waitpid(stop->tid, &status, __WALL) < 0) {
        stop->error = -errno;
        return NULL;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    stop->error = -ESRCH;
    if (!WIFSTOPPED(status))
        return NULL;

    /* The thread may have stopped for a signal of its own instead, which it must then get. */
    bool for_signal = status >> 16 != PTRACE_EVENT_STOP;
    if (!for_signal && WSTOPSIG(status) == SIGTRAP)
        machine_restart_call(stop->tid, stop->seen);
    struct registers registers;
    stop->error = machine_from_tracee(&registers, stop->tid);
    if (!stop->error)
        stop->use(&registers, stop->context);
    ptrace(PTRACE_DETACH, stop->tid, NULL, (void *)(intptr_t)(for_signal ? WSTOPSIG(status) : 0));
    return NULL;
}

/* Only its tracer's end lets go of a thread that has not stopped, so the tracer is a new thread. */
int thread_stop(const struct thread *thread, const struct proc_call *seen,
                void (*use)(const struct registers *registers, void *context), void *context)
{
    struct stop stop = {thread->tid, seen, use, context, -ETIMEDOUT};
    pthread_t tracer;
    int error = pthread_create(&tracer, NULL, trace, &stop);
    if (error)
        return -error;
    struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + STOP_PATIENCE);
    if (pthread_timedjoin_np(tracer, NULL, &deadline)) {
        pthread_cancel(tracer);
        pthread_join(tracer, NULL);
    }
    return stop.error;
}
