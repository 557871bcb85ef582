/* What a rank's arguments and environment say about its trace and the launch that it is part of. */
#pragma once

#include <limits.h>

#include "rank/launch/launcher.h"
#include "store/settings.h"
#include "store/state.h"

struct launch {
    char source[PATH_MAX];
    int rank;
    int size; /* 0 if unknown */
    struct launch_identity identity;
    struct settings settings;
    uint64_t max_size;
    char spool_folder[sizeof(((struct identity *)0)->spool_folder)];
    char notify[PATH_MAX];
};

/* Takes the arguments of rankfs_open. Warns of what is wrong with them. */
int launch_read(struct launch *launch, const char *source, int rank, int size);
