/*
 * How the program's threads and the helper wake each other.
 *
 * The program wakes the helper when it needs it, and the helper wakes the program after each piece
 * of work. The program never waits without a limit, because the helper may be stuck in a
 * filesystem.
 */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* Sleeps while `*word` is `seen`, for at most `duration` unless that is negative. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t duration);
void futex_wake(_Atomic uint32_t *word);

void wakeup_helper(void);

/* For the helper: it notes the count before it looks for work, and sleeps only if that stands. */
uint32_t wakeup_count(void);
void wakeup_sleep(uint32_t count, int64_t duration);

/* Wakes the threads that are in patience_wait. */
void wakeup_program(void);

/* How much longer a thread of the program will wait for the helper. */
struct patience {
    int64_t left;
    uint32_t answers;
};

/* Call this before first testing what is waited for. */
struct patience patience_start(int64_t duration);

/* Waits a little for an answer. Returns false once the patience is used up. */
bool patience_wait(struct patience *patience);
