#include "diagnosis/inputs/rankfs/snapshots.h"

#include <inttypes.h>
#include <stdlib.h>

#include "diagnosis/inputs/rankfs/endings.h"
#include "diagnosis/inputs/runtimes.h"

/* In a job so large that all its recent collectives would be more, each rank gives its newest. */
#define ARRIVAL_LIMIT (4 << 20)

/* The reading of one snapshot. */
struct snapshot_reading {
    struct snapshot_reader *reader;
    struct job *job;
    struct job_member *member;
    const struct snapshot *snapshot;
    struct site_origin origin;

    bool has_failed_operation;
    bool has_queued_sends;
    uint32_t last_call; /* most rows name the same call as the one before */
    const struct job_call_type *last_type;
};

/* The value of an enum, for the model. One that is unknown stays so. */
static uint8_t narrow(uint32_t value)
{
    return (uint8_t)MIN(value, UINT8_MAX);
}

static const char *read_text(const struct snapshot_reading *reading, uint32_t text)
{
    return texts_keep(reading->job->texts, snapshot_text(reading->snapshot, text));
}

static const struct job_call_type *read_type(struct snapshot_reading *reading, uint32_t call)
{
    if (!reading->last_type || call != reading->last_call) {
        const char *name = snapshot_text(reading->snapshot, call);
        reading->last_type = runtime_call_type(reading->job, name, strlen(name));
        reading->last_call = call;
    }
    return reading->last_type;
}

static const struct job_site *read_site(const struct snapshot_reading *reading, uint32_t row)
{
    const struct job_site **sites = BUFFER_ITEMS(&reading->reader->sites, const struct job_site *);
    row = row < BUFFER_COUNT(&reading->reader->sites, const struct job_site *) ? row : 0;
    if (!sites[row]) {
        struct place place;
        site_place(&reading->reader->finder, &reading->origin, reading->snapshot, row, &place);
        sites[row] = job_site(reading->job, &place);
    }
    return sites[row];
}

static const struct snapshot_range *comm_range(const struct snapshot_reading *reading,
                                               const struct snapshot_comm *comm, uint64_t index)
{
    if (index >= (uint64_t)comm->local_ranges + comm->remote_ranges)
        return NULL;
    return snapshot_row(reading->snapshot, SNAPSHOT_RANGES, comm->first_range + (uint32_t)index);
}

static int64_t range_last(const struct snapshot_range *range)
{
    return range->first + (int64_t)range->stride * ((int64_t)range->count - 1);
}

static void add_range(struct ranks *ranks, const struct snapshot_range *range)
{
    int last = (int)range_last(range);
    struct rank_range span = {MIN(range->first, last), MAX(range->first, last)};
    int64_t step = llabs(range->stride);
    if (step <= 1)
        ranks_add_range(ranks, span);
    else
        for (int64_t rank = span.first; rank <= span.last; rank += step)
            ranks_add(ranks, (int)rank);
}

/* Leaves the group without members if some are outside the job. */
static void read_members(const struct snapshot_reading *reading, const struct snapshot_comm *comm,
                         struct group *group)
{
    uint64_t listed = 0, size = (uint64_t)reading->job->size;
    const struct snapshot_range *range;
    for (uint64_t i = 0; (range = comm_range(reading, comm, i)); i++) {
        listed += range->count;
        if ((uint64_t)range->first >= size || (uint64_t)range_last(range) >= size ||
            listed > size) {
            ranks_free(&group->members);
            return;
        }
        add_range(&group->members, range);
        if (i >= comm->local_ranges)
            add_range(&group->side, range);
    }
}

/* The parts of one split may share an id, but never their lowest rank. */
static uint64_t comm_key(const struct snapshot_reading *reading, const struct snapshot_comm *comm)
{
    int64_t lowest = RANK_LIMIT;
    const struct snapshot_range *range;
    for (uint64_t i = 0; (range = comm_range(reading, comm, i)); i++)
        lowest = MIN(lowest, MIN(range->first, range_last(range)));
    const char *name = snapshot_text(reading->snapshot, comm->name);
    return comm->id ? table_key(&lowest, sizeof(lowest), comm->id)
                    : table_key(name, strlen(name), 0);
}

