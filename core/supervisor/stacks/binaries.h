/*
 * Holds open the user's binaries that a process has loaded, so that their lines can still be read
 * once they are rebuilt or deleted, or the container that held them is gone.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Zeroed, it holds none. */
struct binaries {
    struct buffer held; /* of struct held_binary */
};

/* Opens those that it does not hold yet. It reads /proc/PID/maps, and no binary. */
void binaries_hold(struct binaries *binaries, pid_t pid);

/*
 * Opens the binary that process `pid`, which may be 0 or gone, knows as `path`. `binaries` may be
 * NULL. Returns a new descriptor, or a negative errno. The caller checks that it is the same build.
 */
int binaries_open(const struct binaries *binaries, pid_t pid, const char *path);

void binaries_free(struct binaries *binaries);
