#include "rank/mpi/collective.h"

/* With no `datatype`, `count` is this member's own bytes, or NO_BYTES. */
static struct operation *start(struct call *call, struct comm *comm, int root, int64_t count,
                               const struct datatype *datatype)
{
    /* Stragglers are told by the time spent in collectives, so they are timed at any level. */
    call_time(call);
    state_begin();
    struct operation *collective = call_add(call, SNAPSHOT_COLLECTIVE, comm, root);
    if (datatype) {
        operation_set_data(collective, count, datatype);
    } else {
        collective->bytes = count;
        collective->flags = OPERATION_SIZE_VARIES;
    }
    call_start(call);
    state_end();
    return collective;
}

void collective_begin(struct call *call, struct comm *comm)
{
    event_begin_operation(call, start(call, comm, SNAPSHOT_NONE, NO_BYTES, NULL));
}

void collective_begin_open(struct call *call, MPI_Comm comm, const char *filename)
{
    event_begin_open(call, start(call, comm_lookup(comm), SNAPSHOT_NONE, NO_BYTES, NULL), filename);
}

static int world_root(const struct comm *comm, int root)
{
    if (root == NO_ROOT || root == MPI_PROC_NULL)
        return SNAPSHOT_NONE;
    if (root == MPI_ROOT)
        return state.rank;
    return root >= 0 ? comm_peer(comm, root) : SNAPSHOT_UNKNOWN;
}

void collective_begin_varied(struct call *call, struct comm *comm, int root, int64_t bytes)
{
    event_begin_operation(call, start(call, comm, world_root(comm, root), bytes, NULL));
}

void collective_begin_data(struct call *call, MPI_Comm handle, int root, int64_t count,
                           MPI_Datatype datatype)
{
    struct comm *comm = comm_lookup(handle);
    if (root == MPI_PROC_NULL || datatype == MPI_DATATYPE_NULL)
        collective_begin_varied(call, comm, root, NO_BYTES);
    else
        event_begin_operation(
            call, start(call, comm, world_root(comm, root), count, call_datatype(call, datatype)));
}

void collective_begin_blocks(struct call *call, MPI_Comm comm, int root, const void *own,
                             int64_t own_count, MPI_Datatype own_type, int64_t root_count,
                             MPI_Datatype root_type)
{
    /* The arguments that MPI ignores on this rank may hold anything. */
    if (own == MPI_IN_PLACE || root == MPI_ROOT)
        collective_begin_data(call, comm, root, root_count, root_type);
    else
        collective_begin_data(call, comm, root, own_count, own_type);
}
