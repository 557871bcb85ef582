/*
 * Follows the kernel's count of the processes that it has killed for lack of memory, in the control
 * group of one process. Nothing else tells such a death from any other SIGKILL.
 */
#pragma once

#include <sys/types.h>

#include "base/common.h"

struct memory_kills {
    char *path;    /* of the file with the count, or NULL if there is none */
    int64_t count; /* at the last look; -1 if it is not known */
};

void memory_kills_start(struct memory_kills *kills, pid_t pid);
void memory_kills_free(struct memory_kills *kills);

/* Whether the count has risen since the last call. */
bool memory_kills_rose(struct memory_kills *kills);
