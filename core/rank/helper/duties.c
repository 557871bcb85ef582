#include "rank/helper/duties.h"

#include "rank/api/recorder.h"
#include "rank/guest/wakeup.h"
#include "rank/log/rings.h"
#include "rank/log/size_cap.h"
#include "rank/watch/notices.h"
#include "store/layout.h"

#define BUSY_SLEEP (20 * MILLISECOND)
#define SHARED_BUSY_SLEEP (60 * MILLISECOND)
#define IDLE_SLEEP (80 * MILLISECOND)
#define CONTROL_INTERVAL (700 * MILLISECOND)

/* The longer intervals are for what a network filesystem has to serve. */
#define BEAT_INTERVAL SECOND
#define SHARED_BEAT_INTERVAL (2 * SECOND)
#define CHECK_INTERVAL SECOND
#define SHARED_CHECK_INTERVAL (5 * SECOND)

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
static bool take_settings(struct duties *duties, bool *dump)
{
    struct trace *trace = &duties->trace;
    struct heartbeat *heartbeat = &trace->state.heartbeat;
    uint64_t before = heartbeat->control_offset;
    if (!relay_found_no_change(&duties->relay, trace) &&
        trace_control_size(trace) != (int64_t)before)
        settings_read(&duties->controlled, trace->run, LAYOUT_CONTROL, &heartbeat->control_offset,
                      duties->launch->rank, dump);
    duties->control_at = duties->clock.uptime;

    struct settings settings = duties->controlled;
    settings_inherit(&settings, duties->launch->settings);
    settings_inherit(&settings, manifest_kept_settings(&trace->manifest));
    settings_inherit(&settings, SETTINGS_DEFAULT);
    heartbeat_set_settings(heartbeat, settings);
    return heartbeat->control_offset != before;
}

static void update_heartbeat(struct duties *duties, bool insist)
{
    struct heartbeat *heartbeat = &duties->trace.state.heartbeat;
    watch_publish(&duties->watch, &duties->scale, duties->clock.uptime, insist);
    heartbeat->uptime = duties->clock.uptime;
    heartbeat->time = duties->scale.time;
    heartbeat->dropped = rings_dropped() + duties->unwritten;
}

/* What cannot wait for the relay's next turn goes into the rank's own state file. */
static int beat(struct duties *duties, bool insist, bool is_urgent)
{
    struct trace *trace = &duties->trace;
    bool was_stalled = trace->state.heartbeat.stalled;
    update_heartbeat(duties, insist);
    is_urgent |= insist || was_stalled != trace->state.heartbeat.stalled;
    return !is_urgent && relay_post(&duties->relay, trace) ? 0 : trace_beat(trace);
}

static bool beat_is_due(const struct duties *duties)
{
    const struct trace *trace = &duties->trace;
    bool is_costly = trace->shared && !relay_is_working(&duties->relay);
    int64_t now = duties->clock.uptime;
    return watch_has_news(&duties->watch, now) ||
           now - trace->state.heartbeat.uptime >=
               (is_costly ? SHARED_BEAT_INTERVAL : BEAT_INTERVAL);
}

/* A spool in memory would lose every event to a kill, so such a rank writes them all. */
static bool keeps_only_recent(struct duties *duties)
{
    const struct state_file *state = &duties->trace.state;
    return state->heartbeat.record == RECORD_RECENT &&
           state->identity.spool_home != SPOOL_IN_MEMORY && log_writer_allow_gaps(&duties->log);
}

/* With record=recent, events are written only to `commit` them, and until that has succeeded. */
static int drain(struct duties *duties, bool commit)
{
    struct heartbeat *heartbeat = &duties->trace.state.heartbeat;
    bool only_recent = keeps_only_recent(duties);
    if (commit || !only_recent)
        rings_protect(true);
    duties->scale = clock_update(&duties->clock);
    int error = log_writer_drain(&duties->log, &duties->scale);
    if (only_recent && !error)
        rings_protect(false);

    /* Patience begins with the first failure, however long ago the last write was. */
    if (!error || !heartbeat->error)
        duties->working_at = duties->clock.uptime;
    bool stuck = duties->clock.uptime - duties->working_at > FAILURE_PATIENCE;
    if (stuck)
        trace_warn(error);
    if (stuck || !error)
        rings_set_stuck(stuck);
    rings_provide(&duties->trace, error ? NULL : &duties->log.checkpoint);
    heartbeat->error = -error;
    return error;
}

/* Starts the rank's files anew if someone has emptied them. Returns whether it did. */
static bool mend_emptied_files(struct duties *duties)
{
    struct trace *trace = &duties->trace;
    duties->checked_at = duties->clock.uptime;
    duties->checked_events = duties->log.checkpoint.events;
    if (!trace_exists(trace))
        return false;
    bool lost_state = header_is_gone(trace->fd), lost_log = header_is_gone(duties->log.segment.fd);
    if (lost_state) {
        trace_restore(trace);
        duties->watch.has_published = false;
    }
    if (lost_log) {
        trace->state.heartbeat.emptied = true;
        log_writer_start_over(&duties->log);
    }
    if (lost_state || lost_log)
        trace_warn_emptied();
    return lost_state || lost_log;
}

/* A rank that writes nothing itself leaves the check to its host's relay. */
static bool check_is_due(const struct duties *duties)
{
    int64_t interval = duties->trace.shared ? SHARED_CHECK_INTERVAL : CHECK_INTERVAL;
    return duties->clock.uptime - duties->checked_at >= interval &&
           (duties->checked_events != duties->log.checkpoint.events ||
            !relay_found_no_change(&duties->relay, &duties->trace));
}

