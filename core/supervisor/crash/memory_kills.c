#include "supervisor/crash/memory_kills.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/proc.h"

#define GROUPS "/sys/fs/cgroup"
#define COUNT_LINE "\noom_kill "
#define FILE_SIZE_LIMIT (1 << 20)

static int64_t read_count(const char *path)
{
    struct buffer text = {0};
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    if (fd >= 0)
        file_read_rest(fd, 0, FILE_SIZE_LIMIT, &text);
    file_close(&fd);
    const char *line = strstr(buffer_string(&text), COUNT_LINE);
    int64_t count = line ? strtoll(line + strlen(COUNT_LINE), NULL, 10) : -1;
    buffer_free(&text);
    return count;
}

static bool try_file(struct memory_kills *kills, const char *top, int length, const char *group,
                     const char *name)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s%.*s/%s", top, length, group, name);
    kills->count = read_count(buffer_string(&path));
    if (kills->count >= 0)
        kills->path = strdup(buffer_string(&path));
    buffer_free(&path);
    return kills->count >= 0;
}

/* A group that does not control memory itself is counted in the nearest one above it that does. */
static bool try_version_2(struct memory_kills *kills, const char *group)
{
    for (int length = (int)strcspn(group, "\n"); length >= 0; length--)
        if (strchr("/\n", group[length]) && try_file(kills, GROUPS, length, group, "memory.events"))
            return true;
    return false;
}

void memory_kills_start(struct memory_kills *kills, pid_t pid)
{
    static const char version_1[] = ":memory:", version_2[] = "0::/";
    struct buffer text = {0};
    *kills = (struct memory_kills){.count = -1};
    proc_read(&text, pid, 0, "cgroup");
    const char *group;
    if ((group = strstr(buffer_string(&text), version_1))) {
        group += strlen(version_1);
        try_file(kills, GROUPS "/memory", (int)strcspn(group, "\n"), group, "memory.oom_control");
    } else if ((group = strstr(buffer_string(&text), version_2)) &&
               !try_version_2(kills, strchr(group, '/'))) {
        try_file(kills, "/proc", 0, "", "vmstat"); /* the top group's count is the host's */
    }
    buffer_free(&text);
}

void memory_kills_free(struct memory_kills *kills)
{
    free(kills->path);
    kills->path = NULL;
}

bool memory_kills_rose(struct memory_kills *kills)
{
    int64_t before = kills->count;
    kills->count = kills->path ? read_count(kills->path) : -1;
    return before >= 0 && kills->count > before;
}
