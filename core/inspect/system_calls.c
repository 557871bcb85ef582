#include "inspect/system_calls.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inspect/machine.h"
#include "symbols/source.h"

#define TEXT_LIMIT 200

/* What the telling argument of a call is. */
enum system_call_subject {
    NOTHING,
    PATH,
    DESCRIPTOR,
    POLLED, /* an array of struct pollfd */
    CHILD,
    FUTEX,
};

struct system_call_kind {
    int64_t number;
    const char *name; /* that of the C function, where the system call's differs */
    enum system_call_subject subject;
    int argument;
};

#define CALL(name, ...)                \
    {                                  \
        SYS_##name, #name, __VA_ARGS__ \
    }

static const struct system_call_kind kinds[] = {
    {SYS_openat, "open", PATH, 1},
    {SYS_newfstatat, "stat", PATH, 1},
    {SYS_unlinkat, "unlink", PATH, 1},
    {SYS_pread64, "pread", DESCRIPTOR, 0},
    {SYS_pwrite64, "pwrite", DESCRIPTOR, 0},
    {SYS_getdents64, "readdir", DESCRIPTOR, 0},
    {SYS_clock_nanosleep, "nanosleep", NOTHING, 0},
    {SYS_pselect6, "select", NOTHING, 0},
    {SYS_rt_sigtimedwait, "sigtimedwait", NOTHING, 0},
    {SYS_rt_sigsuspend, "sigsuspend", NOTHING, 0},
    CALL(statx, PATH, 1),
    CALL(faccessat, PATH, 1),
    CALL(mkdirat, PATH, 1),
    CALL(readlinkat, PATH, 1),
    CALL(renameat2, PATH, 1),
    CALL(chdir, PATH, 0),
    CALL(statfs, PATH, 0),
    CALL(execve, PATH, 0),
    CALL(read, DESCRIPTOR, 0),
    CALL(readv, DESCRIPTOR, 0),
    CALL(preadv, DESCRIPTOR, 0),
    CALL(write, DESCRIPTOR, 0),
    CALL(writev, DESCRIPTOR, 0),
    CALL(pwritev, DESCRIPTOR, 0),
    CALL(sendfile, DESCRIPTOR, 0),
    CALL(splice, DESCRIPTOR, 0),
    CALL(close, DESCRIPTOR, 0),
    CALL(fstat, DESCRIPTOR, 0),
    CALL(fsync, DESCRIPTOR, 0),
    CALL(fdatasync, DESCRIPTOR, 0),
    CALL(ftruncate, DESCRIPTOR, 0),
    CALL(fallocate, DESCRIPTOR, 0),
    CALL(flock, DESCRIPTOR, 0),
    CALL(fcntl, DESCRIPTOR, 0),
    CALL(ioctl, DESCRIPTOR, 0),
    CALL(accept, DESCRIPTOR, 0),
    CALL(accept4, DESCRIPTOR, 0),
    CALL(connect, DESCRIPTOR, 0),
    CALL(recvfrom, DESCRIPTOR, 0),
    CALL(recvmsg, DESCRIPTOR, 0),
    CALL(recvmmsg, DESCRIPTOR, 0),
    CALL(sendto, DESCRIPTOR, 0),
    CALL(sendmsg, DESCRIPTOR, 0),
    CALL(sendmmsg, DESCRIPTOR, 0),
    CALL(ppoll, POLLED, 0),
    CALL(epoll_pwait, NOTHING, 0),
    CALL(nanosleep, NOTHING, 0),
    CALL(io_getevents, NOTHING, 0),
    CALL(semtimedop, NOTHING, 0),
    CALL(semop, NOTHING, 0),
    CALL(msgrcv, NOTHING, 0),
    CALL(mmap, NOTHING, 0),
    CALL(munmap, NOTHING, 0),
    CALL(msync, NOTHING, 0),
    CALL(sync, NOTHING, 0),
    CALL(clone, NOTHING, 0),
    CALL(sched_yield, NOTHING, 0),
    CALL(wait4, CHILD, 0),
    CALL(waitid, CHILD, 1),
    CALL(futex, FUTEX, 0),
#if defined(__x86_64__)
    CALL(open, PATH, 0),
    CALL(stat, PATH, 0),
    CALL(lstat, PATH, 0),
    CALL(access, PATH, 0),
    CALL(mkdir, PATH, 0),
    CALL(rename, PATH, 0),
    CALL(unlink, PATH, 0),
    CALL(poll, POLLED, 0),
    CALL(select, NOTHING, 0),
    CALL(epoll_wait, NOTHING, 0),
    CALL(pause, NOTHING, 0),
    CALL(vfork, NOTHING, 0),
#endif
};

static const struct system_call_kind *find_kind(int64_t number)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].number == number)
            return &kinds[i];
    return NULL;
}

