#include "rank/mpi/balance.h"

/* The sums wrap around, whatever the program passes. */
struct ledger {
    struct call *call;
    int rank, size; /* in the communicator */
    bool large;
    uint64_t balance;
    uint64_t volume;
};

/* The two groups of an inter-communicator are left alone. */
static bool is_within_one_group(const struct call *call)
{
    const struct operation *collective = &call->operations[0];
    return collective->sequence && collective->comm && !collective->comm->remote.size;
}

static bool open_ledger(struct ledger *ledger, struct call *call, MPI_Comm comm)
{
    if (!is_within_one_group(call))
        return false;
    *ledger = (struct ledger){
        .call = call,
        .size = call->operations[0].comm->local.size,
        .large = !strcmp(strrchr(call->type->name, '_'), "_c"),
    };
    return PMPI_Comm_rank(comm, &ledger->rank) == MPI_SUCCESS;
}

static void close_ledger(const struct ledger *ledger)
{
    if (!ledger->balance && !ledger->volume)
        return;
    uint64_t serial = ledger->call->operations[0].serial;
    state_begin();
    if (history.count - serial <= HISTORY_LENGTH) {
        history.collectives[serial % HISTORY_LENGTH].balance = ledger->balance;
        history.collectives[serial % HISTORY_LENGTH].volume = (int64_t)ledger->volume;
    }
    state_end();
}

static uint64_t bytes_for(const struct ledger *ledger, const struct share *share, int peer)
{
    int64_t count = !share->counts  ? share->count
                    : ledger->large ? ((const MPI_Count *)share->counts)[peer]
                                    : ((const int *)share->counts)[peer];
    /* With no elements, the datatype may be anything. */
    if (count <= 0)
        return 0;
    MPI_Datatype type = share->types ? share->types[peer] : share->type;
    return (uint64_t)count * (uint64_t)datatype_find(&ledger->call->thread->datatypes, type)->size;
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
    int root = call->operations[0].peer;
    if (!is_within_one_group(call) || (root != SNAPSHOT_NONE && root != state.rank))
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
    if (!open_ledger(&ledger, call, comm))
        return;
    bool is_root = ledger.rank == root;
    enter_own(&ledger, root,
              is_root ? own_bytes(&ledger, own, all) : bytes_for(&ledger, own, root));
    for (int peer = 0; is_root && peer < ledger.size; peer++)
        enter_all(&ledger, peer, bytes_for(&ledger, all, peer));
    close_ledger(&ledger);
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
    if (!open_ledger(&ledger, call, comm))
        return;
    uint64_t own = own_bytes(&ledger, &send, &receive);
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer, own);
        expect(&ledger, peer, bytes_for(&ledger, &receive, peer));
    }
    close_ledger(&ledger);
}

void balance_alltoall(struct call *call, MPI_Comm comm, struct share send, struct share receive)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm))
        return;
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer,
             bytes_for(&ledger, send.buffer == MPI_IN_PLACE ? &receive : &send, peer));
        expect(&ledger, peer, bytes_for(&ledger, &receive, peer));
    }
    close_ledger(&ledger);
}

void balance_reduce_scatter(struct call *call, MPI_Comm comm, struct share parts)
{
    struct ledger ledger;
    if (!open_ledger(&ledger, call, comm))
        return;
    uint64_t own = bytes_for(&ledger, &parts, ledger.rank);
    for (int peer = 0; peer < ledger.size; peer++) {
        give(&ledger, peer, bytes_for(&ledger, &parts, peer));
        expect(&ledger, peer, own);
    }
    close_ledger(&ledger);
}
