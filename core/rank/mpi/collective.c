/* The hooks of collective calls. */
#include "rank/mpi/hooks.h"

/* `datatype` may be NULL. */
static void begin(struct call *call, struct comm *comm, int root, int64_t count,
                  const struct datatype *datatype)
{
    /* Stragglers are told by the time spent in collectives, so this one is exact. */
    call->start.ticks = runtime_ticks();
    state_begin();
    struct operation *collective = call_add(call, SNAPSHOT_COLLECTIVE, comm, root);
    if (datatype)
        operation_set_data(collective, count, datatype);
    call_start(call);
    state_end();
    event_begin_operation(call, collective);
}

void collective_begin(struct call *call, struct comm *comm)
{
    begin(call, comm, SNAPSHOT_NONE, 0, NULL);
}

static int world_root(const struct comm *comm, int root)
{
    if (root == NO_ROOT || root == MPI_PROC_NULL)
        return SNAPSHOT_NONE;
    if (root == MPI_ROOT)
        return state.rank;
    return root >= 0 ? comm_peer(comm, root) : SNAPSHOT_UNKNOWN;
}

void collective_begin_data(struct call *call, MPI_Comm handle, int root, int64_t count,
                           MPI_Datatype datatype)
{
    struct comm *comm = comm_lookup(handle);
    bool has_data = root != MPI_PROC_NULL && datatype != MPI_DATATYPE_NULL;
    begin(call, comm, world_root(comm, root), count,
          has_data ? datatype_find(&call->thread->datatypes, datatype) : NULL);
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
