/*
 * How the program's threads and the helper wake each other.
 *
 * The program rings the bell when it needs the helper, and the helper answers after each piece of
 * work. The program never waits without a limit, because the helper may be stuck in a filesystem.
 */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* Sleeps while `*word` is `seen`, for at most `duration` unless that is negative. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t duration);
void futex_wake(_Atomic uint32_t *word);

void bell_ring(void);

/* For the helper: it notes the count before it looks for work, and sleeps only if that stands. */
uint32_t bell_count(void);
void bell_sleep(uint32_t count, int64_t duration);
void bell_answer(void);

struct patience {
    int64_t left;
    uint32_t answers;
};

/* Call this before first testing what is waited for. */
struct patience patience_start(int64_t duration);

/* Waits a little for an answer. Returns false once the patience is used up. */
bool patience_wait(struct patience *patience);
