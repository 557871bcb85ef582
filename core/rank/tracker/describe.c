#include "rank/tracker/describe.h"

#include <stdlib.h>

#include "rank/tracker/exceptions.h"
#include "rank/tracker/requests.h"
#include "rank/tracker/thread.h"
#include "rank/tracker/thread_list.h"
#include "rank/tracker/unfreed.h"

/* The making of one snapshot. */
struct describing {
    struct snapshot *snapshot;
    const struct tick_scale *scale;
    uint64_t version; /* of the state */
    uint64_t serial;
};

/* Whether all that has been read so far belongs to one moment. Ask before following a pointer. */
static bool description_is_intact(const struct describing *description)
{
    /* Pairs with the fence in state_begin. */
    STATE_FENCE(memory_order_acquire);
    return state_version() == description->version;
}

static uint32_t description_site(const struct describing *description, struct site *site)
{
    if (site && site->row_serial != description->serial) {
        site->row = site_describe(site, description->snapshot);
        site->row_serial = description->serial;
    }
    return site ? site->row : 0;
}

static uint32_t description_comm(const struct describing *description, const struct comm *comm)
{
    return comm && comm->row_serial == description->serial ? comm->row : 0;
}

static int64_t description_age(const struct describing *description, const struct call_entry *start)
{
    return MAX(ticks_between(description->scale, start->ticks, description->scale->ticks), 0);
}

/* A thread that waits. */
struct described_thread {
    const struct thread *thread;
    const struct call *call; /* NULL if it is polling */
    uint32_t row;
    bool has_untracked; /* it waits for a request from a call that is not intercepted */
};

struct awaited_handle {
    uint64_t key;
    struct described_thread *waiter;
    bool found;
};

struct described_stream {
    uint32_t number;
    uint32_t row;
    uint64_t handle; /* of its oldest request */
};

struct described_waits {
    const struct describing *description;
    struct buffer list;
    struct described_thread *first, *end; /* of that list */
    struct buffer handles;                /* sorted */
    struct buffer streams;                /* those that have a row */

    /* Of the requests so far, that which holds up the most. */
    int64_t holds_up_after;
    uint64_t holding_handle;
};

static void add_waiter(struct described_waits *all, const struct thread *thread)
{
    const struct call *call = thread_innermost_call(thread);
    /* A signal handler that aborts has not ended the wait that it interrupted. */
    if (call && !call->blocked && state.failure)
        call = call->outer;
    if (call && !call->blocked)
        call = NULL;
    if (!call && !(thread->polling && READ_ONCE(thread->poll_loop.number)))
        return;
    const struct call_entry *start = call ? &call->start : &thread->poll_loop.last;
    struct snapshot_thread row = {
        .tid = thread->tid,
        .activity = call ? SNAPSHOT_BLOCKED : SNAPSHOT_POLLING,
        .needs_any =
            call ? call->awaits == AWAITS_ANY_HANDLE : READ_ONCE(thread->poll_loop.needs_any),
        .call = snapshot_add_text(all->description->snapshot, READ_ONCE(start->call)),
        .site = description_site(all->description, READ_ONCE(start->site)),
        .runtime = runtime.kind,
    };
    struct described_thread waiter = {
        .thread = thread,
        .call = call,
        .row = snapshot_add(all->description->snapshot, SNAPSHOT_THREADS, &row),
        .has_untracked = !call && thread->poll_loop.untracked,
    };
    buffer_append(&all->list, &waiter, sizeof(waiter));
}

static void add_waiters(struct described_waits *all)
{
    struct buffer *list = &all->list;
    for (const struct thread *thread = threads; thread; thread = thread->next)
        add_waiter(all, thread);
    all->first = all->end = BUFFER_ITEMS(list, struct described_thread);
    if (list->size)
        all->end += BUFFER_COUNT(list, struct described_thread);
}

static void add_other_thread(struct described_waits *all, int tid, enum snapshot_activity activity)
{
    for (struct described_thread *waiter = all->first; waiter != all->end; waiter++)
        if (waiter->thread->tid == tid)
            return;
    struct snapshot_thread row = {.tid = tid, .activity = activity, .runtime = runtime.kind};
    snapshot_add(all->description->snapshot, SNAPSHOT_THREADS, &row);
}

