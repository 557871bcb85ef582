/*
 * Samples one rank from outside, and keeps what store/samples.h stores. It writes none of that.
 *
 * It is as harmless as core/inspect, and as that is, it is to be called in a child that may be
 * killed. The rank needs no trace. Times are on the monotonic clock.
 */
#pragma once

#include "inspect/steps.h"
#include "sampling/crowding.h"

struct sampling_target {
    pid_t pid;
    int rank;
    const char *host; /* it must last until the close */
    int run;          /* the run's folder */
    int names_folder; /* where the host's ranks share the names of addresses, or -1 */

    /* Else its calls are told by their names, and keep their stacks. */
    bool is_traced;
};

/* What a process counts of itself from its start. */
struct process_counts {
    int64_t running;
    uint64_t major_faults;
    struct proc_transfers transfers; /* without rankfs's own */
    uint64_t memory, peak_memory;
};

struct sampling {
    struct sampling_target target;
    struct sampled_code code;
    struct family family;
    struct crowding crowding;
    struct tally tally;
    struct steps steps;
    struct buffer undecided; /* the samples whose steps have not ended */

    int64_t opened_at, ticked_at, reviewed_at, settled_at, code_cleared_at;
    unsigned ticks;
    struct process_counts first, last;
    struct usage counted; /* what the tally has been given */
    int64_t paused, unplaced;
    int64_t last_sample_at, loader_time, loader_busy;
    uint64_t samples;
    const char *missing; /* the inspection's, while the rank lived */
};

/* It must not move until the close. Fails only if memory has run out. */
int sampling_open(struct sampling *sampling, const struct sampling_target *target);
void sampling_close(struct sampling *sampling);

/*
 * Takes the samples that have come and asks for the next, without waiting. Call it at any rate, but
 * not by a fixed period, which a job may share. Returns -ESRCH once the rank has ended.
 */
int sampling_tick(struct sampling *sampling);

/*
 * Takes those that should not wait for the next tick. Returns when to call it again, or INT64_MAX.
 * Without it, Python's frames may be of a later moment than the native ones.
 */
int64_t sampling_collect(struct sampling *sampling);

/* Fills zeroed `samples` with all so far. */
void sampling_describe(struct sampling *sampling, struct rank_samples *samples);
