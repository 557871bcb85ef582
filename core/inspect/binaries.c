#include "inspect/binaries.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "symbols/owner.h"

/* rankfs-run may serve all the ranks of a host, within one limit on descriptors. */
#define HELD_LIMIT 8

struct held_binary {
    int fd;
    uint64_t inode; /* as the process's maps give it */
    char *path;
};

static PRINTF_LIKE(2) int open_regular(struct stat *status, const char *format, ...)
{
    char path[PATH_MAX + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if (stat(path, status) || !S_ISREG(status->st_mode))
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static bool is_program(pid_t pid, const char *path)
{
    char link[64], program[PATH_MAX + 16] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    return readlink(link, program, sizeof(program) - 1) > 0 && !strcmp(program, path);
}

/* A path that has been deleted or replaced carries the kernel's mark, and so opens nothing. */
static int open_mapped(pid_t pid, const struct mapping *mapping)
{
    struct stat status;
    if (*mapping->path != '/')
        return -1;
    if (is_program(pid, mapping->path))
        return open_regular(&status, "/proc/%d/exe", pid);
    int fd = open_regular(&status, "/proc/%d/root%s", pid, mapping->path);
    if (fd >= 0)
        return fd;
    /* Under chroot, the path is one of ours. */
    fd = open_regular(&status, "%s", mapping->path);
    if (fd >= 0 && status.st_ino == mapping->inode)
        return fd;
    file_close(&fd);
    return -1;
}

static const struct held_binary *held_at(const struct binaries *binaries, size_t index)
{
    return binaries && index < BUFFER_COUNT(&binaries->held, struct held_binary)
               ? &BUFFER_ITEMS(&binaries->held, struct held_binary)[index]
               : NULL;
}

static const struct held_binary *find_held(const struct binaries *binaries,
                                           const struct mapping *mapping)
{
    char path[PATH_MAX];
    binary_plain_path(path, mapping->path);
    const struct held_binary *held;
    for (size_t i = 0; (held = held_at(binaries, i)); i++)
        if (held->inode == mapping->inode && !strcmp(held->path, path))
            break;
    return held;
}

void binaries_hold(struct binaries *binaries, pid_t pid)
{
    struct maps maps = {0};
    maps_read(&maps, pid);
    const struct mapping *mapping;
    for (size_t i = 0; (mapping = maps_at(&maps, i)) && !held_at(binaries, HELD_LIMIT - 1); i++) {
        char path[PATH_MAX];
        if (!mapping->executable ||
            owner_of_object(binary_plain_path(path, mapping->path)) != CODE_USER ||
            find_held(binaries, mapping))
            continue;
        struct held_binary held = {open_mapped(pid, mapping), mapping->inode, strdup(path)};
        if (held.fd < 0 || !held.path || !buffer_append(&binaries->held, &held, sizeof(held))) {
            file_close(&held.fd);
            free(held.path);
        }
    }
    maps_free(&maps);
}

void binaries_free(struct binaries *binaries)
{
    const struct held_binary *held;
    for (size_t i = 0; (held = held_at(binaries, i)); i++) {
        close(held->fd);
        free(held->path);
    }
    buffer_free(&binaries->held);
}

struct object *binaries_adopt(int fd, const char *path, const char *build_id)
{
    char plain[PATH_MAX];
    struct binary binary = {
        .path = binary_plain_path(plain, path),
        .build_id = build_id,
        .owner = geteuid(),
        .group = getegid(),
        .mapped = true,
    };
    return object_adopt(&binary, fd);
}

static int copy_descriptor(const struct held_binary *held)
{
    return fcntl(held->fd, F_DUPFD_CLOEXEC, 0);
}

struct object *binaries_open_mapped(const struct binaries *binaries, pid_t pid,
                                    const struct mapping *mapping)
{
    const struct held_binary *held = find_held(binaries, mapping);
    return binaries_adopt(held ? copy_descriptor(held) : open_mapped(pid, mapping), mapping->path,
                          NULL);
}

struct object *binaries_open_build(const struct binaries *binaries, pid_t pid, const char *path,
                                   const char *build_id)
{
    /* The loader's name for a library may be a link, so a held one is known by its build. */
    struct object *object = NULL;
    const struct held_binary *held;
    for (size_t i = 0; !object && (held = held_at(binaries, i)); i++)
        if (*build_id || !strcmp(held->path, path))
            object = binaries_adopt(copy_descriptor(held), path, build_id);

    struct stat status;
    if (!object && pid) {
        int fd = open_regular(&status, "/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
        object = binaries_adopt(fd, path, build_id);
    }
    return object ?: binaries_adopt(open_regular(&status, "%s", path), path, build_id);
}
