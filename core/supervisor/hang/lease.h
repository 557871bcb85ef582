/*
 * Chooses one of a run's many rankfs-runs, on any hosts, to read all the ranks.
 *
 * The lease is a file in the run's folder, which its holder keeps changing. The others take it over
 * once it has not changed for a while by their own clocks. Now and then two may think that they
 * hold it, which costs only reading.
 */
#pragma once

#include "base/common.h"

struct lease_token {
    uint64_t holder;
    uint64_t renewals;
};

/* Set `run` and `patience`, and zero the rest. */
struct lease {
    int run;
    int64_t patience; /* how long a holder may go without renewing */

    struct lease_token own;
    struct lease_token seen;
    int64_t seen_since;
};

/*
 * Takes the lease or renews it. Returns 1 if this process holds it, 0 if another does, or an errno.
 */
int lease_hold(struct lease *lease, int64_t now);

/* Does nothing unless this process holds it. */
void lease_release(struct lease *lease);