bool system_call_awaits_event(int64_t number)
{
    static const char *const names[] = {
        "futex",      "nanosleep",    "select", "poll",  "ppoll",  "epoll_wait", "epoll_pwait",
        "sigsuspend", "sigtimedwait", "pause",  "wait4", "waitid", "accept",     "accept4",
    };
    const struct system_call_kind *kind = find_kind(number);
    for (size_t i = 0; kind && i < COUNT_OF(names); i++)
        if (!strcmp(kind->name, names[i]))
            return true;
    return number == SYS_restart_syscall; /* only waits with a timeout are resumed by it */
}

/* The end of a long path says most. */
static void put_path(struct buffer *out, const char *path)
{
    size_t skip = strlen(path) - MIN(strlen(path), TEXT_LIMIT);
    buffer_printf(out, "\"%s%s\"", skip ? "..." : "", path + skip);
}

static void put_descriptor(struct buffer *out, pid_t pid, const struct process_thread *thread,
                           int fd)
{
    char link[80], path[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%d/task/%d/fd/%d", pid, thread->tid, fd);
    bool has_path = readlink(link, path, sizeof(path) - 1) > 0;
    /* A launcher's pipe, socket or terminal says nothing more, but a file does. */
    if (fd == STDIN_FILENO) {
        has_path = *path == '/' && strncmp(path, "/dev/", strlen("/dev/")) != 0;
        buffer_puts(out, has_path ? "standard input, " : "standard input");
    }
    if (has_path)
        put_path(out, path);
    else if (fd != STDIN_FILENO)
        buffer_printf(out, "%d", fd);
}

/* With one child, that is the one, however the call names it. */
static void put_child(struct buffer *out, pid_t pid, const struct process_thread *thread,
                      pid_t child)
{
    struct buffer text = {0};
    if (!proc_read(&text, pid, thread->tid, "children") && text.size &&
        strcspn(text.data, " ") + 1 >= text.size && (child <= 0 || thread->own_tid != thread->tid))
        child = (pid_t)strtol(text.data, NULL, 10);
    if (child <= 0)
        buffer_puts(out, "any child");
    else if (proc_read(&text, child, 0, "comm"))
        buffer_printf(out, "child %d", child);
    else
        buffer_printf(out, "child %d, \"%.*s\"", child, (int)text.size - 1, text.data);
    buffer_free(&text);
}

/* glibc waits for a mutex while its word is 2, and for a thread's end while its word is the id. */
static void put_futex(struct buffer *out, struct process *process,
                      const struct process_thread *thread, const struct proc_call *call)
{
    uint64_t address = call->arguments[0];
    int operation = (int)call->arguments[1], value = (int)call->arguments[2];
    if (!(operation & FUTEX_PRIVATE_FLAG) && value > 2 && process_find_thread(process, value)) {
        buffer_printf(out, "the end of thread %d", value);
        return;
    }
    pthread_mutex_t mutex;
    int holder = value == 2 && process_read(process, address, &mutex, sizeof(mutex)) &&
                         mutex.__data.__nusers && process_find_thread(process, mutex.__data.__owner)
                     ? mutex.__data.__owner
                     : 0;
    const char *variable = process_variable(process, address);
    buffer_puts(out, holder ? "mutex " : "");
    if (variable)
        buffer_printf(out, "%.*s", TEXT_LIMIT, source_plain_name(variable).text);
    else
        buffer_printf(out, "0x%" PRIx64, address);
    if (holder == thread->own_tid)
        buffer_puts(out, ", held by this very thread");
    else if (holder)
        buffer_printf(out, ", held by thread %d", holder);
}

void system_call_describe(struct buffer *out, struct process *process,
                          const struct process_thread *thread, const struct proc_call *call)
{
    int64_t number =
        call->number == SYS_restart_syscall ? machine_resumed_call(process, call) : call->number;
    const struct system_call_kind *kind = find_kind(number);
    if (!kind) {
        if (number >= 0)
            buffer_printf(out, "system call %" PRId64, number);
        else if (call->number < 0 && thread->state == 'D')
            buffer_puts(out, "a page fault");
        return;
    }
    uint64_t argument = call->arguments[kind->argument];
    char path[PATH_MAX];
    int fd;
    buffer_printf(out, "%s(", kind->name);
    if (kind->subject == PATH) {
        process_read_string(process, argument, path, sizeof(path));
        put_path(out, path);
    } else if (kind->subject == DESCRIPTOR) {
        put_descriptor(out, process->pid, thread, (int)argument);
    } else if (kind->subject == POLLED && call->arguments[1] &&
               process_read(process, argument, &fd, sizeof(fd))) {
        put_descriptor(out, process->pid, thread, fd);
        buffer_puts(out, call->arguments[1] > 1 ? ", ..." : "");
    } else if (kind->subject == CHILD) {
        put_child(out, process->pid, thread, (pid_t)argument);
    } else if (kind->subject == FUTEX) {
        put_futex(out, process, thread, call);
    }
    buffer_putc(out, ')');
}
