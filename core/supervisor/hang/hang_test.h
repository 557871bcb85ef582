/*
 * Tests whether a job has hung for long enough to be ended: no rank has completed a call, or a
 * deadlock has lasted, for the limit.
 *
 * Each rank measures its own time without progress, so no two hosts' clocks are compared. A rank
 * that has stopped publishing is timed from here.
 */
#pragma once

#include "base/ranks.h"
#include "formats/run.h"

/* Set `run`, and zero the rest. */
struct hang_test {
    struct run *run;
    struct buffer ranks; /* of struct timed_rank, by rank */
};

enum hang_kind {
    HANG_NONE,
    HANG_NO_PROGRESS,
    HANG_DEADLOCK,
};

struct hang {
    enum hang_kind kind;
    int64_t earliest; /* for HANG_NONE: for so long it is not worth testing again */
    bool unseen;      /* for HANG_NONE: it might be hung, but has ranks that cannot be read */
};

/* Reads every rank once. `now` is on a clock that stands still while the job is suspended. */
struct hang hang_test_run(struct hang_test *test, int64_t limit, int64_t now);

void hang_test_free(struct hang_test *test);
