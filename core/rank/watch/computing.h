/*
 * Tells whether a rank that completes no call is computing all the same.
 *
 * Any of its threads counts, and any process below it, such as a compiler. Those that wait in a
 * call do not, nor do the runtime's own, since they may spin. Before a rank has started its runtime
 * and after it has finished, it reads its input and writes its results, so that counts too.
 */
#pragma once

#include "rank/guest/runtime.h"

/* One pause in the rank's progress. Zero it when a call completes. Only the helper uses it. */
struct computing {
    int64_t idle;   /* for how long the rank is known not to have computed */
    int64_t pause;  /* its length so far */
    int64_t credit; /* recent use of the processor above the level of an idle rank */

    /* The use is measured over spans of several looks. The times are those at the span's start. */
    bool in_span, has_children_time;
    int64_t span;
    int64_t own_time, children_time;
    uint64_t bytes; /* that the main thread has read and written, or 0 if they do not count */
};

/* Takes in a look that came `gap` after the last. `timeout` is the rank's progress timeout. */
void computing_update(struct computing *computing, const struct activity *activity,
                      const struct tick_scale *scale, int64_t gap, int64_t timeout);
