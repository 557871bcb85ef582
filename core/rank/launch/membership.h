/*
 * Finds or makes the run that a rank belongs to, and takes the rank's place in it.
 *
 * Ranks agree on a run without talking to each other. Each joins the latest run of its name and
 * launch in which its rank is still free, and else makes the next one: NAME, NAME~2, NAME~3. With
 * no launcher to tell launches apart, it first tries the run that a sibling process has made.
 */
#pragma once

#include "rank/launch/launch.h"
#include "store/manifest.h"

struct membership {
    char path[PATH_MAX]; /* of the run's folder, absolute */
    int run;             /* that folder */
    int state;           /* the rank's state file, new and empty */
    struct manifest manifest;
};

/* The caller closes both descriptors, which are -1 after a failure. No two ranks share `random`. */
int membership_claim(struct membership *member, const struct launch *launch, uint64_t random);

/* The same for rankfs-run, which claims a rank that it attaches to. */
__attribute__((visibility("default"))) int
rankfs_runtime_claim(struct membership *member, const struct launch *launch, uint64_t random);
