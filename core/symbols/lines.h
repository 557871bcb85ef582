/*
 * Finds source lines in a binary that a trace names.
 *
 * The path is untrusted. A process that runs as root opens it with no more than the rights of the
 * trace's owner, nothing but regular files is read, and the network is never asked.
 */
#pragma once

#include <sys/types.h>

#include "base/common.h"

struct binary {
    const char *path;
    const char *build_id; /* in hexadecimal, or "" */
    uid_t owner;          /* of the trace */
    gid_t group;
};

struct lines;

/* NULL if there is no debug information for that very build, in the binary or beside it. */
struct lines *lines_open(const struct binary *binary);
void lines_close(struct lines *lines); /* NULL is allowed */

/* The source file of the instruction at `address`, which lasts until the close; or NULL. */
const char *lines_find(struct lines *lines, uint64_t address, int *line);
