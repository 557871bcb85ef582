/*
 * How the program's threads and the helper thread share what the tracker knows.
 *
 * The program changes it between state_begin and state_end, and makes no call of the runtime in
 * between. That takes the lock only while there is a reason to, which a rank with one thread mostly
 * has not. So the helper may meet a change that began without it, and trusts what it read only if
 * `version` was even and did not move. What it reads must be safe to read in any state: it lives in
 * a pool, or is freed only under the memory lock.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "rank/callsite/sites.h"
#include "rank/guest/runtime.h"

struct call;

/* What differs between runtimes. Each module defines `runtime`; what it does not use may be 0. */
struct tracker_runtime {
    enum snapshot_runtime_kind kind;
    size_t thread_scratch, call_scratch; /* multiples of 8: see struct thread and struct call */

    /* Ends a call whose thread is ending: call_returned, call_stop and call_leave at least. */
    void (*cut_short)(struct call *call);

    /* Whether a handle stands for no request, or for any that ended at once. */
    bool (*handle_has_ended)(uint64_t handle);

    /* The call and the datatype that a snapshot gives for a buffered send. */
    const char *buffered_send, *byte;
};

extern const struct tracker_runtime runtime;

/* Who started an operation, and when. */
struct call_entry {
    const char *call;
    struct site *site;
    uint64_t ticks;
};

/* Why the job is ending. */
struct tracker_failure {
    enum snapshot_phase phase;
    int code;
    int64_t time;
    struct call_entry start;
    uint64_t blocked_ticks; /* of its thread, in the call that it was in */
    char message[1024];
};

/* Which threads that do not wait might yet release one that does. */
enum other_threads {
    OTHERS_NONE,
    OTHERS_JOINED, /* those that have made a call, or called thread_join */
    OTHERS_ALL,    /* all but the runtime's own: see thread_list.h */
};

/* ThreadSanitizer knows no fences. It checks the way with the lock, which needs none. */
#ifdef __SANITIZE_THREAD__
#define STATE_FENCE(order) atomic_signal_fence(order)
#else
#define STATE_FENCE(order) atomic_thread_fence(order)
#endif

enum reason_to_lock {
    STATE_THREADED = 1 << 0, /* several threads may call the runtime, or do although they may not */
    STATE_WATCHED = 1 << 1,  /* the helper is reading */
};

struct tracker_state {
    _Atomic uint64_t version;
    uint64_t progress; /* how many things have completed */
    _Atomic unsigned reasons_to_lock;
    bool locked;           /* by one of the program's threads */
    bool incomplete;       /* something was left out for want of room */
    bool untimed;          /* the rank has waited for a time that the runtime could not measure */
    bool timed_afterwards; /* it has learnt how long a wait took only when that was over */
    uint64_t tick_rate;    /* the helper's latest, as in struct tick_scale */
    uint64_t last_poll;    /* in ticks, while only a poll can end what is on a stream; else 0 */
    enum snapshot_phase phase;
    enum other_threads other_threads;
    int rank;
    uint64_t working_since, working_until; /* in ticks, or 0 */
    _Atomic uint64_t threads_changed;      /* how often a thread has joined or ended */
    const struct tracker_failure *_Atomic failure;
    const char *_Atomic runtime_version;
    pthread_mutex_t lock;
    pthread_mutex_t memory_lock; /* taken after `lock`; the helper holds it while it describes */
};

extern struct tracker_state state;

/* For looking things up. */
static ALWAYS_INLINE void state_lock(void)
{
    if (UNLIKELY(atomic_load_explicit(&state.reasons_to_lock, memory_order_relaxed))) {
        pthread_mutex_lock(&state.lock);
        state.locked = true;
    }
}

static ALWAYS_INLINE void state_unlock(void)
{
    if (UNLIKELY(state.locked)) {
        state.locked = false;
        pthread_mutex_unlock(&state.lock);
    }
}

static ALWAYS_INLINE uint64_t state_version(void)
{
    return atomic_load_explicit(&state.version, memory_order_acquire);
}

static ALWAYS_INLINE void state_advance(uint64_t steps)
{
    uint64_t version = atomic_load_explicit(&state.version, memory_order_relaxed);
    atomic_store_explicit(&state.version, version + steps, memory_order_release);
}

static ALWAYS_INLINE void state_begin(void)
{
    state_lock();
    state_advance(1);
    /* Pairs with the fence in describe.c: whoever sees a change also sees the version move. */
    STATE_FENCE(memory_order_release);
}

static ALWAYS_INLINE void state_end(void)
{
    state_advance(1);
    state_unlock();
}

/* Announces a change, made under state_lock, that leaves nothing half done. */
static ALWAYS_INLINE void state_touch(void)
{
    state_advance(2);
}

/* Not while what polls them is kept from running, as by a thread that holds the GIL. */
static inline bool streams_are_watched(const struct tick_scale *scale)
{
    uint64_t last = READ_ONCE(state.last_poll);
    return !last || ticks_between(scale, last, scale->ticks) < SECOND / 2;
}

/* Enough for an age, at the cost of a load. */
static ALWAYS_INLINE uint64_t ticks_at_last_look(void)
{
    return atomic_load_explicit(&rankfs_runtime_recent_ticks, memory_order_relaxed);
}

static ALWAYS_INLINE uint64_t ticks_since(uint64_t from, uint64_t now)
{
    return now > from ? now - from : 0;
}
