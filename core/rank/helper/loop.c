#include "rank/helper/loop.h"

#include <unistd.h>

#include "rank/api/recorder.h"
#include "rank/guest/wakeup.h"
#include "rank/log/rings.h"
#include "rank/watch/lifetime.h"
#include "rank/watch/notices.h"
#include "rank/watch/runtimes.h"

#define BUSY_SLEEP (20 * MILLISECOND)
#define SHARED_BUSY_SLEEP (60 * MILLISECOND)
#define IDLE_SLEEP (80 * MILLISECOND)
#define CONTROL_INTERVAL (700 * MILLISECOND)

/* The longer intervals are for what a network filesystem has to serve. */
#define BEAT_INTERVAL SECOND
#define SHARED_BEAT_INTERVAL (2 * SECOND)
#define CHECK_INTERVAL SECOND
#define SHARED_CHECK_INTERVAL (5 * SECOND)
#define WRITES_PER_CHECK 8

/* How long writes may fail before threads stop waiting for room, and how often closing tries. */
#define FAILURE_PATIENCE (500 * MILLISECOND)
#define CLOSING_TRIES 10

static void serve(struct ticket_queue *queue, uint64_t ticket, int error)
{
    if (ticket > queue->served) {
        queue->error = error;
        queue->served = ticket;
    }
}

/* Returns whether the control file had anything new. */
static bool take_settings(struct helper_loop *loop, bool *dump)
{
    struct trace *trace = &loop->trace;
    struct heartbeat *heartbeat = &trace->state.heartbeat;
    uint64_t before = heartbeat->control_offset;
    if (!relay_found_no_change(&loop->relay, trace) && trace_control_size(trace) != (int64_t)before)
        settings_read(&loop->controlled, trace->run, FILE_CONTROL, &heartbeat->control_offset,
                      loop->launch->rank, dump);
    loop->control_at = loop->clock.uptime;

    struct settings settings = loop->controlled;
    settings_inherit(&settings, loop->launch->settings);
    settings_inherit(&settings, manifest_kept_settings(&trace->manifest));
    settings_inherit(&settings, SETTINGS_DEFAULT);
    heartbeat_set_settings(heartbeat, settings);
    return heartbeat->control_offset != before;
}

static void update_heartbeat(struct helper_loop *loop, bool insist)
{
    struct heartbeat *heartbeat = &loop->trace.state.heartbeat;
    watch_publish(&loop->watch, &loop->scale, loop->clock.uptime, insist);
    lifetime_publish(heartbeat);
    heartbeat->uptime = loop->clock.uptime;
    heartbeat->time = loop->scale.time;
    heartbeat->dropped = rings_dropped();
    heartbeat->unwritten = heartbeat->error ? log_writer_count_unwritten(&loop->log) : 0;

    /* With no spool they are lost at the close, and earlier releases read only `dropped`. */
    if (heartbeat->phase != WRITER_OPEN &&
        loop->trace.state.identity.spool_home == SPOOL_IN_MEMORY) {
        heartbeat->dropped += heartbeat->unwritten;
        heartbeat->unwritten = 0;
    }
}

/* What cannot wait for the relay's next round goes into the rank's own slot. */
static int beat(struct helper_loop *loop, bool insist, bool is_urgent)
{
    struct trace *trace = &loop->trace;
    bool was_stalled = trace->state.heartbeat.stalled;
    update_heartbeat(loop, insist);
    is_urgent |= insist || was_stalled != trace->state.heartbeat.stalled;
    return !is_urgent && relay_post(&loop->relay, trace) ? 0 : trace_beat(trace);
}

static bool beat_is_due(const struct helper_loop *loop)
{
    const struct trace *trace = &loop->trace;
    bool is_costly = trace->shared && !relay_is_working(&loop->relay);
    int64_t now = loop->clock.uptime;
    return watch_has_news(&loop->watch, now) || log_writer_has_untold_losses(&loop->log) ||
           now - trace->state.heartbeat.uptime >=
               (is_costly ? SHARED_BEAT_INTERVAL : BEAT_INTERVAL);
}

/* A spool in memory would lose every event to a kill, so such a rank writes them all. */
static bool keeps_only_recent(struct helper_loop *loop)
{
    const struct state_file *state = &loop->trace.state;
    return state->heartbeat.record == RECORD_RECENT &&
           state->identity.spool_home != SPOOL_IN_MEMORY && log_writer_allow_gaps(&loop->log);
}

