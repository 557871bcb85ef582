/*
 * The workers that find out whether a job hangs. One runs for each run in which some rank of this
 * rankfs-run is overdue, as NOTICE_OVERDUE defines that.
 *
 * Of all the watchdogs of a run, only the one with the lease reads the ranks, and prints each new
 * diagnosis. If the job has hung past its limit, that one has every rank dump, and writes `ended`
 * in the control file. Each rank passes that on to its own rankfs-run.
 */
#pragma once

#include "base/buffer.h"
#include "protocol/channel.h"
#include "supervisor/worker.h"

/* Start it zeroed. */
struct watchdogs {
    struct buffer list;
    bool have_warned;
};

struct overdue_rank {
    int number;
    int run; /* its run's folder */
    const char *path;
};

/* Takes a NOTICE_OVERDUE. These notices are a worker's clock, and it ends when they stop. */
void watchdogs_note_overdue(struct watchdogs *watchdogs, struct overdue_rank rank,
                            struct overdue_limits limits);

void watchdogs_reap(struct watchdogs *watchdogs);
