/*
 * The worker that decides whether to end a job. It runs while some rank of its rankfs-run is
 * overdue: has completed no call for the shorter of its limits.
 *
 * Of all the judges of a run, only the one with the lease reads the ranks. If the job has hung,
 * that one has every rank dump, prints the diagnosis, and writes `ended` in the control file. Each
 * rank passes that on to its own rankfs-run.
 */
#pragma once

#include "supervisor/supervised.h"

/* Zeroed, it is idle. */
struct judge {
    struct worker worker;
    int socket; /* to the worker */
    bool has_warned;
};

/* Takes a NOTICE_OVERDUE. These notices are the worker's clock, and it ends when they stop. */
void judge_note_overdue(struct judge *judge, const struct supervised *rank,
                        struct abort_limits limits);

void judge_reap(struct judge *judge);
