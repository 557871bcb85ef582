#include "rank/tracker/call.h"

static int64_t request_count;

struct call *call_enter_uncounted(const struct call_type *type, struct site *site)
{
    struct thread *thread = thread_join();
    struct call *outer = thread ? thread_innermost_call(thread) : NULL;
    if (!thread || outer == &thread->calls[CALL_DEPTH - 1])
        return NULL;
    struct call *call = outer ? outer + 1 : thread->calls;
    call_fill(call, type, site, total_find(&thread->totals, type, site));
    return call;
}

struct call *call_enter(const struct call_type *type, struct site *site)
{
    if (thread_join())
        exceptions_note(own_thread);
    struct call *call = call_enter_uncounted(type, site);
    if (call)
        ADD(call->total->count, 1);
    return call;
}

struct call *call_current(void)
{
    return own_thread ? thread_innermost_call(own_thread) : NULL;
}

NEVER_INLINE void call_find_site(struct thread *thread, struct recent_site *recent,
                                 const struct call_type *type, const void *address,
                                 const void *frame)
{
    struct site *site = callers_find(&thread->callers, address, frame);
    if (site && site->file && python_own_exception())
        thread->may_have_exception = true;
    *recent = (struct recent_site){
        .address = address,
        .type = site && site->is_outermost && !site->inner ? type : NULL,
        .site = site,
        .total = total_find(&thread->totals, type, site),
    };
}

static NEVER_INLINE bool grow_handles(struct buffer *handles, size_t size)
{
    pthread_mutex_lock(&state.memory_lock);
    handles->size = 0;
    bool grown = buffer_reserve(handles, size);
    pthread_mutex_unlock(&state.memory_lock);
    if (!grown)
        state.incomplete = true;
    return grown;
}

uint64_t *call_keep_handles(struct call *call, size_t count)
{
    struct buffer *handles = &call->handles;
    size_t size = count * sizeof(uint64_t);
    if (UNLIKELY(size > handles->capacity) && !grow_handles(handles, size))
        return NULL;
    handles->size = size;
    return BUFFER_ITEMS(handles, uint64_t);
}

static struct operation *add_at(struct call *call, unsigned place, enum snapshot_kind kind,
                                struct comm *comm, int peer)
{
    struct operation *operation = &call->operations[place];
    call->operation_count = place + 1;
    *operation = (struct operation){
        .kind = kind,
        .comm = comm,
        .peer = peer,
        .tag = SNAPSHOT_NONE,
        .bytes = NO_BYTES,
        .total = call->total,
    };
    comm_hold(comm);
    return operation;
}

struct operation *call_add(struct call *call, enum snapshot_kind kind, struct comm *comm, int peer)
{
    return add_at(call, 0, kind, comm, peer);
}

struct operation *call_add_second(struct call *call, enum snapshot_kind kind, struct comm *comm,
                                  int peer)
{
    return add_at(call, 1, kind, comm, peer);
}

/* Setting up a persistent message is local; setting up a persistent collective is collective. */
static bool starts_with_call(const struct call *call, const struct operation *operation)
{
    return LIKELY(call->type->mode != CALL_PERSISTENT) || operation->kind == SNAPSHOT_COLLECTIVE;
}

void call_start(struct call *call)
{
    enum call_mode mode = call->type->mode;
    unsigned count = call->operation_count;
    if (mode >= CALL_NONBLOCKING)
        call->request_number = ++request_count;
    WRITE_ONCE(call->blocked, mode == CALL_BLOCKING);
    for (unsigned i = 0; i < count; i++) {
        struct operation *operation = &call->operations[i];
        if (mode == CALL_PERSISTENT)
            operation->total = NULL; /* its bytes count each time that it is started */
        if (starts_with_call(call, operation))
            operation_start(operation, &call->start);
    }
}

void call_note_progress(struct call *call)
{
    ADD(state.progress, 1);
    if (UNLIKELY(call->thread->poll_loop.number) && call->type->mode == CALL_POLLING)
        polling_note_success(call);
    thread_stop_polling(call->thread);
}

static void stop_operation(struct call *call, const struct operation *operation,
                           enum outcome outcome, const struct message_arrival *arrival)
{
    if (starts_with_call(call, operation))
        operation_end(operation, outcome, arrival, call_blocked_ticks(call));
    comm_release(operation->comm);
}

void call_stop(struct call *call, enum outcome outcome, const struct message_arrival *arrival)
{
    if (call->operation_count > 0)
        stop_operation(call, &call->operations[0], outcome, arrival);
    if (UNLIKELY(call->operation_count > 1))
        stop_operation(call, &call->operations[1], outcome, arrival);
    if (call->blocked && outcome != OUTCOME_FAILED)
        call_note_progress(call);
    call->operation_count = 0;
    call->awaits = AWAITS_NOTHING_ELSE;
    WRITE_ONCE(call->blocked, false);
}

static NEVER_INLINE void move_to_plan(struct operation *collective)
{
    struct comm *parent = collective->comm;
    operation_end(collective, OUTCOME_DONE, NULL, 0);
    collective->comm = comm_plan(parent, collective->sequence);
    collective->sequence = 0;
    comm_hold(collective->comm);
    comm_release(parent);
}

struct request *call_make_request(struct call *call, uint64_t handle, const void *variable)
{
    bool persistent = call->type->mode == CALL_PERSISTENT;
    struct operation *operation = &call->operations[0];
    if (persistent && operation->sequence)
        move_to_plan(operation);
    struct request *request = request_create(operation, &call->start, persistent);
    struct request *partner = NULL;
    if (UNLIKELY(call->operation_count > 1))
        partner = request_create(&call->operations[1], &call->start, persistent);
    call->operation_count = 0;
    if (UNLIKELY(!request)) {
        if (partner)
            request_destroy(partner);
        return NULL;
    }
    request->number = call->request_number;
    request->partner = partner;
    if (partner)
        partner->owner = request;
    request_set_handle(request, HANDLE_REQUEST, handle, variable);
    return request;
}
