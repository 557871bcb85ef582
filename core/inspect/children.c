#include "inspect/children.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define PATIENCE (5 * SECOND)
#define POLLED_LIMIT 16
#define COMMAND_LIMIT 200

struct pipe_end {
    ino_t inode; /* 0 if it is no pipe */
    mode_t access;
};

/*
 * The permissions of a descriptor's link say how it is open. No file is touched, as one may hang.
 */
static struct pipe_end read_pipe_end(int folder, const char *name)
{
    static const char mark[] = "pipe:[";
    char target[32] = "";
    struct stat link;
    if (readlinkat(folder, name, target, sizeof(target) - 1) < 0 ||
        strncmp(target, mark, strlen(mark)) || fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW))
        return (struct pipe_end){0};
    return (struct pipe_end){strtoull(target + strlen(mark), NULL, 10), link.st_mode & S_IRWXU};
}

static int open_descriptors(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct pipe_search {
    int folder;
    struct pipe_end end;
};

static int is_other_end(const char *name, void *context)
{
    const struct pipe_search *search = context;
    struct pipe_end end = read_pipe_end(search->folder, name);
    return end.inode == search->end.inode && end.access != search->end.access;
}

static bool holds_other_end(pid_t child, pid_t parent, int fd)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", fd);
    struct pipe_search search = {.folder = open_descriptors(parent)};
    search.end = read_pipe_end(search.folder, name);
    file_close(&search.folder);
    if (!search.end.inode)
        return false;
    search.folder = open_descriptors(child);
    bool holds = search.folder >= 0 && file_list(search.folder, is_other_end, &search) > 0;
    file_close(&search.folder);
    return holds;
}

static bool polls_pipe_of(const struct process *parent, const struct proc_call *call, pid_t child)
{
    struct pollfd polled[POLLED_LIMIT];
    size_t count = MIN(call->arguments[1], COUNT_OF(polled));
    if (!process_read(parent, call->arguments[0], polled, count * sizeof(*polled)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (holds_other_end(child, parent->pid, polled[i].fd))
            return true;
    return false;
}

/* A call names a child as its own namespace numbers it. */
static bool waits_for(const struct process *parent, const struct proc_call *call,
                      const struct process *child)
{
    const struct process_thread *main = process_thread_at(child, 0);
    pid_t own_pid = main ? main->own_tid : child->pid;
    switch (call->number) {
    case SYS_wait4:
        return (pid_t)call->arguments[0] <= 0 || (pid_t)call->arguments[0] == own_pid;
    case SYS_waitid:
        return call->arguments[0] != P_PID || (pid_t)call->arguments[1] == own_pid;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
        return holds_other_end(child->pid, parent->pid, (int)call->arguments[0]);
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return polls_pipe_of(parent, call, child->pid);
    default:
        return false;
    }
}

static pid_t find_waiter(const struct process *parent, const struct process *child)
{
    const struct process_thread *thread;
    for (size_t i = 0; (thread = process_thread_at(parent, i)); i++) {
        struct proc_call call;
        if (!proc_call(parent->pid, thread->tid, &call) && waits_for(parent, &call, child))
            return thread->own_tid;
    }
    return 0;
}

static void read_command(struct buffer *command, pid_t pid)
{
    proc_read(command, pid, 0, "cmdline");
    command->size = MIN(command->size ? command->size - 1 : 0, COMMAND_LIMIT);
    for (size_t i = 0; i < command->size; i++)
        command->data[i] = (char)(command->data[i] ?: ' ');
}

static void free_view(struct child_view *view)
{
    inspection_close(&view->inspection);
    buffer_free(&view->command);
    free(view);
}

static const struct process *process_numbered(const struct child_views *children,
                                              const struct inspection *top, size_t number)
{
    return number ? &children->views[number - 1]->inspection.process : &top->process;
}

static void add_view(struct child_views *children, const struct inspection *top, pid_t pid,
                     const struct crashed_thread *crashed)
{
    size_t parent = 0;
    for (pid_t wanted = proc_parent(pid); process_numbered(children, top, parent)->pid != wanted;)
        if (parent++ == children->count)
            return;
    struct child_view *view = process_is_rank(pid) ? NULL : calloc(1, sizeof(*view));
    if (!view)
        return;
    struct inspection *inspection = &view->inspection;
    inspection_open(inspection, pid, top->process.binaries);
    if (inspection_look(inspection, crashed) == -ESRCH) {
        free_view(view);
        return;
    }
    view->parent = parent;
    view->waiter = find_waiter(process_numbered(children, top, parent), &inspection->process);
    read_command(&view->command, pid);
    children->views[children->count++] = view;
}

void child_views_take(struct child_views *children, const struct inspection *top, pid_t crashed_pid,
                      const struct crashed_thread *crashed)
{
    struct buffer pids = {0};
    int64_t deadline = time_now(CLOCK_MONOTONIC) + PATIENCE;
    proc_list_descendants(&pids, top->process.pid);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, pid_t); i++) {
        pid_t pid = BUFFER_ITEMS(&pids, pid_t)[i];
        /* The last place is kept for the one that has crashed. */
        if (pid == crashed_pid)
            add_view(children, top, pid, crashed);
        else if (children->count < STACK_CHILD_LIMIT - 1 && time_now(CLOCK_MONOTONIC) < deadline)
            add_view(children, top, pid, NULL);
    }
    buffer_free(&pids);
}

void child_views_free(struct child_views *children)
{
    while (children->count)
        free_view(children->views[--children->count]);
}
