/*
 * Opens the binaries that a process has loaded. It holds the user's own open, so that their lines
 * can still be read once they are rebuilt or deleted, or the container that had them is gone.
 */
#pragma once

#include "inspect/maps.h"
#include "symbols/object.h"

/* Zeroed, it holds none. */
struct binaries {
    struct buffer held; /* of struct held_binary */
};

/* Opens those that it does not hold yet. It reads /proc/PID/maps, and no binary. */
void binaries_hold(struct binaries *binaries, pid_t pid);

void binaries_free(struct binaries *binaries);

/* In the next two, `binaries` may be NULL, and so is the result if the file cannot be had. */
struct object *binaries_open_mapped(const struct binaries *binaries, pid_t pid,
                                    const struct mapping *mapping);

/* The build that process `pid`, which may be 0 or gone, loaded from `path`. */
struct object *binaries_open_build(const struct binaries *binaries, pid_t pid, const char *path,
                                   const char *build_id);

/* Reads a binary from an open file, which it takes over. */
struct object *binaries_adopt(int fd, const char *path, const char *build_id);