/* One with no id has a name and nothing else, as nothing says which of the others' it is. */
static struct group *read_group(const struct snapshot_reading *reading, uint32_t row)
{
    const struct snapshot_comm *comm = snapshot_row(reading->snapshot, SNAPSHOT_COMMS, row);
    struct group **groups = BUFFER_ITEMS(&reading->reader->groups, struct group *);
    if (!comm || groups[row])
        return comm ? groups[row] : NULL;
    bool is_new;
    struct group *group = groups[row] = job_group(reading->job, comm_key(reading, comm), &is_new);
    if (is_new) {
        if (comm->id)
            read_members(reading, comm, group);
        group->name = read_text(reading, comm->name);
        group->is_window = comm->kind == SNAPSHOT_WINDOW;
        group->is_strict = comm->kind == SNAPSHOT_PROCESS_GROUP;
        group->is_default = !strcmp(group->name, group->is_strict ? "default" : "world");
        if (group->is_strict)
            group->name = runtime_group_name(reading->job, group->is_default, group->name);
    }
    if (group && comm->id)
        group_join(group, reading->member->rank, comm->collectives);
    return group;
}

/* A group of this rank alone is read only if an operation refers to it: every rank has one. */
static void read_groups(const struct snapshot_reading *reading)
{
    const struct snapshot_comm *comm;
    for (uint32_t row = 1; (comm = snapshot_row(reading->snapshot, SNAPSHOT_COMMS, row)); row++) {
        const struct snapshot_range *first = comm_range(reading, comm, 0);
        if (comm_range(reading, comm, 1) || (first && first->count > 1))
            read_group(reading, row);
    }
}

/*
 * A thread that waits for its GPU is in no call that can be seen. So once a rank has stalled on a
 * stream, its threads outside any wait are taken to be waiting for that stream.
 */
static void read_waiters(struct snapshot_reading *reading)
{
    const struct snapshot_thread *thread;
    enum snapshot_activity outside = SNAPSHOT_ACTIVE;
    for (uint32_t row = 1; (thread = snapshot_row(reading->snapshot, SNAPSHOT_THREADS, row)); row++)
        if (thread->stream && thread->activity == SNAPSHOT_BLOCKED && reading->member->stalled)
            outside = SNAPSHOT_PARKED;
    for (uint32_t row = 1; (thread = snapshot_row(reading->snapshot, SNAPSHOT_THREADS, row)); row++)
        job_add_waiter(reading->job, reading->member,
                       &(struct job_waiter){
                           .tid = thread->tid,
                           .activity = narrow(thread->activity ?: outside),
                           .is_stream = thread->stream,
                           .is_on_gpu = thread->stream && !(thread->stream & SNAPSHOT_HOST_STREAM),
                           .needs_any = thread->needs_any,
                           .call = read_type(reading, thread->call)->name,
                           .site = read_site(reading, thread->site),
                       });
}

/* Whether an operation that failed may be what stopped the member, and was not survived. */
static bool failure_may_follow_wait(const struct job_member *member)
{
    return member->failure || member->state == RANK_DEAD || member->phase > SNAPSHOT_WORKING ||
           member->since_progress >= JOB_HOLD_TIME;
}

/* The first operation that failed is still waited for, as far as the diagnosis goes. */
static void give_up(struct snapshot_reading *reading, struct job_operation *operation)
{
    struct job_member *member = reading->member;
    struct job_waiter waiter = {.activity = SNAPSHOT_BLOCKED,
                                .is_stream = true,
                                .call = operation->type->name,
                                .site = operation->site};
    if (!reading->has_failed_operation && !operation->waiter)
        operation->waiter = job_add_waiter(reading->job, member, &waiter);
    member->gave_up = reading->has_failed_operation = true;
}

/* Its stream is parked, unless the solver can prove that the operation has not ended. */
static void add_unwatched_stream(struct snapshot_reading *reading, struct job_operation *operation)
{
    struct job_waiter waiter = {.activity = SNAPSHOT_PARKED,
                                .is_stream = true,
                                .call = operation->type->name,
                                .site = operation->site};
    if (!operation->waiter && member_makes_no_calls(reading->member))
        operation->waiter = job_add_waiter(reading->job, reading->member, &waiter);
}

