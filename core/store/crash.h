/*
 * A rank's crash file: why the rank failed. rankfs-run writes it while the rank is still there.
 *
 * Where the rank failed is in its stacks, which are taken just after.
 */
#pragma once

#include "store/rank_store.h"

#define CRASH_TEXT_LIMIT 1024 /* bytes, with the NUL */

/* These are stored. */
enum crash_cause {
    CRASH_SIGNAL = 1,
    CRASH_EXCEPTION,     /* uncaught, in C++ or Python; `text` is "ValueError: bad batch" */
    CRASH_ABORT_CALL,    /* the program asked its runtime to end the job, with `code` */
    CRASH_LIBRARY_ERROR, /* the runtime found an error fatal; `text` is its message */
    CRASH_OUT_OF_MEMORY, /* the kernel killed the rank, so there are no stacks */
    CRASH_EXIT,          /* it had no trace yet when it exited with the status `code` */
};

enum crash_flag {
    /*
     * The signal went on to a handler of the program's, which may recover from it. The file is
     * removed a few seconds later if the rank still lives, so it counts only for a dead rank.
     */
    CRASH_MAY_RECOVER = 1 << 0,
    CRASH_STACK_OVERFLOW = 1 << 1,
    CRASH_BEFORE_START = 1 << 2, /* the rank had no trace yet, so rankfs-run made an empty one */
};

/* A part, which grows as part.h says. */
struct crash {
    uint64_t checksum;
    int64_t time;   /* Unix nanoseconds on the rank's host */
    uint32_t cause; /* enum crash_cause */
    uint32_t flags; /* enum crash_flag */
    int32_t signal; /* or 0 */
    int32_t code;
    int32_t tid; /* of the thread that failed, or 0 */
    uint32_t unused;
    char text[CRASH_TEXT_LIMIT]; /* as the program gave it: escape it before showing it */
};

/* Whether the rank has failed even if it still lives, as it may while it waits in MPI_Finalize. */
static inline bool crash_is_fatal(const struct crash *crash)
{
    return crash->cause && !(crash->flags & CRASH_MAY_RECOVER);
}

/* Stores it in the place of any earlier one. `header` is that of the rank's state. */
int crash_write(struct rank_store *store, struct header header, struct crash crash);

/* On any error `crash` is zeros. */
int crash_read(struct rank_store *store, struct crash *crash);

void crash_remove(struct rank_store *store);
