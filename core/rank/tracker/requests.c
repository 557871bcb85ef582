#include "rank/tracker/requests.h"

#include "rank/tracker/state.h"

#define SHARERS_SEARCHED 8 /* from each end, so that finding one takes constant time */
#define ABANDONED_LIMIT 64
#define MANY_REQUESTS (1 << 16)

struct list_link requests_by_age = LINK_ALONE(requests_by_age);
size_t requests_held;
unsigned requests_collective;
unsigned requests_queued;

static struct map handles[HANDLE_NONE] = {MAP_EMPTY(handles[0]), MAP_EMPTY(handles[1]),
                                          MAP_EMPTY(handles[2])};
static struct entry_pool pool = {.size = sizeof(struct request), .limit = REQUEST_LIMIT};
static struct request *abandoned[ABANDONED_LIMIT];
static size_t abandoned_count;

static struct request *sharer_of(struct list_link *link)
{
    return CONTAINER_OF(link, struct request, same_handle);
}

void request_queue(struct request *request, uint32_t stream)
{
    ADD(requests_queued, (unsigned)((stream != 0) - (request->stream != 0)));
    request->stream = stream;
}

static void set_active(struct request *request, bool active)
{
    if (request->operation.kind == SNAPSHOT_COLLECTIVE)
        requests_collective += (unsigned)(active - request->active);
    request->active = active;
    if (UNLIKELY(request->stream) && !active)
        request_queue(request, 0);
}

struct request *request_create(const struct operation *operation, const struct call_entry *start,
                               bool persistent)
{
    struct request *request = pool_take(&pool);
    if (UNLIKELY(!request)) {
        state.incomplete = true;
        comm_release(operation->comm);
        return NULL;
    }
    requests_held++;
    request->handle_kind = HANDLE_NONE;
    request->persistent = persistent;
    request->poll_loop = 0;
    request->holds_up_after = 0;
    request->partner = request->owner = NULL;
    request->start = *start;
    request->operation = *operation;
    set_active(request, !persistent);
    link_init(&request->same_handle);
    link_append(&requests_by_age, &request->link);
    return request;
}

void request_set_handle(struct request *request, enum handle_kind kind, uint64_t handle,
                        const void *variable)
{
    struct request *oldest = (struct request *)map_find(&handles[kind], handle);
    request->entry.key = handle;
    request->handle_kind = kind;
    request->variable = variable;
    request->indexed = !oldest;
    if (oldest)
        link_append(&oldest->same_handle, &request->same_handle);
    else
        map_add(&handles[kind], &request->entry);

    /*
     * Those that ended at once cost the runtime nothing, so a program may get by without ever
     * waiting.
     */
    if (UNLIKELY(requests_held > MANY_REQUESTS) && oldest && kind == HANDLE_REQUEST &&
        runtime.handle_has_ended && runtime.handle_has_ended(handle))
        request_destroy(oldest);
}

static void drop_handle(struct request *request)
{
    if (request->indexed) {
        struct map *map = &handles[request->handle_kind];
        struct request *heir = sharer_of(link_next(&request->same_handle));
        map_remove(map, &request->entry);
        if (heir != request)
            map_add(map, &heir->entry);
        heir->indexed = true;
        request->indexed = false;
    }
    link_remove(&request->same_handle);
    link_init(&request->same_handle);
    request->handle_kind = HANDLE_NONE;
}

struct request *request_find(enum handle_kind kind, uint64_t handle, const void *variable)
{
    struct request *oldest = (struct request *)map_find(&handles[kind], handle);
    if (!oldest || oldest->variable == variable)
        return oldest;
    struct list_link *older = link_next(&oldest->same_handle),
                     *newer = oldest->same_handle.previous;
    for (int step = 0; step < SHARERS_SEARCHED && older != &oldest->same_handle; step++) {
        if (sharer_of(older)->variable == variable)
            return sharer_of(older);
        if (sharer_of(newer)->variable == variable)
            return sharer_of(newer);
        older = link_next(older);
        newer = newer->previous;
    }
    return oldest;
}

void request_restart(struct request *request, uint64_t ticks, struct total *total)
{
    if (!request->persistent || request->active)
        return;
    request->start.ticks = ticks;
    request->operation.total = total;
    request->operation.sequence = 0;
    request->poll_loop = 0;
    request->operation.flags &= ~(uint32_t)SNAPSHOT_CANCELLED;
    operation_start(&request->operation, &request->start);
    set_active(request, true);
    link_remove(&request->link);
    link_append(&requests_by_age, &request->link);
}

void request_end(struct request *request, enum outcome outcome,
                 const struct message_arrival *arrival, uint64_t blocked_ticks)
{
    operation_end(&request->operation, outcome, arrival, blocked_ticks);
    ADD(state.progress, 1);
    set_active(request, false);
    if (UNLIKELY(request->partner))
        request_end(request->partner, outcome, NULL, 0);
}

void request_fail(struct request *request)
{
    struct operation *operation = &request->operation;
    if (operation->kind == SNAPSHOT_COLLECTIVE)
        operation_end(operation, OUTCOME_FAILED, NULL, 0);
    operation->flags |= SNAPSHOT_FAILED;
    request_queue(request, 0);
}

void request_abandon(struct request *request)
{
    const struct operation *operation = &request->operation;
    if (!request->active || operation->kind != SNAPSHOT_RECEIVE ||
        operation->peer == SNAPSHOT_NONE || operation->flags & SNAPSHOT_CANCELLED) {
        request_destroy(request);
        return;
    }
    drop_handle(request);
    request->operation.flags |= SNAPSHOT_FREED;
    struct request **place = &abandoned[abandoned_count++ % ABANDONED_LIMIT];
    if (*place) {
        request_destroy(*place);
        state.incomplete = true;
    }
    *place = request;
}

void request_destroy(struct request *request)
{
    if (UNLIKELY(request->partner))
        request_destroy(request->partner);
    set_active(request, false);
    drop_handle(request);
    link_remove(&request->link);
    struct comm *comm = request->operation.comm;
    if (UNLIKELY(comm && comm->kind == SNAPSHOT_PLAN))
        comm_retire(comm);
    comm_release(comm);
    pool_give(&pool, &request->entry);
    requests_held--;
}
