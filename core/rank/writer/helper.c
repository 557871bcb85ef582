#include "rank/writer/helper.h"

#include "base/file.h"
#include "rank/writer/clock.h"
#include "rank/writer/guest.h"
#include "rank/writer/log_writer.h"
#include "rank/writer/notices.h"
#include "rank/writer/recorder.h"
#include "rank/writer/rings.h"
#include "rank/writer/wakeup.h"
#include "rank/writer/watch.h"
#include "store/layout.h"

#define BUSY_SLEEP (20 * MILLISECOND)
#define SHARED_BUSY_SLEEP (60 * MILLISECOND)
#define IDLE_SLEEP (80 * MILLISECOND)
#define CONTROL_INTERVAL (700 * MILLISECOND)
#define BEAT_INTERVAL SECOND
#define SHARED_BEAT_INTERVAL (2 * SECOND)

/* How long writes may fail before threads stop waiting for room, and how often closing tries. */
#define FAILURE_PATIENCE (500 * MILLISECOND)
#define CLOSING_TRIES 10

#define START_PATIENCE (15 * SECOND)
#define STOP_PATIENCE (20 * SECOND)
#define SYNC_PATIENCE (30 * SECOND)
#define PUBLISH_PATIENCE (2 * SECOND)

#define LEAST_DUMPS_LIMIT (UINT64_C(256) << 10)
#define MOST_DUMPS_LIMIT (UINT64_C(16) << 20)

enum stage {
    ABSENT,
    STARTING,
    RUNNING,
    ENDED, /* but not yet joined */
};

/* Something that threads ask for by taking a number, and have once `served` has reached it. */
struct counter {
    _Atomic uint64_t asked;
    _Atomic uint64_t served;
    _Atomic int error;
    _Atomic uint64_t abandoned; /* the last number that a thread gave up waiting for */
};

/* What the helper and the program's threads share. */
static struct shared {
    pthread_t thread;
    struct launch launch; /* fixed while the helper runs */
    _Atomic enum stage stage;
    _Atomic int result;
    _Atomic enum writer_phase phase; /* the one that is wanted */
    struct counter syncs, publications;
} shared;

/* The helper's own. Times are the trace's uptime. */
struct helper {
    struct clock clock;
    struct tick_scale scale;
    struct trace trace;
    struct log_writer log;
    struct watch watch;
    int64_t working_at; /* when writing last worked, or began to fail */
    int64_t control_at;
    uint64_t unwritten;         /* events given up at the end */
    struct settings controlled; /* what the control file has set */
};

static void serve(struct counter *counter, uint64_t ticket, int error)
{
    if (ticket > counter->served) {
        counter->error = error;
        counter->served = ticket;
    }
}

/* Returns whether anything was new. */
static bool take_settings(struct helper *helper, bool *dump)
{
    const struct manifest *manifest = &helper->trace.manifest;
    struct heartbeat *heartbeat = &helper->trace.state.heartbeat;
    uint64_t before = heartbeat->control_offset;
    if (!trace_control_is_unchanged(&helper->trace))
        settings_read(&helper->controlled, helper->trace.run, LAYOUT_CONTROL,
                      &heartbeat->control_offset, shared.launch.rank, dump);
    helper->control_at = helper->clock.uptime;

    struct settings settings = helper->controlled;
    settings_inherit(&settings, shared.launch.settings);
    settings_inherit(&settings, manifest_kept_settings(manifest));
    settings_inherit(&settings, SETTINGS_DEFAULT);
    heartbeat_set_settings(heartbeat, settings);
    return heartbeat->control_offset != before;
}

static int beat(struct helper *helper, bool insist)
{
    struct heartbeat *heartbeat = &helper->trace.state.heartbeat;
    watch_publish(&helper->watch, &helper->scale, helper->clock.uptime, insist);
    heartbeat->uptime = helper->clock.uptime;
    heartbeat->time = helper->scale.time;
    heartbeat->dropped = rings_dropped() + helper->unwritten;
    return trace_beat(&helper->trace);
}

