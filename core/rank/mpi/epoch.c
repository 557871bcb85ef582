/*
 * The hooks of MPI_Win_post, MPI_Win_start, MPI_Win_complete and MPI_Win_wait.
 *
 * They are followed as the messages that they amount to. A target tells each origin that it has
 * posted, and an origin tells each target that it is complete. The window's `expected` rings hold
 * the receives of those two kinds of message.
 */
#include "rank/mpi/hooks.h"

static struct request *first_expected(struct comm *window, enum epoch_tag tag)
{
    struct list_link *first = link_next(&window->expected[tag]);
    return first == &window->expected[tag] ? NULL
                                           : CONTAINER_OF(first, struct request, same_handle);
}

static void tell(struct call *call, struct comm *window, int peer, enum epoch_tag tag)
{
    struct operation send = {.kind = SNAPSHOT_SEND, .comm = window, .peer = peer, .tag = (int)tag};
    operation_start(&send, &call->start);
}

static void expect(struct call *call, struct comm *window, int peer, enum epoch_tag tag)
{
    struct operation receive = {
        .kind = SNAPSHOT_RECEIVE,
        .flags = SNAPSHOT_IMPLICIT,
        .comm = window,
        .peer = peer,
        .tag = (int)tag,
        .text = tag == EPOCH_POST ? "MPI_Win_post" : "MPI_Win_complete",
    };
    comm_hold(window);
    struct request *request = request_create(&receive, &call->start, false);
    if (request)
        link_append(&window->expected[tag], &request->same_handle);
}

static void await_messages(struct call *call, enum epoch_tag tag)
{
    call->awaits = AWAITS_MESSAGES;
    call->subject_tag = (int)tag;
}

static void record_begin(struct call *call)
{
    event_begin_with(call, FIELD_COMM, (rankfs_value){.s = comm_name(call->subject)});
}

static void open_epoch(struct call *call, MPI_Win handle, MPI_Group group, enum epoch_tag expected)
{
    struct comm *window = call->subject = window_lookup(handle);
    struct members peers = {0};
    if (window)
        members_read_group(&peers, group);
    state_begin();
    for (int i = 0; i < peers.size; i++) {
        expect(call, window, members_world_rank(&peers, i), expected);
        if (expected == EPOCH_COMPLETE)
            tell(call, window, members_world_rank(&peers, i), EPOCH_POST);
    }
    /* MPI may wait for the posts here, or not until MPI_Win_complete. */
    if (expected == EPOCH_POST)
        await_messages(call, EPOCH_POST);
    call_start(call);
    state_end();
    members_free(&peers);
    record_begin(call);
}

void epoch_post(struct call *call, MPI_Win window, MPI_Group origins)
{
    open_epoch(call, window, origins, EPOCH_COMPLETE);
}

void epoch_start(struct call *call, MPI_Win window, MPI_Group targets)
{
    open_epoch(call, window, targets, EPOCH_POST);
}

void epoch_complete(struct call *call, MPI_Win handle)
{
    struct comm *window = call->subject = window_lookup(handle);
    state_begin();
    if (window) {
        struct list_link *ring = &window->expected[EPOCH_POST];
        for (struct list_link *link = link_next(ring); link != ring; link = link_next(link))
            tell(call, window, CONTAINER_OF(link, struct request, same_handle)->operation.peer,
                 EPOCH_COMPLETE);
    }
    await_messages(call, EPOCH_POST);
    call_start(call);
    state_end();
    record_begin(call);
}

void epoch_wait(struct call *call, MPI_Win handle)
{
    call->subject = window_lookup(handle);
    if (call->type->mode == CALL_BLOCKING) {
        state_begin();
        await_messages(call, EPOCH_COMPLETE);
        call_start(call);
        state_end();
    }
    if (call->blocked || call_is_detailed(call))
        record_begin(call);
}

static void end_empty_poll(struct call *call)
{
    polling_note(call, false);
    state_lock();
    struct list_link *ring = &call->subject->expected[EPOCH_COMPLETE];
    for (struct list_link *link = link_next(ring); link != ring; link = link_next(link))
        polling_add_request(call->thread, CONTAINER_OF(link, struct request, same_handle));
    state_unlock();
}

void epoch_end(struct call *call, int result, const int *flag)
{
    struct comm *window = call->subject;
    if (result == MPI_SUCCESS && flag && !*flag) {
        if (window)
            end_empty_poll(call);
        event_end(call, result);
        return;
    }
    if (!call->blocked && !call->recorded)
        record_begin(call);
    enum epoch_tag tag = call->blocked ? (enum epoch_tag)call->subject_tag : EPOCH_COMPLETE;
    state_begin();
    for (struct request *request; window && (request = first_expected(window, tag));) {
        struct message_arrival arrival = operation_arrival(&request->operation, NULL);
        request_end(request, OUTCOME_DONE, &arrival, 0);
        request_destroy(request);
    }
    call_note_progress(call);
    call_stop(call, OUTCOME_DONE, NULL);
    state_end();
    event_end(call, result);
}
