#include "inspect/stopper.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/table.h"

#define QUIET_TIME (SECOND / 2)
#define STOP_INTERVAL (40 * MILLISECOND)

#define REFUSAL(why) "perf events are forbidden here, and " why

struct thread_activity {
    bool runs;
    uint64_t bytes;
    uint64_t sleeps;
    int64_t user_time, kernel_time;
};

/* Times are on the monotonic clock. */
struct watched_thread {
    uint64_t key;
    struct thread_activity before; /* at `quiet_since`; its sleeps include the stops since */
    int64_t quiet_since, stopped_at;
    const char *lasting_refusal;
};

static bool is_enabled;
static struct table watched_threads;

/* The bytes come last, as a stop may follow. */
static bool read_activity(pid_t pid, pid_t tid, struct thread_activity *activity)
{
    struct proc_stat stat;
    struct proc_transfers transfers = {0};
    struct buffer status = {0};
    bool is_known = !proc_stat(pid, tid, &stat) && !proc_read(&status, pid, tid, "status") &&
                    !proc_transfers(pid, tid, &transfers);
    *activity = (struct thread_activity){
        .runs = stat.state == 'R',
        .bytes = transfers.read + transfers.written,
        .sleeps = proc_status_number(buffer_string(&status), "voluntary_ctxt_switches", 10),
        .user_time = stat.user_time,
        .kernel_time = stat.kernel_time,
    };
    buffer_free(&status);
    return is_known;
}

/*
 * The kernel does not count the bytes of sockets or of getrandom, nor any until their call returns.
 * So time in the kernel is a sign of them. But a rank that waits in MPI polls and yields all the
 * time, and those calls mind no stop. It differs from a long transfer in leaving the kernel often.
 */
static bool may_move_uncounted_bytes(const struct process *process,
                                     const struct thread_activity *before,
                                     const struct thread_activity *now)
{
    const struct buffer *maps = &process->maps.text;
    int64_t kernel = now->kernel_time - before->kernel_time,
            user = now->user_time - before->user_time;
    bool has_mpi = memmem(maps->data, maps->size, "/libmpi", strlen("/libmpi"));
    return !user || kernel > (has_mpi ? user * 10 : user / 10);
}

static struct watched_thread *find_thread(pid_t tid)
{
    return TABLE_ADD(&watched_threads, struct watched_thread, table_key(&tid, sizeof(tid), 0));
}

/* A thread that starts later has moved all its bytes while it was watched. */
static int note_earlier_bytes(pid_t tid, void *pid)
{
    struct watched_thread *watched = find_thread(tid);
    if (watched)
        read_activity(*(pid_t *)pid, tid, &watched->before);
    return 0;
}

void stopper_enable(pid_t pid)
{
    struct buffer pids = {0};
    buffer_append(&pids, &pid, sizeof(pid));
    proc_list_descendants(&pids, pid);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, pid_t); i++) {
        pid_t *each = &BUFFER_ITEMS(&pids, pid_t)[i];
        proc_list_threads(*each, note_earlier_bytes, each);
    }
    buffer_free(&pids);
    is_enabled = true;
}

bool stopper_is_enabled(void)
{
    return is_enabled;
}

const char *stopper_check(const struct process *process, pid_t tid)
{
    struct watched_thread *watched = find_thread(tid);
    struct thread_activity now;
    if (!watched || !read_activity(process->pid, tid, &now))
        return REFUSAL("the kernel does not say whether a stop is safe");
    if (now.bytes != watched->before.bytes)
        watched->lasting_refusal = REFUSAL("a stop could cut the thread's reads or writes short");
    if (watched->lasting_refusal)
        return watched->lasting_refusal;
    if (!watched->quiet_since || !now.runs || now.sleeps != watched->before.sleeps) {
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

bool stopper_take(struct process *process, pid_t tid, struct registers *registers)
{
    struct watched_thread *watched = find_thread(tid);
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (!watched || now - watched->stopped_at < STOP_INTERVAL || stopper_check(process, tid) ||
        !(watched = find_thread(tid)))
        return false;
    watched->stopped_at = now;
    watched->before.sleeps++;
    if (!stop_and_copy(process, tid, registers))
        watched->lasting_refusal = REFUSAL("so is ptrace, or a debugger is attached");
    return !watched->lasting_refusal;
}
