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
    struct manifest manifest;
    struct rank_store store;  /* with a slot that is claimed */
    struct identity identity; /* as far as the claim has settled it */
};

/* The caller closes the folder and the store, unless it fails. No two ranks share `random`. */
int membership_claim(struct membership *member, const struct launch *launch, uint64_t random);

/* The same for rankfs-run, which claims a rank that it attaches to. */
__attribute__((visibility("default"))) int
rankfs_runtime_claim(struct membership *member, const struct launch *launch, uint64_t random);
