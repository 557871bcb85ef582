/* What a rank's arguments and environment say about its trace and the launch that it is part of. */
#pragma once

#include <limits.h>

#include "store/settings.h"
#include "store/state.h"

#define RUN_NAME_LIMIT 200

struct launch {
    char source[PATH_MAX];
    int rank;
    int size; /* 0 if unknown */
    char run[RUN_NAME_LIMIT];
    uint64_t id; /* the same for all ranks of one launch; 0 if no launcher tells launches apart */
    struct settings settings;
    uint64_t max_size;
    char spool_folder[sizeof(((struct identity *)0)->spool_folder)];
    char notify[PATH_MAX];
};

/* Takes the arguments of rankfs_open. Warns of what is wrong with them. */
int launch_read(struct launch *launch, const char *source, int rank, int size);

/* Writes this process's command line, quoted as for a shell. One too long ends in "...". */
void launch_describe_command(char *command, size_t size);
