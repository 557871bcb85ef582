#include "supervisor/stuck_exit.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

#define STAT_LIMIT 4096

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_EXIT_CODE = 52,
};

struct search {
    int tasks;
    int pid;
    int status;
};

/* Returns 1 for a thread that is neither the ended leader nor one of rankfs's. */
static int check_thread(const char *tid, void *context)
{
    struct search *search = context;
    char path[NAME_MAX + sizeof("/stat")], text[STAT_LIMIT] = "";
    snprintf(path, sizeof(path), "%s/stat", tid);
    int fd = file_open_beneath(search->tasks, path, O_RDONLY, NULL);
    file_read(fd, text, sizeof(text) - 1, 0);
    file_close(&fd);

    const char *name = strchr(text, '('), *field = strrchr(text, ')');
    if (!name || !field)
        return 1;
    if (strtol(tid, NULL, 10) != search->pid)
        return strncmp(name, "(rankfs", strlen("(rankfs")) != 0;
    if (strncmp(field, ") Z", strlen(") Z")))
        return 1;
    for (int number = FIELD_STATE; field && number <= FIELD_EXIT_CODE; number++)
        field = strchr(field + 1, ' ');
    search->status = field ? (int)strtol(field, NULL, 10) : 0;
    return !field;
}

bool stuck_exit_detect(int pid, int *status)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    struct search search = {.tasks = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .pid = pid};
    bool held = search.tasks >= 0 && !file_list(search.tasks, check_thread, &search);
    file_close(&search.tasks);
    *status = search.status;
    return held;
}
