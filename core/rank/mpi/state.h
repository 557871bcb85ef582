/*
 * How the program's threads and the helper thread share what the interposer knows.
 *
 * The program changes it between state_begin and state_end, and makes no MPI call in between. That
 * takes the lock only while there is a reason to, which a rank with one thread mostly has not. So
 * the helper may meet a change that began without it, and trusts what it read only if `version` was
 * even and did not move. What it reads must be safe to read in any state: it lives in a pool, or is
 * freed only under the memory lock.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/snapshot.h"

enum reason_to_lock {
    STATE_THREADED = 1 << 0, /* several threads may call MPI, or do although they may not */
    STATE_WATCHED = 1 << 1,  /* the helper is reading */
};

struct state {
    _Atomic uint64_t version;
    uint64_t progress; /* how many things have completed */
    _Atomic unsigned reasons_to_lock;
    bool locked;     /* by one of the program's threads */
    bool multiple;   /* the program has MPI_THREAD_MULTIPLE */
    bool incomplete; /* something was left out for want of room */
    enum snapshot_phase phase;
    int rank;
    pthread_mutex_t lock;
    pthread_mutex_t memory_lock; /* taken after `lock`; the helper holds it while it describes */
};

extern struct state state;

/* Whether MPI may be asked about MPI_COMM_WORLD and datatypes. */
static inline bool state_has_world(void)
{
    return state.phase == SNAPSHOT_WORKING || state.phase == SNAPSHOT_FINALIZING;
}

/* For looking things up. */
static inline void state_lock(void)
{
    if (UNLIKELY(atomic_load_explicit(&state.reasons_to_lock, memory_order_relaxed))) {
        pthread_mutex_lock(&state.lock);
        state.locked = true;
    }
}

static inline void state_unlock(void)
{
    if (UNLIKELY(state.locked)) {
        state.locked = false;
        pthread_mutex_unlock(&state.lock);
    }
}

static inline uint64_t state_version(void)
{
    return atomic_load_explicit(&state.version, memory_order_acquire);
}

static inline void state_advance(uint64_t steps)
{
    uint64_t version = atomic_load_explicit(&state.version, memory_order_relaxed);
    atomic_store_explicit(&state.version, version + steps, memory_order_release);
}

static inline void state_begin(void)
{
    state_lock();
    state_advance(1);
    /* Pairs with the fence in describe.c: whoever sees a change also sees the version move. */
    atomic_thread_fence(memory_order_release);
}

static inline void state_end(void)
{
    state_advance(1);
    state_unlock();
}

/* Announces a change, made under state_lock, that leaves nothing half done. */
static inline void state_touch(void)
{
    state_advance(2);
}

/* Reads, once, a word that another thread may be writing. */
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
