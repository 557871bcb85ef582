/*
 * Opens the binaries that a process has loaded. It holds the user's own open, so that their lines
 * can still be read once they are rebuilt or deleted, or the container that had them is gone.
 */
#pragma once

#include "inspect/maps.h"
#include "symbols/object.h"

struct held_binary {
    int fd;         /* opened with O_PATH, since closing any other can wait for its filesystem */
    uint64_t inode; /* as the process's maps give it */
    char *path;
};

/* Zeroed, it holds none. */
struct binaries {
    struct buffer held; /* of struct held_binary */
};

/* Visits the process's binaries that are worth holding. It waits for a filesystem that hangs. */
void binaries_find_unheld(const struct binaries *binaries, pid_t pid,
                          void (*visit)(const struct held_binary *binary));

/* Holds one that was visited, perhaps by another process, and leaves -1 in `*fd`. Never waits. */
void binaries_hold(struct binaries *binaries, int *fd, uint64_t inode, const char *path);

/* In the next two, `binaries` may be NULL, and so is the result if the file cannot be had. */
struct object *binaries_open_mapped(const struct binaries *binaries, pid_t pid,
                                    const struct mapping *mapping);

/* The build that process `pid`, which may be 0 or gone, loaded from `path`. */
struct object *binaries_open_build(const struct binaries *binaries, pid_t pid, const char *path,
                                   const char *build_id);

/* Reads a binary from an open file, which it takes over. */
struct object *binaries_adopt(int fd, const char *path, const char *build_id);
