#include "base/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define FILE_SIZE_LIMIT (64 << 20)
#define DESCENDANT_LIMIT 4096

/* Fields of a stat file, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_MAJOR_FAULTS = 12,
    FIELD_USER_TIME = 14,
    FIELD_KERNEL_TIME = 15,
    FIELD_REAPED_USER_TIME = 16,
    FIELD_REAPED_KERNEL_TIME = 17,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_ADDRESS_SPACE = 23,
    FIELD_RESIDENT_PAGES = 24,
    FIELD_PROCESSOR = 39,
    FIELD_EXIT_CODE = 52,
};

#define FLAG_SIGNALED 0x400 /* the kernel's PF_SIGNALED */

int proc_open(pid_t pid, pid_t tid, const char *name)
{
    char path[96];
    int length = pid == PROC_SELF ? sprintf(path, "/proc/self/") : sprintf(path, "/proc/%d/", pid);
    if (tid)
        length += sprintf(path + length, "task/%d/", tid);
    snprintf(path + length, sizeof(path) - (size_t)length, "%s", name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Reads a file that the kernel gives whole, and closes it. `fd` may be an error. */
static int read_line(int fd, char *text, size_t size)
{
    ssize_t count = fd < 0 ? 0 : read(fd, text, size - 1);
    int error = fd < 0 ? fd : count < 0 ? -errno : 0;
    text[MAX(count, 0)] = '\0';
    file_close(&fd);
    return error;
}

int proc_read(struct buffer *out, pid_t pid, pid_t tid, const char *name)
{
    out->size = 0;
    int fd = proc_open(pid, tid, name);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, FILE_SIZE_LIMIT, out);
    file_close(&fd);
    buffer_string(out);
    error = error ?: buffer_error(out);
    if (out->failed)
        buffer_free(out);
    return error;
}

const char *proc_next_word(const struct buffer *words, const char *word)
{
    size_t at = word ? (size_t)(word - words->data) + strlen(word) + 1 : 0;
    return at < words->size ? words->data + at : NULL;
}

const char *proc_find_variable(const struct buffer *environment, const char *name)
{
    size_t length = strlen(name);
    for (const char *entry = NULL; (entry = proc_next_word(environment, entry));)
        if (!strncmp(entry, name, length) && entry[length] == '=')
            return entry + length + 1;
    return NULL;
}

uint64_t proc_status_number(const char *status, const char *key, int base)
{
    char label[32];
    snprintf(label, sizeof(label), "\n%s:", key);
    const char *line = strstr(status, label);
    const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
    return tab ? strtoull(tab, NULL, base) : 0;
}

int proc_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
    char text[1280];
    *stat = (struct proc_stat){0};
    int error = read_line(proc_open(pid, tid, "stat"), text, sizeof(text));
    /* The name, in parentheses, may itself hold any character. */
    char *name = strchr(text, '('), *next = strrchr(text, ')');
    if (error || !name || !next || !next[1] || !next[2])
        return error ?: -ESRCH;
    snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(next - name - 1), name + 1);
    stat->state = next[2];
    next += 3;

    int64_t fields[FIELD_EXIT_CODE + 1], tick = SECOND / sysconf(_SC_CLK_TCK);
    for (size_t i = FIELD_STATE + 1; i < COUNT_OF(fields); i++)
        fields[i] = (int64_t)strtoull(next, &next, 10);
    stat->parent = (pid_t)fields[FIELD_PARENT];
    stat->threads = fields[FIELD_THREADS];
    stat->user_time = fields[FIELD_USER_TIME] * tick;
    stat->kernel_time = fields[FIELD_KERNEL_TIME] * tick;
    stat->address_space = (uint64_t)fields[FIELD_ADDRESS_SPACE];
    stat->memory = (uint64_t)fields[FIELD_RESIDENT_PAGES] * (uint64_t)getpagesize();
    stat->major_faults = (uint64_t)fields[FIELD_MAJOR_FAULTS];
    stat->processor = (int)fields[FIELD_PROCESSOR];
    stat->reaped_time = (fields[FIELD_REAPED_USER_TIME] + fields[FIELD_REAPED_KERNEL_TIME]) * tick;
    stat->started = fields[FIELD_STARTED] * tick;
    stat->signaled = fields[FIELD_FLAGS] & FLAG_SIGNALED;
    stat->status = (int)fields[FIELD_EXIT_CODE];
    return 0;
}

char proc_state(pid_t pid)
{
    struct proc_stat stat;
    if (pid <= 0)
        return '?';
    if (kill(pid, 0) && errno == ESRCH)
        return 0;
    return (char)(proc_stat(pid, 0, &stat) ? '?' : stat.state);
}

