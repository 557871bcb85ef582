#include "rank/mpi/operation.h"

#include "rank/mpi/state.h"
#include "rank/writer/runtime.h"

struct history history;

NEVER_INLINE enum outcome outcome_of_error(int error)
{
    int class = MPI_ERR_UNKNOWN;
    PMPI_Error_class(error, &class);
    switch (class) {
    case MPI_ERR_TRUNCATE: /* the message was taken all the same */
        return OUTCOME_DONE;
    case MPI_ERR_ARG:
    case MPI_ERR_BUFFER:
    case MPI_ERR_COMM:
    case MPI_ERR_COUNT:
    case MPI_ERR_GROUP:
    case MPI_ERR_OP:
    case MPI_ERR_RANK:
    case MPI_ERR_REQUEST:
    case MPI_ERR_ROOT:
    case MPI_ERR_TAG:
    case MPI_ERR_TYPE:
        return OUTCOME_REFUSED;
    default:
        return OUTCOME_FAILED;
    }
}

static void start_send(const struct operation *send, const struct start *start)
{
    struct channel *channel = comm_channel(send->comm, send->peer, send->tag, true);
    if (!channel)
        return;
    channel->sent++;
    channel->send_site = start->site;
    channel->sent_tags += (uint32_t)send->tag;
    if (UNLIKELY(send->flags & SNAPSHOT_BUFFERED)) {
        channel->buffered_tag = send->tag;
        channel->buffered_bytes = send->bytes;
    }
}

static NEVER_INLINE void start_collective(struct operation *collective, const struct start *start)
{
    collective->sequence = ++collective->comm->collectives;
    collective->serial = history.count++;
    struct past_collective *past = &history.collectives[collective->serial % HISTORY_LENGTH];
    comm_hold(collective->comm);
    comm_release(past->comm);
    *past = (struct past_collective){
        .comm = collective->comm,
        .start = *start,
        .root = collective->peer,
        .bytes = collective->bytes,
        .sequence = collective->sequence,
    };
}

void operation_start(struct operation *operation, const struct start *start)
{
    if (operation->kind == SNAPSHOT_SEND)
        start_send(operation, start);
    else if (operation->kind == SNAPSHOT_COLLECTIVE && operation->comm)
        start_collective(operation, start);
}

struct arrival operation_arrival(const struct operation *operation, const MPI_Status *status)
{
    if (UNLIKELY(operation->peer == SNAPSHOT_NONE))
        return (struct arrival){SNAPSHOT_NONE, SNAPSHOT_ANY, 0};
    struct arrival arrival = {operation->peer, operation->tag, operation->bytes};
    if (UNLIKELY(!status))
        return arrival;
    if (arrival.peer == SNAPSHOT_ANY)
        arrival.peer = comm_peer(operation->comm, status->MPI_SOURCE);
    if (arrival.tag == SNAPSHOT_ANY)
        arrival.tag = status->MPI_TAG;
    arrival.bytes = abi_status_bytes(status);
    return arrival;
}

static NEVER_INLINE void take_back_send(const struct operation *send)
{
    struct channel *channel = comm_channel(send->comm, send->peer, send->tag, true);
    if (channel && channel->sent) {
        channel->sent--;
        channel->sent_tags -= (uint32_t)send->tag;
    }
}

static void end_receive(const struct operation *receive, const struct arrival *arrival)
{
    if (UNLIKELY(arrival->peer == SNAPSHOT_ANY || arrival->tag == SNAPSHOT_ANY)) {
        state.incomplete |= arrival->peer != SNAPSHOT_NONE;
        return;
    }
    struct channel *channel = comm_channel(receive->comm, arrival->peer, arrival->tag, false);
    if (channel) {
        channel->received++;
        channel->received_tags += (uint32_t)arrival->tag;
    }
}

static NEVER_INLINE void end_collective(const struct operation *collective, enum outcome outcome,
                                        uint64_t waited_since)
{
    if (history.count - collective->serial > HISTORY_LENGTH)
        return;
    struct past_collective *past = &history.collectives[collective->serial % HISTORY_LENGTH];
    past->blocked_ticks = waited_since ? runtime_ticks() - waited_since : 0;
    past->ended = true;
    if (outcome == OUTCOME_REFUSED && collective->comm->collectives == collective->sequence) {
        collective->comm->collectives--;
        past->sequence = 0;
    }
}

void operation_end(const struct operation *operation, enum outcome outcome,
                   const struct arrival *arrival, uint64_t waited_since)
{
    if (operation->kind == SNAPSHOT_RECEIVE && outcome == OUTCOME_DONE)
        end_receive(operation, arrival);
    else if (operation->kind == SNAPSHOT_SEND && UNLIKELY(outcome != OUTCOME_DONE))
        take_back_send(operation);
    else if (operation->kind == SNAPSHOT_COLLECTIVE && operation->sequence)
        end_collective(operation, outcome, waited_since);
}
