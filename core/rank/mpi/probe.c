/* The hooks of probes, and of receiving what a matched probe took. */
#include "rank/mpi/hooks.h"

void probe_begin(struct call *call, MPI_Comm handle, int source, int tag)
{
    struct comm *comm = comm_lookup(handle);
    struct operation *probe = &call->operations[0];
    if (call->type->mode == CALL_POLLING) {
        /* It is not added to the call, so that an empty poll changes nothing. */
        *probe = (struct operation){
            .kind = SNAPSHOT_PROBE,
            .comm = comm,
            .peer = comm_peer(comm, source),
            .tag = tag_lookup(tag),
            .bytes = NO_BYTES,
        };
        if (!call_is_detailed(call))
            return;
    } else {
        state_begin();
        call_add(call, SNAPSHOT_PROBE, comm, comm_peer(comm, source))->tag = tag_lookup(tag);
        call_start(call);
        state_end();
    }
    event_begin_operation(call, probe);
}

/* Until it is received, a matched message is a receive that is bound to end. */
static void keep_message(struct call *call, const struct arrival *arrival,
                         const MPI_Message *message)
{
    struct operation receive = {
        .kind = SNAPSHOT_RECEIVE,
        .flags = SNAPSHOT_MATCHED,
        .comm = call->operations[0].comm,
        .peer = arrival->peer,
        .tag = arrival->tag,
        .count = arrival->bytes,
        .bytes = arrival->bytes,
        .datatype = "MPI_BYTE",
    };
    comm_hold(receive.comm);
    struct request *request = request_create(&receive, &call->start, false);
    if (request)
        request_set_handle(request, HANDLE_MESSAGE, HANDLE_KEY(*message), message);
    call_note_progress(call);
}

void probe_end(struct call *call, int result, const int *flag, const MPI_Message *message,
               const MPI_Status *status)
{
    const struct operation *probe = &call->operations[0];
    if (result == MPI_SUCCESS && flag && !*flag) {
        polling_note(call, true);
        state_lock();
        polling_add_probe(call, probe);
        state_unlock();
        event_end(call, result);
        return;
    }
    if (call->type->mode == CALL_POLLING && !call->recorded)
        event_begin_operation(call, probe);
    if (result != MPI_SUCCESS) {
        wrapper_finish(call, result, NULL);
        return;
    }
    struct arrival arrival = operation_arrival(probe, status);
    /* An MPI_Iprobe completes nothing: a loop can find the same unwanted message for ever. */
    if (!message && !call->blocked) {
        polling_note_success(call);
    } else {
        state_begin();
        if (message && arrival.peer != SNAPSHOT_NONE)
            keep_message(call, &arrival, message);
        call_stop(call, OUTCOME_DONE, NULL);
        state_end();
    }
    event_end_arrival(call, &arrival);
}

void probe_receive(struct call *call, const MPI_Message *message, int64_t count,
                   MPI_Datatype datatype)
{
    const struct datatype *type = call_datatype(call, datatype);
    state_begin();
    struct request *matched =
        message ? request_find(HANDLE_MESSAGE, HANDLE_KEY(*message), message) : NULL;
    struct operation *receive;
    if (matched) {
        receive =
            call_add(call, SNAPSHOT_RECEIVE, matched->operation.comm, matched->operation.peer);
        receive->tag = matched->operation.tag;
        request_destroy(matched);
    } else {
        bool nobody = message && *message == MPI_MESSAGE_NO_PROC;
        receive = call_add(call, SNAPSHOT_RECEIVE, NULL, nobody ? SNAPSHOT_NONE : SNAPSHOT_UNKNOWN);
    }
    receive->flags = SNAPSHOT_MATCHED;
    operation_set_data(receive, count, type);
    call_start(call);
    state_end();
    event_begin_operation(call, receive);
}
