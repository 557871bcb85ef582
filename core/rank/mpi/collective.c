/*
 * The hooks that begin collective calls.
 *
 * They also sum up the sizes that the arguments give for each pair of ranks, so that the diagnosis
 * can tell when two members disagree on one. See `balance` in struct snapshot_collective.
 */
#include "rank/mpi/hooks.h"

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

/* The sums wrap around, whatever the program passes. */
struct ledger {
    struct call *call;
    struct comm *comm;
    int rank, size; /* in the communicator */
    bool large;
    uint64_t balance;
    uint64_t volume;
    uint64_t given;
};

/* Returns false if the call has no balance: the two groups of an inter-communicator have none. */
static bool open_ledger(struct ledger *ledger, struct call *call, MPI_Comm handle)
{
    struct comm *comm = comm_lookup(handle);
    *ledger = (struct ledger){
        .call = call,
        .comm = comm,
        .size = comm ? comm->local.size : 0,
        .large = !strcmp(strrchr(call->type->name, '_'), "_c"),
    };
    return comm && !comm->remote.size && PMPI_Comm_rank(handle, &ledger->rank) == MPI_SUCCESS;
}

/* The collective has begun. */
static void close_ledger(const struct ledger *ledger)
{
    if (!ledger->balance && !ledger->volume)
        return;
    state_begin();
    struct past_collective *past = history_find(ledger->call->operations[0].serial);
    if (past) {
        past->balance = ledger->balance;
        past->volume = (int64_t)ledger->volume;
    }
    state_end();
}

static void begin(const struct ledger *ledger, int root, int64_t bytes)
{
    collective_begin_varied(ledger->call, ledger->comm, root, bytes);
    close_ledger(ledger);
}

static uint64_t bytes_for(const struct ledger *ledger, const struct share *share, int peer)
{
    int64_t count = !share->counts  ? share->count
                    : ledger->large ? ((const MPI_Count *)share->counts)[peer]
                                    : ((const int *)share->counts)[peer];
    if (count <= 0)
        return 0;
    return (uint64_t)call_bytes(ledger->call, count,
                                share->types ? share->types[peer] : share->type);
}

/* Each pair has a weight of its own, so that two mistakes do not cancel out. */
static uint64_t weight(int sender, int receiver)
{
    return hash_mix((uint64_t)sender, (uint64_t)receiver) | 1;
}

static void give(struct ledger *ledger, int peer, uint64_t bytes)
{
    ledger->balance += weight(ledger->rank, peer) * bytes;
    ledger->volume += bytes;
    ledger->given += bytes;
}

static void expect(struct ledger *ledger, int peer, uint64_t bytes)
{
    ledger->balance -= weight(peer, ledger->rank) * bytes;
    ledger->volume += bytes;
}

/* With MPI_IN_PLACE, a rank's own block is its place among the others'. */
static uint64_t own_bytes(const struct ledger *ledger, const struct share *own,
                          const struct share *all)
{
    return bytes_for(ledger, own->buffer == MPI_IN_PLACE ? all : own, ledger->rank);
}

void balance_blocks(struct call *call, struct share own, struct share each)
{
    const struct comm *comm = call->operations[0].comm;
    int root = call->operations[0].peer;
    if (!comm || comm->remote.size || (root != SNAPSHOT_NONE && root != state.rank))
        return;
    struct ledger ledger = {.call = call};
    ledger.balance = own_bytes(&ledger, &own, &each) - bytes_for(&ledger, &each, 0);
    close_ledger(&ledger);
}

typedef void entry_maker(struct ledger *ledger, int peer, uint64_t bytes);

static void balance_rooted(struct call *call, MPI_Comm comm, int root, const struct share *own,
                           entry_maker *enter_own, const struct share *all, entry_maker *enter_all)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm)) {
        begin(&ledger, root, NO_BYTES);
        return;
    }
    bool is_root = ledger.rank == root;
    uint64_t block = is_root ? own_bytes(&ledger, own, all) : bytes_for(&ledger, own, root);
    enter_own(&ledger, root, block);
    for (int peer = 0; is_root && peer < ledger.size; peer++)
        enter_all(&ledger, peer, bytes_for(&ledger, all, peer));
    begin(&ledger, root, (int64_t)block);
}

void balance_gather(struct call *call, MPI_Comm comm, int root, struct share send,
                    struct share receive)
{
    balance_rooted(call, comm, root, &send, give, &receive, expect);
}

void balance_scatter(struct call *call, MPI_Comm comm, int root, struct share send,
                     struct share receive)
{
    balance_rooted(call, comm, root, &receive, expect, &send, give);
}

void balance_allgather(struct call *call, MPI_Comm comm, struct share send, struct share receive)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm)) {
        begin(&ledger, NO_ROOT, NO_BYTES);
        return;
    }
    uint64_t own = own_bytes(&ledger, &send, &receive);
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer, own);
        expect(&ledger, peer, bytes_for(&ledger, &receive, peer));
    }
    begin(&ledger, NO_ROOT, (int64_t)own);
}

void balance_alltoall(struct call *call, MPI_Comm comm, struct share send, struct share receive)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm)) {
        begin(&ledger, NO_ROOT, NO_BYTES);
        return;
    }
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer,
             bytes_for(&ledger, send.buffer == MPI_IN_PLACE ? &receive : &send, peer));
        expect(&ledger, peer, bytes_for(&ledger, &receive, peer));
    }
    begin(&ledger, NO_ROOT, (int64_t)ledger.given);
}

void balance_reduce_scatter(struct call *call, MPI_Comm comm, struct share parts)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm)) {
        begin(&ledger, NO_ROOT, NO_BYTES);
        return;
    }
    uint64_t own = bytes_for(&ledger, &parts, ledger.rank);
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer, bytes_for(&ledger, &parts, peer));
        expect(&ledger, peer, own);
    }
    begin(&ledger, NO_ROOT, (int64_t)ledger.given);
}

/* How many neighbours the rank sends to, or -1 if the communicator has no topology. */
static int count_destinations(MPI_Comm comm, int rank)
{
    int topology = MPI_UNDEFINED, count = -1, unused;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART && PMPI_Cartdim_get(comm, &count) == MPI_SUCCESS)
        count *= 2;
    else if (topology == MPI_GRAPH)
        PMPI_Graph_neighbors_count(comm, rank, &count);
    else if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &unused, &count, &unused);
    return count;
}

/* This one has only its size worked out, and no balance. */
void balance_neighbors(struct call *call, MPI_Comm comm, struct share send)
{
    struct ledger ledger;
    int count = open_ledger(&ledger, call, comm) ? count_destinations(comm, ledger.rank) : -1;
    for (int neighbor = 0; neighbor < count; neighbor++)
        ledger.given += bytes_for(&ledger, &send, neighbor);
    begin(&ledger, NO_ROOT, count < 0 ? NO_BYTES : (int64_t)ledger.given);
}
