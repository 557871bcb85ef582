#include "rank/mpi/describe.h"

#include <stdlib.h>

#include "rank/mpi/census.h"
#include "rank/mpi/hooks.h"

#define SITE_CACHE_BITS 6

/* A thread that waits. */
struct waiter {
    const struct thread *thread;
    const struct call *call; /* NULL if it is polling */
    uint32_t row;
    bool has_untracked; /* it waits for a request from a call that is not intercepted */
};

struct awaited_handle {
    uint64_t key;
    struct waiter *waiter;
    bool found;
};

struct description {
    struct snapshot *snapshot;
    const struct tick_scale *scale;
    uint64_t version; /* of the state */
    uint64_t serial;
    struct buffer waiter_list;
    struct waiter *waiters, *end; /* of that list */
    struct buffer handles;        /* sorted */
    struct {
        const void *address;
        uint32_t row;
    } sites[1 << SITE_CACHE_BITS];
};

/* Whether all that has been read so far belongs to one moment. Ask before following a pointer. */
static bool is_intact(const struct description *description)
{
    /* Pairs with the fence in state_begin. */
    atomic_thread_fence(memory_order_acquire);
    return state_version() == description->version;
}

static uint32_t add_site(struct description *description, const void *address)
{
    size_t slot = hash_slot((uintptr_t)address, SITE_CACHE_BITS);
    if (description->sites[slot].address != address) {
        description->sites[slot].address = address;
        description->sites[slot].row = snapshot_add_site(description->snapshot, address);
    }
    return description->sites[slot].row;
}

static int64_t age_of(const struct description *description, const struct start *start)
{
    return MAX(ticks_between(description->scale, start->ticks, description->scale->ticks), 0);
}

static uint32_t row_of(const struct description *description, const struct comm *comm)
{
    return comm && comm->row_serial == description->serial ? comm->row : 0;
}

static uint32_t add_ranges(struct snapshot *snapshot, const struct members *members)
{
    const struct member_run *runs = BUFFER_ITEMS(&members->runs, struct member_run);
    uint32_t count = (uint32_t)BUFFER_COUNT(&members->runs, struct member_run);
    for (uint32_t i = 0; i < count; i++)
        snapshot_add(snapshot, SNAPSHOT_RANGES, &runs[i].range);
    return count;
}

static void add_comm(struct description *description, struct comm *comm)
{
    struct snapshot *snapshot = description->snapshot;
    struct snapshot_comm row = {
        .id = comm->id,
        .collectives = comm->collectives,
        .kind = SNAPSHOT_COMMUNICATOR + comm->kind,
        .name = snapshot_add_text(snapshot, comm_shown_name(comm)),
        .first_range = snapshot_count(snapshot, SNAPSHOT_RANGES) + 1,
    };
    row.local_ranges = add_ranges(snapshot, &comm->local);
    row.remote_ranges = add_ranges(snapshot, &comm->remote);
    comm->row = snapshot_add(snapshot, SNAPSHOT_COMMS, &row);
    comm->row_serial = description->serial;

    for (const struct channel *channel = comm->channels; channel; channel = channel->next)
        if (channel->sent || channel->received)
            snapshot_add(snapshot, SNAPSHOT_CHANNELS,
                         &(struct snapshot_channel){
                             .comm = comm->row,
                             .peer = channel->peer,
                             .tag = channel->tag,
                             .send_site = add_site(description, channel->send_site),
                             .sent = channel->sent,
                             .received = channel->received,
                             .sent_tags = channel->sent_tags,
                             .received_tags = channel->received_tags,
                         });
}

static void add_history(struct description *description)
{
    uint64_t count = PEEK(history.count);
    for (uint64_t serial = count - MIN(count, HISTORY_LENGTH); serial < count; serial++) {
        struct past_collective past = history.collectives[serial % HISTORY_LENGTH];
        if (!is_intact(description) || !past.sequence)
            continue;
        snapshot_add(description->snapshot, SNAPSHOT_COLLECTIVES,
                     &(struct snapshot_collective){
                         .comm = row_of(description, past.comm),
                         .call = snapshot_add_text(description->snapshot, past.start.call),
                         .site = add_site(description, past.start.site),
                         .root = past.root,
                         .sequence = past.sequence,
                         .age = age_of(description, &past.start),
                         .duration = past.ended
                                         ? ticks_between(description->scale, 0, past.blocked_ticks)
                                         : -1,
                         .bytes = past.bytes,
                         .balance = past.balance,
                         .volume = past.volume,
                     });
    }
}

