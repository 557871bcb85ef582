/* The hooks of sends, receives and probes. */
#include "rank/mpi/hooks.h"

static inline struct operation *add_message(struct call *call, __typeof__(call_add) *add,
                                            enum snapshot_kind kind, MPI_Comm handle, int rank,
                                            int tag, int64_t count, const struct datatype *datatype)
{
    struct comm *comm = comm_find(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(handle));
    struct operation *operation = add(call, kind, comm, comm_peer(comm, rank));
    operation->tag = tag_lookup(tag);
    operation_set_data(operation, count, datatype);
    return operation;
}

void point_send(struct call *call, MPI_Comm comm, int dest, int tag, int64_t count,
                MPI_Datatype datatype, uint32_t flags)
{
    const struct datatype *type = call_datatype(call, datatype);
    state_begin();
    struct operation *send =
        add_message(call, call_add, SNAPSHOT_SEND, comm, dest, tag, count, type);
    send->flags = flags;
    call_start(call);
    state_end();
    event_begin_operation(call, send);
}

void point_receive(struct call *call, MPI_Comm comm, int source, int tag, int64_t count,
                   MPI_Datatype datatype)
{
    const struct datatype *type = call_datatype(call, datatype);
    state_begin();
    struct operation *receive =
        add_message(call, call_add, SNAPSHOT_RECEIVE, comm, source, tag, count, type);
    call_start(call);
    state_end();
    event_begin_operation(call, receive);
}

/*
 * The next four are the hooks above and wrapper_finish, in another order. Only what lies between a
 * receive's return and the next send delays the peer. So a receive looks up all that it can before
 * it blocks, and a send is added to the profile when it is out. What stays in between is what a
 * hang or a kill at that moment would need: the counts of the channels, and the two events.
 */
void point_send_blocking(struct call *call, MPI_Comm handle, int dest, int tag, int64_t count,
                         MPI_Datatype datatype)
{
    const struct datatype *type = call_datatype(call, datatype);
    struct operation *send = &call->operations[0];
    state_begin();
    struct comm *comm = comm_find(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(handle));
    struct operation model = {
        .kind = SNAPSHOT_SEND, .comm = comm, .peer = comm_peer(comm, dest), .tag = tag_lookup(tag)};
    operation_set_data(&model, count, type);
    *send = model;
    comm_hold(comm);
    call_scratch(call)->channel = operation_count_send(&model, &call->start);
    call_block(call);
    state_end();
    event_begin_message(call, send);
}

static NEVER_INLINE void finish_in_full(struct call *call, int result, const MPI_Status *status)
{
    wrapper_finish(call, result, status);
}

void point_sent(struct call *call, int result)
{
    if (UNLIKELY(result != MPI_SUCCESS)) {
        finish_in_full(call, result, NULL);
        return;
    }
    state_begin();
    call->operations[0].total = call->total;
    operation_count_traffic(&call->operations[0], call_scratch(call)->channel, 1);
    call_unblock(call);
    state_end();
    event_end(call, MPI_SUCCESS);
}

void point_receive_blocking(struct call *call, MPI_Comm comm, int source, int tag, int64_t count,
                            MPI_Datatype datatype)
{
    const struct datatype *type = call_datatype(call, datatype);
    state_begin();
    struct operation *receive =
        add_message(call, call_add, SNAPSHOT_RECEIVE, comm, source, tag, count, type);
    call_scratch(call)->channel =
        tag >= 0 ? operation_channel(receive->comm, receive->peer, tag, false) : NULL;
    call_block(call);
    state_end();
    call_end_stretch(call);
    event_begin_message(call, receive);
}

void point_received(struct call *call, int result, const MPI_Status *status)
{
    struct channel *channel = call_scratch(call)->channel;
    if (UNLIKELY(result != MPI_SUCCESS || !channel || !status ||
                 abi_status_bytes(status) >= LARGE_MESSAGE)) {
        finish_in_full(call, result, status);
        return;
    }
    const struct operation *receive = &call->operations[0];
    struct message_arrival arrival = {receive->peer, receive->tag, abi_status_bytes(status)};
    state_begin();
    total_add_bytes(call->total, arrival.bytes);
    channel_count_arrival(channel, arrival.tag);
    call_unblock(call);
    state_end();
    event_end_arrival(call, &arrival);
}

void point_exchange(struct call *call, MPI_Comm comm, int dest, int send_tag, int64_t send_count,
                    MPI_Datatype send_type, int source, int receive_tag, int64_t receive_count,
                    MPI_Datatype receive_type)
{
    /* A copy, as the two may share a slot. */
    struct datatype outgoing = *call_datatype(call, send_type);
    const struct datatype *incoming = call_datatype(call, receive_type);
    state_begin();
    /* The receive is first, because the call's status belongs to its first operation. */
    struct operation *receive = add_message(call, call_add, SNAPSHOT_RECEIVE, comm, source,
                                            receive_tag, receive_count, incoming);
    struct operation *send = add_message(call, call_add_second, SNAPSHOT_SEND, comm, dest, send_tag,
                                         send_count, &outgoing);
    receive->total = NULL; /* the profile has the bytes that it sends */
    call_start(call);
    state_end();
    event_begin_exchange(call, send, receive);
}

/* Partitioned messages match only each other, so they are counted in no channel. */
void point_partitioned(struct call *call, MPI_Comm handle, int rank, int partitions, int64_t count,
                       MPI_Datatype datatype, uint32_t flags)
{
    int64_t bytes = call_bytes(call, (int64_t)((uint64_t)partitions * (uint64_t)count), datatype);
    wrapper_begin_other(call, comm_lookup(handle), rank, bytes,
                        flags ? "partitioned send" : "partitioned receive");
    state_begin();
    call->operations[0].flags = flags;
    state_end();
}

void point_detach(struct call *call)
{
    state_begin();
    call->awaits = AWAITS_BUFFERED_SENDS;
    call_start(call);
    state_end();
    event_begin(call);
}

void point_detached(struct call *call, int result)
{
    state_begin();
    comms_forget_buffered();
    call_stop(call, OUTCOME_DONE, NULL);
    state_end();
    event_end(call, result);
}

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
static void keep_message(struct call *call, const struct message_arrival *arrival,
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
    struct message_arrival arrival = operation_arrival(probe, status);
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
