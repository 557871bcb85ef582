#include "supervisor/attach/processes.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sorted.h"
#include "base/table.h"
#include "base/text.h"

static int add_process(const char *name, void *processes)
{
    uint64_t pid;
    struct host_process process = {0};
    if (!text_parse_number(name, INT32_MAX, &pid) && (pid_t)pid != getpid() &&
        !proc_stat(process.pid = (pid_t)pid, 0, &process.stat) &&
        (!strchr("ZX", process.stat.state) || process.stat.threads > 1))
        buffer_append(processes, &process, sizeof(process));
    return 0;
}

struct process_entry {
    uint64_t key;
    struct host_process *process;
};

static int link_parents(struct buffer *processes)
{
    struct host_process *process;
    struct table index = {0};
    for (size_t i = 0; (process = processes_at(processes, i)); i++) {
        struct process_entry *entry =
            TABLE_ADD(&index, struct process_entry, table_key(&process->pid, sizeof(pid_t), 0));
        if (entry)
            entry->process = process;
    }
    for (size_t i = 0; (process = processes_at(processes, i)); i++) {
        struct process_entry *entry = TABLE_FIND(
            &index, struct process_entry, table_key(&process->stat.parent, sizeof(pid_t), 0));
        /* A younger one has only been given the pid of a parent that ended during the listing. */
        bool is_parent = entry && entry->process->stat.started <= process->stat.started;
        process->parent = is_parent ? entry->process : NULL;
    }
    int error = buffer_error(&index.slots);
    table_free(&index);
    return error;
}

static int compare_generations(const void *left, const void *right)
{
    const struct host_process *a = left, *b = right;
    return COMPARE(a->depth, b->depth) ?: COMPARE(a->stat.started, b->stat.started)
           ?: COMPARE(a->pid, b->pid);
}

int processes_list(struct buffer *processes)
{
    struct host_process *process;
    int folder = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = folder < 0 ? -errno : file_list(folder, add_process, processes);
    file_close(&folder);
    error = error ?: buffer_error(processes) ?: link_parents(processes);
    if (error)
        return error;
    for (size_t i = 0; (process = processes_at(processes, i)); i++)
        for (const struct host_process *above = process->parent; above; above = above->parent)
            process->depth++;
    sorted_sort(processes, sizeof(struct host_process), compare_generations);
    return link_parents(processes);
}

static void choose_family(struct buffer *processes, pid_t pid)
{
    struct host_process *process;
    struct buffer family = {0};
    buffer_append(&family, &pid, sizeof(pid));
    proc_list_descendants(&family, pid);
    for (size_t i = 0; (process = processes_at(processes, i)); i++)
        for (size_t n = 0; n < BUFFER_COUNT(&family, pid_t); n++)
            process->is_chosen |= process->pid == BUFFER_ITEMS(&family, pid_t)[n];
    buffer_free(&family);
}

struct socket_search {
    int folder; /* of a process's descriptors */
    struct buffer inodes;
};

static int add_socket(const char *name, void *context)
{
    struct socket_search *search = context;
    char target[64] = "";
    if (readlinkat(search->folder, name, target, sizeof(target) - 1) > 0 &&
        !strncmp(target, "socket:[", strlen("socket:[")))
        buffer_printf(&search->inodes, " %llu ", strtoull(target + strlen("socket:["), NULL, 10));
    return 0;
}

/* Appends the TCP ports that a process listens on, each between spaces. */
static void list_ports(struct buffer *ports, pid_t pid)
{
    static const char *const tables[] = {"net/tcp", "net/tcp6"};
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    struct socket_search search = {.folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (search.folder >= 0)
        file_list(search.folder, add_socket, &search);
    file_close(&search.folder);

    struct buffer table = {0};
    for (size_t i = 0; i < COUNT_OF(tables) && !proc_read(&table, pid, 0, tables[i]); i++) {
        char *rest = table.data, port[8], inode[32] = " ";
        /* The fields are a number, the two addresses, the state, five more, and the inode. */
        for (const char *line; (line = strsep(&rest, "\n"));)
            if (sscanf(line, "%*s %*[^:]:%7s %*s 0A %*s %*s %*s %*s %*s %29[0-9 ]", port,
                       inode + 1) == 2) {
                strchrnul(inode + 1, ' ')[1] = '\0';
                if (strstr(buffer_string(&search.inodes), inode))
                    buffer_printf(ports, " %lu ", strtoul(port, NULL, 16));
            }
    }
    buffer_free(&table);
    buffer_free(&search.inodes);
}

/* A task is told the port on which its srun listens. */
static void choose_tasks(struct buffer *processes, const char *ports)
{
    struct host_process *process;
    struct buffer environment = {0};
    for (size_t i = 0; (process = processes_at(processes, i)); i++) {
        char word[16];
        proc_read(&environment, process->pid, 0, "environ");
        const char *port = proc_find_variable(&environment, "SLURM_SRUN_COMM_PORT");
        snprintf(word, sizeof(word), " %s ", port ?: "none");
        if (!process->is_chosen && strstr(ports, word))
            choose_family(processes, process->pid);
    }
    buffer_free(&environment);
}

void processes_choose_below(struct buffer *processes, pid_t pid)
{
    struct host_process *process;
    struct buffer ports = {0};
    choose_family(processes, pid);
    for (size_t i = 0; (process = processes_at(processes, i)); i++)
        if (process->is_chosen && !strcmp(process->stat.name, "srun"))
            list_ports(&ports, process->pid);
    if (ports.size)
        choose_tasks(processes, buffer_string(&ports));
    buffer_free(&ports);
}

uid_t processes_owner(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d", pid);
    return stat(path, &status) ? (uid_t)-1 : status.st_uid;
}

void processes_choose_own(struct buffer *processes, const char *slurm_job)
{
    struct host_process *process;
    struct buffer text = {0};
    for (size_t i = 0; (process = processes_at(processes, i)); i++) {
        process->is_chosen = processes_owner(process->pid) == getuid();
        if (process->is_chosen && slurm_job && !proc_read(&text, process->pid, 0, "environ"))
            process->is_chosen =
                !strcmp(proc_find_variable(&text, "SLURM_JOB_ID") ?: slurm_job, slurm_job);
    }
    buffer_free(&text);
}
