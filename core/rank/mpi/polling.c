#include "rank/mpi/polling.h"

/*
 * This many polls after each of the helper's looks are followed in full, so a slow loop has all of
 * its polls timed. After them, one in about half of MOST_GLANCES is.
 */
#define POLLS_IN_FULL 128
#define MOST_GLANCES 256

_Atomic uint64_t polling_gap_ticks = UINT64_MAX;

static uint64_t streak_count;

static bool within_gap(const struct thread *thread, uint64_t now)
{
    uint64_t seen = atomic_load_explicit(&thread->seen_polling, memory_order_relaxed);
    uint64_t last = MAX(PEEK(thread->streak.last.ticks), seen);
    return now < last ||
           now - last <= atomic_load_explicit(&polling_gap_ticks, memory_order_relaxed);
}

static NEVER_INLINE void begin_streak(struct streak *streak)
{
    state_begin();
    /* The pause before it was no wait, even if it was too short for the helper to see. */
    state.progress += streak->number != 0;
    for (unsigned i = 0; i < streak->probe_count; i++)
        comm_release(streak->probes[i].comm);
    streak->probe_count = 0;
    streak->needs_any = streak->untracked = false;
    streak->number = ++streak_count;
    state_end();
}

void polling_note(struct call *call, bool needs_any)
{
    struct streak *streak = &call->thread->streak;
    streak->polls = streak->epoch == call->start.ticks ? streak->polls + 1 : 0;
    streak->epoch = call->start.ticks;
    uint64_t now = runtime_ticks();
    if (!streak->number || !within_gap(call->thread, now))
        begin_streak(streak);
    /* At random, so that every poll in a loop of several has its turn. */
    bool is_tight = streak->polls >= POLLS_IN_FULL && !call->detailed;
    streak->glances = is_tight ? (unsigned)(hash_mix(0, now) % MOST_GLANCES) : 0;
    streak->last = (struct start){call->start.call, call->start.site, now};
    streak->needs_any |= needs_any;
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

void polling_add_probe(struct call *call, struct comm *comm, int peer, int tag)
{
    struct streak *streak = &call->thread->streak;
    for (unsigned i = 0; i < streak->probe_count; i++) {
        const struct operation *probe = &streak->probes[i];
        if (probe->comm == comm && probe->peer == peer && probe->tag == tag)
            return;
    }
    if (streak->probe_count == POLLED_PROBES) {
        polling_add_request(call->thread, NULL);
        return;
    }
    comm_hold(comm);
    streak->probe_starts[streak->probe_count] = call->start;
    streak->probes[streak->probe_count++] =
        (struct operation){.kind = SNAPSHOT_PROBE, .comm = comm, .peer = peer, .tag = tag};
    state_touch();
}

bool polling_is_current(struct thread *thread, uint64_t now)
{
    if (!PEEK(thread->streak.number))
        return false;
    const struct call *call = thread_innermost_call(thread);
    if (call && PEEK(call->type)->mode == CALL_POLLING)
        atomic_store_explicit(&thread->seen_polling, now, memory_order_relaxed);
    return within_gap(thread, now);
}