static void add_other_threads(struct described_waits *all)
{
    const struct listed_thread *listed;
    for (size_t i = 0, count = thread_list_entries(&listed); i < count; i++)
        add_other_thread(all, listed[i].tid, listed[i].parked ? SNAPSHOT_PARKED : SNAPSHOT_ACTIVE);
    if (state.other_threads != OTHERS_JOINED)
        return;
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        int tid = thread->tid;
        if (tid && !READ_ONCE(thread->is_runtimes))
            add_other_thread(all, tid, SNAPSHOT_ACTIVE);
    }
}

static int compare_handles(const void *left, const void *right)
{
    const struct awaited_handle *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void list_awaited_handles(struct described_waits *all)
{
    struct buffer *list = &all->handles;
    for (struct described_thread *waiter = all->first; waiter != all->end; waiter++) {
        const struct call *call = waiter->call;
        if (!call || (call->awaits != AWAITS_ALL_HANDLES && call->awaits != AWAITS_ANY_HANDLE))
            continue;
        const uint64_t *handles = BUFFER_ITEMS(&call->handles, uint64_t);
        for (size_t i = 0; i < READ_ONCE(call->handles.size) / sizeof(uint64_t); i++) {
            struct awaited_handle awaited = {handles[i], waiter, false};
            if (!runtime.handle_has_ended || !runtime.handle_has_ended(handles[i]))
                buffer_append(list, &awaited, sizeof(awaited));
        }
    }
    if (list->size)
        qsort(list->data, BUFFER_COUNT(list, struct awaited_handle), sizeof(struct awaited_handle),
              compare_handles);
}

static bool awaits_message(const struct call *call, const struct operation *operation)
{
    return call->awaits == AWAITS_MESSAGES && operation->kind == SNAPSHOT_RECEIVE &&
           call->subject == operation->comm && call->subject_tag == operation->tag;
}

static uint32_t find_waiter(struct described_waits *all, const struct request *request)
{
    struct buffer *list = &all->handles;
    struct awaited_handle key = {.key = request->entry.key}, *awaited = NULL;
    if (list->size && request->handle_kind == HANDLE_REQUEST)
        awaited = bsearch(&key, list->data, list->size / sizeof(key), sizeof(key), compare_handles);
    if (awaited) {
        awaited->found = true;
        return awaited->waiter->row;
    }
    for (struct described_thread *waiter = all->first; waiter != all->end; waiter++)
        if (waiter->call ? awaits_message(waiter->call, &request->operation)
                         : request->poll_loop == READ_ONCE(waiter->thread->poll_loop.number))
            return waiter->row;
    return 0;
}

/* It takes copies, which are checked before their pointers are followed. */
static void add_operation(struct described_waits *all, struct operation operation,
                          struct call_entry start, uint32_t waiter, uint32_t flags)
{
    struct snapshot *snapshot = all->description->snapshot;
    bool is_message = operation.kind >= SNAPSHOT_SEND && operation.kind <= SNAPSHOT_PROBE;
    if (!description_is_intact(all->description) || (is_message && operation.peer == SNAPSHOT_NONE))
        return;
    if (!snapshot_admits_request(snapshot, waiter))
        return;
    struct snapshot_request row = {
        .kind = operation.kind == SNAPSHOT_OTHER && operation.peer >= 0 ? SNAPSHOT_PEER
                                                                        : operation.kind,
        .flags = (operation.flags | flags) & ~(uint32_t)OPERATION_FLAGS,
        .waiter = waiter,
        .call = snapshot_add_text(snapshot, start.call),
        .site = description_site(all->description, start.site),
        .comm = description_comm(all->description, operation.comm),
        .peer = operation.peer,
        .tag = operation.tag,
        .datatype = snapshot_add_text(snapshot, operation.datatype),
        .text = snapshot_add_text(snapshot, operation.text),
        .count = operation.count,
        .bytes = operation_shared_bytes(&operation),
        .sequence = operation.sequence,
        .age = description_age(all->description, &start),
    };
    snapshot_add(snapshot, SNAPSHOT_REQUESTS, &row);
}

/*
 * The row of the stream that the request is first on, or 0. Requests that share a handle run
 * together, so a stream waits for them all.
 */
static uint32_t add_stream(struct described_waits *all, struct request request)
{
    struct snapshot *snapshot = all->description->snapshot;
    const struct described_stream *streams = BUFFER_ITEMS(&all->streams, struct described_stream);
    if (!description_is_intact(all->description) || !request.stream)
        return 0;
    for (size_t i = 0; i < BUFFER_COUNT(&all->streams, struct described_stream); i++)
        if (streams[i].number == request.stream)
            return streams[i].handle == request.entry.key ? streams[i].row : 0;
    struct snapshot_thread row = {
        .activity = SNAPSHOT_BLOCKED,
        .call = snapshot_add_text(snapshot, request.start.call),
        .site = description_site(all->description, request.start.site),
        .stream = request.stream,
        .runtime = runtime.kind,
    };
    struct described_stream stream = {
        request.stream, snapshot_add(snapshot, SNAPSHOT_THREADS, &row), request.entry.key};
    buffer_append(&all->streams, &stream, sizeof(stream));
    return stream.row;
}

/* Whether an older request keeps the GPU from beginning this one. It takes each, oldest first. */
static bool is_held_up(struct described_waits *all, const struct request *request)
{
    if (all->holds_up_after && request->number > all->holds_up_after && request->stream &&
        request->entry.key != all->holding_handle)
        return true;
    int64_t after = READ_ONCE(request->holds_up_after);
    if (after && (!all->holds_up_after || after < all->holds_up_after)) {
        all->holds_up_after = after;
        all->holding_handle = request->entry.key;
    }
    return false;
}

static void add_requests(struct described_waits *all)
{
    list_awaited_handles(all);
    for (const struct list_link *link = link_next(&requests_by_age);
         link != &requests_by_age && description_is_intact(all->description);
         link = link_next(link)) {
        const struct request *request = CONTAINER_OF(link, struct request, link);
        uint32_t waiter = find_waiter(all, READ_ONCE(request->owner) ?: request);
        if (!request->active)
            continue;
        uint32_t flags = is_held_up(all, request) ? SNAPSHOT_QUEUED : 0;
        if (request->stream && !streams_are_watched(all->description->scale))
            flags = SNAPSHOT_UNWATCHED;
        if (!waiter && !flags && request->stream)
            waiter = add_stream(all, *request);
        add_operation(all, request->operation, request->start, waiter, flags);
    }
    const struct awaited_handle *handles = BUFFER_ITEMS(&all->handles, struct awaited_handle);
    for (size_t i = 0; i < BUFFER_COUNT(&all->handles, struct awaited_handle); i++)
        handles[i].waiter->has_untracked |= !handles[i].found;
}

/* Detaching the buffer waits for each channel's last buffered send, as if it were a plain one. */
static void add_buffered_sends(struct described_waits *all, const struct described_thread *waiter)
{
    for (struct list_link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        for (const struct channel *channel = comm->channels.newest; channel;
             channel = channel->next) {
            struct operation send = {
                .kind = SNAPSHOT_SEND,
                .comm = comm,
                .peer = channel->peer,
                .tag = channel->buffered_tag,
                .count = channel->buffered_bytes,
                .bytes = channel->buffered_bytes,
                .datatype = runtime.byte,
            };
            struct call_entry start = {runtime.buffered_send, channel->counts.send_site,
                                       waiter->call->start.ticks};
            if (send.bytes != NO_BYTES)
                add_operation(all, send, start, waiter->row, SNAPSHOT_IMPLICIT);
        }
    }
}

/* What a thread waits for that has no request. */
static void add_own_work(struct described_waits *all, const struct described_thread *waiter)
{
    const struct call *call = waiter->call;
    const struct poll_loop *poll_loop = &waiter->thread->poll_loop;
    if (call) {
        for (size_t i = 0; i < READ_ONCE(call->operation_count); i++)
            add_operation(all, call->operations[i], call->start, waiter->row, SNAPSHOT_IMPLICIT);
        if (call->awaits == AWAITS_BUFFERED_SENDS)
            add_buffered_sends(all, waiter);
    } else {
        for (size_t i = 0; i < READ_ONCE(poll_loop->probe_count); i++)
            add_operation(all, poll_loop->probes[i], poll_loop->probe_starts[i], waiter->row,
                          SNAPSHOT_IMPLICIT);
    }
    if (waiter->has_untracked) {
        struct operation unknown = {
            .peer = SNAPSHOT_NONE, .text = "untracked request", .bytes = NO_BYTES};
        struct call_entry last = {READ_ONCE(poll_loop->last.call), READ_ONCE(poll_loop->last.site),
                                  READ_ONCE(poll_loop->last.ticks)};
        add_operation(all, unknown, call ? call->start : last, waiter->row, 0);
    }
}

/* Adds the threads and streams that wait, and the operations under way. False if memory ran out. */
static bool add_waits(const struct describing *description)
{
    struct described_waits all = {.description = description};
    add_waiters(&all);
    add_other_threads(&all);
    add_requests(&all);
    for (struct described_thread *waiter = all.first; waiter != all.end; waiter++)
        add_own_work(&all, waiter);
    bool whole = !all.list.failed && !all.handles.failed && !all.streams.failed;
    buffer_free(&all.list);
    buffer_free(&all.handles);
    buffer_free(&all.streams);
    return whole;
}

static uint32_t add_ranges(struct snapshot *snapshot, const struct members *members)
{
    const struct member_run *runs = BUFFER_ITEMS(&members->runs, struct member_run);
    uint32_t count = (uint32_t)BUFFER_COUNT(&members->runs, struct member_run);
    for (uint32_t i = 0; i < count; i++)
        snapshot_add(snapshot, SNAPSHOT_RANGES, &runs[i].range);
    return count;
}

static void add_counts(struct message_counts *sum, const struct message_counts *more)
{
    sum->sent += more->sent;
    sum->received += more->received;
    sum->sent_tags += more->sent_tags;
    sum->received_tags += more->received_tags;
    sum->send_site = sum->send_site ?: more->send_site;
}

/* A shared channel is older than those that are summed in it, so it comes after them. */
static void add_channels(struct describing *description, const struct comm *comm, bool brief)
{
    for (struct channel *channel = comm->channels.newest; channel; channel = channel->next) {
        struct message_counts counts = channel->counts;
        if (channel->summed_in &&
            (brief || !snapshot_has_room_for_channel(description->snapshot))) {
            add_counts(&channel->summed_in->summed, &counts);
            continue;
        }
        if (channel->summed.sent || channel->summed.received) {
            add_counts(&counts, &channel->summed);
            channel->summed = (struct message_counts){0};
        }
        if (counts.sent || counts.received)
            snapshot_add(description->snapshot, SNAPSHOT_CHANNELS,
                         &(struct snapshot_channel){
                             .comm = comm->row,
                             .peer = channel->peer,
                             .tag = channel->tag,
                             .send_site = description_site(description, counts.send_site),
                             .sent = counts.sent,
                             .received = counts.received,
                             .sent_tags = counts.sent_tags,
                             .received_tags = counts.received_tags,
                         });
    }
}

static void add_comm(struct describing *description, struct comm *comm)
{
    struct snapshot *snapshot = description->snapshot;
    struct snapshot_comm row = {
        .id = comm->id,
        .collectives = comm->collectives,
        .kind = comm->kind,
        .name = snapshot_add_text(snapshot, comm_shown_name(comm)),
        .first_range = snapshot_count(snapshot, SNAPSHOT_RANGES) + 1,
    };
    row.local_ranges = add_ranges(snapshot, &comm->local);
    row.remote_ranges = add_ranges(snapshot, &comm->remote);
    comm->row = snapshot_add(snapshot, SNAPSHOT_COMMS, &row);
    comm->row_serial = description->serial;
}

static void add_history(struct describing *description)
{
    uint64_t count = READ_ONCE(history.count);
    for (uint64_t serial = count - MIN(count, HISTORY_LENGTH); serial < count; serial++) {
        struct past_collective past = history.collectives[serial % HISTORY_LENGTH];
        if (!description_is_intact(description) || !past.sequence)
            continue;
        snapshot_add(description->snapshot, SNAPSHOT_COLLECTIVES,
                     &(struct snapshot_collective){
                         .comm = description_comm(description, past.comm),
                         .call = snapshot_add_text(description->snapshot, past.start.call),
                         .site = description_site(description, past.start.site),
                         .root = past.root,
                         .sequence = past.sequence,
                         .age = description_age(description, &past.start),
                         .duration = past.ended
                                         ? ticks_between(description->scale, 0, past.blocked_ticks)
                                         : -1,
                         .bytes = past.bytes,
                         .balance = past.balance,
                         .volume = past.volume,
                         .flags = past.failed ? SNAPSHOT_FAILED : 0,
                         .datatype = snapshot_add_text(description->snapshot, past.datatype),
                     });
    }
}

static void add_exceptions(struct describing *description)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        struct snapshot_exception row;
        struct site *site = exceptions_describe(thread, description->snapshot, &row);
        row.site = description_site(description, site);
        if (row.text)
            snapshot_add(description->snapshot, SNAPSHOT_EXCEPTIONS, &row);
    }
}

