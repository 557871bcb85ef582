/* How a rank's process ended, as its seal stores it. */
#pragma once

#include "base/common.h"

/* The exit code of a rank that was seen to end, but not by its parent, which alone learns how. */
#define DEATH_STATUS_UNKNOWN (-1)

/* How a writer that did not close its trace ended. This is the on-disk format. */
struct death {
    int64_t time;      /* Unix nanoseconds when its parent saw it end, or 0 if nobody did */
    int32_t signal;    /* that killed it, or 0 */
    int32_t exit_code; /* if `time` is set and `signal` is not */
    int32_t forwarded; /* a signal that rankfs-run had passed on to it from outside, or 0 */
    int32_t unused;
};
