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

/* In /proc/PID/stat, counted from the state. */
#define USER_TIME_FIELD 11

bool thread_refresh(pid_t pid, struct thread *thread)
{
    struct buffer text = {0};
    proc_read(&text, "/proc/%d/task/%d/stat", pid, thread->tid);
    const char *name = strchr(buffer_string(&text), '('), *end = name ? strrchr(name, ')') : NULL;
    if (end) {
        snprintf(thread->name, sizeof(thread->name), "%.*s", (int)(end - name - 1), name + 1);
        thread->state = end[2];
        char *field = (char *)end + 1;
        for (int i = 0; i < USER_TIME_FIELD && *field; i++)
            field = strchrnul(field + 1, ' ');
        int64_t ticks = strtoll(field, &field, 10);
        ticks += strtoll(field, NULL, 10);
        thread->processor_time = ticks * (SECOND / sysconf(_SC_CLK_TCK));
    }
    buffer_free(&text);
    return end && thread->state != 'Z' && thread->state != 'X';
}

/* The last number on a line of /proc/PID/status, or 0. */
static pid_t last_number(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
    return tab ? (pid_t)strtol(tab, NULL, 10) : 0;
}

struct listing {
    pid_t pid;
    struct buffer *threads;
    size_t count;
};

static void add_thread(struct listing *listing, pid_t tid)
{
    struct buffer status = {0};
    if (listing->count++ < STACK_THREAD_LIMIT &&
        !proc_read(&status, "/proc/%d/task/%d/status", listing->pid, tid)) {
        struct thread thread = {
            .tid = tid,
            .own_tid = last_number(status.data, "\nNSpid:") ?: tid,
            .tracer = last_number(status.data, "\nTracerPid:"),
        };
        buffer_append(listing->threads, &thread, sizeof(thread));
    }
    buffer_free(&status);
}

static int add_other_thread(const char *name, void *context)
{
    struct listing *listing = context;
    pid_t tid = (pid_t)strtol(name, NULL, 10);
    if (tid != listing->pid)
        add_thread(listing, tid);
    return 0;
}

size_t threads_list(pid_t pid, struct buffer *threads)
{
    struct listing listing = {.pid = pid, .threads = threads};
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        add_thread(&listing, pid);
        file_list(folder, add_other_thread, &listing);
    }
    file_close(&folder);
    return listing.count;
}

/* The file has "running", "-1 SP PC", or "NUMBER", six arguments and "SP PC". */
int thread_peek(pid_t pid, const struct thread *thread, struct system_call *call)
{
    struct buffer text = {0};
    *call = (struct system_call){.number = -1};
    int error = proc_read(&text, "/proc/%d/task/%d/syscall", pid, thread->tid);
    if (!error && *text.data == 'r')
        error = -EBUSY;
    if (!error) {
        char *next;
        call->number = strtoll(text.data, &next, 10);
        for (size_t i = 0; i < COUNT_OF(call->arguments) && call->number >= 0; i++)
            call->arguments[i] = strtoull(next, &next, 16);
        call->stack_pointer = strtoull(next, &next, 16);
        call->pc = strtoull(next, &next, 16);
    }
    buffer_free(&text);
    return error;
}

struct stop {
    pid_t tid;
    const struct system_call *seen;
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
int thread_stop(const struct thread *thread, const struct system_call *seen,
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
