/* Watches ranks that have no trace for a few seconds, and stores their samples and stacks. */
#pragma once

#include "rank/launch/membership.h"
#include "supervisor/attach/find_ranks.h"

#define WATCH_TIME (3 * SECOND)

/* A rank's worker is given up after this long, as when its binary's filesystem hangs. */
#define WATCH_LIMIT_SECONDS 30

struct job_watch {
    const struct found_job *job;
    struct membership run;
    int samples;           /* a file in memory, to which each worker appends its rank's */
    struct buffer slots;   /* of struct rank_slot, one for each rank */
    struct buffer workers; /* of struct worker, one for each rank */
};

/*
 * Makes a run in `source`, or joins the one that another host has made with the same `id`, and
 * starts watching. Call watch_close whatever it returns.
 */
int watch_start(struct job_watch *watch, const struct found_job *job, const char *source,
                uint64_t id);

/* Waits for the end of the watch, and stores what is left to store. */
int watch_finish(struct job_watch *watch);

void watch_close(struct job_watch *watch);
