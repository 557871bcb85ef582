#include "rank/torch/pending.h"

#include "rank/torch/groups.h"

#define FAILURES_KEPT 16

/* Older ones are taken to have ended. If they have not, the newest cannot have either. */
#define UNWATCHED_LIMIT 64

/* A healthy job may abort with younger operations, which PyTorch has not yet seen end. */
#define AGE_OF_GIVING_UP (2 * SECOND)

struct pending_work {
    struct map_entry entry; /* by its address in libtorch */
    struct pending *pending;
    bool is_finished;
};

static struct map works = MAP_EMPTY(works);
static struct entry_pool work_pool = {.size = sizeof(struct pending_work), .limit = REQUEST_LIMIT};
static struct entry_pool pending_pool = {.size = sizeof(struct pending), .limit = REQUEST_LIMIT};
static struct list_link awaited = LINK_ALONE(awaited);
static unsigned unwatched_count;

_Atomic bool gpu_has_watchdog;
uint64_t last_gpu_operation;
bool kernels_are_timed;
bool waits_are_seen[2];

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
        .awaiter = reducer,
        .on_gpu = on_gpu,
        .references = 1,
        .unfinished = 1,
        .source = -1,
    };
    if (reducer)
        link_append(&awaited, &pending->link);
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

void pending_queue(struct pending *pending, struct request *request, uint32_t stream)
{
    request_queue(request, stream);
    pending->lacks_time = true;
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
        if (pending->lacks_time && pending->on_gpu)
            WRITE_ONCE(each->operation.total->untimed, true);
        if (pending->lacks_time && !waits_are_seen[pending->on_gpu])
            WRITE_ONCE(state.untimed, true);
        request_destroy(each);
    }
    pool_give(&pending_pool, &pending->entry);
}

struct pending *pending_next_of(const void *awaiter, struct pending *last)
{
    struct list_link *link = link_next(last ? &last->link : &awaited);
    for (; link != &awaited; link = link_next(link))
        if (CONTAINER_OF(link, struct pending, link)->awaiter == awaiter)
            return CONTAINER_OF(link, struct pending, link);
    return NULL;
}

/* Lists its requests. Begin with NULL. */
static struct request *next_request(const struct pending *pending, const struct request *last)
{
    if (!last)
        return pending->first;
    struct request *next = CONTAINER_OF(link_next(&last->same_handle), struct request, same_handle);
    return next == pending->first ? NULL : next;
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

/* The caller holds it. */
static void end(struct pending *pending, enum outcome outcome)
{
    if (pending->has_ended)
        return;
    pending->has_ended = true;
    if (pending->awaiter)
        link_remove(&pending->link);
    for (struct request *each = NULL; (each = next_request(pending, each));)
        end_request(pending, each, outcome);

    if (pending->first && outcome == OUTCOME_FAILED)
        keep_failure(pending);
    else if (pending->first && outcome == OUTCOME_DONE)
        forget_failures_before(pending);
    if (pending->awaiter == AWAITED_BY_GPU) {
        WRITE_ONCE(unwatched_count, unwatched_count - 1);
        pending->references--;
    }
}

static void hold_and_end(struct pending *pending, enum outcome outcome)
{
    pending_hold(pending);
    end(pending, outcome);
    pending_release(pending);
}

/* One of its Works, or its call, is over without a word of whether the operations are. */
static void lose_part(struct pending *pending)
{
    if (!--pending->unfinished && pending->awaiter != AWAITED_BY_GPU)
        end(pending, OUTCOME_DONE);
}

void pending_end_all_of(const void *awaiter)
{
    for (struct pending *oldest; (oldest = pending_next_of(awaiter, NULL));)
        hold_and_end(oldest, OUTCOME_DONE);
}

void pending_unwatch(struct pending *pending)
{
    if (pending->awaiter || pending->has_ended)
        return;
    if (unwatched_count == UNWATCHED_LIMIT)
        hold_and_end(pending_next_of(AWAITED_BY_GPU, NULL), OUTCOME_DONE);
    pending->awaiter = AWAITED_BY_GPU;
    pending_hold(pending);
    link_append(&awaited, &pending->link);
    WRITE_ONCE(unwatched_count, unwatched_count + 1);
}

bool pending_are_unwatched(void)
{
    return READ_ONCE(unwatched_count);
}

void pending_end_unwatched(bool on_all_streams)
{
    struct pending *next = pending_next_of(AWAITED_BY_GPU, NULL);
    for (struct pending *each; (each = next);) {
        next = pending_next_of(AWAITED_BY_GPU, each);
        if (on_all_streams || !each->unfinished || each->stream_awaits)
            hold_and_end(each, OUTCOME_DONE);
    }
}

static struct pending *pending_of(const struct request *request)
{
    return (struct pending *)request->entry.key;
}

/* No request is destroyed on the way, since a Work or a call holds each that has not ended. */
void pending_abort_all(void)
{
    struct tick_scale scale = {.rate = READ_ONCE(state.tick_rate)};
    for (struct list_link *link = link_next(&requests_by_age); link != &requests_by_age;
         link = link_next(link)) {
        const struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->stream &&
            ticks_between(&scale, request->start.ticks, runtime_ticks()) >= AGE_OF_GIVING_UP)
            end(pending_of(request), OUTCOME_FAILED);
    }
}

void pending_forget_all(void)
{
    pending_end_all_of(AWAITED_BY_GPU);
    while (failure_count)
        pending_release(failures[--failure_count]);
    for (struct list_link *link = link_next(&requests_by_age); link != &requests_by_age;
         link = link_next(link)) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        end(pending_of(request), OUTCOME_CANCELLED);
        /* One that has failed is still active. */
        if (request->active)
            request_end(request, OUTCOME_CANCELLED, NULL, 0);
    }
}

void pending_issued(struct pending *pending, enum outcome outcome)
{
    for (struct request *each = NULL;
         pending->awaiter == AWAITED_BY_GPU && (each = next_request(pending, each));) {
        request_queue(each, 0);
        each->holds_up_after = 0;
        each->operation.flags |= SNAPSHOT_UNWATCHED;
    }
    if (outcome != OUTCOME_DONE)
        end(pending, outcome);
    lose_part(pending);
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
    struct pending *pending = work_find(address);
    if (pending)
        pending->stream_awaits = true;
    if (pending && pending->first && pending->first->stream && !pending->first->holds_up_after)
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
    if (!work->is_finished)
        lose_part(work->pending);
    pending_release(work->pending);
    map_remove(&works, &work->entry);
    pool_give(&work_pool, &work->entry);
}

void work_timed(const void *address, int64_t duration)
{
    const struct pending_work *work = (struct pending_work *)map_find(&works, (uintptr_t)address);
    uint64_t rate = READ_ONCE(state.tick_rate);
    if (!work || !work->pending->first || !work->pending->lacks_time || !rate)
        return;
    struct pending *pending = work->pending;
    uint64_t ticks = (uint64_t)(((unsigned __int128)duration << 32) / rate);
    pending->lacks_time = false;
    WRITE_ONCE(kernels_are_timed, true);
    WRITE_ONCE(state.timed_afterwards, true);
    pending_note_wait(pending, ticks);
    struct total *total =
        total_find(&own_thread->totals, pending->wait, pending->first->start.site);
    if (pending->first->operation.bytes != NO_BYTES)
        total_add_bytes(total, 0);
    ADD(total->ticks, ticks);
    ADD(own_thread->waited, ticks);
}