static void add_waiter(struct description *description, const struct thread *thread)
{
    const struct call *call = thread_innermost_call(thread);
    if (call && !call->blocked)
        call = NULL;
    if (!call && !(thread->polling && thread->streak.number))
        return;
    const struct start *start = call ? &call->start : &thread->streak.last;
    struct snapshot_thread row = {
        .tid = thread->tid,
        .activity = call ? SNAPSHOT_BLOCKED : SNAPSHOT_POLLING,
        .needs_any = call ? call->awaits == AWAITS_ANY_HANDLE : thread->streak.needs_any,
        .call = snapshot_add_text(description->snapshot, PEEK(start->call)),
        .site = add_site(description, PEEK(start->site)),
    };
    struct waiter waiter = {
        .thread = thread,
        .call = call,
        .row = snapshot_add(description->snapshot, SNAPSHOT_THREADS, &row),
        .has_untracked = !call && thread->streak.untracked,
    };
    buffer_append(&description->waiter_list, &waiter, sizeof(waiter));
}

static void add_waiters(struct description *description)
{
    struct buffer *list = &description->waiter_list;
    for (const struct thread *thread = threads; thread; thread = thread->next)
        add_waiter(description, thread);
    description->waiters = description->end = BUFFER_ITEMS(list, struct waiter);
    if (list->size)
        description->end += BUFFER_COUNT(list, struct waiter);
}

static void add_other_threads(struct description *description)
{
    const struct census_entry *entries;
    for (size_t i = 0, count = census_entries(&entries); i < count; i++) {
        bool waits = false;
        for (struct waiter *waiter = description->waiters; waiter != description->end; waiter++)
            waits |= waiter->thread->tid == entries[i].tid;
        if (!waits)
            snapshot_add(description->snapshot, SNAPSHOT_THREADS,
                         &(struct snapshot_thread){
                             .tid = entries[i].tid,
                             .activity = entries[i].parked ? SNAPSHOT_PARKED : SNAPSHOT_ACTIVE,
                         });
    }
}

