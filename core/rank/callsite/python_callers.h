/*
 * Finds the Python lines that led to a call, as through mpi4py or PyTorch.
 *
 * The calling thread has let go of the GIL, and taking it could hold the call up. But a thread's
 * own frames do not change while it is in C code, so they are read as they lie in memory.
 */
#pragma once

#include "rank/callsite/sites.h"

/* The calling thread's PyThreadState, or NULL. */
const void *python_own_thread(void);

/*
 * `site`, which may be NULL, with the user's line and its callers as its callers. The result is
 * NULL if the thread has no line that is worth showing.
 *
 * `thread` may be NULL. If it is another thread's state, the caller must hold the GIL.
 */
struct site *python_callers_find(struct map *sites, struct site *site, const void *thread);
