/*
 * Takes the stacks of a rank, and of the processes below it, from outside. It names their frames,
 * and stores them with the rank's files.
 *
 * Call these in a worker with a time limit, one at a time for a rank.
 */
#pragma once

#include <sys/types.h>
#include <sys/ucontext.h>

#include "inspect/binaries.h"
#include "store/crash.h"
#include "store/stacks.h"

struct capture_request {
    pid_t pid; /* 0 once the process is gone */
    int run;   /* the run's folder */
    struct rank_slot slot;
    const struct binaries *binaries; /* optional */

    enum stacks_cause cause;
    int64_t time; /* that of the dump that the stacks belong to; 0 is now */
    int64_t uptime;

    /* A crash is taken while its thread waits in the signal handler. */
    pid_t crashed_child; /* the process below the rank that the rest is about, or 0 */
    const struct crash *childs_crash;
    pid_t crashed;               /* that thread, as the process itself numbers it */
    const mcontext_t *registers; /* optional: without them, it is taken as it stands */

    /* Optional: "LINE\tFILE\tFUNCTION\n" for each frame, outermost first. It replaces its stack. */
    const char *traceback;
};

/* Stores the stacks, or the reason why there are none. Then it does as capture_site_names. */
int capture_stacks(const struct capture_request *request);

/*
 * Stores the names of the sites in the rank's last snapshot, so that they outlast the program's
 * files. It uses the first group of fields, does not touch the process, and names only what no rank
 * of this host has named yet.
 */
int capture_site_names(const struct capture_request *request);
