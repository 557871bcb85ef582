/*
 * The hooks of the calls that start, wait for, test, cancel and free requests.
 *
 * On entry a wait only copies its handles, as MPI will overwrite them. The helper looks them up if
 * it needs to, so a wait costs nothing for the requests that do not complete.
 */
#include "rank/mpi/hooks.h"

/* Some of a call's requests, which have completed unless their statuses say otherwise. */
struct completed_requests {
    int count;
    const int *indices;         /* NULL for 0, 1, 2 and so on */
    const MPI_Status *statuses; /* NULL if there was no memory for them */
    bool has_errors;            /* the statuses' MPI_ERROR fields are set */
};

static int handle_count(const struct call *call)
{
    return (int)BUFFER_COUNT(&call->handles, uint64_t);
}

static uint64_t handle_at(const struct call *call, int index)
{
    return BUFFER_ITEMS(&call->handles, uint64_t)[index];
}

static bool is_null_at(const struct call *call, int index)
{
    return handle_at(call, index) == HANDLE_KEY(MPI_REQUEST_NULL);
}

static struct request *request_at(const struct call *call, int index)
{
    return request_find(HANDLE_REQUEST, handle_at(call, index),
                        &call_scratch(call)->variables[index]);
}

static void keep_handles(struct call *call, int count, const MPI_Request *variables)
{
    struct call_scratch *scratch = call_scratch(call);
    const MPI_Request *values = scratch->entry_values ?: variables;
    scratch->variables = variables;
    scratch->entry_values = NULL;
    count = variables ? MAX(count, 0) : 0;
    uint64_t changes = count != handle_count(call);
    uint64_t *handles = call_keep_handles(call, (size_t)count);
    for (int i = 0; handles && i < count; i++) {
        changes = changes ?: handles[i] ^ HANDLE_KEY(values[i]);
        handles[i] = HANDLE_KEY(values[i]);
    }
    if (changes)
        call->thread->poll_loop.version = 0;
}

void completion_begin(struct call *call, int count, const MPI_Request *variables,
                      enum call_awaits awaits)
{
    keep_handles(call, count, variables);
    if (call->type->mode == CALL_POLLING) {
        call->awaits = awaits;
        if (call_is_detailed(call))
            event_begin(call);
        return;
    }
    state_begin();
    if (requests_collective)
        call_time(call);
    call->awaits = awaits;
    call_start(call);
    state_end();
    event_begin(call);
}

MPI_Status *completion_begin_many(struct call *call, int count, const MPI_Request *variables,
                                  MPI_Status *statuses, enum call_awaits awaits)
{
    completion_begin(call, count, variables, awaits);
    if (statuses != MPI_STATUSES_IGNORE || count <= 0)
        return statuses;
    void *own = buffer_reserve(&call_scratch(call)->statuses, (size_t)count * sizeof(MPI_Status));
    return own ? own : statuses;
}

static void end_empty_poll(struct call *call)
{
    struct poll_loop *poll_loop = &call->thread->poll_loop;
    polling_note(call, call->awaits == AWAITS_ANY_HANDLE);
    call->awaits = AWAITS_NOTHING_ELSE;
    if (poll_loop->version != state_version()) {
        state_lock();
        for (int i = 0; i < handle_count(call); i++)
            if (!is_null_at(call, i))
                polling_add_request(call->thread, request_at(call, i));
        poll_loop->version = state_version();
        state_unlock();
    }
    event_end(call, MPI_SUCCESS);
}

/* A poll is recorded only once it is known not to be empty. */
static void record_poll(struct call *call)
{
    if (call->type->mode == CALL_POLLING && !call->recorded)
        event_begin(call);
}

static struct event_request_end end_request(struct call *call, struct request *request,
                                            enum outcome outcome, const MPI_Status *status)
{
    const struct operation *operation = &request->operation;
    struct event_request_end ending = {.number = request->number};
    if (UNLIKELY(operation->flags & SNAPSHOT_CANCELLED) && status && abi_status_cancelled(status)) {
        outcome = OUTCOME_CANCELLED;
        ending.cancelled = true;
    }
    ending.received = operation->kind == SNAPSHOT_RECEIVE && outcome == OUTCOME_DONE;
    /* MPICH leaves the status of an MPI_Isendrecv unset. */
    if (ending.received)
        ending.arrival = operation_arrival(operation, request->partner ? NULL : status);
    if (operation->kind == SNAPSHOT_SEND && operation->bytes >= LARGE_MESSAGE &&
        !(operation->flags & SNAPSHOT_BUFFERED))
        traffic_note_send(operation->peer, request->start.site, operation->bytes,
                          call_stretch_ticks(call), call_blocked_ticks(call));
    request_end(request, outcome, &ending.arrival, call_blocked_ticks(call));
    call_note_progress(call);
    return ending;
}

static struct event_request_end complete(struct call *call, int index, enum outcome outcome,
                                         const MPI_Status *status)
{
    struct event_request_end ending = {0};
    if (index < 0 || index >= handle_count(call) || is_null_at(call, index))
        return ending;
    struct request *request = request_at(call, index);
    bool freed = call_scratch(call)->variables[index] == MPI_REQUEST_NULL;
    if (UNLIKELY(!request)) {
        if (freed)
            call_note_progress(call);
        return ending;
    }
    if (UNLIKELY(!freed && outcome == OUTCOME_REFUSED))
        return ending;
    if (request->active)
        ending = end_request(call, request, outcome, status);
    if (freed || !request->persistent)
        request_destroy(request);
    return ending;
}