pid_t proc_parent(pid_t pid)
{
    struct proc_stat stat;
    proc_stat(pid, 0, &stat);
    return stat.parent;
}

int proc_fatal_signal(pid_t pid)
{
    struct proc_stat stat;
    proc_stat(pid, 0, &stat);
    return stat.signaled && WIFSIGNALED(stat.status) ? WTERMSIG(stat.status) : 0;
}

/* A process whose first thread has ended looks like a zombie while its others run. */
bool proc_is_gone(pid_t pid)
{
    struct proc_stat stat;
    return proc_stat(pid, 0, &stat) || (strchr("ZX", stat.state) && stat.threads <= 1);
}

struct thread_visitor {
    int (*visit)(pid_t tid, void *context);
    void *context;
};

static int visit_thread(const char *name, void *context)
{
    const struct thread_visitor *visitor = context;
    return visitor->visit((pid_t)strtol(name, NULL, 10), visitor->context);
}

int proc_list_threads(pid_t pid, int (*visit)(pid_t tid, void *context), void *context)
{
    int folder = proc_open(pid, 0, "task");
    int result = folder < 0
                     ? folder
                     : file_list(folder, visit_thread, &(struct thread_visitor){visit, context});
    file_close(&folder);
    return result;
}

struct child_listing {
    pid_t parent;
    struct buffer *pids;
    struct buffer text;
};

static int add_children(pid_t tid, void *context)
{
    struct child_listing *listing = context;
    if (proc_read(&listing->text, listing->parent, tid, "children"))
        return 0;
    char *next = listing->text.data;
    for (pid_t child; (child = (pid_t)strtol(next, &next, 10));)
        buffer_append(listing->pids, &child, sizeof(child));
    return 0;
}

void proc_list_descendants(struct buffer *pids, pid_t pid)
{
    struct child_listing listing = {.parent = pid, .pids = pids};
    for (size_t first = BUFFER_COUNT(pids, pid_t), next = first;; next++) {
        proc_list_threads(listing.parent, add_children, &listing);
        if (next == BUFFER_COUNT(pids, pid_t) || next - first == DESCENDANT_LIMIT)
            break;
        listing.parent = BUFFER_ITEMS(pids, pid_t)[next];
    }
    buffer_free(&listing.text);
}

int64_t proc_own_thread_time(pid_t tid)
{
    struct timespec used = {0};
    clock_gettime(PROC_WHOLE_CLOCK(tid), &used);
    return time_from_timespec(used);
}

/* The file has "running", "-1 SP PC", or "NUMBER", six arguments and "SP PC". */
int proc_call(pid_t pid, pid_t tid, struct proc_call *call)
{
    char text[256], *next;
    *call = (struct proc_call){.number = -1};
    int error = read_line(proc_open(pid, tid, "syscall"), text, sizeof(text));
    if (error || *text == 'r')
        return error ?: -EBUSY;
    call->number = strtoll(text, &next, 10);
    for (size_t i = 0; i < COUNT_OF(call->arguments) && call->number >= 0; i++)
        call->arguments[i] = strtoull(next, &next, 16);
    call->stack_pointer = strtoull(next, &next, 16);
    call->pc = strtoull(next, &next, 16);
    return 0;
}

bool proc_call_says_running(int fd)
{
    char first = 0;
    return pread(fd, &first, 1, 0) == 1 && first == 'r';
}

int proc_schedule_read(int fd, struct proc_schedule *schedule)
{
    char text[96], *next;
    ssize_t count = pread(fd, text, sizeof(text) - 1, 0);
    int error = count < 0 ? -errno : 0;
    text[MAX(count, 0)] = '\0';
    schedule->running = strtoll(text, &next, 10);
    schedule->ready = strtoll(next, &next, 10);
    schedule->turns = strtoull(next, NULL, 10);
    return error;
}

struct proc_schedule proc_schedule(pid_t pid, pid_t tid)
{
    struct proc_schedule schedule;
    int fd = proc_open(pid, tid, "schedstat");
    proc_schedule_read(fd, &schedule);
    file_close(&fd);
    return schedule;
}

/* The file begins "rchar: N", and then "wchar: N". */
int proc_transfers(pid_t pid, pid_t tid, struct proc_transfers *transfers)
{
    char text[96];
    int error = read_line(proc_open(pid, tid, "io"), text, sizeof(text));
    char *next = text + strcspn(text, " ");
    transfers->read = strtoull(next, &next, 10);
    transfers->written = strtoull(next + strcspn(next, " "), NULL, 10);
    return error;
}

struct proc_boot_id proc_boot_id(void)
{
    struct proc_boot_id id;
    read_line(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), id.text,
              sizeof(id.text));
    return id;
}

uint64_t proc_namespace(const char *kind)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
    return stat(path, &status) ? 0 : status.st_ino;
}