/* A callback that communicates from inside the runtime's last call has not left the job. */
static bool waits_in_callback(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct call *call = thread_innermost_call(thread);
        if (call && call->blocked ? call != thread->calls
                                  : thread->polling && READ_ONCE(thread->poll_loop.number))
            return true;
    }
    return false;
}

static struct call_entry find_last_call(void)
{
    struct call_entry last = {0};
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct call_entry *start = &thread->calls[0].start;
        if (!READ_ONCE(thread->is_runtimes) && READ_ONCE(start->ticks) > last.ticks)
            last = (struct call_entry){READ_ONCE(start->call), READ_ONCE(start->site),
                                       READ_ONCE(start->ticks)};
    }
    return last;
}

static struct snapshot_unfreed description_unfreed(const struct describing *description,
                                                   struct unfreed unfreed)
{
    if (!description_is_intact(description))
        return (struct snapshot_unfreed){0};
    return (struct snapshot_unfreed){
        .call = snapshot_add_text(description->snapshot, unfreed.maker.call),
        .site = description_site(description, unfreed.maker.site),
        .count = unfreed.count,
    };
}

static void add_runtime(struct describing *description)
{
    struct snapshot *snapshot = description->snapshot;
    struct snapshot_runtime row = {.phase = state.phase,
                                   .incomplete =
                                       state.incomplete || snapshot_omitted_requests(snapshot),
                                   .kind = runtime.kind};
    row.version = snapshot_add_text(snapshot, state.runtime_version);
    if (row.phase == SNAPSHOT_FINALIZING && waits_in_callback())
        row.phase = SNAPSHOT_WORKING;
    const struct tracker_failure *failure = state.failure;
    if (failure) {
        row.phase = failure->phase;
        row.code = failure->code;
        row.call = snapshot_add_text(snapshot, failure->start.call);
        row.site = description_site(description, failure->start.site);
        row.message = snapshot_add_text(snapshot, failure->message);
        row.time = failure->time;
        row.waited = ticks_between(description->scale, 0, failure->blocked_ticks);
    }
    struct call_entry last = find_last_call();
    row.last_call = snapshot_add_text(snapshot, last.call);
    row.last_site = description_site(description, last.site);
    row.comms = description_unfreed(description, unfreed_comms());
    row.requests = description_unfreed(description, unfreed_requests(description->version));
    snapshot_add(snapshot, SNAPSHOT_RUNTIMES, &row);
}

bool describe_state(struct snapshot *snapshot, const struct tick_scale *scale, bool brief)
{
    static uint64_t serial;
    struct describing description = {
        .snapshot = snapshot, .scale = scale, .version = state_version(), .serial = ++serial};
    if (description.version % 2)
        return false;

    for (struct list_link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        add_comm(&description, comm);
        add_channels(&description, comm, brief);
    }
    add_history(&description);
    bool whole = add_waits(&description);
    add_exceptions(&description);
    add_runtime(&description);
    return whole && description_is_intact(&description);
}
