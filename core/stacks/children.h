/* Finds in a rank's stacks the processes below it that it waits for, or that have crashed. */
#pragma once

#include "symbols/place.h"

#define CHILDREN_TOLD 4

enum child_role {
    CHILD_PROCESS,
    CHILD_OF_LOADER, /* a worker of PyTorch's DataLoader */
    CHILD_OF_POOL,   /* of multiprocessing, concurrent.futures or joblib */
};

/* Its text is as found in the trace: escape it to show it. */
struct child_place {
    int pid;
    enum child_role role;
    char name[64];
    char command[256];
    int signal;           /* of one that has crashed; 0 if that was by an exception */
    char exception[1024]; /* or "" */
    struct place place;
};

/* Start it zeroed. */
struct child_places {
    struct child_place awaited[CHILDREN_TOLD];
    size_t awaited_count;
    struct child_place crashed; /* its pid is 0 if there is none */
};

/*
 * Those that the rank's most telling thread waits for, and that have work. One that only waits for
 * another in turn, as a shell does, gives way to that one.
 */
void children_find_awaited(const struct snapshot *stacks, struct child_places *found);

void children_find_crashed(const struct snapshot *stacks, struct child_places *found);
