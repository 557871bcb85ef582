/* Sealing moves what a dead writer left in its spool into its log, and records its death. */
#pragma once

#include "host/spools.h"

/*
 * Seals one rank of the run in the folder `run`. `death` is NULL unless the caller has seen it.
 * Returns 1 if it did, 0 if the rank needs none or is alive or another host's, or a negative errno.
 * It prints nothing.
 */
int seal_rank(int run, struct rank_slot slot, const struct death *death);

/* Seals what this host can in every run of the folder `source`. Returns how many ranks. */
int seal_source(int source);

/*
 * Seals this user's dead ranks whose spools are in a host's own spool folder or in the spare one,
 * wherever their runs are, and returns how many. A spool whose run cannot be found is kept, until
 * nobody has read it for 30 days.
 */
int seal_orphans(int spool_folder);
