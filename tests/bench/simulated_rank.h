/* What one rank of an imaginary MPI job would publish after many steps of a halo exchange. */
#pragma once

#include "store/samples.h"

#define SIMULATED_NEIGHBOURS 26
#define SIMULATED_HOST_SIZE 64

struct simulated_rank {
    int rank;
    int size; /* more than SIMULATED_NEIGHBOURS */
};

/* In the last step rank 0 gave rank 1 the wrong tag. The others wait for rank 1 in the next sum. */
void simulate_hang(struct snapshot *snapshot, struct simulated_rank self);

/* The job has finished. Its middle rank was slow throughout. */
void simulate_end(struct snapshot *snapshot, struct simulated_rank self);

/* Adds the totals of 24 sites, the traffic and the periods, of a run of that length. */
void simulate_profile(struct snapshot *snapshot, struct simulated_rank self, int64_t elapsed);

/* Fills the samples that go with that profile: 60 places outside calls, each with 4 stacks. */
void simulate_samples(struct rank_samples *samples, struct simulated_rank self, int64_t elapsed);

/* Fills the stacks of three threads. The job has 10 groups of them, and rank 1 is one by itself. */
void simulate_stacks(struct snapshot *stacks, struct simulated_rank self);
