/* Takes one look at every rank of a rankfs run, and lets the report look into their stacks. */
#include <signal.h>

#include "base/table.h"
#include "diagnosis/inputs/inputs.h"
#include "diagnosis/inputs/rankfs/endings.h"
#include "diagnosis/inputs/rankfs/snapshots.h"
#include "diagnosis/inputs/rankfs/time_uses.h"
#include "diagnosis/inputs/runtimes.h"
#include "formats/native/pass.h"
#include "stacks/rank_stacks.h"

/* Fewer exchanges than this may be the setting up of ranks that then go their own ways. */
#define LEAST_EXCHANGES 4

/* A larger job that has hung gets no findings, so that its verdict comes sooner. */
#define HUNG_RANKS_TIMED 1024

/* A rank may complete calls for so long after its child's crash, and still suffer from that. */
#define CHILD_CRASH_ECHO (2 * SECOND)

struct peer_messages {
    uint64_t key;
    uint64_t messages;
};

static void link_groups(struct timings *timings, const struct snapshot *snapshot, uint64_t enough)
{
    const struct snapshot_comm *comm;
    for (uint32_t row = 1; (comm = snapshot_row(snapshot, SNAPSHOT_COMMS, row)); row++) {
        if (comm->collectives < enough)
            continue;
        /* The local group has at least this rank. Its members need not be in rising order. */
        uint32_t groups[] = {comm->first_range, comm->first_range + comm->local_ranges};
        for (size_t i = 0; i < (comm->remote_ranges ? 2 : 1); i++) {
            const struct snapshot_range *range = snapshot_row(snapshot, SNAPSHOT_RANGES, groups[i]);
            if (range)
                timings_link(timings, range->first);
        }
    }
}

static void link_peers(struct timings *timings, int rank, const struct snapshot *snapshot,
                       uint64_t enough)
{
    struct table peers = {0};
    const struct snapshot_channel *channel;
    for (uint32_t row = 1; (channel = snapshot_row(snapshot, SNAPSHOT_CHANNELS, row)); row++) {
        if (channel->peer < 0 || channel->peer >= rank)
            continue;
        uint64_t messages = channel->sent + channel->received;
        if (messages < enough) {
            uint64_t key = table_key(&channel->peer, sizeof(channel->peer), 0);
            struct peer_messages *peer = TABLE_ADD(&peers, struct peer_messages, key);
            messages = peer ? peer->messages += messages : 0;
        }
        if (messages >= enough)
            timings_link(timings, channel->peer);
    }
    table_free(&peers);
}

/* Takes the rank's waiting time by period, unless that was not timed, and whom it works with. */
static void read_history(struct timings *timings, int rank, const struct snapshot *snapshot)
{
    const struct snapshot_times *times = snapshot_row(snapshot, SNAPSHOT_TIMES, 1);
    if (!times || times->untimed || times->period <= 0 || times->elapsed < times->period)
        return;
    uint32_t stored = MIN(snapshot_count(snapshot, SNAPSHOT_PERIODS), HISTORY_PERIODS);
    struct timings_history history = {
        .rank = rank,
        .period = times->period,
        .elapsed = times->elapsed,
        .period_count = (uint32_t)MIN(times->elapsed / times->period, stored),
        .starved = (float)times->starved / (float)times->elapsed,
    };
    for (uint32_t i = 0; i < history.period_count; i++) {
        const struct snapshot_period *period = snapshot_row(snapshot, SNAPSHOT_PERIODS, i + 1);
        double share = (double)period->waiting / (double)times->period;
        history.waiting[i] = (uint16_t)(MIN(MAX(share, 0), 1) * HISTORY_FULL);
        history.has_calls |= (uint64_t)(period->calls > 0) << i;
        history.calls += period->calls;
    }
    timings_add_history(timings, &history);

    uint64_t enough = (uint64_t)MAX(__builtin_popcountll(history.has_calls) / 2, LEAST_EXCHANGES);
    link_groups(timings, snapshot, enough);
    link_peers(timings, rank, snapshot, enough);
}

/* Stacks show where a rank is if it has not moved on since they were taken. */
static bool are_current(const struct snapshot *stacks, const struct job_member *member)
{
    const struct stacks_capture *capture = stacks_capture(stacks);
    int64_t unmoved = member->since_call > 0 ? member->since_call : member->since_progress;
    return capture && time_between(capture->time, member->heartbeat) <= (double)unmoved;
}

static bool locate(const struct job *job, const struct job_member *member, int tid,
                   struct place *place)
{
    struct snapshot stacks = {0};
    bool is_usable = (member->failure && !rank_stacks_of_crash(job->run, member->rank, &stacks)) ||
                     (!member->failure && !rank_stacks_latest(job->run, member->rank, &stacks) &&
                      are_current(&stacks, member));
    *place = (struct place){0};
    bool found = is_usable && rank_stacks_place(&stacks, tid, place);
    snapshot_free(&stacks);
    return found;
}

