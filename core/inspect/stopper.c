#include "inspect/stopper.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define QUIET_TIME (SECOND / 2)

#define REFUSAL(why) "perf events are forbidden here, and " why

struct thread_activity {
    uint64_t bytes;
    uint64_t sleeps;
    int64_t user_time, kernel_time;
};

struct watched_thread {
    uint64_t key;
    struct thread_activity before; /* at `quiet_since`; its sleeps include the stops since */
    int64_t quiet_since;
    bool moves_bytes;
};

void stopper_free(struct stopper *stopper)
{
    table_free(&stopper->threads);
}

/* The bytes come last, as a stop may follow. */
static bool read_activity(pid_t pid, pid_t tid, struct thread_activity *activity)
{
    struct proc_stat stat;
    struct buffer text = {0};
    bool is_known = !proc_stat(pid, tid, &stat) && !proc_read(&text, pid, tid, "status");
    *activity = (struct thread_activity){
        .sleeps = proc_status_number(buffer_string(&text), "voluntary_ctxt_switches", 10),
        .user_time = stat.user_time,
        .kernel_time = stat.kernel_time,
    };
    /* It begins "rchar: N\nwchar: N\n". */
    is_known = is_known && !proc_read(&text, pid, tid, "io");
    char *next = text.data;
    for (int line = 0; is_known && line < 2; line++) {
        next = strchr(next, ':');
        is_known = next;
        activity->bytes += next ? strtoull(next + 1, &next, 10) : 0;
    }
    buffer_free(&text);
    return is_known;
}

/*
 * The kernel does not count the bytes of sockets or of getrandom, nor any until their call returns.
 * But a rank that waits in MPI polls and yields all the time, and those calls mind no stop.
 */
static bool may_move_uncounted_bytes(const struct process *process,
                                     const struct thread_activity *before,
                                     const struct thread_activity *now)
{
    const struct buffer *maps = &process->maps.text;
    return now->kernel_time - before->kernel_time > (now->user_time - before->user_time) / 10 &&
           !memmem(maps->data, maps->size, "/libmpi", strlen("/libmpi"));
}

static const char *watch(struct watched_thread *watched, const struct process *process, pid_t tid)
{
    struct thread_activity now;
    if (!read_activity(process->pid, tid, &now))
        return REFUSAL("the kernel does not say whether a stop is safe");
    watched->moves_bytes |= watched->quiet_since && now.bytes != watched->before.bytes;
    if (watched->moves_bytes)
        return REFUSAL("a stop could cut the thread's reads or writes short");
    if (!watched->quiet_since || now.sleeps != watched->before.sleeps) {
        watched->before = now;
        watched->quiet_since = time_now(CLOCK_MONOTONIC);
    }
    if (time_now(CLOCK_MONOTONIC) - watched->quiet_since < QUIET_TIME ||
        may_move_uncounted_bytes(process, &watched->before, &now))
        return REFUSAL("a stop could cut one of the thread's system calls short");
    return NULL;
}

/* If the caller is killed meanwhile, the kernel lets the thread go. */
static bool stop_and_copy(struct process *process, pid_t tid, struct registers *registers)
{
    int status;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
        return false;
    while (waitpid(tid, &status, __WALL) < 0)
        if (errno != EINTR)
            return false;
    if (!WIFSTOPPED(status))
        return false;
    struct user_regs_struct saved;
    bool is_read =
        !ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){&saved, sizeof(saved)});
    if (is_read) {
        machine_from_stop(registers, &saved);
        process_copy_stack(process, registers->values[REGISTER_STACK]);
    }
    /* A signal may have come first, which the thread is still to get. */
    intptr_t signal = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
    ptrace(PTRACE_DETACH, tid, NULL, (void *)signal);
    return is_read;
}

const char *stopper_take(struct stopper *stopper, struct process *process,
                         const struct process_thread *thread, struct registers *registers)
{
    struct watched_thread *watched = TABLE_ADD(&stopper->threads, struct watched_thread,
                                               table_key(&thread->tid, sizeof(thread->tid), 0));
    const char *refusal = watched ? watch(watched, process, thread->tid) : strerror(ENOMEM);
    if (refusal)
        return refusal;
    if (!stop_and_copy(process, thread->tid, registers))
        return REFUSAL("so is ptrace, or a debugger is attached");
    watched->before.sleeps++;
    return NULL;
}
