#include "rank/tracker/stretches.h"

#include <stdlib.h>

#include "rank/tracker/state.h"

#define STRETCH_LIMIT (1 << 14) /* for one thread */

/*
 * A stretch this many times shorter than the one that began a step, as packing is, is part of it.
 */
#define MINOR_FACTOR 8

/* A wait is short if it is well under the usual one, or this many times shorter than the work. */
#define SHORT_WAIT_FACTOR 16

void stretches_init(struct stretches *stretches)
{
    map_init(&stretches->by_ends);
    stretches->newest = &stretches->rest;
}

static void clear_sums(struct step_sums *sums)
{
    WRITE_ONCE(sums->count, 0);
    WRITE_ONCE(sums->work, 0);
    WRITE_ONCE(sums->waited, 0);
}

void stretches_clear(struct stretches *stretches)
{
    WRITE_ONCE(stretches->from, NULL);
    stretches->opener = NULL;
    WRITE_ONCE(stretches->sampled, NULL);
    for (struct stretch *stretch = stretches->newest; stretch; stretch = stretch->next) {
        WRITE_ONCE(stretch->count, 0);
        WRITE_ONCE(stretch->ticks, 0);
        WRITE_ONCE(stretch->turns, 0);
        clear_sums(&stretch->short_waits);
        clear_sums(&stretch->long_waits);
    }
}

NEVER_INLINE struct stretch *stretch_find(struct stretches *stretches, struct total *from,
                                          struct total *to)
{
    uint64_t key = hash_mix((uintptr_t)from, (uintptr_t)to);
    struct stretch *stretch = (struct stretch *)map_find(&stretches->by_ends, key);
    if (LIKELY(stretch))
        return stretch;
    if (stretches->by_ends.count >= STRETCH_LIMIT || !(stretch = malloc(sizeof(*stretch))))
        return &stretches->rest;
    *stretch =
        (struct stretch){.entry.key = key, .from = from, .to = to, .next = stretches->newest};
    map_add(&stretches->by_ends, &stretch->entry);
    stretches->newest = stretch; /* pairs with the helper's load: it sees the struct filled */
    return stretch;
}

/* If two threads end a step at once, one goes unlogged, which spoils a few samples' outcomes. */
static void log_step(uint64_t end_ticks, enum step_outcome outcome)
{
    struct step_log *log = &rankfs_runtime_steps;
    struct tick_scale scale = {runtime_ticks(), time_now(CLOCK_MONOTONIC),
                               READ_ONCE(state.tick_rate)};
    struct logged_step step = {ticks_to_time(&scale, end_ticks), outcome};
    if (!scale.rate || atomic_exchange(&log->is_being_written, true))
        return;
    uint64_t count = atomic_load_explicit(&log->count, memory_order_relaxed);
    if (step.end > log->steps[(count - 1) % STEP_LOG_LENGTH].end) {
        log->steps[count % STEP_LOG_LENGTH] = step;
        /* Pairs with steps_read, which reads the count and then the steps below it. */
        atomic_store_explicit(&log->count, count + 1, memory_order_release);
    }
    atomic_store_explicit(&log->is_being_written, false, memory_order_release);
}

/* Reservoir sampling, with a hash in place of chance, so that all ranks keep the same turns. */
static void keep_turn(struct stretch *stretch, uint64_t turn, bool waited_long)
{
    uint64_t bit = turn <= SNAPSHOT_TURNS ? turn - 1 : hash_mix(0, turn) % turn;
    if (bit < SNAPSHOT_TURNS)
        WRITE_ONCE(stretch->turns,
                   (stretch->turns & ~(UINT64_C(1) << bit)) | (uint64_t)waited_long << bit);
}

/* How much its long waits exceed its short ones. Until any do, the most work decides. */
static uint64_t interest_of(const struct stretch *stretch)
{
    const struct step_sums *shorter = &stretch->short_waits, *longer = &stretch->long_waits;
    uint64_t least = shorter->count ? shorter->waited / shorter->count * longer->count : UINT64_MAX;
    uint64_t work = shorter->count + longer->count > 1 ? shorter->work + longer->work : 0;
    return ticks_since(least, longer->waited) + work / SHORT_WAIT_FACTOR;
}

/*
 * The step's own work has no say in its outcome. Otherwise the steps with short waits would be the
 * longer ones even where work and waiting have nothing to do with each other.
 */
static enum step_outcome end_step(struct stretches *stretches)
{
    struct stretch *opener = stretches->opener;
    struct step_sums *shorter = &opener->short_waits, *longer = &opener->long_waits;
    uint64_t work = ticks_worked(stretches->step_start, stretches->start);
    uint64_t waited = stretches->start.waited - stretches->step_start.waited;
    uint64_t before = shorter->count + longer->count;
    uint64_t usual_wait = (shorter->waited + longer->waited + waited) / (before + 1);
    uint64_t usual_work = before ? (shorter->work + longer->work) / before : work;
    bool is_long = waited >= MAX(usual_wait / 4 * 3, usual_work / SHORT_WAIT_FACTOR);

    struct step_sums *sums = is_long ? longer : shorter;
    ADD(sums->count, 1);
    ADD(sums->work, work);
    ADD(sums->waited, waited);
    keep_turn(opener, stretches->turn, is_long);
    if (!stretches->sampled || interest_of(opener) > interest_of(stretches->sampled))
        WRITE_ONCE(stretches->sampled, opener);
    return stretches->sampled != opener ? STEP_UNKNOWN : is_long ? STEP_LONG_WAIT : STEP_SHORT_WAIT;
}

static uint64_t mean_ticks(const struct stretch *stretch)
{
    return stretch->ticks / MAX(stretch->count, 1);
}

NEVER_INLINE void stretches_try_step(struct stretches *stretches, struct stretch *stretch)
{
    const struct stretch *opener = stretches->opener;
    bool repeats = stretch->last_step == stretches->step_number;
    stretch->last_step = stretches->step_number;
    if (opener && (stretches->start.waited == stretches->step_start.waited ||
                   (!repeats && mean_ticks(stretch) < mean_ticks(opener) / MINOR_FACTOR)))
        return;
    log_step(stretches->start.ticks, opener ? end_step(stretches) : STEP_UNKNOWN);
    stretches->opener = stretch;
    stretches->step_start = stretches->start;
    stretches->turn = stretch->count;
    stretch->last_step = ++stretches->step_number;
}