static void read_operations(struct snapshot_reading *reading)
{
    const struct snapshot_request *request;
    for (uint32_t row = 1; (request = snapshot_row(reading->snapshot, SNAPSHOT_REQUESTS, row));
         row++) {
        /* A message that has not begun is in nobody's way, and of no use to its peer. */
        if (request->flags & SNAPSHOT_QUEUED && request->kind != SNAPSHOT_COLLECTIVE &&
            !request->waiter) {
            reading->has_queued_sends |= request->kind == SNAPSHOT_SEND;
            continue;
        }
        struct job_operation operation = {
            .kind = narrow(request->kind),
            .flags = (uint16_t)request->flags,
            .waiter = request->waiter,
            .peer = request->peer,
            .tag = request->tag,
            .type = read_type(reading, request->call),
            .site = read_site(reading, request->site),
            .text = read_text(reading, request->text),
            .group = read_group(reading, request->comm),
            .bytes = request->bytes,
            .sequence = request->sequence,
        };
        if (request->flags & SNAPSHOT_FAILED && failure_may_follow_wait(reading->member))
            give_up(reading, &operation);
        else if (request->flags & SNAPSHOT_UNWATCHED)
            add_unwatched_stream(reading, &operation);
        job_add_operation(reading->job, &reading->member->operations, &operation);
    }
}

static uint64_t count_begun_sends(const struct snapshot_reading *reading,
                                  const struct snapshot_channel *channel)
{
    uint64_t sent = channel->sent;
    const struct snapshot_request *request;
    for (uint32_t row = 1; reading->has_queued_sends && sent &&
                           (request = snapshot_row(reading->snapshot, SNAPSHOT_REQUESTS, row));
         row++)
        sent -= request->kind == SNAPSHOT_SEND && request->flags & SNAPSHOT_QUEUED &&
                request->comm == channel->comm && request->peer == channel->peer &&
                request->tag == channel->tag;
    return sent;
}

static void read_messages(const struct snapshot_reading *reading)
{
    int rank = reading->member->rank;
    const struct snapshot_channel *channel;
    for (uint32_t row = 1; (channel = snapshot_row(reading->snapshot, SNAPSHOT_CHANNELS, row));
         row++) {
        struct message_count count = {
            .rank = rank,
            .peer = channel->peer,
            .group = read_group(reading, channel->comm),
            .send_site = read_site(reading, channel->send_site),
            .tag = channel->tag < 0 ? TAG_MIXED : channel->tag,
            .sent_tags = channel->sent_tags,
            .received_tags = channel->received_tags,
            .sent = count_begun_sends(reading, channel),
            .received = channel->received,
        };
        if (count.group && count.group->memberships.size && job_has_rank(reading->job, count.peer))
            backlogs_add(&reading->job->backlogs, &count);
    }
    backlogs_settle(&reading->job->backlogs, rank);
}

static const struct job_operation *find_pending(const struct snapshot_reading *reading,
                                                const struct group *group, uint64_t sequence)
{
    struct slice operations = reading->member->operations;
    for (uint32_t i = operations.count; i--;) {
        const struct job_operation *operation = job_operation(reading->job, operations, i);
        if (operation->kind == SNAPSHOT_COLLECTIVE && operation->group == group &&
            operation->sequence == sequence)
            return operation;
    }
    return NULL;
}