static int drain(struct helper *helper)
{
    helper->scale = clock_update(&helper->clock);
    int error = log_writer_drain(&helper->log, &helper->scale);
    /* Patience begins with the first failure, however long ago the last write was. */
    if (!error || !helper->trace.state.heartbeat.error)
        helper->working_at = helper->clock.uptime;
    bool stuck = helper->clock.uptime - helper->working_at > FAILURE_PATIENCE;
    if (stuck)
        trace_warn(error);
    if (stuck || !error)
        rings_set_stuck(stuck);
    rings_provide(&helper->trace, error ? NULL : &helper->log.checkpoint);
    helper->trace.state.heartbeat.error = -error;
    return error;
}

/* Returns how long to sleep. */
static int64_t work(struct helper *helper)
{
    const struct trace *trace = &helper->trace;
    const struct heartbeat *heartbeat = &trace->state.heartbeat;
    struct segment *segment = &helper->log.segment;
    uint64_t sync_ticket = shared.syncs.asked;
    uint64_t publication = shared.publications.asked;
    uint64_t events = helper->log.checkpoint.events;

    int error = drain(helper);
    int64_t now = helper->clock.uptime;
    if (error && now - helper->working_at > FAILURE_PATIENCE)
        serve(&shared.syncs, sync_ticket, error);
    if (!error)
        segment_keep_synced(segment, sync_ticket, now);
    serve(&shared.syncs, segment->served, segment->sync_error);

    bool news = now - helper->control_at >= CONTROL_INTERVAL &&
                take_settings(helper, &helper->watch.dump_requested);
    if (news)
        recorder_set_level(heartbeat->trace_level);
    if (helper->controlled.ended > 0)
        watch_end(&helper->watch);
    helper->watch.events = helper->log.checkpoint.events;
    watch_look(&helper->watch, &helper->scale, now);

    bool insist = publication > shared.publications.served;
    if (news || insist || watch_has_news(&helper->watch, now) ||
        now - heartbeat->uptime >= (trace->shared ? SHARED_BEAT_INTERVAL : BEAT_INTERVAL))
        serve(&shared.publications, publication, beat(helper, insist));
    wakeup_program();

    if (error || events != helper->log.checkpoint.events)
        return trace->shared ? SHARED_BUSY_SLEEP : BUSY_SLEEP;
    recorder_wake_helper_on_next_event();
    return IDLE_SLEEP;
}

static void *seal_orphans_on_host(void *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        seal_orphans(folder);
    file_close(&folder);
    free(path);
    return NULL;
}

/* On a thread of its own, because their runs may be on a filesystem that hangs. */
static void start_sealing_orphans(void)
{
    pthread_t thread;
    char *path = strdup(shared.launch.spool_folder);
    if (path && !guest_start_thread(&thread, "rankfs-seal", seal_orphans_on_host, path))
        pthread_detach(thread);
    else
        free(path);
}

/* Makes the rank visible, once its log and rings exist. */
static int announce(struct helper *helper)
{
    struct trace *trace = &helper->trace;
    take_settings(helper, NULL);
    trace->state.heartbeat.time = helper->scale.time;
    return trace_announce(trace);
}

static int open_trace(struct helper *helper)
{
    const struct launch *launch = &shared.launch;
    struct trace *trace = &helper->trace;
    uint64_t dumps_limit = launch->max_size ? launch->max_size / 16 : MOST_DUMPS_LIMIT;
    helper->watch = (struct watch){
        .trace = trace,
        .dumps.limit = MIN(MAX(dumps_limit, LEAST_DUMPS_LIMIT), MOST_DUMPS_LIMIT),
    };
    clock_start(&helper->clock);

    int error = trace_claim(trace, launch);
    if (!error)
        error = log_writer_open(&helper->log, trace, launch->max_size);
    helper->scale = helper->log.checkpoint.scale = clock_update(&helper->clock);
    if (!error)
        error = rings_create(trace, launch, &helper->log.checkpoint);
    if (!error && (error = announce(helper)))
        rings_destroy(trace, false);
    if (error)
        trace_abandon(trace);
    else if (trace->state.identity.spool_home == SPOOL_ON_HOST)
        start_sealing_orphans();
    helper->watch.channel = notices_open(launch->notify, error ? NULL : trace);
    return error;
}

static int drain_for_good(struct helper *helper)
{
    segment_hurry(&helper->log.segment);
    int error = drain(helper);
    return error ? error : segment_sync(&helper->log.segment);
}

static int beat_for_good(struct helper *helper)
{
    int error = beat(helper, true);
    return error ? error : state_finish(helper->trace.fd);
}

