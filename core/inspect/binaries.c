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

#define FOR_READING (O_RDONLY | O_NONBLOCK)

/* `flags` are O_PATH or FOR_READING. */
static PRINTF_LIKE(3) int open_regular(int flags, struct stat *status, const char *format, ...)
{
    char path[PATH_MAX + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if (stat(path, status) || !S_ISREG(status->st_mode))
        return -1;
    return open(path, flags | O_CLOEXEC);
}

static bool is_program(pid_t pid, const char *path)
{
    char link[64], program[PATH_MAX + 16] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    return readlink(link, program, sizeof(program) - 1) > 0 && !strcmp(program, path);
}

/* A path that has been deleted or replaced carries the kernel's mark, and so opens nothing. */
static int open_mapped(pid_t pid, const struct mapping *mapping, int flags)
{
    struct stat status;
    if (*mapping->path != '/')
        return -1;
    if (is_program(pid, mapping->path))
        return open_regular(flags, &status, "/proc/%d/exe", pid);
    int fd = open_regular(flags, &status, "/proc/%d/root%s", pid, mapping->path);
    if (fd >= 0)
        return fd;
    /* Under chroot, the path is one of ours. */
    fd = open_regular(flags, &status, "%s", mapping->path);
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

static const struct held_binary *find_held(const struct binaries *binaries, uint64_t inode,
                                           const char *mapped_path)
{
    char path[PATH_MAX];
    binary_plain_path(path, mapped_path);
    const struct held_binary *held;
    for (size_t i = 0; (held = held_at(binaries, i)); i++)
        if (held->inode == inode && !strcmp(held->path, path))
            break;
    return held;
}

void binaries_find_unheld(const struct binaries *binaries, pid_t pid,
                          void (*visit)(const struct held_binary *binary))
{
    struct maps maps = {0};
    maps_read(&maps, pid);
    const struct mapping *mapping;
    for (size_t i = 0; (mapping = maps_at(&maps, i)) && !held_at(binaries, HELD_LIMIT - 1); i++) {
        char path[PATH_MAX];
        if (!mapping->executable ||
            owner_of_object(binary_plain_path(path, mapping->path)) != CODE_USER ||
            find_held(binaries, mapping->inode, path))
            continue;
        struct held_binary found = {open_mapped(pid, mapping, O_PATH), mapping->inode, path};
        if (found.fd >= 0)
            visit(&found);
        file_close(&found.fd);
    }
    maps_free(&maps);
}

void binaries_hold(struct binaries *binaries, int *fd, uint64_t inode, const char *path)
{
    if (*fd < 0 || held_at(binaries, HELD_LIMIT - 1) || find_held(binaries, inode, path))
        return;
    struct held_binary held = {*fd, inode, strdup(path)};
    if (held.path && buffer_append(&binaries->held, &held, sizeof(held)))
        *fd = -1;
    else
        free(held.path);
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

static int open_held(const struct held_binary *held)
{
    return open_regular(FOR_READING, &(struct stat){0}, "/proc/self/fd/%d", held->fd);
}

struct object *binaries_open_mapped(const struct binaries *binaries, pid_t pid,
                                    const struct mapping *mapping)
{
    const struct held_binary *held = find_held(binaries, mapping->inode, mapping->path);
    int fd = held ? open_held(held) : -1;
    return binaries_adopt(fd >= 0 ? fd : open_mapped(pid, mapping, FOR_READING), mapping->path,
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
            object = binaries_adopt(open_held(held), path, build_id);

    struct stat status;
    if (!object && pid) {
        int fd = open_regular(FOR_READING, &status, "/proc/%d/%s/%s", pid,
                              *path == '/' ? "root" : "cwd", path);
        object = binaries_adopt(fd, path, build_id);
    }
    return object ?: binaries_adopt(open_regular(FOR_READING, &status, "%s", path), path, build_id);
}