static struct group_call read_call(struct snapshot_reading *reading,
                                   const struct snapshot_collective *past, struct group *group)
{
    const struct job_call_type *type = read_type(reading, past->call);
    bool has_size = type->has_one_size && past->bytes >= 0 && !group->side.count;
    const struct job_operation *pending =
        past->duration < 0 ? find_pending(reading, group, past->sequence) : NULL;
    bool is_queued = pending && pending->flags & SNAPSHOT_QUEUED;
    struct group_call call = {
        .sequence = past->sequence,
        .type = type,
        .signature = type->family,
        .site = read_site(reading, past->site),
        .bytes = has_size ? past->bytes : -1,
        .root = past->root,
        .tag = pending ? pending->tag : SNAPSHOT_NONE,
        .state = past->duration >= 0 ? CALL_ENDED
                 : is_queued         ? CALL_QUEUED
                                     : CALL_BEGUN,
    };
    const char *datatype = snapshot_text(reading->snapshot, past->datatype);
    if (group->is_strict && has_size)
        call.signature = texts_format(reading->job->texts, "%s of %" PRId64 " bytes%s%s",
                                      type->family, past->bytes, *datatype ? " of " : "", datatype);
    return call;
}

/*
 * In a reduction or a gather all but the root leave at once, however early they were. Among
 * partners, a slow rank's delay has spread to all the others within a few steps.
 */
static void add_arrival(struct snapshot_reading *reading, const struct snapshot_collective *past,
                        const struct group_call *call, const struct group *group)
{
    enum call_shape shape = call->type->shape;
    struct timings_arrival arrival = {
        .group = (uintptr_t)group,
        .sequence = past->sequence,
        .rank = reading->member->rank,
        .start = -MAX(past->age, 0),
        .duration = past->duration,
    };
    if (call->state == CALL_ENDED && !(past->flags & SNAPSHOT_FAILED) &&
        (shape == SHAPE_ALL || shape == SHAPE_FROM_ROOT || shape == SHAPE_PARTNERS))
        buffer_append(&reading->job->timings.arrivals, &arrival, sizeof(arrival));
}

/* Calls must come newest first. */
static void add_if_last_of_family(struct snapshot_reading *reading, const struct group_call *call,
                                  struct group *group)
{
    struct slice *history = &reading->member->history;
    for (uint32_t i = 0; i < history->count; i++)
        if (job_operation(reading->job, *history, i)->type->family == call->type->family)
            return;
    job_add_operation(reading->job, history,
                      &(struct job_operation){.kind = SNAPSHOT_COLLECTIVE,
                                              .type = call->type,
                                              .site = call->site,
                                              .text = "",
                                              .group = group,
                                              .sequence = call->sequence});
}

static void read_collectives(struct snapshot_reading *reading)
{
    int arrivals = reading->reader->is_hung ? 0 : ARRIVAL_LIMIT / reading->job->size;
    for (uint32_t row = snapshot_count(reading->snapshot, SNAPSHOT_COLLECTIVES); row; row--) {
        const struct snapshot_collective *past =
            snapshot_row(reading->snapshot, SNAPSHOT_COLLECTIVES, row);
        struct group *group = read_group(reading, past->comm);
        if (!group || !group->memberships.size || !past->sequence)
            continue;
        struct group_call call = read_call(reading, past, group);
        struct group_callers *callers = group_add_call(group, reading->member->rank, &call);
        if (callers) {
            callers->balance += past->balance;
            callers->volume = MAX(callers->volume, MAX(past->bytes, past->volume));
        }
        struct group_membership *own =
            group->is_strict ? group_membership(group, reading->member->rank) : NULL;
        if (own && (call.state != CALL_ENDED || past->flags & SNAPSHOT_FAILED))
            own->finished = 0;
        else if (own)
            own->finished = MAX(own->finished, past->sequence);
        if (arrivals-- > 0)
            add_arrival(reading, past, &call, group);
        if (member_has_left(reading->member))
            add_if_last_of_family(reading, &call, group);
    }
}

/* A rank has finished all that it issued before its first collective that is pending or failed. */
static void find_unfinished(struct snapshot_reading *reading)
{
    const struct job_member *member = reading->member;
    for (uint32_t i = 0; i < member->operations.count; i++) {
        const struct job_operation *pending = job_operation(reading->job, member->operations, i);
        struct group_membership *own =
            pending->kind == SNAPSHOT_COLLECTIVE && pending->group && pending->sequence
                ? group_membership(pending->group, member->rank)
                : NULL;
        if (own)
            own->finished = MIN(own->finished, pending->sequence - 1);
    }
}

