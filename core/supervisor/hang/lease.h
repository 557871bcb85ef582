/*
 * Chooses the one watchdog of a run that reads its ranks.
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

struct lease {
    int run;          /* the run's folder */
    int64_t interval; /* at which to call lease_hold */
    struct lease_token own, seen;
    int64_t seen_since;
};

/* `rank` is any of the run's. */
void lease_init(struct lease *lease, int run, int rank);

/* Takes or renews it. Returns 1 if this process holds it, 0 if another does, or an errno. */
int lease_hold(struct lease *lease, int64_t now);

/* Does nothing unless this process holds it. */
void lease_release(struct lease *lease);
