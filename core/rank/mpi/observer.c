#include "rank/mpi/observer.h"

#include "rank/mpi/census.h"
#include "rank/mpi/describe.h"
#include "rank/mpi/polling.h"

#define CENSUS_INTERVAL (100 * MILLISECOND)

/* A thread that holds a lock for longer has been preempted, or has died with it. */
#define LOCK_PATIENCE (10 * MILLISECOND)

/* All these are the helper's own. */
static uint64_t unannounced; /* how many changes it has found that did not move the version */
static uint64_t last_version;
static uint64_t census_version;
static uint64_t census_ticks;

static void take_census(const struct tick_scale *scale)
{
    census_version = state_version();
    census_ticks = scale->ticks;
    unannounced += census_take();
}

static struct activity look(const struct tick_scale *scale)
{
    uint64_t gap = ((uint64_t)POLLING_GAP << 32) / MAX(scale->rate, 1);
    atomic_store_explicit(&polling_gap_ticks, gap, memory_order_relaxed);

    uint64_t version = state_version();
    bool waiting = false;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        bool polling = polling_is_current(thread, scale->ticks);
        const struct call *call = thread_innermost_call(thread);
        unannounced += polling != thread->polling;
        thread->polling = polling;
        waiting |= polling || (call && PEEK(call->blocked));
    }
    if (PEEK(state.multiple) && waiting && version == last_version &&
        ticks_between(scale, census_ticks, scale->ticks) >= CENSUS_INTERVAL)
        take_census(scale);
    last_version = version;
    return (struct activity){waiting, PEEK(state.progress), version + unannounced};
}

static bool lock_soon(pthread_mutex_t *mutex)
{
    struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + LOCK_PATIENCE);
    return !pthread_mutex_timedlock(mutex, &deadline);
}

static bool describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    if (PEEK(state.multiple) && census_version != state_version())
        take_census(scale);

    /* A busy rank would never hold still by itself. */
    bool whole = false;
    atomic_fetch_or(&state.reasons_to_lock, STATE_WATCHED);
    if (lock_soon(&state.lock)) {
        if (lock_soon(&state.memory_lock)) {
            whole = describe_state(snapshot, scale);
            pthread_mutex_unlock(&state.memory_lock);
        }
        pthread_mutex_unlock(&state.lock);
    }
    atomic_fetch_and(&state.reasons_to_lock, ~(unsigned)STATE_WATCHED);
    return whole;
}

const struct observer observer = {.look = look, .describe = describe};