static void serve_syncs(struct duties *duties, uint64_t ticket, int error)
{
    struct segment *segment = &duties->log.segment;
    if (error && duties->clock.uptime - duties->working_at > FAILURE_PATIENCE)
        serve(duties->syncs, ticket, error);
    if (!error)
        segment_keep_synced(segment, ticket, duties->clock.uptime);
    serve(duties->syncs, segment->served, segment->sync_error);
}

/* Whoever finds a dump, or a rank that is stalled, also finds the events that led to it. */
static void watch_rank(struct duties *duties)
{
    struct watch *watch = &duties->watch;
    if (duties->controlled.ended > 0)
        watch_end(watch);
    if (watch->dump_requested && !rings_are_protected())
        drain(duties, true);
    watch->events = rings_version();
    watch_look(watch, &duties->scale, duties->clock.uptime);
    if (watch->wants_events && !rings_are_protected())
        drain(duties, true);
    watch->wants_events = false;
}

int64_t duties_do_round(struct duties *duties)
{
    const struct trace *trace = &duties->trace;
    uint64_t sync_ticket = duties->syncs->asked;
    uint64_t publication = duties->publications->asked;
    uint64_t events = duties->log.checkpoint.events;

    int error = drain(duties, sync_ticket > duties->log.segment.requested &&
                                  sync_ticket > duties->syncs->served);
    serve_syncs(duties, sync_ticket, error);

    relay_work(&duties->relay, trace);
    bool news = duties->clock.uptime - duties->control_at >= CONTROL_INTERVAL &&
                take_settings(duties, &duties->watch.dump_requested);
    if (news) {
        recorder_set_level(trace->state.heartbeat.trace_level);
        drain(duties, false); /* so that a change of `record` holds once it is seen as applied */
    }
    news |= check_is_due(duties) && mend_emptied_files(duties);
    watch_rank(duties);

    bool insist = publication > duties->publications->served;
    if (news || insist || beat_is_due(duties))
        serve(duties->publications, publication, beat(duties, insist, news));
    wakeup_program();

    if (error || events != duties->log.checkpoint.events)
        return trace->shared ? SHARED_BUSY_SLEEP : BUSY_SLEEP;
    if (rings_are_protected())
        recorder_wake_helper_on_next_event();
    return IDLE_SLEEP;
}

/* Makes the rank visible, once its log and rings exist. */
static int announce(struct duties *duties)
{
    struct trace *trace = &duties->trace;
    relay_join(&duties->relay, trace, duties->launch->spool_folder);
    take_settings(duties, NULL);
    trace->state.heartbeat.time = duties->scale.time;
    return trace_announce(trace);
}

static void release(struct duties *duties)
{
    relay_leave(&duties->relay, &duties->trace);
    log_writer_close(&duties->log);
    trace_close(&duties->trace);
}

int duties_open(struct duties *duties)
{
    const struct launch *launch = duties->launch;
    struct trace *trace = &duties->trace;
    struct size_cap cap = size_cap_divide(launch->max_size);
    duties->controlled = SETTINGS_UNSET;
    duties->log.segment.fd = duties->relay.board.fd = duties->relay.host_file = -1;
    duties->watch =
        (struct watch){.trace = trace, .dumps.limit = cap.dumps, .snapshot_limit = cap.snapshot};
    clock_start(&duties->clock);

    int error = trace_claim(trace, launch);
    if (!error)
        error = log_writer_open(&duties->log, trace, cap.log);
    duties->scale = duties->log.checkpoint.scale = clock_update(&duties->clock);
    if (!error)
        error = rings_create(trace, launch, &duties->log.checkpoint);
    if (!error && (error = announce(duties)))
        rings_destroy(trace, false);
    if (error)
        trace_abandon(trace);
    duties->watch.channel = notices_open(launch->notify, error ? NULL : trace);
    if (error)
        release(duties);
    else
        drain(duties, false); /* the types from an earlier trace go into the log before any event */
    return error;
}

static int drain_for_good(struct duties *duties)
{
    segment_hurry(&duties->log.segment);
    int error = drain(duties, true);
    return error ? error : segment_sync(&duties->log.segment);
}

static int beat_for_good(struct duties *duties)
{
    int error = beat(duties, true, true);
    return error ? error : state_finish(duties->trace.fd);
}

static int persist(struct duties *duties, int (*step)(struct duties *duties))
{
    int error = step(duties);
    for (int tries = 1; error && tries < CLOSING_TRIES; tries++)
        error = step(duties);
    return error;
}

int duties_close(struct duties *duties, enum writer_phase phase)
{
    struct trace *trace = &duties->trace;
    struct heartbeat *heartbeat = &trace->state.heartbeat;
    recorder_set_level(RECORDER_CLOSED);
    mend_emptied_files(duties);
    int error = persist(duties, drain_for_good);
    heartbeat->error = -error;

    /* With no spool to outlive the process, what the log did not take is lost. */
    if (error && trace->state.identity.spool_home == SPOOL_IN_MEMORY)
        duties->unwritten = log_writer_count_unwritten(&duties->log);
    heartbeat->phase = phase;
    int beat_error = persist(duties, beat_for_good);
    rings_destroy(trace, error || beat_error);
    fsync(trace->run);

    error = error ? error : beat_error;
    if (error)
        trace_warn(error);
    notices_close(&duties->watch.channel, phase, error);
    release(duties);
    return error;
}
