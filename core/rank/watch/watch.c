#include "rank/watch/watch.h"

#include <pthread.h>
#include <sched.h>

#include "rank/watch/notices.h"
#include "rank/watch/runtimes.h"

#define LOOK_INTERVAL (10 * MILLISECOND)

#define NEWS_INTERVAL (50 * MILLISECOND)
#define SHARED_NEWS_INTERVAL (500 * MILLISECOND)

/* Snapshots take at most one part in this many of a busy rank's time, and of a waiting one's. */
#define BUSY_SHARE 500
#define WAITING_SHARE 20

/* By this long after one rank has read a line of the control file, all have. */
#define CONTROL_DELAY SECOND
#define SHARED_CONTROL_DELAY (4 * SECOND)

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

/* Returns -EAGAIN if the rank kept changing what the snapshot describes. */
static int take_snapshot(struct watch *watch, const struct tick_scale *scale, int tries,
                         bool with_profile, struct buffer *out)
{
    int64_t start = time_now(CLOCK_THREAD_CPUTIME_ID);
    int error = -EAGAIN;
    while (error == -EAGAIN && tries--) {
        struct snapshot snapshot = {.limit = watch->snapshot_limit};
        pthread_mutex_lock(&describing);
        bool whole = runtimes_describe(&snapshot, scale);
        if (whole && with_profile)
            runtimes_add_profile(&snapshot, scale);
        pthread_mutex_unlock(&describing);
        if (whole)
            error = snapshot_encode(&snapshot, out);
        else
            sched_yield();
        snapshot_free(&snapshot);
    }
    watch->snapshot_cost = time_now(CLOCK_THREAD_CPUTIME_ID) - start;
    return !error && out->size > SNAPSHOT_SIZE_LIMIT ? -EFBIG : error;
}

/* A limit of 0 is never reached. */
static bool has_reached(int64_t duration, int64_t limit)
{
    return limit > 0 && duration >= limit;
}

static int64_t progress_timeout(const struct watch *watch)
{
    return heartbeat_timeout(&watch->trace->state.heartbeat);
}

static bool is_stalled(const struct watch *watch)
{
    return has_reached(watch->progress.waited, progress_timeout(watch));
}

static void dump(struct watch *watch, const struct tick_scale *scale, bool for_stall)
{
    struct dump_header header = {
        .time = scale->time, .waited = watch->progress.waited, .requested = !for_stall};
    struct buffer snapshot = {0};
    watch->wants_events = true;
    int error = take_snapshot(watch, scale, INSISTENT_TRIES, false, &snapshot);
    if (!error)
        error = dumps_append(&watch->dumps, &watch->trace->store, watch->trace->state.header,
                             &header, &snapshot);
    buffer_free(&snapshot);
    /* Anything but a snapshot past the limit is worth trying again. */
    if (!error || error == -EFBIG) {
        watch->stall_dumped |= for_stall;
        watch->dump_requested = false;
        notices_ask_for_stacks(watch->channel, for_stall ? NOTICE_STALL : NOTICE_DUMP, header.time,
                               watch->last_look);
    }
    if (error && error != -EAGAIN) {
        watch->dump_retry_at = watch->last_look + DUMP_RETRY_DELAY;
        trace_warn(error);
    }
}

/*
 * A rank that makes no call may still move through its own code. So its stacks are taken again
 * each time that the pause has doubled, and when the rank stops using the processor.
 */
static void ask_for_stacks_without_call(struct watch *watch)
{
    const struct progress *progress = &watch->progress;
    bool idle = has_reached(progress->since_processor, progress_timeout(watch));
    if (!has_reached(progress->since_call, progress_timeout(watch))) {
        watch->stacks_since_call = 0;
        watch->stacks_idle = false;
    } else if (progress->since_call >= 2 * watch->stacks_since_call ||
               (idle && !watch->stacks_idle)) {
        /* One that has been idle for as long as it has made no call is soon seen to be so. */
        watch->stacks_idle = idle || 2 * progress->since_processor >= progress->since_call;
        watch->stacks_since_call = progress->since_call;
        watch->wants_events = true;
        notices_ask_for_stacks(watch->channel, NOTICE_NO_CALL, 0, watch->last_look);
    }
}

static void tell_if_overdue(struct watch *watch)
{
    struct settings settings = heartbeat_settings(&watch->trace->state.heartbeat);
    struct overdue_limits limits = {settings_idle_limit(&settings), settings_busy_limit(&settings),
                                    progress_timeout(watch)};
    bool is_overdue = has_reached(watch->progress.since_progress, limits.idle) ||
                      is_stalled(watch) ||
                      has_reached(watch->progress.since_processor, limits.timeout);
    if (is_overdue && watch->last_look - watch->overdue_told_at >= OVERDUE_INTERVAL) {
        watch->overdue_told_at = watch->last_look;
        notices_say_overdue(watch->channel, limits);
    }
}

