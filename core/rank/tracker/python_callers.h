/*
 * Finds the Python lines that led to a call, as through mpi4py.
 *
 * The calling thread has let go of the GIL, and taking it could hold the call up. But a thread's
 * own frames do not change while it is in C code, so they are read as they lie in memory.
 */
#pragma once

#include "rank/tracker/sites.h"

/*
 * `site` with the thread's Python frames as its callers, up to the first that is outside installed
 * packages. NULL if the thread is not running Python.
 */
struct site *python_callers_find(struct map *sites, struct site *site);
