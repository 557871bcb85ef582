/* Where a rank that has no trace stayed while rankfs-run --attach watched it. */
#pragma once

#include "diagnosis/model/group.h"
#include "store/sample_rows.h"

enum stay_kind {
    STAY_UNSEEN,    /* too few samples have a stack */
    STAY_ENDED,     /* before the watch did */
    STAY_MOVING,    /* it was seen both in a call and outside it, or in several */
    STAY_IN_CALL,   /* one call, at one site */
    STAY_POLLING,   /* it does little but repeat a test, and perhaps sleep in between */
    STAY_ON_DEVICE, /* it waits for its GPU, which may wait for other ranks or not */
    STAY_OUTSIDE,   /* or it is stopped, wherever that is */
};

struct job_stay {
    enum stay_kind kind;

    /* Where it was most often. The site is NULL only for the first two kinds. */
    const struct job_site *site;
    enum sample_state state;
    const char *doing; /* the call for SAMPLE_IN_CALL, the system call, or "" */
    bool is_steady;    /* it was hardly anywhere else */

    const char *call; /* for STAY_POLLING: the one that it repeats */
};

static inline bool stay_is_waiting(const struct job_stay *stay)
{
    return stay->kind == STAY_IN_CALL || stay->kind == STAY_POLLING;
}