void watch_look(struct watch *watch, const struct tick_scale *scale, int64_t now)
{
    struct progress *progress = &watch->progress;
    int64_t gap = now - watch->last_look;
    if (gap < LOOK_INTERVAL)
        return;
    watch->last_look = now;
    if (watch->ended) {
        progress_prolong(progress, gap);
        return;
    }
    progress_update(progress, scale, watch->events, gap, progress_timeout(watch));
    watch->stall_dumped &= progress->waited > 0;

    bool new_stall = is_stalled(watch) && !watch->stall_dumped;
    if ((new_stall || watch->dump_requested) && now >= watch->dump_retry_at)
        dump(watch, scale, new_stall);
    ask_for_stacks_without_call(watch);
    tell_if_overdue(watch);
}

void watch_end(struct watch *watch)
{
    if (!watch->ended)
        notices_say_ended(watch->channel,
                          watch->trace->shared ? SHARED_CONTROL_DELAY : CONTROL_DELAY);
    watch->ended = true;
}

static bool snapshot_is_current(const struct watch *watch)
{
    return watch->has_published && watch->published_version == watch->progress.last.version;
}

static bool can_afford_snapshot(const struct watch *watch, int64_t now)
{
    int share = watch->progress.waited_unchanged ? WAITING_SHARE : BUSY_SHARE;
    return now - watch->published_at >= watch->snapshot_cost * share;
}

/* Whether a duration is on the other side of its limit than the heartbeat says. */
static bool has_crossed_a_limit(const struct watch *watch)
{
    const struct heartbeat *told = &watch->trace->state.heartbeat;
    const struct progress *progress = &watch->progress;
    int64_t timeout = heartbeat_timeout(told), limit = heartbeat_abort_limit(told);
    return told->stalled != is_stalled(watch) ||
           has_reached(told->since_call, timeout) != has_reached(progress->since_call, timeout) ||
           has_reached(told->since_processor, timeout) !=
               has_reached(progress->since_processor, timeout) ||
           has_reached(told->since_progress, limit) !=
               has_reached(progress->since_progress, limit) ||
           has_reached(told->since_computing, limit) !=
               has_reached(progress->since_computing, limit);
}

bool watch_has_news(const struct watch *watch, int64_t now)
{
    const struct heartbeat *heartbeat = &watch->trace->state.heartbeat;
    int64_t waited = watch->progress.waited_unchanged;
    if (watch->ended)
        return false;
    if (has_crossed_a_limit(watch))
        return true;
    if (now - heartbeat->uptime < (watch->trace->shared ? SHARED_NEWS_INTERVAL : NEWS_INTERVAL))
        return false;
    if (heartbeat->waited)
        /* The last case keeps what a kill leaves behind within half of the true wait. */
        return !waited || !snapshot_is_current(watch) || waited >= 2 * heartbeat->waited;
    return waited && can_afford_snapshot(watch, now);
}

static void publish_snapshot(struct watch *watch, const struct tick_scale *scale, int64_t now,
                             bool insist)
{
    struct activity activity = runtimes_look(scale);
    bool changed = !watch->has_published || activity.version != watch->published_version ||
                   activity.totals != watch->published_totals;
    if (!changed || !(insist || can_afford_snapshot(watch, now)))
        return;
    struct buffer snapshot = {0};
    if (!take_snapshot(watch, scale, insist ? INSISTENT_TRIES : DESCRIBE_TRIES, true, &snapshot)) {
        trace_set_snapshot(watch->trace, &snapshot);
        watch->has_published = true;
        watch->published_version = activity.version;
        watch->published_totals = activity.totals;
    }
    watch->published_at = now;
    buffer_free(&snapshot);
}

void watch_publish(struct watch *watch, const struct tick_scale *scale, int64_t now, bool insist)
{
    struct heartbeat *heartbeat = &watch->trace->state.heartbeat;
    const struct progress *progress = &watch->progress;
    if (!watch->ended)
        publish_snapshot(watch, scale, now, insist);

    /* The snapshot describes the wait only if nothing changed while it was taken. */
    bool describes_wait = snapshot_is_current(watch) &&
                          (watch->ended || runtimes_look(scale).version == progress->last.version);
    heartbeat->waited = describes_wait ? progress->waited_unchanged : 0;
    heartbeat->stalled = is_stalled(watch);
    heartbeat->since_progress = progress->since_progress;
    heartbeat->since_call = progress->since_call;
    heartbeat->since_processor = progress->since_processor;
    heartbeat->since_computing = progress->since_computing;
}
