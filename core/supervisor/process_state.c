#include "supervisor/process_state.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/file.h"

#define FILE_SIZE_LIMIT (64 << 20)

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_THREADS = 20,
    FIELD_EXIT_CODE = 52,
};

#define FLAG_SIGNALED 0x400 /* the kernel's PF_SIGNALED */

struct task {
    bool is_rankfs; /* by its name */
    char state;
    pid_t parent;
    bool signaled;
    long threads;
    int status;
};

int process_read_file(pid_t pid, const char *name, struct buffer *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, FILE_SIZE_LIMIT, text);
    file_close(&fd);
    return error;
}

static bool parse_task(const char *text, struct task *task)
{
    const char *name = strchr(text, '('), *field = strrchr(text, ')');
    if (!name || !field)
        return false;
    task->is_rankfs = !strncmp(name, "(rankfs", strlen("(rankfs"));
    for (int number = FIELD_STATE; (field = strchr(field + 1, ' ')); number++) {
        long value = strtol(field, NULL, 10);
        if (number == FIELD_STATE)
            task->state = field[1];
        else if (number == FIELD_PARENT)
            task->parent = (pid_t)value;
        else if (number == FIELD_FLAGS)
            task->signaled = value & FLAG_SIGNALED;
        else if (number == FIELD_THREADS)
            task->threads = value;
        else if (number == FIELD_EXIT_CODE)
            task->status = (int)value;
    }
    return true;
}

static bool read_task(pid_t pid, const char *name, struct task *task)
{
    struct buffer text = {0};
    *task = (struct task){0};
    bool found = !process_read_file(pid, name, &text) && parse_task(buffer_string(&text), task);
    buffer_free(&text);
    return found;
}

pid_t process_parent(pid_t pid)
{
    struct task task;
    read_task(pid, "stat", &task);
    return task.parent;
}

int process_fatal_signal(pid_t pid)
{
    struct task task;
    read_task(pid, "stat", &task);
    return task.signaled && WIFSIGNALED(task.status) ? WTERMSIG(task.status) : 0;
}

bool process_is_gone(pid_t pid)
{
    struct task task;
    return !read_task(pid, "stat", &task) || (strchr("ZX", task.state) && task.threads <= 1);
}

struct search {
    pid_t pid;
    int status;
};

/* Returns 1 for a thread that is neither the ended leader nor one of rankfs's. */
static int check_thread(const char *tid, void *context)
{
    struct search *search = context;
    struct task task;
    char name[NAME_MAX + sizeof("task//stat")];
    snprintf(name, sizeof(name), "task/%s/stat", tid);
    if (!read_task(search->pid, name, &task))
        return 1;
    if (strtol(tid, NULL, 10) != search->pid)
        return !task.is_rankfs;
    search->status = task.status;
    return task.state != 'Z';
}

bool process_is_held_up(pid_t pid, int *status)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    struct search search = {.pid = pid};
    int tasks = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool held = tasks >= 0 && !file_list(tasks, check_thread, &search);
    file_close(&tasks);
    *status = search.status;
    return held;
}
