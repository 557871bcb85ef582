#include "rank/torch/pending.h"

#include "rank/torch/groups.h"

#define FAILURES_KEPT 16

struct pending_work {
    struct map_entry entry; /* by its address in libtorch */
    struct pending *pending;
    bool is_finished;
};

static struct map works = MAP_EMPTY(works);
static struct entry_pool work_pool = {.size = sizeof(struct pending_work), .limit = REQUEST_LIMIT};
static struct entry_pool pending_pool = {.size = sizeof(struct pending), .limit = REQUEST_LIMIT};
static struct list_link of_reducers = LINK_ALONE(of_reducers);

/*
 * What a rank gave up waiting for tells who was at fault, so it stays in view, also while the
 * exception destroys its Work. It goes once the program has recovered and completed a later one.
 */
static struct pending *failures[FAILURES_KEPT];
static size_t failure_count;
static int64_t last_before_failure, last_request; /* their numbers */

struct pending *pending_create(const struct call_type *wait, const void *reducer, bool on_gpu)
{
    struct pending *pending = pool_take(&pending_pool);
    if (!pending) {
        state.incomplete = true;
        return NULL;
    }
    *pending = (struct pending){
        .wait = wait,
        .reducer = reducer,
        .on_gpu = on_gpu,
        .references = 1,
        .unfinished = 1,
        .source = -1,
    };
    if (reducer)
        link_append(&of_reducers, &pending->link);
    return pending;
}

struct request *pending_add(struct pending *pending, struct call *call)
{
    struct request *request = call_make_request(call, (uintptr_t)pending, NULL);
    pending->first = pending->first ?: request;
    if (request)
        request->number = ++last_request;
    /* NCCL needs collectives to run in the order issued, whatever their groups. */
    if (request && pending->on_gpu && request->operation.kind == SNAPSHOT_COLLECTIVE)
        request->holds_up_after = request->number;
    return request;
}

void pending_note_wait(const struct pending *pending, uint64_t ticks)
{
    const struct operation *first = pending->first ? &pending->first->operation : NULL;
    struct past_collective *past = first && first->sequence ? history_find(first->serial) : NULL;
    if (past)
        past->blocked_ticks += ticks;
}

void pending_hold(struct pending *pending)
{
    pending->references++;
}

void pending_release(struct pending *pending)
{
    if (--pending->references)
        return;
    for (struct request *each; (each = request_find(HANDLE_REQUEST, (uintptr_t)pending, NULL));) {
        if (pending->on_gpu && !pending->is_timed) {
            WRITE_ONCE(each->operation.total->untimed, true);
            WRITE_ONCE(state.untimed, true);
        }
        request_destroy(each);
    }
    pool_give(&pending_pool, &pending->entry);
}

struct pending *pending_next_of(const void *reducer, struct pending *last)
{
    struct list_link *link = link_next(last ? &last->link : &of_reducers);
    for (; link != &of_reducers; link = link_next(link))
        if (CONTAINER_OF(link, struct pending, link)->reducer == reducer)
            return CONTAINER_OF(link, struct pending, link);
    return NULL;
}

static void keep_failure(struct pending *pending)
{
    last_before_failure = last_request;
    if (failure_count < FAILURES_KEPT) {
        pending_hold(pending);
        failures[failure_count++] = pending;
    }
}

static void forget_failures_before(const struct pending *pending)
{
    while (failure_count && pending->first->number > last_before_failure)
        pending_release(failures[--failure_count]);
}

static void end_request(const struct pending *pending, struct request *request,
                        enum outcome outcome)
{
    const struct operation *operation = &request->operation;
    struct message_arrival arrival = {operation->peer, operation->tag, operation->bytes};
    if (pending->source >= 0)
        arrival.peer = group_world_rank(operation->comm, pending->source);
    if (outcome == OUTCOME_FAILED)
        request_fail(request);
    else
        request_end(request, outcome, &arrival, 0);
}

static void end(struct pending *pending, enum outcome outcome)
{
    if (pending->has_ended)
        return;
    pending->has_ended = true;
    if (pending->reducer)
        link_remove(&pending->link);
    if (!pending->first)
        return;
    struct list_link *link = &pending->first->same_handle;
    do
        end_request(pending, CONTAINER_OF(link, struct request, same_handle), outcome);
    while ((link = link_next(link)) != &pending->first->same_handle);

    if (outcome == OUTCOME_FAILED)
        keep_failure(pending);
    else if (outcome == OUTCOME_DONE)
        forget_failures_before(pending);
}

void pending_issued(struct pending *pending, enum outcome outcome)
{
    if (!--pending->unfinished || outcome != OUTCOME_DONE)
        end(pending, outcome);
    pending_release(pending);
}

void work_attach(const void *address, struct pending *pending)
{
    work_destroyed(address);
    struct pending_work *work = pool_take(&work_pool);
    if (!work) {
        state.incomplete = true;
        return;
    }
    *work = (struct pending_work){.entry.key = (uintptr_t)address, .pending = pending};
    map_add(&works, &work->entry);
    pending_hold(pending);
    pending->unfinished++;
}

struct pending *work_find(const void *address)
{
    const struct pending_work *work = (struct pending_work *)map_find(&works, (uintptr_t)address);
    return work && !work->is_finished && !work->pending->has_ended ? work->pending : NULL;
}

void work_awaited_on_gpu(const void *address)
{
    const struct pending *pending = work_find(address);
    if (pending && pending->first && !pending->first->holds_up_after)
        pending->first->holds_up_after = last_request;
}

void work_finished(const void *address, enum outcome outcome)
{
    struct pending_work *work = (struct pending_work *)map_find(&works, (uintptr_t)address);
    if (!work || work->is_finished)
        return;
    work->is_finished = true;
    struct pending *pending = work->pending;
    if (!--pending->unfinished || outcome != OUTCOME_DONE || pending->on_gpu)
        end(pending, outcome);
}

/* With its last Work goes the last chance to hear of an operation's end. */
void work_destroyed(const void *address)
{
    struct pending_work *work = (struct pending_work *)map_find(&works, (uintptr_t)address);
    if (!work)
        return;
    if (!work->is_finished && !--work->pending->unfinished)
        end(work->pending, OUTCOME_DONE);
    pending_release(work->pending);
    map_remove(&works, &work->entry);
    pool_give(&work_pool, &work->entry);
}

void work_timed(const void *address, int64_t duration)
{
    const struct pending_work *work = (struct pending_work *)map_find(&works, (uintptr_t)address);
    uint64_t rate = READ_ONCE(state.tick_rate);
    if (!work || !work->pending->first || work->pending->is_timed || !rate)
        return;
    struct pending *pending = work->pending;
    uint64_t ticks = (uint64_t)(((unsigned __int128)duration << 32) / rate);
    pending->is_timed = true;
    WRITE_ONCE(state.timed_afterwards, true);
    pending_note_wait(pending, ticks);
    struct total *total =
        total_find(&own_thread->totals, pending->wait, pending->first->start.site);
    if (pending->first->operation.bytes != NO_BYTES)
        total_add_bytes(total, 0);
    ADD(total->ticks, ticks);
    ADD(own_thread->waited, ticks);
}
