/* Takes one rank's totals from the snapshot that it last published. */
#pragma once

#include "formats/run.h"
#include "profile/profile.h"
#include "stacks/sites.h"

/*
 * Adds the rank's totals and then the rank. Returns -ENODATA, adding nothing, if it has none. Use
 * one `finder` for all ranks, so that each site is named once.
 */
int profile_add_from_snapshot(struct profile *profile, struct run *run, int rank, unsigned parts,
                              struct site_finder *finder);
