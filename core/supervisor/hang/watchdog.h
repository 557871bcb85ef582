/*
 * The worker that decides whether to end a job. It runs while some rank of its rankfs-run is
 * overdue: has completed no call for the shorter of its limits.
 *
 * Of all the watchdogs of a run, only the one with the lease reads the ranks. If the job has hung,
 * that one has every rank dump, prints the diagnosis, and writes `ended` in the control file. Each
 * rank passes that on to its own rankfs-run.
 */
#pragma once

#include "protocol/channel.h"
#include "supervisor/worker.h"

/* Zeroed, it is idle. */
struct watchdog {
    struct worker worker;
    int socket; /* to the worker */
    bool has_warned;
};

struct overdue_rank {
    int number;
    int run; /* its run's folder */
    const char *path;
};

/* Takes a NOTICE_OVERDUE. These notices are the worker's clock, and it ends when they stop. */
void watchdog_note_overdue(struct watchdog *watchdog, struct overdue_rank rank,
                           struct abort_limits limits);

void watchdog_reap(struct watchdog *watchdog);
