/*
 * Which processors a rank may use, and why it lacks one: how busy they and the host's others are,
 * its control group's quota, and who else runs there.
 *
 * Every rank of a host would read the same large files, so only a rank that lacks a processor does.
 */
#pragma once

#include <sched.h>

#include "sampling/family.h"

#define PROCESSOR_LIMIT 4096
#define NEIGHBOUR_LIMIT 8

struct processor_set {
    cpu_set_t parts[PROCESSOR_LIMIT / CPU_SETSIZE];
};

/* A process that was found on one of the rank's processors. */
struct neighbour {
    pid_t pid;
    char name[64];
    bool is_child;
    int64_t found_at, time_then; /* its processor time */
    uint32_t share;              /* since then, as in struct resources */
};

/* Start it zeroed. Times are on the monotonic clock. */
struct crowding {
    struct processor_set own;
    int64_t looked_at, ready_then;

    int64_t watched_from, watched_until;   /* 0 until the rank has lacked a processor */
    struct buffer first_times, last_times; /* of each processor */
    int64_t first_throttled, last_throttled;
    uint32_t quota;

    int64_t search_at;
    struct neighbour neighbours[NEIGHBOUR_LIMIT];
};

void crowding_look(struct crowding *crowding, const struct family *family);

/* Sets the fields from `processors` to `host_processor_count`, and those from `watched` on. */
void crowding_describe(const struct crowding *crowding, struct snapshot *summary,
                       struct resources *resources);

void crowding_free(struct crowding *crowding);
