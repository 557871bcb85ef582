/*
 * Finds who called the library, such as HDF5 or PETSc, that makes a call.
 *
 * Unwinding takes microseconds, so it is done once for each chain of callers, and notes where on
 * the stack each return address lay. After that a call reads those places: a return address says
 * which function the next frame is of, and so where the next return address is.
 */
#pragma once

#include "rank/callsite/sites.h"

/* One thread's own. */
struct callers {
    struct map sites;
    uintptr_t stack_low, stack_high; /* both 0 until they are needed */
};

/*
 * The site of a call that returns to `address`, with its callers up to the first that is in the
 * program's own file, or else with the lines of Python that made it. `frame` is that of the
 * wrapper. Returns NULL if there is no room.
 */
struct site *callers_find(struct callers *callers, const void *address, const void *frame);
