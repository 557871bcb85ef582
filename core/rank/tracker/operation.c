#include "rank/tracker/operation.h"

struct collective_history history;

static void start_collective(struct operation *collective, const struct call_entry *start)
{
    struct comm *comm = collective->comm;
    collective->sequence = collective->sequence ?: comm->collectives + 1;
    comm->collectives = MAX(comm->collectives, collective->sequence);
    collective->serial = history.count++;
    struct past_collective *past = &history.collectives[collective->serial % HISTORY_LENGTH];
    comm_hold(comm);
    comm_release(past->comm);
    *past = (struct past_collective){
        .comm = comm,
        .start = *start,
        .root = collective->peer,
        .bytes = operation_shared_bytes(collective),
        .datatype = collective->datatype,
        .sequence = collective->sequence,
    };
}

static NEVER_INLINE void start_other(struct operation *operation, const struct call_entry *start)
{
    if (operation->kind == SNAPSHOT_COLLECTIVE && operation->comm)
        start_collective(operation, start);
    if (operation->flags & OPERATION_SENDS)
        operation_count_traffic(operation, NULL, 1);
    else if (operation->total && operation->bytes != NO_BYTES)
        total_add_bytes(operation->total, operation->bytes);
}

void operation_start(struct operation *operation, const struct call_entry *start)
{
    if (operation->kind == SNAPSHOT_SEND)
        operation_count_traffic(operation, operation_count_send(operation, start), 1);
    else if (operation->kind != SNAPSHOT_RECEIVE)
        start_other(operation, start);
}

static NEVER_INLINE void take_back_send(const struct operation *send)
{
    struct channel *channel = operation_channel(send->comm, send->peer, send->tag, true);
    operation_count_traffic(send, channel, -1);
    if (channel && channel->counts.sent) {
        channel->counts.sent--;
        channel->counts.sent_tags -= (uint32_t)send->tag;
    }
}

static NEVER_INLINE void end_collective(const struct operation *collective, enum outcome outcome,
                                        uint64_t blocked_ticks)
{
    struct past_collective *past = history_find(collective->serial);
    if (!past)
        return;
    past->blocked_ticks = blocked_ticks;
    past->ended = true;
    past->failed = outcome == OUTCOME_FAILED;
    if (outcome == OUTCOME_REFUSED && collective->comm->collectives == collective->sequence) {
        collective->comm->collectives--;
        past->sequence = 0;
    }
}

static void count_arrival(const struct operation *receive, const struct message_arrival *arrival,
                          uint64_t blocked_ticks)
{
    if (LIKELY(receive->total))
        total_add_bytes(receive->total, arrival->bytes);
    if (UNLIKELY(arrival->bytes >= LARGE_MESSAGE))
        traffic_note_receive(arrival->peer, blocked_ticks);
    if (UNLIKELY(arrival->peer == SNAPSHOT_ANY || arrival->tag == SNAPSHOT_ANY)) {
        state.incomplete |= arrival->peer != SNAPSHOT_NONE;
        return;
    }
    struct channel *channel = operation_channel(receive->comm, arrival->peer, arrival->tag, false);
    if (LIKELY(channel))
        channel_count_arrival(channel, arrival->tag);
}

void operation_end(const struct operation *operation, enum outcome outcome,
                   const struct message_arrival *arrival, uint64_t blocked_ticks)
{
    if (operation->kind == SNAPSHOT_RECEIVE && outcome == OUTCOME_DONE)
        count_arrival(operation, arrival, blocked_ticks);
    else if (operation->kind == SNAPSHOT_SEND && UNLIKELY(outcome != OUTCOME_DONE))
        take_back_send(operation);
    else if (operation->kind == SNAPSHOT_COLLECTIVE && operation->comm && operation->sequence)
        end_collective(operation, outcome, blocked_ticks);
}
