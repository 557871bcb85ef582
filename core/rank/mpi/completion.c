/*
 * The hooks of the wait and test families.
 *
 * On entry a call only copies its handles, as MPI will overwrite them. The helper looks them up if
 * it needs to, so a wait costs nothing for the requests that do not complete.
 */
#include "rank/mpi/hooks.h"

/* Some of a call's requests, which have completed unless their statuses say otherwise. */
struct batch {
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
        call->thread->streak.version = 0;
}

void completion_begin(struct call *call, int count, const MPI_Request *variables,
                      enum awaited awaits)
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
                                  MPI_Status *statuses, enum awaited awaits)
{
    completion_begin(call, count, variables, awaits);
    if (statuses != MPI_STATUSES_IGNORE || count <= 0)
        return statuses;
    void *own = buffer_reserve(&call_scratch(call)->statuses, (size_t)count * sizeof(MPI_Status));
    return own ? own : statuses;
}

static void end_empty_poll(struct call *call)
{
    struct streak *streak = &call->thread->streak;
    polling_note(call, call->awaits == AWAITS_ANY_HANDLE);
    call->awaits = AWAITS_NOTHING_ELSE;
    if (streak->version != state_version()) {
        state_lock();
        for (int i = 0; i < handle_count(call); i++)
            if (!is_null_at(call, i))
                polling_add_request(call->thread, request_at(call, i));
        streak->version = state_version();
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

static struct ending end_request(struct call *call, struct request *request, enum outcome outcome,
                                 const MPI_Status *status)
{
    const struct operation *operation = &request->operation;
    struct ending ending = {.number = request->number};
    if (UNLIKELY(operation->flags & SNAPSHOT_CANCELLED) && status && abi_status_cancelled(status)) {
        outcome = OUTCOME_CANCELLED;
        ending.cancelled = true;
    }
    ending.received = operation->kind == SNAPSHOT_RECEIVE && outcome == OUTCOME_DONE;
    /* MPICH leaves the status of an MPI_Isendrecv unset. */
    if (ending.received)
        ending.arrival = operation_arrival(operation, request->partner ? NULL : status);
    request_end(request, outcome, &ending.arrival, call_blocked_ticks(call));
    call_note_progress(call);
    return ending;
}

static struct ending complete(struct call *call, int index, enum outcome outcome,
                              const MPI_Status *status)
{
    struct ending ending = {0};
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
    struct ending ending = complete(call, index ? *index : 0, outcome, status);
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

static void end_batch(struct call *call, int result, struct batch batch)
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
        struct ending ending =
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

static struct batch batch_of(int result, const MPI_Status *statuses)
{
    return (struct batch){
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
    struct batch batch = batch_of(result, statuses);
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
    struct batch batch = batch_of(result, statuses);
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
    struct ending ending = {0};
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
