/* Sealing moves what a dead writer left in its spool into its log, and records its death. */
#pragma once

#include "store/state.h"

/* Where spools are, unless RANKFS_SPOOL_DIR says otherwise. */
#define DEFAULT_SPOOL_FOLDER "/dev/shm"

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