/*
 * In a large job, events wait until they are due. With record=recent, they are written only to
 * `commit` them, and until that has succeeded.
 */
static int drain(struct helper_loop *loop, bool commit)
{
    struct heartbeat *heartbeat = &loop->trace.state.heartbeat;
    bool only_recent = keeps_only_recent(loop);
    if (commit || !only_recent)
        rings_protect(true);
    bool may_wait = !commit && !only_recent && !heartbeat->error && !log_writer_is_due(&loop->log);
    loop->wrote_events = rings_are_protected() && !may_wait;
    loop->scale = clock_update(&loop->clock);
    int error = log_writer_drain(&loop->log, &loop->scale, loop->wrote_events);
    if (only_recent && !error)
        rings_protect(false);

    /* Patience begins with the first failure, however long ago the last write was. */
    if (!error || !heartbeat->error)
        loop->working_at = loop->clock.uptime;
    bool stuck = loop->clock.uptime - loop->working_at > FAILURE_PATIENCE;
    if (stuck)
        trace_warn(error);
    if (stuck || !error)
        rings_set_stuck(stuck);
    rings_provide(&loop->trace, error ? NULL : &loop->log.checkpoint);
    heartbeat->error = -error;
    return error;
}

/* Starts the rank's files anew if someone has emptied them. Returns whether it did. */
static bool mend_emptied_files(struct helper_loop *loop)
{
    struct trace *trace = &loop->trace;
    loop->checked_at = loop->clock.uptime;
    loop->checked_events = loop->log.checkpoint.events;
    if (!trace_exists(trace))
        return false;
    bool lost_state = trace_is_gone(trace), lost_log = stored_file_is_gone(&loop->log.segment.file);
    if (lost_state) {
        trace_restore(trace);
        loop->watch.has_published = false;
    }
    if (lost_log) {
        trace->state.heartbeat.emptied = true;
        log_writer_start_over(&loop->log);
    }
    if (lost_state || lost_log)
        trace_warn_emptied();
    return lost_state || lost_log;
}

/* A rank that writes nothing itself leaves the check to its host's relay. */
static bool check_is_due(const struct helper_loop *loop)
{
    const struct trace *trace = &loop->trace;
    int64_t age = loop->clock.uptime - loop->checked_at;
    if (age < (trace->shared ? SHARED_CHECK_INTERVAL : CHECK_INTERVAL))
        return false;
    return !relay_found_no_change(&loop->relay, trace) ||
           (loop->checked_events != loop->log.checkpoint.events &&
            age >= WRITES_PER_CHECK * trace->write_interval);
}

static void serve_syncs(struct helper_loop *loop, uint64_t ticket, int error)
{
    struct segment_writer *segment = &loop->log.segment;
    if (error && loop->clock.uptime - loop->working_at > FAILURE_PATIENCE)
        serve(loop->syncs, ticket, error);
    if (!error)
        segment_keep_synced(segment, ticket, loop->clock.uptime);
    serve(loop->syncs, segment->served, segment->sync_error);
}

/* Whoever finds a dump, or a rank that is stalled, also finds the events that led to it. */
static void watch_rank(struct helper_loop *loop)
{
    struct watch *watch = &loop->watch;
    if (loop->controlled.ended > 0)
        watch_end(watch);
    if (watch->dump_requested && !loop->wrote_events)
        drain(loop, true);
    watch->events = rings_version();
    watch_look(watch, &loop->scale, loop->clock.uptime);
    if (watch->wants_events && !loop->wrote_events)
        drain(loop, true);
    watch->wants_events = false;
}

