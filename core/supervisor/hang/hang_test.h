/*
 * Tests whether a job has hung for long enough to be ended, in one of the ways of enum hang_kind.
 *
 * Each rank measures its own time without progress, so no two hosts' clocks are compared. A rank
 * that has stopped publishing is timed from here.
 */
#pragma once

#include "base/ranks.h"
#include "formats/run.h"
#include "protocol/channel.h"
#include "store/settings.h"

/* Set `run`, and zero the rest. */
struct hang_test {
    struct run *run;
    struct buffer ranks; /* of struct timed_rank, by rank */
};

struct hang {
    enum hang_kind kind;
    int64_t earliest; /* for HANG_NONE: for so long it is not worth testing again */
    bool unseen;      /* for HANG_NONE: it might be hung, but has ranks that cannot be read */
};

/* Reads every rank once. `now` is on a clock that stands still while the job is suspended. */
struct hang hang_test_run(struct hang_test *test, struct abort_limits limits, int64_t now);

void hang_test_free(struct hang_test *test);
