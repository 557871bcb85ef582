#include "mountpoint.h"

#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

int mount_tool_run(const char *const words[])
{
    pid_t child;
    int error = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
    if (error)
        log_error("cannot run %s: %s", words[0], strerror(error));
    return error ? EXIT_FAILURE : child_exit_status(child);
}

int child_exit_status(pid_t child)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFEXITED(status))
        return EXIT_FAILURE;
    return WEXITSTATUS(status);
}

static bool is_within(const char *path, const char *folder)
{
    size_t size = strcmp(folder, "/") ? strlen(folder) : 0;
    return !strncmp(path, folder, size) && (path[size] == '/' || !path[size]);
}

static bool has_rankfs_on_top(const char *folder)
{
    bool found = false;
    FILE *table = setmntent("/proc/self/mounts", "re");
    char line[3 * PATH_MAX];
    for (struct mntent entry; table && getmntent_r(table, &entry, line, sizeof(line));)
        if (!strcmp(entry.mnt_dir, folder))
            found = !strcmp(entry.mnt_type, "fuse.rankfs");
    if (table)
        endmntent(table);
    return found;
}

/* Returns NULL, or why the folder will not do. */
static const char *make_ready(const char *folder, const char *source)
{
    if (is_within(folder, source))
        return "it is inside SOURCE; choose a folder beside it";
    if (is_within(source, folder))
        return "it would hide SOURCE; choose a folder beside it";
    if (has_rankfs_on_top(folder)) {
        struct statfs answer;
        if (!statfs(folder, &answer) || errno != ENOTCONN)
            return "rankfs is already mounted there";
        log_info("unmounting %s, where a mount was killed", folder);
        if (mount_tool_run((const char *[]){"fusermount3", "-uzq", "--", folder, NULL}))
            return "a killed mount is in the way; unmount it";
    }
    struct stat status;
    if (stat(folder, &status))
        return strerror(errno);
    return S_ISDIR(status.st_mode) ? NULL : strerror(ENOTDIR);
}

/* As realpath. A slash at the end would make that look into a dead mount, and fail. */
static char *resolve(const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    char *bare = strndup(path, size);
    char *resolved = bare ? realpath(bare, NULL) : NULL;
    free(bare);
    return resolved;
}

char *mountpoint_prepare(const char *mountpoint, const char *source)
{
    char *folder = resolve(mountpoint);
    const char *fault = folder ? make_ready(folder, source) : strerror(errno);
    if (!fault)
        return folder;
    log_error("cannot mount on %s: %s", mountpoint, fault);
    free(folder);
    return NULL;
}
