/* The hooks of the calls that start, cancel and free requests. */
#include "rank/mpi/hooks.h"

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
            event_list_add(list, &(struct ending){.number = request->number});
    }
    state_end();
    event_begin_with(call, FIELD_REQUESTS, (rankfs_value){.s = buffer_string(list)});
}
