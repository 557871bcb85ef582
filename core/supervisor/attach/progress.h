/*
 * Tells one long call from many in a row at the same line, which samples alone cannot.
 *
 * A rank that keeps waiting for a slower one is hardly ever found outside its call. But between two
 * calls a program changes its own frames or registers: a counter, a status, a buffer. And a thread
 * that sleeps on a futex, as in PyTorch's calls, is woken only when what it waited for has come.
 */
#pragma once

#include "inspect/inspect.h"

/* Zeroed, it has seen nothing. */
struct progress {
    bool is_seen;
    struct table calls;
    uint64_t sleeps; /* of the main thread, when it was last found on a futex; or 0 */
};

/* Takes note of each view that `inspection` makes from now on. */
void progress_watch(struct progress *progress, struct inspection *inspection);

/* `is_seen` stays as it is. */
void progress_free(struct progress *progress);
