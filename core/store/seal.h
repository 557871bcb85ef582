/* Sealing moves what a dead writer left in its spool into its log, and records its death. */
#pragma once

#include "base/common.h"

/* Where spools are, unless RANKFS_SPOOL_DIR says otherwise. */
#define DEFAULT_SPOOL_FOLDER "/dev/shm"

/* The exit code of a rank that was seen to end, but not by its parent, which alone learns how. */
#define DEATH_STATUS_UNKNOWN (-1)

/* How a writer that did not close its trace ended. This is the on-disk format. */
struct death {
    int64_t time;      /* Unix nanoseconds when its parent saw it end, or 0 if nobody did */
    int32_t signal;    /* that killed it, or 0 */
    int32_t exit_code; /* if `time` is set and `signal` is not */
    int32_t forwarded; /* a signal that rankfs-run had passed on to it from outside, or 0 */
    int32_t unused;
};

/*
 * Seals one rank of the run in the folder `run`. `death` may be NULL. Returns 1 if it did, 0 if the
 * rank needs none or is alive or another host's, or a negative errno. It prints nothing.
 */
int seal_rank(int run, int rank, const struct death *death);

/* Seals what this host can in every run of the folder `source`. Returns how many ranks. */
int seal_source(int source);

/*
 * Seals this user's dead ranks whose spools are in a host's own spool folder, wherever their runs
 * are, and removes the spools of traces that have been deleted. Returns how many it sealed.
 */
int seal_orphans(int spool_folder);
