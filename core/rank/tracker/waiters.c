#include "rank/tracker/waiters.h"

#include <stdlib.h>

#include "rank/tracker/requests.h"
#include "rank/tracker/thread.h"
#include "rank/tracker/thread_list.h"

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

struct stream {
    uint32_t number;
    uint32_t row;
    uint64_t handle; /* of its oldest request */
};

struct waiters {
    const struct description *description;
    struct buffer list;
    struct waiter *first, *end; /* of that list */
    struct buffer handles;      /* sorted */
    struct buffer streams;      /* those that have a row */

    /* Of the requests so far, that which holds up the most. */
    int64_t holds_up_after;
    uint64_t holding_handle;
};

static void add_waiter(struct waiters *all, const struct thread *thread)
{
    const struct call *call = thread_innermost_call(thread);
    if (call && !call->blocked)
        call = NULL;
    if (!call && !(thread->polling && PEEK(thread->streak.number)))
        return;
    const struct start *start = call ? &call->start : &thread->streak.last;
    struct snapshot_thread row = {
        .tid = thread->tid,
        .activity = call ? SNAPSHOT_BLOCKED : SNAPSHOT_POLLING,
        .needs_any = call ? call->awaits == AWAITS_ANY_HANDLE : PEEK(thread->streak.needs_any),
        .call = snapshot_add_text(all->description->snapshot, PEEK(start->call)),
        .site = description_site(all->description, PEEK(start->site)),
        .runtime = runtime.kind,
    };
    struct waiter waiter = {
        .thread = thread,
        .call = call,
        .row = snapshot_add(all->description->snapshot, SNAPSHOT_THREADS, &row),
        .has_untracked = !call && thread->streak.untracked,
    };
    buffer_append(&all->list, &waiter, sizeof(waiter));
}

static void add_waiters(struct waiters *all)
{
    struct buffer *list = &all->list;
    for (const struct thread *thread = threads; thread; thread = thread->next)
        add_waiter(all, thread);
    all->first = all->end = BUFFER_ITEMS(list, struct waiter);
    if (list->size)
        all->end += BUFFER_COUNT(list, struct waiter);
}

static void add_other_thread(struct waiters *all, int tid, enum snapshot_activity activity)
{
    for (struct waiter *waiter = all->first; waiter != all->end; waiter++)
        if (waiter->thread->tid == tid)
            return;
    struct snapshot_thread row = {.tid = tid, .activity = activity, .runtime = runtime.kind};
    snapshot_add(all->description->snapshot, SNAPSHOT_THREADS, &row);
}

static void add_other_threads(struct waiters *all)
{
    const struct listed_thread *listed;
    for (size_t i = 0, count = thread_list_entries(&listed); i < count; i++)
        add_other_thread(all, listed[i].tid, listed[i].parked ? SNAPSHOT_PARKED : SNAPSHOT_ACTIVE);
    if (state.other_threads != OTHERS_JOINED)
        return;
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        int tid = thread->tid;
        if (tid && !PEEK(thread->is_runtimes))
            add_other_thread(all, tid, SNAPSHOT_ACTIVE);
    }
}