void completion_end_one(struct call *call, int result, const int *flag, const int *index,
                        const MPI_Status *status)
{
    if (result == MPI_SUCCESS && flag && !*flag) {
        end_empty_poll(call);
        return;
    }
    record_poll(call);
    enum outcome outcome = outcome_of(result);
    state_begin();
    struct event_request_end ending = complete(call, index ? *index : 0, outcome, status);
    call_stop(call, outcome, NULL);
    state_end();
    if (LIKELY(result == MPI_SUCCESS))
        event_end_request(call, &ending);
    else
        event_end(call, result);
}

static bool has_errors_in_statuses(int result)
{
    int class = MPI_SUCCESS;
    if (UNLIKELY(result != MPI_SUCCESS))
        PMPI_Error_class(result, &class);
    return class == MPI_ERR_IN_STATUS;
}

static void end_batch(struct call *call, int result, struct completed_requests batch)
{
    struct buffer *list = &thread_scratch(call)->list;
    int64_t completed = 0;
    list->size = 0;
    record_poll(call);
    state_begin();
    for (int i = 0; i < batch.count; i++) {
        const MPI_Status *status = batch.statuses ? &batch.statuses[i] : NULL;
        enum outcome outcome = OUTCOME_DONE;
        if (UNLIKELY(batch.has_errors)) {
            if (!status || status->MPI_ERROR == MPI_ERR_PENDING)
                continue;
            state_end();
            outcome = outcome_of(status->MPI_ERROR);
            state_begin();
        }
        struct event_request_end ending =
            complete(call, batch.indices ? batch.indices[i] : i, outcome, status);
        completed += ending.number != 0;
        if (call->recorded)
            event_list_add(list, &ending);
    }
    call_stop(call, OUTCOME_DONE, NULL);
    state_end();
    if (LIKELY(result == MPI_SUCCESS))
        event_end_list(call, completed, list);
    else
        event_end(call, result);
}

static struct completed_requests batch_of(int result, const MPI_Status *statuses)
{
    return (struct completed_requests){
        .statuses = statuses == MPI_STATUSES_IGNORE ? NULL : statuses,
        .has_errors = has_errors_in_statuses(result),
    };
}

void completion_end_all(struct call *call, int result, const int *flag, const MPI_Status *statuses)
{
    if (result == MPI_SUCCESS && flag && !*flag) {
        end_empty_poll(call);
        return;
    }
    struct completed_requests batch = batch_of(result, statuses);
    if (result == MPI_SUCCESS || batch.has_errors)
        batch.count = handle_count(call);
    end_batch(call, result, batch);
}

void completion_end_some(struct call *call, int result, const int *count, const int *indices,
                         const MPI_Status *statuses)
{
    if (result == MPI_SUCCESS && *count == 0 && call->type->mode == CALL_POLLING) {
        end_empty_poll(call);
        return;
    }
    struct completed_requests batch = batch_of(result, statuses);
    batch.indices = indices;
    if ((result == MPI_SUCCESS || batch.has_errors) && *count != MPI_UNDEFINED)
        batch.count = *count;
    end_batch(call, result, batch);
}

void completion_end_peek(struct call *call, int result, const int *flag, const MPI_Status *status)
{
    if (result == MPI_SUCCESS && !*flag) {
        end_empty_poll(call);
        return;
    }
    record_poll(call);
    struct event_request_end ending = {0};
    state_begin();
    struct request *request =
        result == MPI_SUCCESS && handle_count(call) ? request_at(call, 0) : NULL;
    if (request && request->active && status)
        ending = end_request(call, request, OUTCOME_DONE, status);
    else if (request && request->active)
        call_note_progress(call);
    call_stop(call, OUTCOME_DONE, NULL);
    state_end();
    if (result == MPI_SUCCESS)
        event_end_request(call, &ending);
    else
        event_end(call, result);
}

static struct request *find(const MPI_Request *variable)
{
    return variable ? request_find(HANDLE_REQUEST, HANDLE_KEY(*variable), variable) : NULL;
}

static void restart(struct call *call, struct request *request)
{
    if (request->operation.kind == SNAPSHOT_COLLECTIVE)
        call_time(call);
    request_restart(request, call->start.ticks, call->total);
}

static void cancel(struct call *call, struct request *request)
{
    (void)call;
    request->operation.flags |= SNAPSHOT_CANCELLED;
}

static void abandon(struct call *call, struct request *request)
{
    (void)call;
    request_abandon(request);
}

static void act_on_one(struct call *call, const MPI_Request *variable,
                       void (*act)(struct call *, struct request *))
{
    state_begin();
    struct request *request = find(variable);
    int64_t number = request ? request->number : 0;
    if (request)
        act(call, request);
    state_end();
    if (number)
        event_begin_with(call, FIELD_REQUEST, (rankfs_value){.i = number});
    else
        event_begin(call);
}

void handle_start(struct call *call, const MPI_Request *variable)
{
    act_on_one(call, variable, restart);
}

void handle_cancel(struct call *call, const MPI_Request *variable)
{
    act_on_one(call, variable, cancel);
}

void handle_free(struct call *call, const MPI_Request *variable)
{
    act_on_one(call, variable, abandon);
}

void handle_start_all(struct call *call, int count, const MPI_Request *variables)
{
    struct buffer *list = &thread_scratch(call)->list;
    list->size = 0;
    state_begin();
    for (int i = 0; variables && i < count; i++) {
        struct request *request = find(&variables[i]);
        if (!request)
            continue;
        restart(call, request);
        if (call->level)
            event_list_add(list, &(struct event_request_end){.number = request->number});
    }
    state_end();
    event_begin_with(call, FIELD_REQUESTS, (rankfs_value){.s = buffer_string(list)});
}
