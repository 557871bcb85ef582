/*
 * Counts the program's own spans and the time spent in them, type by type, for the profile.
 *
 * Each thread keeps its totals as it records, so they cover the events that the size cap or
 * record=recent has removed. A span inside another of its own type is counted, but adds no time.
 */
#pragma once

#include <stdatomic.h>

#include "rank/guest/runtime.h"
#include "rank/log/types.h"

/* Only its own thread changes it, so it needs no atomic additions. */
struct span_total {
    _Atomic uint64_t count;
    _Atomic uint64_t ticks; /* of the spans that have ended */
    _Atomic uint64_t since; /* when the outermost open span began */
    _Atomic uint64_t depth;
};

struct span_totals {
    struct span_total *by_number; /* see type_span_number */
    uint32_t size;
};

extern __thread struct span_totals spans_own __attribute__((tls_model("initial-exec")));

/* spans_begin for a type for which the thread has no total yet. */
void spans_begin_first(rankfs_type type, uint64_t ticks);

#define SPAN_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SPAN_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static ALWAYS_INLINE void spans_begin(rankfs_type type, uint64_t ticks)
{
    if (UNLIKELY(type_span_number(type) >= spans_own.size)) {
        spans_begin_first(type, ticks);
        return;
    }
    struct span_total *total = &spans_own.by_number[type_span_number(type)];
    uint64_t depth = SPAN_LOAD(total->depth);
    if (LIKELY(!depth))
        SPAN_STORE(total->since, ticks);
    SPAN_STORE(total->depth, depth + 1);
    SPAN_STORE(total->count, SPAN_LOAD(total->count) + 1);
}

static ALWAYS_INLINE void spans_end(rankfs_type type, uint64_t ticks)
{
    if (UNLIKELY(type_span_number(type) >= spans_own.size))
        return;
    struct span_total *total = &spans_own.by_number[type_span_number(type)];
    uint64_t depth = SPAN_LOAD(total->depth);
    if (UNLIKELY(!depth))
        return;
    /* Pairs with add_total: whoever sees the new sum sees that the span is no longer open. */
    SPAN_STORE(total->depth, depth - 1);
    if (LIKELY(depth == 1))
        SPAN_STORE(total->ticks, SPAN_LOAD(total->ticks) + ticks - SPAN_LOAD(total->since));
}

/* When events are turned off: ends the spans that are open, since their ends will not be seen. */
void spans_interrupt(uint64_t ticks);

/* A thread calls this before its first event after that, and before its first in a new trace. */
void spans_catch_up(void);

/* It adds a row to the profile for each type that has had a span. */
extern const struct observer spans_observer;

void spans_forget_after_fork(void);
