#include "rank/tracker/tracker.h"

#include "rank/tracker/describe.h"
#include "rank/tracker/profile.h"
#include "rank/tracker/thread_list.h"

struct tracker_state state = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .memory_lock = PTHREAD_MUTEX_INITIALIZER,
};

#define LISTING_INTERVAL (100 * MILLISECOND)

/* A rank that has completed something this recently is in no hang, so its snapshot may be brief. */
#define BUSY_SPAN (100 * MILLISECOND)

/* A thread that holds a lock for longer has been preempted, or has died with it. */
#define LOCK_PATIENCE (10 * MILLISECOND)

/* All these are the helper's own. */
static uint64_t unannounced; /* how many changes it has found that did not move the version */
static uint64_t last_version;
static uint64_t listed_version, listed_ticks;
static uint64_t last_progress, progress_ticks;
static bool brief, awaits_stream;

static void list_threads(const struct tick_scale *scale)
{
    listed_version = state_version();
    listed_ticks = scale->ticks;
    unannounced += thread_list_update();
}

static bool any_thread_waits(const struct tick_scale *scale)
{
    bool waiting = false;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        bool polling = polling_is_current(thread, scale->ticks);
        const struct call *call = thread_innermost_call(thread);
        unannounced += polling != thread->polling;
        thread->polling = polling;
        waiting |= polling || (call && READ_ONCE(call->blocked));
    }
    return waiting;
}

static void choose_brevity(uint64_t progress, const struct tick_scale *scale)
{
    if (progress != last_progress)
        progress_ticks = scale->ticks;
    last_progress = progress;
    bool was_brief = brief;
    brief = READ_ONCE(channels_are_many) && READ_ONCE(state.phase) == SNAPSHOT_WORKING &&
            ticks_between(scale, progress_ticks, scale->ticks) < BUSY_SPAN;
    unannounced += brief != was_brief;
}

static struct activity look(const struct tick_scale *scale)
{
    polling_set_scale(scale);
    WRITE_ONCE(state.tick_rate, scale->rate);
    uint64_t version = state_version();
    bool awaited_stream = awaits_stream;
    awaits_stream = READ_ONCE(requests_queued) && streams_are_watched(scale);
    unannounced += awaits_stream != awaited_stream;
    struct activity activity = {
        .waiting = any_thread_waits(scale) || awaits_stream,
        .awaits_device = awaits_stream,
        .progress = READ_ONCE(state.progress),
        .untimed = READ_ONCE(state.untimed),
        .timed_afterwards = READ_ONCE(state.timed_afterwards),
    };
    enum other_threads others = READ_ONCE(state.other_threads);
    if (others == OTHERS_ALL && activity.waiting && version == last_version &&
        ticks_between(scale, listed_ticks, scale->ticks) >= LISTING_INTERVAL)
        list_threads(scale);
    last_version = version;
    choose_brevity(activity.progress, scale);
    profile_look(&activity, scale);
    activity.version =
        version + unannounced + (others == OTHERS_JOINED ? state.threads_changed : 0);
    return activity;
}

static bool lock_soon(pthread_mutex_t *mutex)
{
    struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + LOCK_PATIENCE);
    return !pthread_mutex_timedlock(mutex, &deadline);
}

static bool describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    if (READ_ONCE(state.other_threads) == OTHERS_ALL && listed_version != state_version())
        list_threads(scale);

    /* A busy rank would never hold still by itself. */
    bool whole = false;
    atomic_fetch_or(&state.reasons_to_lock, STATE_WATCHED);
    if (lock_soon(&state.lock)) {
        if (lock_soon(&state.memory_lock)) {
            whole = describe_state(snapshot, scale, brief);
            pthread_mutex_unlock(&state.memory_lock);
        }
        pthread_mutex_unlock(&state.lock);
    }
    atomic_fetch_and(&state.reasons_to_lock, ~(unsigned)STATE_WATCHED);
    return whole;
}

static void list_waiting(struct buffer *tids, const struct tick_scale *scale)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct call *call = thread_innermost_call(thread);
        if ((call && READ_ONCE(call->blocked)) ||
            (thread->polling && polling_spins(thread, scale->ticks)))
            buffer_append(tids, &(int){thread->tid}, sizeof(int));
    }
    thread_list_add_runtimes(tids);
}

const struct observer observer = {
    .look = look,
    .describe = describe,
    .list_waiting = list_waiting,
    .profile = profile_describe,
    .note_exit = exceptions_note_exit,
    .clear = profile_clear,
};

/* As what the trace was opened. The size is 0 until that has been tried. */
static int opened_rank, opened_size, open_error;

int tracker_open(int rank, int size)
{
    if (opened_size && rank == opened_rank && size == opened_size)
        return open_error;
    tracker_close();
    opened_rank = rank;
    opened_size = size;
    open_error = rankfs_runtime_open(rank, size, &observer);
    thread_show_to_sampler(own_thread);
    return open_error;
}

void tracker_close(void)
{
    if (opened_size && !open_error)
        rankfs_runtime_close();
    opened_size = 0;
}

void tracker_allow_threads(void)
{
    state.reasons_to_lock |= STATE_THREADED;
}

void tracker_set_version(const char *version)
{
    static char kept[64];
    if (state.runtime_version)
        return;
    memcpy(kept, version, strnlen(version, sizeof(kept) - 1));
    state.runtime_version = kept;
}

void tracker_set_phase(enum snapshot_phase phase)
{
    if (phase == SNAPSHOT_WORKING && !state.working_since)
        WRITE_ONCE(state.working_since, runtime_ticks());
    if (phase == SNAPSHOT_WORKING)
        WRITE_ONCE(state.working_until, 0);
    else if (state.phase == SNAPSHOT_WORKING)
        WRITE_ONCE(state.working_until, runtime_ticks());
    WRITE_ONCE(state.phase, phase);
}

/* With no lock: programs abort from signal handlers, which may have interrupted its holder. */
void tracker_fail(enum snapshot_phase phase, const struct call *call, int code, const char *message)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static struct tracker_failure failure;
    if (!atomic_flag_test_and_set(&taken)) {
        failure.phase = phase;
        failure.code = code;
        failure.time = time_now(CLOCK_REALTIME);
        if (call)
            failure.start = call->start;
        /* A signal handler may abort from inside a call that waits. */
        for (const struct call *each = call; each && !failure.blocked_ticks; each = each->outer)
            if (each->blocked)
                failure.blocked_ticks = ticks_since(each->start.ticks, runtime_ticks());
        if (message)
            memcpy(failure.message, message, strnlen(message, sizeof(failure.message) - 1));
        state.failure = &failure; /* pairs with the load in describe.c */
        atomic_fetch_add(&state.version, 2);
    }
    /* The launcher is about to kill this rank and its rankfs-run, so none would seal it. */
    rankfs_runtime_publish();
}
