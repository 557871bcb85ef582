/* A process's list of mappings. */
#pragma once

#include <sys/types.h>

#include "base/proc.h"

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    uint64_t inode;
    bool executable;
    const char *path; /* "" if it has none; it may end in " (deleted)" */
};

struct maps {
    struct buffer text;
    struct buffer mappings; /* of struct mapping, in rising order */
};

/* Fills a zeroed `maps`. Free it whatever this returns. */
int maps_read(struct maps *maps, pid_t pid);
void maps_free(struct maps *maps);

/* Both give NULL if there is none. */
const struct mapping *maps_at(const struct maps *maps, size_t index);
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