/*
 * Of a rank's runtimes, the one that speaks for it: one that is failing; else one that a thread
 * waits in; else one that is still at work.
 */
static const struct snapshot_runtime *choose_runtime(const struct snapshot *snapshot)
{
    const struct snapshot_runtime *runtime, *chosen = NULL;
    const struct snapshot_thread *thread;
    int best = -1;
    for (uint32_t row = 1; (runtime = snapshot_row(snapshot, SNAPSHOT_RUNTIMES, row)); row++) {
        int priority = runtime->phase >= SNAPSHOT_ABORTING ? 3 : runtime->phase <= SNAPSHOT_WORKING;
        for (uint32_t i = 1; priority < 2 && (thread = snapshot_row(snapshot, SNAPSHOT_THREADS, i));
             i++)
            if (thread->activity == SNAPSHOT_BLOCKED && thread->runtime == runtime->kind)
                priority = 2;
        if (priority > best) {
            best = priority;
            chosen = runtime;
        }
    }
    return chosen;
}

static const struct job_site *find_site(const void *reading, uint32_t row)
{
    return read_site(reading, row);
}

static void read_state(struct snapshot_reading *reading, const struct observation *seen,
                       const struct crash *crash)
{
    struct job_member *member = reading->member;
    *member = (struct job_member){
        .rank = member->rank,
        .state = (uint8_t)seen->state,
        .phase = SNAPSHOT_WORKING,
        .stalled = seen->state == RANK_STALLED ||
                   (seen->heartbeat.stalled && seen->state != RANK_COMPLETE),
        .host = texts_keep_bytes(reading->job->texts, seen->host,
                                 strnlen(seen->host, sizeof(seen->host))),
        .timeout = heartbeat_timeout(&seen->heartbeat),
        .waited = seen->heartbeat.waited,
        .since_progress = seen->heartbeat.since_progress,
        .since_call = seen->heartbeat.since_call,
        .since_processor = seen->heartbeat.since_processor,
        .heartbeat = seen->heartbeat.time,
        .uptime = seen->heartbeat.uptime,
    };
    const struct snapshot_runtime *runtime;
    for (uint32_t row = 1; (runtime = snapshot_row(reading->snapshot, SNAPSHOT_RUNTIMES, row));
         row++)
        member->incomplete |= runtime->incomplete != 0;
    runtime = choose_runtime(reading->snapshot);
    if (runtime) {
        member->runtime = runtime_of_kind(runtime->kind);
        member->phase = narrow(runtime->phase);
    }
    endings_read(
        reading->job, member,
        &(struct ending_records){seen, crash, reading->snapshot, runtime, find_site, reading});
}

/* Makes room for a pointer for each row of a table, and for row 0. */
static bool clear_rows(struct buffer *rows, const struct snapshot *snapshot,
                       enum snapshot_table table)
{
    size_t size = ((size_t)snapshot_count(snapshot, table) + 1) * sizeof(void *);
    rows->size = 0;
    if (!buffer_reserve(rows, size))
        return false;
    memset(rows->data, 0, rows->size = size);
    return true;
}

int snapshot_reader_add(struct snapshot_reader *reader, int rank, const struct observation *seen,
                        const struct snapshot *snapshot, const struct crash *crash)
{
    struct job *job = reader->job;
    struct snapshot_reading reading = {
        .reader = reader,
        .job = job,
        .member = job_add_member(job, rank),
        .snapshot = snapshot,
        .origin = {job->run, seen->host, seen->owner, seen->group},
    };
    if (!reading.member || !clear_rows(&reader->groups, snapshot, SNAPSHOT_COMMS) ||
        !clear_rows(&reader->sites, snapshot, SNAPSHOT_SITES))
        return -ENOMEM;
    read_state(&reading, seen, crash);
    read_groups(&reading);
    read_waiters(&reading);
    read_operations(&reading);
    read_messages(&reading);
    read_collectives(&reading);
    find_unfinished(&reading);
    return 0;
}

void snapshot_reader_close(struct snapshot_reader *reader)
{
    site_finder_close(&reader->finder);
    buffer_free(&reader->groups);
    buffer_free(&reader->sites);
}