static int compare_handles(const void *left, const void *right)
{
    const struct awaited_handle *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void list_awaited_handles(struct waiters *all)
{
    struct buffer *list = &all->handles;
    for (struct waiter *waiter = all->first; waiter != all->end; waiter++) {
        const struct call *call = waiter->call;
        if (!call || (call->awaits != AWAITS_ALL_HANDLES && call->awaits != AWAITS_ANY_HANDLE))
            continue;
        const uint64_t *handles = BUFFER_ITEMS(&call->handles, uint64_t);
        for (size_t i = 0; i < PEEK(call->handles.size) / sizeof(uint64_t); i++) {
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

static uint32_t find_waiter(struct waiters *all, const struct request *request)
{
    struct buffer *list = &all->handles;
    struct awaited_handle key = {.key = request->entry.key}, *awaited = NULL;
    if (list->size && request->handle_kind == HANDLE_REQUEST)
        awaited = bsearch(&key, list->data, list->size / sizeof(key), sizeof(key), compare_handles);
    if (awaited) {
        awaited->found = true;
        return awaited->waiter->row;
    }
    for (struct waiter *waiter = all->first; waiter != all->end; waiter++)
        if (waiter->call ? awaits_message(waiter->call, &request->operation)
                         : request->streak == PEEK(waiter->thread->streak.number))
            return waiter->row;
    return 0;
}

/* It takes copies, which are checked before their pointers are followed. */
static void add_operation(struct waiters *all, struct operation operation, struct start start,
                          uint32_t waiter, uint32_t flags)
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
static uint32_t add_stream(struct waiters *all, struct request request)
{
    struct snapshot *snapshot = all->description->snapshot;
    const struct stream *streams = BUFFER_ITEMS(&all->streams, struct stream);
    if (!description_is_intact(all->description) || !request.stream)
        return 0;
    for (size_t i = 0; i < BUFFER_COUNT(&all->streams, struct stream); i++)
        if (streams[i].number == request.stream)
            return streams[i].handle == request.entry.key ? streams[i].row : 0;
    struct snapshot_thread row = {
        .activity = SNAPSHOT_BLOCKED,
        .call = snapshot_add_text(snapshot, request.start.call),
        .site = description_site(all->description, request.start.site),
        .stream = request.stream,
        .runtime = runtime.kind,
    };
    struct stream stream = {request.stream, snapshot_add(snapshot, SNAPSHOT_THREADS, &row),
                            request.entry.key};
    buffer_append(&all->streams, &stream, sizeof(stream));
    return stream.row;
}

/* Whether an older request keeps the GPU from beginning this one. It takes each, oldest first. */
static bool is_held_up(struct waiters *all, const struct request *request)
{
    if (all->holds_up_after && request->number > all->holds_up_after && request->stream &&
        request->entry.key != all->holding_handle)
        return true;
    int64_t after = PEEK(request->holds_up_after);
    if (after && (!all->holds_up_after || after < all->holds_up_after)) {
        all->holds_up_after = after;
        all->holding_handle = request->entry.key;
    }
    return false;
}

static void add_requests(struct waiters *all)
{
    list_awaited_handles(all);
    for (const struct link *link = link_next(&requests_by_age);
         link != &requests_by_age && description_is_intact(all->description);
         link = link_next(link)) {
        const struct request *request = CONTAINER_OF(link, struct request, link);
        uint32_t waiter = find_waiter(all, PEEK(request->owner) ?: request);
        if (!request->active)
            continue;
        uint32_t flags = is_held_up(all, request) ? SNAPSHOT_QUEUED : 0;
        if (!waiter && !flags && request->stream)
            waiter = add_stream(all, *request);
        add_operation(all, request->operation, request->start, waiter, flags);
    }
    const struct awaited_handle *handles = BUFFER_ITEMS(&all->handles, struct awaited_handle);
    for (size_t i = 0; i < BUFFER_COUNT(&all->handles, struct awaited_handle); i++)
        handles[i].waiter->has_untracked |= !handles[i].found;
}

/* Detaching the buffer waits for each channel's last buffered send, as if it were a plain one. */
static void add_buffered_sends(struct waiters *all, const struct waiter *waiter)
{
    for (struct link *link = link_next(&comms); link != &comms; link = link_next(link)) {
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
            struct start start = {runtime.buffered_send, channel->counts.send_site,
                                  waiter->call->start.ticks};
            if (send.bytes != NO_BYTES)
                add_operation(all, send, start, waiter->row, SNAPSHOT_IMPLICIT);
        }
    }
}

/* What a thread waits for that has no request. */
static void add_own_work(struct waiters *all, const struct waiter *waiter)
{
    const struct call *call = waiter->call;
    const struct streak *streak = &waiter->thread->streak;
    if (call) {
        for (size_t i = 0; i < PEEK(call->operation_count); i++)
            add_operation(all, call->operations[i], call->start, waiter->row, SNAPSHOT_IMPLICIT);
        if (call->awaits == AWAITS_BUFFERED_SENDS)
            add_buffered_sends(all, waiter);
    } else {
        for (size_t i = 0; i < PEEK(streak->probe_count); i++)
            add_operation(all, streak->probes[i], streak->probe_starts[i], waiter->row,
                          SNAPSHOT_IMPLICIT);
    }
    if (waiter->has_untracked) {
        struct operation unknown = {
            .peer = SNAPSHOT_NONE, .text = "untracked request", .bytes = NO_BYTES};
        struct start last = {PEEK(streak->last.call), PEEK(streak->last.site),
                             PEEK(streak->last.ticks)};
        add_operation(all, unknown, call ? call->start : last, waiter->row, 0);
    }
}

bool waiters_describe(const struct description *description)
{
    struct waiters all = {.description = description};
    add_waiters(&all);
    add_other_threads(&all);
    add_requests(&all);
    for (struct waiter *waiter = all.first; waiter != all.end; waiter++)
        add_own_work(&all, waiter);
    bool whole = !all.list.failed && !all.handles.failed && !all.streams.failed;
    buffer_free(&all.list);
    buffer_free(&all.handles);
    buffer_free(&all.streams);
    return whole;
}
