/*
 * Where a rank's time went and what it used, as rankfs-run sampled it, and the file that holds it.
 *
 * A rank has two snapshots, which are read, and grow, as snapshot.h says. The summary has its
 * resources, its periods and its time by the user's line, which is all that most readers need. The
 * other has whole stacks. Both have limits, however long the run is, and every name in them.
 *
 * RUN/host-ID.samples has a BLOCK_SUMMARY for each rank of one host, and then a BLOCK_SAMPLES for
 * each in the same order. It is replaced whole, by a rename, which changes the time of the run's
 * folder. The last time may be after its ranks have closed their traces.
 */
#pragma once

#include "store/sample_rows.h"
#include "store/snapshot.h"
#include "store/stack_rows.h"

_Static_assert(SAMPLED_PERIOD_LIMIT == SNAPSHOT_PERIOD_LIMIT, "both have one time axis");

/* Zeroed, it is empty. */
struct rank_samples {
    struct snapshot summary; /* SNAPSHOT_RESOURCES, SNAPSHOT_USAGE and SNAPSHOT_PLACES */
    struct snapshot stacks;  /* SNAPSHOT_SAMPLES, SNAPSHOT_LINKS and SNAPSHOT_FRAMES */
};

void samples_free(struct rank_samples *samples);

/* Never NULL for samples that are visited. */
static inline const struct resources *samples_resources(const struct rank_samples *samples)
{
    return snapshot_row(&samples->summary, SNAPSHOT_RESOURCES, 1);
}

/* These count from 1, and give NULL past the last. */
static inline const struct usage *samples_period(const struct rank_samples *samples, uint32_t row)
{
    return snapshot_row(&samples->summary, SNAPSHOT_USAGE, row);
}

static inline const struct sampled_place *samples_place(const struct rank_samples *samples,
                                                        uint32_t row)
{
    return snapshot_row(&samples->summary, SNAPSHOT_PLACES, row);
}

static inline const struct sampled_stack *samples_stack(const struct rank_samples *samples,
                                                        uint32_t row)
{
    return snapshot_row(&samples->stacks, SNAPSHOT_SAMPLES, row);
}

/* Gives native and Python frames, outermost first, and returns how many. Text is in `stacks`. */
size_t samples_frames(const struct rank_samples *samples, const struct sampled_stack *stack,
                      const struct stack_frame *frames[SAMPLED_DEPTH_LIMIT]);

enum samples_detail {
    SAMPLES_SUMMARY, /* `stacks` stays empty, and is not read */
    SAMPLES_WHOLE,
};

/* It may take the samples for itself, leaving zeros. */
typedef int samples_visitor(struct rank_samples *samples, void *context);

/*
 * Calls `visit` with each rank in a host's file, until it returns other than 0. What precedes any
 * damage is visited. Rows are within their limits, and no time in them is negative or so large that
 * a sum over a rank's rows could overflow.
 */
int samples_visit(int fd, enum samples_detail detail, samples_visitor *visit, void *context);

/* Appends one rank's samples to those that samples_store is to be given. */
int samples_encode(const struct rank_samples *samples, struct buffer *encoded);

/* Replaces the file of the host that has the number `id`, which is any but 0. */
int samples_store(int run, uint64_t id, const struct buffer *encoded);
