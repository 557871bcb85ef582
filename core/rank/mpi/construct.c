/* The hooks of the calls that make and free communicators, windows and files. */
#include "rank/mpi/hooks.h"

/* Registers what the call made, and ends the call. A nonblocking one has a `request`. */
static void finish(struct call *call, enum snapshot_comm_kind kind, uint64_t handle,
                   uint64_t lineage, struct members members[2], const MPI_Request *request)
{
    state_begin();
    struct comm *comm = comm_create(kind, handle, lineage, &members[0], &members[1]);
    if (comm)
        comm->maker = call->start;
    if (!request)
        call_stop(call, OUTCOME_DONE, NULL);
    state_end();
    if (request)
        wrapper_hand_over(call, MPI_SUCCESS, request);
    event_end_with(call, FIELD_NEWCOMM, (rankfs_value){.s = comm_name(comm)});
}

void construct_comm(struct call *call, int result, const MPI_Comm *made)
{
    if (result != MPI_SUCCESS || *made == MPI_COMM_NULL) {
        wrapper_finish(call, result, NULL);
        return;
    }
    const struct operation *making = &call->operations[0];
    struct members members[2] = {0};
    members_read_comm(&members[0], &members[1], *made);
    finish(call, SNAPSHOT_COMMUNICATOR, HANDLE_KEY(*made),
           comm_lineage(making->comm, making->sequence), members, NULL);
}

/* What has its parent's members needs no asking, which is not even allowed after MPI_Comm_idup. */
static void inherit(struct call *call, enum snapshot_comm_kind kind, uint64_t handle,
                    const MPI_Request *request)
{
    const struct operation *making = &call->operations[0];
    struct members members[2] = {0};
    if (making->comm) {
        members_copy(&members[0], &making->comm->local);
        members_copy(&members[1], &making->comm->remote);
    }
    finish(call, kind, handle, comm_lineage(making->comm, making->sequence), members, request);
}

void construct_copy(struct call *call, int result, const MPI_Comm *made, const MPI_Request *request)
{
    if (result == MPI_SUCCESS)
        inherit(call, SNAPSHOT_COMMUNICATOR, HANDLE_KEY(*made), request);
    else
        wrapper_finish(call, result, NULL);
}

void construct_window(struct call *call, int result, const MPI_Win *made)
{
    if (result == MPI_SUCCESS)
        inherit(call, SNAPSHOT_WINDOW, HANDLE_KEY(*made), NULL);
    else
        wrapper_finish(call, result, NULL);
}

void construct_file(struct call *call, int result, const MPI_File *made)
{
    if (result == MPI_SUCCESS)
        inherit(call, SNAPSHOT_FILE, HANDLE_KEY(*made), NULL);
    else
        wrapper_finish(call, result, NULL);
}

void construct_begin_among(struct call *call, MPI_Group local, MPI_Group remote)
{
    struct members members[2] = {0};
    struct comm *founders = NULL;
    members_read_group(&members[0], local);
    members_read_group(&members[1], remote);
    /* A rank that is not in the group is given no communicator, and waits for nobody. */
    bool inside = false;
    for (int rank = 0; rank < members[0].size && !inside; rank++)
        inside = members_world_rank(&members[0], rank) == state.rank;
    if (inside) {
        state_begin();
        founders = comm_of_founders(&members[0], &members[1]);
        state_end();
    } else {
        members_free(&members[0]);
        members_free(&members[1]);
    }
    collective_begin(call, founders);
}

/* Each side is a collective of its own, and the two leaders also wait for each other, by a tag. */
void construct_begin_bridge(struct call *call, MPI_Comm local, int local_leader, MPI_Comm peers,
                            int remote_leader, int tag)
{
    call_time(call);
    state_begin();
    struct comm *comm = comm_find(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(local));
    struct operation *side = call_add(call, SNAPSHOT_COLLECTIVE, comm, SNAPSHOT_NONE);
    int other = comm_peer(comm_find(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(peers)), remote_leader);
    if (comm_peer(comm, local_leader) == state.rank && other >= 0) {
        struct members leaders = {0};
        members_add(&leaders, MIN(state.rank, other));
        members_add(&leaders, MAX(state.rank, other));
        struct comm *founders = comm_of_founders(&leaders, &(struct members){0});
        call_add_second(call, SNAPSHOT_COLLECTIVE, founders, SNAPSHOT_NONE)->tag = tag_lookup(tag);
    }
    call_start(call);
    state_end();
    event_begin_operation(call, side);
}

/* The two sides share no parent. What they share is how often they have met. */
void construct_bridge(struct call *call, int result, const MPI_Comm *made)
{
    if (result != MPI_SUCCESS || *made == MPI_COMM_NULL) {
        wrapper_finish(call, result, NULL);
        return;
    }
    struct members members[2] = {0}, copies[2];
    members_read_comm(&members[0], &members[1], *made);
    members_copy(&copies[0], &members[0]);
    members_copy(&copies[1], &members[1]);
    state_begin();
    struct comm *founders = comm_of_founders(&copies[0], &copies[1]);
    uint64_t lineage = founders ? comm_lineage(founders, ++founders->collectives) : 0;
    state_end();
    finish(call, SNAPSHOT_COMMUNICATOR, HANDLE_KEY(*made), lineage, members, NULL);
}

void construct_freed(struct call *call, int result)
{
    if (result == MPI_SUCCESS) {
        state_begin();
        comm_retire(call->operations[0].comm);
        state_end();
    }
    wrapper_finish(call, result, NULL);
}

void construct_parent(int result, const MPI_Comm *parent)
{
    if (result != MPI_SUCCESS || *parent == MPI_COMM_NULL || comm_lookup(*parent))
        return;
    struct members members[2] = {0};
    members_read_comm(&members[0], &members[1], *parent);
    state_begin();
    comm_create(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(*parent), 1, &members[0], &members[1]);
    state_end();
}

void construct_name(int result, MPI_Comm handle, const char *name)
{
    struct comm *comm =
        result == MPI_SUCCESS && handle != MPI_COMM_WORLD ? comm_lookup(handle) : NULL;
    if (!comm)
        return;
    state_begin();
    comm_give_name(comm, name);
    state_end();
}