int64_t helper_loop_step(struct helper_loop *loop)
{
    const struct trace *trace = &loop->trace;
    uint64_t sync_ticket = loop->syncs->asked;
    uint64_t publication = loop->publications->asked;
    uint64_t events = loop->log.checkpoint.events;

    int error =
        drain(loop, sync_ticket > loop->log.segment.requested && sync_ticket > loop->syncs->served);
    serve_syncs(loop, sync_ticket, error);

    relay_work(&loop->relay, trace);
    bool news = loop->clock.uptime - loop->control_at >= CONTROL_INTERVAL &&
                take_settings(loop, &loop->watch.dump_requested);
    if (news) {
        if (lifetime_stage() == STAGE_WORKING)
            recorder_set_level(trace->state.heartbeat.trace_level);
        drain(loop, false); /* so that a change of `record` holds once it is seen as applied */
    }
    news |= check_is_due(loop) && mend_emptied_files(loop);
    watch_rank(loop);

    bool insist = publication > loop->publications->served;
    if (insist && lifetime_exit_status() != DEATH_STATUS_UNKNOWN)
        notices_say_exiting(loop->watch.channel);
    if (news || insist || beat_is_due(loop))
        serve(loop->publications, publication, beat(loop, insist, news));
    wakeup_program();

    if (error || events != loop->log.checkpoint.events)
        return trace->shared ? SHARED_BUSY_SLEEP : BUSY_SLEEP;
    if (rings_are_protected() && loop->wrote_events)
        recorder_wake_helper_on_next_event();
    return IDLE_SLEEP;
}

/* A log that will take all events is a file of its own, and stays what it began as. */
static int open_log(struct helper_loop *loop, uint64_t max_size)
{
    struct trace *trace = &loop->trace;
    take_settings(loop, NULL);
    trace->store.slot.has_own_logs =
        trace->state.heartbeat.record != RECORD_RECENT && !trace->store.slot.is_provisional;
    return log_writer_open(&loop->log, trace, max_size);
}

/* Makes the rank visible, once its log and rings exist. */
static int announce(struct helper_loop *loop)
{
    struct trace *trace = &loop->trace;
    relay_join(&loop->relay, trace);
    runtimes_note_level(trace->state.heartbeat.trace_level);
    lifetime_publish(&trace->state.heartbeat);
    trace->state.heartbeat.time = loop->scale.time;
    return trace_announce(trace);
}

static void release(struct helper_loop *loop)
{
    relay_leave(&loop->relay, &loop->trace);
    log_writer_close(&loop->log);
    trace_close(&loop->trace);
}

int helper_loop_open(struct helper_loop *loop)
{
    const struct launch *launch = loop->launch;
    struct trace *trace = &loop->trace;
    struct size_cap cap = size_cap_divide(launch->max_size);
    loop->controlled = SETTINGS_UNSET;
    loop->log.segment.file.fd = loop->relay.post_file.fd = loop->relay.beats = -1;
    loop->watch =
        (struct watch){.trace = trace, .dumps.limit = cap.dumps, .snapshot_limit = cap.snapshot};
    if (launch->early.pid)
        loop->watch.progress = progress_of_early_start();
    clock_start(&loop->clock);

    int error = trace_claim(trace, launch);
    if (!error)
        error = open_log(loop, cap.log);
    loop->scale = loop->log.checkpoint.scale = clock_update(&loop->clock);
    if (!error)
        error = rings_create(trace, launch, &loop->log.checkpoint);
    if (!error && (error = announce(loop)))
        rings_destroy(trace, false);
    if (error)
        trace_abandon(trace);
    loop->watch.channel = notices_open(launch, error ? NULL : trace);
    if (error)
        release(loop);
    else
        drain(loop, false); /* the types from an earlier trace go into the log before any event */
    return error;
}

static int drain_for_good(struct helper_loop *loop)
{
    segment_hurry(&loop->log.segment);
    int error = drain(loop, true);
    return error ? error : segment_sync(&loop->log.segment);
}

static int beat_for_good(struct helper_loop *loop)
{
    int error = beat(loop, true, true);
    return error ? error : state_finish(&loop->trace.store);
}

static int persist(struct helper_loop *loop, int (*step)(struct helper_loop *loop))
{
    int error = step(loop);
    for (int tries = 1; error && tries < CLOSING_TRIES; tries++)
        error = step(loop);
    return error;
}

int helper_loop_close(struct helper_loop *loop, enum writer_phase phase)
{
    struct trace *trace = &loop->trace;
    struct heartbeat *heartbeat = &trace->state.heartbeat;
    recorder_set_level(RECORDER_CLOSED);
    mend_emptied_files(loop);
    int error = persist(loop, drain_for_good);
    heartbeat->error = -error;
    heartbeat->phase = phase;
    int beat_error = persist(loop, beat_for_good);
    rings_destroy(trace, error || beat_error);
    fsync(trace->run);

    error = error ? error : beat_error;
    if (error)
        trace_warn(error);
    notices_close(&loop->watch.channel, phase, error);
    release(loop);
    return error;
}