static int persist(struct helper *helper, int (*step)(struct helper *helper))
{
    int error = step(helper);
    for (int tries = 1; error && tries < CLOSING_TRIES; tries++)
        error = step(helper);
    return error;
}

static int close_trace(struct helper *helper)
{
    struct trace *trace = &helper->trace;
    struct heartbeat *heartbeat = &trace->state.heartbeat;
    recorder_set_level(RECORDER_CLOSED);
    int error = persist(helper, drain_for_good);
    heartbeat->error = -error;

    /* With no spool to outlive the process, what the log did not take is lost. */
    if (error && trace->state.identity.spool_home == SPOOL_IN_MEMORY)
        helper->unwritten = log_writer_count_unwritten(&helper->log);
    heartbeat->phase = shared.phase;
    int beat_error = persist(helper, beat_for_good);
    rings_destroy(trace, error || beat_error);
    fsync(trace->run);

    error = error ? error : beat_error;
    if (error)
        trace_warn(error);
    return error;
}

static void *run_helper(void *unused)
{
    (void)unused;
    guest_separate_descriptors();
    struct helper helper = {.log.segment.fd = -1, .controlled = SETTINGS_UNSET};
    int error = open_trace(&helper);
    if (!error) {
        drain(&helper); /* the types from an earlier trace must be in the log before any event */
        if (shared.phase == WRITER_OPEN)
            recorder_set_level(helper.trace.state.heartbeat.trace_level);
        shared.stage = RUNNING;
        wakeup_program();
        for (uint32_t wakeups = wakeup_count(); shared.phase == WRITER_OPEN;
             wakeups = wakeup_count())
            wakeup_sleep(wakeups, work(&helper));
        error = close_trace(&helper);
        notices_close(&helper.watch.channel, shared.phase, error);
    }
    log_writer_close(&helper.log);
    trace_close(&helper.trace);
    shared.result = error;
    shared.stage = ENDED;
    wakeup_program();
    return NULL;
}

static int join_helper(void)
{
    pthread_join(shared.thread, NULL);
    shared.stage = ABSENT;
    return shared.result;
}

int helper_start(const struct launch *launch)
{
    if (shared.stage == ENDED)
        join_helper();
    if (shared.stage != ABSENT)
        return -EBUSY;
    clock_choose();
    shared.launch = *launch;
    shared.phase = WRITER_OPEN;
    shared.syncs.abandoned = shared.publications.abandoned = 0;
    shared.stage = STARTING;
    struct patience patience = patience_start(START_PATIENCE);
    int error = guest_start_thread(&shared.thread, "rankfs", run_helper, NULL);
    if (error) {
        shared.stage = ABSENT;
        return error;
    }
    while (shared.stage == STARTING) {
        if (!patience_wait(&patience)) {
            shared.phase = WRITER_EXITED;
            wakeup_helper();
            return -ETIMEDOUT;
        }
    }
    return shared.stage == RUNNING ? 0 : join_helper();
}

int helper_stop(enum writer_phase phase)
{
    struct patience patience = patience_start(STOP_PATIENCE);
    recorder_set_level(RECORDER_CLOSED);
    shared.phase = phase;
    wakeup_helper();
    while (shared.stage == RUNNING) {
        if (!patience_wait(&patience)) {
            trace_warn(-ETIMEDOUT);
            return -ETIMEDOUT;
        }
    }
    return join_helper();
}

static int queue_at(struct counter *counter, int64_t duration)
{
    struct patience patience = patience_start(duration);
    if (counter->abandoned > counter->served)
        return -ETIMEDOUT; /* or a program that asks in a loop would crawl */
    uint64_t ticket = ++counter->asked;
    wakeup_helper();
    while (counter->served < ticket) {
        if (shared.stage != RUNNING)
            return shared.result;
        if (!patience_wait(&patience)) {
            counter->abandoned = ticket;
            return -ETIMEDOUT;
        }
    }
    return counter->error;
}

int helper_sync(void)
{
    int error = queue_at(&shared.syncs, SYNC_PATIENCE);
    if (error == -ETIMEDOUT)
        trace_warn(error);
    return error;
}

void helper_publish(void)
{
    queue_at(&shared.publications, PUBLISH_PATIENCE);
}

void helper_forget_after_fork(void)
{
    shared.stage = ABSENT;
}