static int compare_handles(const void *left, const void *right)
{
    const struct awaited_handle *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void list_awaited_handles(struct description *description)
{
    struct buffer *list = &description->handles;
    for (struct waiter *waiter = description->waiters; waiter != description->end; waiter++) {
        const struct call *call = waiter->call;
        if (!call || (call->awaits != AWAITS_ALL_HANDLES && call->awaits != AWAITS_ANY_HANDLE))
            continue;
        const MPI_Request *handles = BUFFER_ITEMS(&call->handles, MPI_Request);
        for (size_t i = 0; i < PEEK(call->handles.size) / sizeof(MPI_Request); i++) {
            struct awaited_handle awaited = {HANDLE_KEY(handles[i]), waiter, false};
            if (handles[i] != MPI_REQUEST_NULL && !abi_request_is_done(handles[i]))
                buffer_append(list, &awaited, sizeof(awaited));
        }
    }
    if (list->size)
        qsort(list->data, BUFFER_COUNT(list, struct awaited_handle), sizeof(struct awaited_handle),
              compare_handles);
}

static bool awaits_epoch(const struct call *call, const struct operation *operation)
{
    enum awaited kind = operation->tag == EPOCH_POST ? AWAITS_POSTS : AWAITS_COMPLETIONS;
    return operation->kind == SNAPSHOT_RECEIVE && call->awaits == kind &&
           call->subject == operation->comm;
}

static uint32_t find_waiter(struct description *description, const struct request *request)
{
    struct buffer *list = &description->handles;
    struct awaited_handle key = {.key = request->entry.key}, *awaited = NULL;
    if (list->size && request->handle_kind == HANDLE_REQUEST)
        awaited = bsearch(&key, list->data, list->size / sizeof(key), sizeof(key), compare_handles);
    if (awaited) {
        awaited->found = true;
        return awaited->waiter->row;
    }
    for (struct waiter *waiter = description->waiters; waiter != description->end; waiter++)
        if (waiter->call ? awaits_epoch(waiter->call, &request->operation)
                         : request->streak == waiter->thread->streak.number)
            return waiter->row;
    return 0;
}

/* It takes copies, which are checked before their pointers are followed. */
static void add_operation(struct description *description, struct operation operation,
                          struct start start, uint32_t waiter, uint32_t flags)
{
    struct snapshot *snapshot = description->snapshot;
    bool is_message = operation.kind >= SNAPSHOT_SEND && operation.kind <= SNAPSHOT_PROBE;
    if (!is_intact(description) || (is_message && operation.peer == SNAPSHOT_NONE))
        return;
    struct snapshot_request row = {
        .kind = operation.kind == SNAPSHOT_OTHER && operation.peer >= 0 ? SNAPSHOT_PEER
                                                                        : operation.kind,
        .flags = operation.flags | flags,
        .waiter = waiter,
        .call = snapshot_add_text(snapshot, start.call),
        .site = add_site(description, start.site),
        .comm = row_of(description, operation.comm),
        .peer = operation.peer,
        .tag = operation.tag,
        .datatype = snapshot_add_text(snapshot, operation.datatype),
        .text = snapshot_add_text(snapshot, operation.text),
        .count = operation.count,
        .bytes = operation.bytes,
        .sequence = operation.sequence,
        .age = age_of(description, &start),
    };
    snapshot_add(snapshot, SNAPSHOT_REQUESTS, &row);
}

static void add_requests(struct description *description)
{
    list_awaited_handles(description);
    for (const struct link *link = link_next(&requests_by_age);
         link != &requests_by_age && is_intact(description); link = link_next(link)) {
        const struct request *request = CONTAINER_OF(link, struct request, link);
        uint32_t waiter = find_waiter(description, PEEK(request->owner) ?: request);
        if (request->active)
            add_operation(description, request->operation, request->start, waiter, 0);
    }
    const struct awaited_handle *handles =
        BUFFER_ITEMS(&description->handles, struct awaited_handle);
    for (size_t i = 0; i < BUFFER_COUNT(&description->handles, struct awaited_handle); i++)
        handles[i].waiter->has_untracked |= !handles[i].found;
}

/* Detaching the buffer waits for each channel's last buffered send, as if it were a plain one. */
static void add_buffered_sends(struct description *description, const struct waiter *waiter)
{
    for (struct link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        for (const struct channel *channel = comm->channels; channel; channel = channel->next) {
            struct operation send = {
                .kind = SNAPSHOT_SEND,
                .comm = comm,
                .peer = channel->peer,
                .tag = channel->buffered_tag,
                .count = channel->buffered_bytes,
                .bytes = channel->buffered_bytes,
                .datatype = "MPI_BYTE",
            };
            struct start start = {"MPI_Bsend", channel->send_site, waiter->call->start.ticks};
            if (send.bytes != NO_BYTES)
                add_operation(description, send, start, waiter->row, SNAPSHOT_IMPLICIT);
        }
    }
}

/* What a thread waits for that has no request. */
static void add_own_work(struct description *description, const struct waiter *waiter)
{
    const struct call *call = waiter->call;
    const struct streak *streak = &waiter->thread->streak;
    if (call) {
        for (size_t i = 0; i < PEEK(call->operation_count); i++)
            add_operation(description, call->operations[i], call->start, waiter->row,
                          SNAPSHOT_IMPLICIT);
        if (call->awaits == AWAITS_BUFFERED_SENDS)
            add_buffered_sends(description, waiter);
    } else {
        for (size_t i = 0; i < PEEK(streak->probe_count); i++)
            add_operation(description, streak->probes[i], streak->probe_starts[i], waiter->row,
                          SNAPSHOT_IMPLICIT);
    }
    if (waiter->has_untracked) {
        struct operation unknown = {
            .peer = SNAPSHOT_NONE, .text = "untracked request", .bytes = NO_BYTES};
        add_operation(description, unknown, call ? call->start : streak->last, waiter->row, 0);
    }
}

static void add_phase(struct description *description)
{
    struct snapshot_runtime row = {
        .phase = state.phase, .incomplete = state.incomplete, .kind = SNAPSHOT_RUNTIME_MPI};
    /* A callback that communicates from inside MPI_Finalize has not left the job. */
    for (struct waiter *waiter = description->waiters; waiter != description->end; waiter++)
        if (row.phase == SNAPSHOT_FINALIZING && waiter->call != waiter->thread->calls)
            row.phase = SNAPSHOT_WORKING;
    snapshot_add(description->snapshot, SNAPSHOT_RUNTIMES, &row);
}

bool describe_state(struct snapshot *snapshot, const struct tick_scale *scale)
{
    static uint64_t serial;
    struct description description = {
        .snapshot = snapshot, .scale = scale, .version = state_version(), .serial = ++serial};
    if (description.version % 2)
        return false;

    for (struct link *link = link_next(&comms); link != &comms; link = link_next(link))
        add_comm(&description, CONTAINER_OF(link, struct comm, link));
    add_history(&description);
    add_waiters(&description);
    add_other_threads(&description);
    add_requests(&description);
    for (struct waiter *waiter = description.waiters; waiter != description.end; waiter++)
        add_own_work(&description, waiter);
    add_phase(&description);

    bool whole =
        is_intact(&description) && !description.waiter_list.failed && !description.handles.failed;
    buffer_free(&description.waiter_list);
    buffer_free(&description.handles);
    return whole;
}
