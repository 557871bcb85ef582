#include "rank/tracker/polling.h"

#include "rank/tracker/state.h"

/*
 * This many polls after each of the helper's looks are followed in full, so a slow loop has all of
 * its polls timed. After them, one in about half of MOST_QUICK_POLLS is.
 */
#define POLLS_IN_FULL 128
#define MOST_QUICK_POLLS 256

/* Polls that are further apart can afford a system call, to ask whether the thread slept. */
#define SHORT_PAUSE (POLLING_GAP / 1000)
#define LONGEST_SLEEP (100 * POLLING_GAP)

/* One look can miss a tight loop, as each starts the count of its polls anew. */
#define SPIN_MEMORY (10 * POLLING_GAP)

/* Until the helper has looked, a tick is taken for a nanosecond. */
static _Atomic uint64_t gap_ticks = POLLING_GAP;
static uint64_t streak_count;

void polling_set_scale(const struct tick_scale *scale)
{
    uint64_t gap = ((uint64_t)POLLING_GAP << 32) / MAX(scale->rate, 1);
    atomic_store_explicit(&gap_ticks, gap, memory_order_relaxed);
}

static uint64_t polling_gap(void)
{
    return atomic_load_explicit(&gap_ticks, memory_order_relaxed);
}

static uint64_t since_last_poll(const struct thread *thread, uint64_t now)
{
    uint64_t seen = atomic_load_explicit(&thread->seen_polling, memory_order_relaxed);
    return ticks_since(MAX(PEEK(thread->streak.last.ticks), seen), now);
}

/* Sets `computes` from the processor time since the last such call. False if there was none. */
static NEVER_INLINE bool measure_work(struct streak *streak, uint64_t now)
{
    int64_t used = time_now(CLOCK_THREAD_CPUTIME_ID);
    bool known = streak->measured;
    if (known) {
        double passed = (double)(now - streak->measured) / (double)polling_gap() * POLLING_GAP;
        POKE(streak->computes, (double)(used - streak->processor_time) > passed / 4);
    }
    streak->measured = now;
    streak->processor_time = used;
    return known;
}

/*
 * Judges the pause between the streak's last poll and this one, and adds it to the call's time
 * unless the thread computed in it. Returns whether the streak has lasted.
 */
static bool end_pause(struct call *call, uint64_t now)
{
    struct thread *thread = call->thread;
    struct streak *streak = &thread->streak;
    uint64_t gap = polling_gap(), pause = ticks_since(streak->last.ticks, now);
    bool is_short = pause <= gap / (POLLING_GAP / SHORT_PAUSE) * (streak->spacing + 1);
    bool slept = !is_short && measure_work(streak, now) && !streak->computes;
    if (since_last_poll(thread, now) > gap) {
        if (!slept || pause > gap * (LONGEST_SLEEP / POLLING_GAP))
            return false;
        POKE(streak->patience, 2 * pause);
    }
    if (call->level && !call->outer && (is_short || !streak->computes)) {
        uint64_t waited = ticks_since(streak->counted_until, call->start.ticks);
        ADD(call->total->ticks, waited);
        ADD(thread->waited, waited);
    }
    return true;
}

static NEVER_INLINE void begin_streak(struct streak *streak)
{
    state_begin();
    /* The pause before it was no wait, even if it was too short for the helper to see. */
    ADD(state.progress, streak->number != 0);
    for (unsigned i = 0; i < streak->probe_count; i++)
        comm_release(streak->probes[i].comm);
    streak->probe_count = 0;
    streak->needs_any = streak->untracked = false;
    POKE(streak->patience, 0);
    POKE(streak->number, ++streak_count);
    state_end();
}

void polling_note(struct call *call, bool needs_any)
{
    struct streak *streak = &call->thread->streak;
    uint64_t look = ticks_at_last_look(), now = call->timed ? call->end : runtime_ticks();
    POKE(call->is_empty, true);
    POKE(streak->polls, streak->look == look ? streak->polls + 1 : 0);
    streak->look = look;
    if (!streak->number || !end_pause(call, now))
        begin_streak(streak);
    POKE(streak->counted_until, call->timed ? call->start.ticks : now);

    /* At random, so that every poll in a loop of several has its turn. */
    bool is_tight =
        streak->polls >= POLLS_IN_FULL && call->level < 2 && call->type->mode == CALL_POLLING;
    streak->quick_polls = is_tight ? (unsigned)(hash_mix(0, now) % MOST_QUICK_POLLS) : 0;
    streak->spacing = streak->quick_polls;
    POKE(streak->last.call, call->start.call);
    POKE(streak->last.site, call->start.site);
    POKE(streak->last.ticks, now);
    POKE(streak->last_total, call->total);
    POKE(streak->needs_any, streak->needs_any || needs_any);
}

NEVER_INLINE void polling_note_success(struct call *call)
{
    struct streak *streak = &call->thread->streak;
    if (!streak->number || !call->level)
        return;
    end_pause(call, call->end);
    POKE(streak->counted_until, call->start.ticks);
}

void polling_add_request(struct thread *thread, struct request *request)
{
    struct streak *streak = &thread->streak;
    if (request ? request->streak == streak->number : streak->untracked)
        return;
    if (request)
        request->streak = streak->number;
    else
        streak->untracked = true;
    state_touch();
}

void polling_add_probe(struct call *call, const struct operation *probe)
{
    struct streak *streak = &call->thread->streak;
    for (unsigned i = 0; i < streak->probe_count; i++) {
        const struct operation *known = &streak->probes[i];
        if (known->comm == probe->comm && known->peer == probe->peer && known->tag == probe->tag)
            return;
    }
    if (streak->probe_count == POLLED_PROBES) {
        polling_add_request(call->thread, NULL);
        return;
    }
    comm_hold(probe->comm);
    streak->probe_starts[streak->probe_count] = call->start;
    streak->probes[streak->probe_count++] = *probe;
    state_touch();
}

bool polling_is_current(struct thread *thread, uint64_t now)
{
    if (!PEEK(thread->streak.number))
        return false;
    const struct call *call = thread_innermost_call(thread);
    bool is_inside = call && (PEEK(call->type)->mode == CALL_POLLING || PEEK(call->is_empty));
    if (is_inside)
        atomic_store_explicit(&thread->seen_polling, now, memory_order_relaxed);
    if (is_inside || PEEK(thread->streak.polls) >= POLLS_IN_FULL)
        thread->seen_spinning = now;
    return since_last_poll(thread, now) <= polling_gap() + PEEK(thread->streak.patience);
}

bool polling_spins(const struct thread *thread, uint64_t now)
{
    return ticks_since(thread->seen_spinning, now) <= polling_gap() * (SPIN_MEMORY / POLLING_GAP);
}
