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
static uint64_t poll_loop_count;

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
    return ticks_since(MAX(READ_ONCE(thread->poll_loop.last.ticks), seen), now);
}

/* Sets `computes` from the processor time since the last such call. False if there was none. */
static NEVER_INLINE bool measure_work(struct poll_loop *loop, uint64_t now)
{
    int64_t used = time_now(CLOCK_THREAD_CPUTIME_ID);
    bool known = loop->measured;
    if (known) {
        double passed = (double)(now - loop->measured) / (double)polling_gap() * POLLING_GAP;
        WRITE_ONCE(loop->computes, (double)(used - loop->processor_time) > passed / 4);
    }
    loop->measured = now;
    loop->processor_time = used;
    return known;
}

/*
 * Judges the pause between the loop's last poll and this one, and adds it to the call's time
 * unless the thread computed in it. Returns whether the loop has lasted.
 */
static bool end_pause(struct call *call, uint64_t now)
{
    struct thread *thread = call->thread;
    struct poll_loop *loop = &thread->poll_loop;
    uint64_t gap = polling_gap(), pause = ticks_since(loop->last.ticks, now);
    bool is_short = pause <= gap / (POLLING_GAP / SHORT_PAUSE) * (loop->spacing + 1);
    bool slept = !is_short && measure_work(loop, now) && !loop->computes;
    if (since_last_poll(thread, now) > gap) {
        if (!slept || pause > gap * (LONGEST_SLEEP / POLLING_GAP))
            return false;
        WRITE_ONCE(loop->patience, 2 * pause);
    }
    if (call->level && !call->outer && (is_short || !loop->computes)) {
        uint64_t waited = ticks_since(loop->counted_until, call->start.ticks);
        ADD(call->total->ticks, waited);
        ADD(thread->waited, waited);
    }
    return true;
}

static NEVER_INLINE void begin_poll_loop(struct poll_loop *loop)
{
    state_begin();
    /* The pause before it was no wait, even if it was too short for the helper to see. */
    ADD(state.progress, loop->number != 0);
    for (unsigned i = 0; i < loop->probe_count; i++)
        comm_release(loop->probes[i].comm);
    loop->probe_count = 0;
    loop->needs_any = loop->untracked = false;
    WRITE_ONCE(loop->patience, 0);
    WRITE_ONCE(loop->number, ++poll_loop_count);
    state_end();
}

void polling_note(struct call *call, bool needs_any)
{
    struct poll_loop *loop = &call->thread->poll_loop;
    uint64_t look = ticks_at_last_look(), now = call->timed ? call->end : runtime_ticks();
    WRITE_ONCE(call->is_empty, true);
    WRITE_ONCE(loop->polls, loop->look == look ? loop->polls + 1 : 0);
    loop->look = look;
    if (!loop->number || !end_pause(call, now))
        begin_poll_loop(loop);
    WRITE_ONCE(loop->counted_until, call->timed ? call->start.ticks : now);

    /* At random, so that every poll in a loop of several has its turn. */
    bool is_tight =
        loop->polls >= POLLS_IN_FULL && call->level < 2 && call->type->mode == CALL_POLLING;
    loop->quick_polls = is_tight ? (unsigned)(hash_mix(0, now) % MOST_QUICK_POLLS) : 0;
    loop->spacing = loop->quick_polls;
    WRITE_ONCE(loop->last.call, call->start.call);
    WRITE_ONCE(loop->last.site, call->start.site);
    WRITE_ONCE(loop->last.ticks, now);
    WRITE_ONCE(loop->last_total, call->total);
    WRITE_ONCE(loop->needs_any, loop->needs_any || needs_any);
}

NEVER_INLINE void polling_note_success(struct call *call)
{
    struct poll_loop *loop = &call->thread->poll_loop;
    if (!loop->number || !call->level)
        return;
    end_pause(call, call->end);
    WRITE_ONCE(loop->counted_until, call->start.ticks);
}

void polling_add_request(struct thread *thread, struct request *request)
{
    struct poll_loop *loop = &thread->poll_loop;
    if (request ? request->poll_loop == loop->number : loop->untracked)
        return;
    if (request)
        request->poll_loop = loop->number;
    else
        loop->untracked = true;
    state_touch();
}

void polling_add_probe(struct call *call, const struct operation *probe)
{
    struct poll_loop *loop = &call->thread->poll_loop;
    for (unsigned i = 0; i < loop->probe_count; i++) {
        const struct operation *known = &loop->probes[i];
        if (known->comm == probe->comm && known->peer == probe->peer && known->tag == probe->tag)
            return;
    }
    if (loop->probe_count == POLLED_PROBES) {
        polling_add_request(call->thread, NULL);
        return;
    }
    comm_hold(probe->comm);
    loop->probe_starts[loop->probe_count] = call->start;
    loop->probes[loop->probe_count++] = *probe;
    state_touch();
}

bool polling_is_current(struct thread *thread, uint64_t now)
{
    if (!READ_ONCE(thread->poll_loop.number))
        return false;
    const struct call *call = thread_innermost_call(thread);
    bool is_inside =
        call && (READ_ONCE(call->type)->mode == CALL_POLLING || READ_ONCE(call->is_empty));
    if (is_inside)
        atomic_store_explicit(&thread->seen_polling, now, memory_order_relaxed);
    if (is_inside || READ_ONCE(thread->poll_loop.polls) >= POLLS_IN_FULL)
        thread->seen_spinning = now;
    return since_last_poll(thread, now) <= polling_gap() + READ_ONCE(thread->poll_loop.patience);
}

bool polling_spins(const struct thread *thread, uint64_t now)
{
    return ticks_since(thread->seen_spinning, now) <= polling_gap() * (SPIN_MEMORY / POLLING_GAP);
}
