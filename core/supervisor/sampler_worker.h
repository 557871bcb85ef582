/*
 * The worker that samples one rank for as long as its trace is open, and stores the samples.
 *
 * Each rank has its own, so that no processor bears the cost of a whole host's. It is outside the
 * job's process groups, and stores what it has when the rank ends or rankfs-run does.
 */
#pragma once

#include "store/host_file.h"
#include "supervisor/worker.h"

struct sampled_rank {
    pid_t pid;
    struct rank_slot slot;
    int run; /* the run's folder */
    const char *path;
};

void sampler_worker_start(struct worker *worker, const struct sampled_rank *rank);

/* Starts a worker that stores and removes what a sampler that was killed has left on the host. */
void sampler_worker_clear_up(struct worker *worker, const struct sampled_rank *rank);

/* Has it store its samples and end. `has_died` if the job may be read before its others end. */
void sampler_worker_finish(const struct worker *worker, bool has_died);