static void count_calls_of(struct job *job, int rank, struct site_finder *finder,
                           struct buffer *totals)
{
    struct observation seen;
    struct snapshot snapshot = {0}, profile = {0};
    native_observe(job->run, rank, &seen, &snapshot, &profile);
    struct site_origin origin = {job->run, seen.host, seen.owner, seen.group};
    const struct snapshot_total *row;
    for (uint32_t i = 1; (row = snapshot_row(&profile, SNAPSHOT_TOTALS, i)); i++) {
        const char *call = snapshot_text(&profile, row->call);
        const struct job_call_type *type = runtime_call_type(job, call, strlen(call));
        if (type->shape == SHAPE_UNKNOWN || !row->count || !row->site)
            continue;
        struct place place;
        site_place(finder, &origin, &profile, row->site, &place);
        struct job_total total = {rank, type, job_site(job, &place), row->count};
        buffer_append(totals, &total, sizeof(total));
    }
    snapshot_free(&snapshot);
    snapshot_free(&profile);
}

static void count_calls(struct job *job, struct ranks *ranks, struct buffer *totals)
{
    struct site_finder finder = {0};
    const struct job_member *member;
    for (struct member_walk walk = job_walk(job, ranks); (member = job_next(&walk));)
        count_calls_of(job, member->rank, &finder, totals);
    site_finder_close(&finder);
}

struct child_search {
    const struct job_member *member;
    struct child_places *children;
    bool is_latest;
};

static int search_capture(struct snapshot *stacks, void *context)
{
    struct child_search *search = context;
    const struct job_member *member = search->member;
    const struct stacks_capture *capture = stacks_capture(stacks);
    if (search->is_latest && are_current(stacks, member))
        children_find_awaited(stacks, search->children);
    search->is_latest = false;
    if (time_between(capture->time, member->heartbeat) >
        (double)member->since_progress + CHILD_CRASH_ECHO)
        return 1;
    if (capture->cause == STACKS_CHILD_CRASH)
        children_find_crashed(stacks, search->children); /* an earlier one takes its place */
    return 0;
}

static void find_children(const struct job *job, const struct job_member *member,
                          struct child_places *children)
{
    rank_stacks_visit(job->run, member->rank, search_capture,
                      &(struct child_search){member, children, .is_latest = true});
}

/*
 * A rank that hung may answer rankfs-run's SIGTERM by finishing in good order. What it publishes
 * is still its state before the signal, so it counts as killed in that state.
 */
static void discount_orderly_end(struct observation *seen, int64_t ended_after)
{
    if (ended_after && seen->heartbeat.since_progress >= ended_after &&
        (seen->state == RANK_COMPLETE || seen->heartbeat.phase == WRITER_EXITED)) {
        seen->state = RANK_DEAD;
        seen->heartbeat.phase = WRITER_OPEN;
        seen->heartbeat.exit_status = 0;
        seen->seal.death = (struct death){.time = seen->heartbeat.time, .forwarded = SIGTERM};
    }
}

static bool was_killed_waiting(const struct observation *seen)
{
    return seen->state == RANK_DEAD && seen->heartbeat.waited >= JOB_LAST_HOLD_TIME;
}

int native_read(struct job *job, struct run *run)
{
    struct buffer list = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    const int *ranks = BUFFER_ITEMS(&list, int);
    size_t count = BUFFER_COUNT(&list, int);
    job->size = MAX(size, count ? ranks[count - 1] + 1 : 0);
    job->run = run;
    job->locate = locate;
    job->find_children = find_children;
    job->count_calls = count_calls;
    struct settings settings = native_run_settings(run);
    job->hang = (enum hang_kind)MAX(settings.hang, HANG_NONE);
    job->ended_after = MAX(settings.ended, 0);

    struct snapshot_reader reader = {.job = job};
    struct rank_pass pass = rank_pass_begin(run, &list, LOOK_AT_SNAPSHOT | LOOK_AT_CRASH);
    for (struct rank_look *look; !error && (look = rank_pass_next(&pass));) {
        discount_orderly_end(&look->seen, job->ended_after);
        job->is_presumed_hung |=
            job->size > HUNG_RANKS_TIMED && !job->wants_timings && was_killed_waiting(&look->seen);
        reader.is_hung |= job->is_presumed_hung || look->seen.state == RANK_STALLED;
        if (look->seen.state != RANK_MISSING)
            error =
                snapshot_reader_add(&reader, look->rank, &look->seen, look->snapshot, &look->crash);
        if (!error && (!reader.is_hung || job->size <= HUNG_RANKS_TIMED))
            read_history(&job->timings, look->rank, look->snapshot);
    }
    error = rank_pass_end(&pass) ?: error;
    if (reader.is_hung && job->size > HUNG_RANKS_TIMED)
        timings_free(&job->timings);
    else
        job->read_uses = native_read_time_uses;
    snapshot_reader_close(&reader);
    buffer_free(&list);
    return error ?: endings_read_last_samples(job);
}
