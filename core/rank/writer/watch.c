#include "rank/writer/watch.h"

#include <pthread.h>
#include <sched.h>

#include "rank/writer/requests.h"

#define LOOK_INTERVAL (10 * MILLISECOND)

/* A longer gap between looks means that the whole process was stopped, which is no stall. */
#define LONGEST_GAP SECOND

#define NEWS_INTERVAL (50 * MILLISECOND)
#define SHARED_NEWS_INTERVAL (500 * MILLISECOND)

/* Snapshots take at most one part in this many of a busy rank's time, and of a waiting one's. */
#define BUSY_SHARE 500
#define WAITING_SHARE 20

#define DESCRIBE_TRIES 4
#define INSISTENT_TRIES 64
#define DUMP_RETRY_DELAY SECOND

static pthread_mutex_t describing = PTHREAD_MUTEX_INITIALIZER;

void watch_pause(void)
{
    pthread_mutex_lock(&describing);
}

void watch_resume(void)
{
    pthread_mutex_unlock(&describing);
}

static struct activity look_at_all(const struct watch *watch, const struct tick_scale *scale)
{
    struct activity all = requests_observer.look(scale);
    if (watch->runtime) {
        struct activity runtime = watch->runtime->look(scale);
        all.waiting |= runtime.waiting;
        all.progress += runtime.progress;
        all.version += runtime.version;
    }
    return all;
}

/* Returns -EAGAIN if the rank would not hold still for it. */
static int take_snapshot(struct watch *watch, const struct tick_scale *scale, int tries,
                         struct buffer *out)
{
    int64_t start = time_now(CLOCK_THREAD_CPUTIME_ID);
    int error = -EAGAIN;
    while (error == -EAGAIN && tries--) {
        struct snapshot snapshot = {0};
        pthread_mutex_lock(&describing);
        bool whole = (!watch->runtime || watch->runtime->describe(&snapshot, scale)) &&
                     requests_observer.describe(&snapshot, scale);
        pthread_mutex_unlock(&describing);
        if (whole)
            error = snapshot_encode(&snapshot, out);
        else
            sched_yield();
        snapshot_free(&snapshot);
    }
    watch->cost = time_now(CLOCK_THREAD_CPUTIME_ID) - start;
    return !error && out->size > SNAPSHOT_SIZE_LIMIT ? -EFBIG : error;
}

static bool is_stalled(const struct watch *watch)
{
    int64_t timeout = watch->trace->state.heartbeat.progress_timeout;
    return timeout > 0 && watch->waited >= timeout;
}

static void dump(struct watch *watch, const struct tick_scale *scale, bool for_stall)
{
    struct dump_header header = {
        .time = scale->time, .waited = watch->waited, .requested = !for_stall};
    struct buffer snapshot = {0};
    int error = take_snapshot(watch, scale, INSISTENT_TRIES, &snapshot);
    if (!error)
        error = dump_file_append(&watch->dumps, watch->trace, &header, &snapshot);
    buffer_free(&snapshot);
    /* Anything but a snapshot past the limit is worth trying again. */
    if (!error || error == -EFBIG) {
        watch->dumped |= for_stall;
        watch->dump_requested = false;
    }
    if (error && error != -EAGAIN) {
        watch->retry_at = watch->last_look + DUMP_RETRY_DELAY;
        trace_warn(error);
    }
}

void watch_look(struct watch *watch, const struct tick_scale *scale, int64_t now)
{
    if (now - watch->last_look < LOOK_INTERVAL)
        return;
    struct activity activity = look_at_all(watch, scale);
    int64_t gap = MIN(now - watch->last_look, LONGEST_GAP);
    bool stuck =
        activity.waiting && watch->last.waiting && activity.progress == watch->last.progress;
    watch->waited = stuck ? watch->waited + gap : 0;
    watch->still = stuck && activity.version == watch->last.version ? watch->still + gap : 0;
    watch->dumped &= stuck;
    watch->last = activity;
    watch->last_look = now;

    bool new_stall = is_stalled(watch) && !watch->dumped;
    if ((new_stall || watch->dump_requested) && now >= watch->retry_at)
        dump(watch, scale, new_stall);
}

static bool snapshot_is_current(const struct watch *watch)
{
    return watch->has_published && watch->published_version == watch->last.version;
}

static bool can_afford_snapshot(const struct watch *watch, int64_t now)
{
    return now - watch->published_at >= watch->cost * (watch->still ? WAITING_SHARE : BUSY_SHARE);
}

bool watch_has_news(const struct watch *watch, int64_t now)
{
    const struct heartbeat *heartbeat = &watch->trace->state.heartbeat;
    if (heartbeat->stalled != is_stalled(watch))
        return true;
    if (now - heartbeat->uptime < (watch->trace->shared ? SHARED_NEWS_INTERVAL : NEWS_INTERVAL))
        return false;
    if (heartbeat->waited)
        /* The last case keeps what a kill leaves behind within half of the true wait. */
        return !watch->still || !snapshot_is_current(watch) ||
               watch->still >= 2 * heartbeat->waited;
    return watch->still && can_afford_snapshot(watch, now);
}

void watch_publish(struct watch *watch, const struct tick_scale *scale, int64_t now, bool insist)
{
    struct trace *trace = watch->trace;
    uint64_t version = look_at_all(watch, scale).version;
    bool changed = !watch->has_published || version != watch->published_version;
    if (changed && (insist || can_afford_snapshot(watch, now))) {
        struct buffer snapshot = {0};
        if (!take_snapshot(watch, scale, insist ? INSISTENT_TRIES : DESCRIBE_TRIES, &snapshot) &&
            !state_write_snapshot(trace->fd, &trace->state, &snapshot)) {
            watch->has_published = true;
            watch->published_version = version;
        }
        watch->published_at = now;
        buffer_free(&snapshot);
    }

    /* The snapshot is the one that held still only if nothing moved while it was taken. */
    bool held =
        snapshot_is_current(watch) && look_at_all(watch, scale).version == watch->last.version;
    trace->state.heartbeat.waited = held ? watch->still : 0;
    trace->state.heartbeat.stalled = is_stalled(watch);
}
