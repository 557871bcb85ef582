#include "rank/tracker/operation.h"

struct history history;

static struct channel *channel_of(struct comm *comm, int peer, int tag, bool sending)
{
    return LIKELY(comm && peer >= 0) ? channel_find(&comm->channels, peer, tag, sending) : NULL;
}

/* `sign` is 1, or -1 to take it back. */
static void count_in_profile(const struct operation *send, const struct channel *channel, int sign)
{
    if (UNLIKELY(!send->total || send->peer == SNAPSHOT_NONE))
        return;
    struct snapshot_traffic *traffic = channel ? channel->traffic : traffic_with(send->peer);
    uint64_t bytes = (uint64_t)sign * (uint64_t)send->bytes;
    total_add_bytes(send->total, (int64_t)bytes);
    ADD(traffic->messages, (uint64_t)sign);
    ADD(traffic->bytes, bytes);
}

static void start_send(const struct operation *send, const struct start *start)
{
    struct channel *channel = channel_of(send->comm, send->peer, send->tag, true);
    count_in_profile(send, channel, 1);
    if (UNLIKELY(!channel))
        return;
    channel->counts.sent++;
    channel->counts.send_site = start->site;
    channel->counts.sent_tags += (uint32_t)send->tag;
    if (UNLIKELY(send->flags & SNAPSHOT_BUFFERED)) {
        channel->buffered_tag = send->tag;
        channel->buffered_bytes = send->bytes;
    }
}

static void start_collective(struct operation *collective, const struct start *start)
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

static NEVER_INLINE void start_other(struct operation *operation, const struct start *start)
{
    if (operation->kind == SNAPSHOT_COLLECTIVE && operation->comm)
        start_collective(operation, start);
    if (operation->flags & OPERATION_SENDS)
        count_in_profile(operation, NULL, 1);
    else if (operation->total && operation->bytes != NO_BYTES)
        total_add_bytes(operation->total, operation->bytes);
}

void operation_start(struct operation *operation, const struct start *start)
{
    if (operation->kind == SNAPSHOT_SEND)
        start_send(operation, start);
    else if (operation->kind != SNAPSHOT_RECEIVE)
        start_other(operation, start);
}

static NEVER_INLINE void take_back_send(const struct operation *send)
{
    struct channel *channel = channel_of(send->comm, send->peer, send->tag, true);
    count_in_profile(send, channel, -1);
    if (channel && channel->counts.sent) {
        channel->counts.sent--;
        channel->counts.sent_tags -= (uint32_t)send->tag;
    }
}

static void end_receive(const struct operation *receive, const struct arrival *arrival)
{
    if (LIKELY(receive->total))
        total_add_bytes(receive->total, arrival->bytes);
    if (UNLIKELY(arrival->peer == SNAPSHOT_ANY || arrival->tag == SNAPSHOT_ANY)) {
        state.incomplete |= arrival->peer != SNAPSHOT_NONE;
        return;
    }
    struct channel *channel = channel_of(receive->comm, arrival->peer, arrival->tag, false);
    if (LIKELY(channel)) {
        channel->counts.received++;
        channel->counts.received_tags += (uint32_t)arrival->tag;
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

void operation_end(const struct operation *operation, enum outcome outcome,
                   const struct arrival *arrival, uint64_t blocked_ticks)
{
    if (operation->kind == SNAPSHOT_RECEIVE && outcome == OUTCOME_DONE)
        end_receive(operation, arrival);
    else if (operation->kind == SNAPSHOT_SEND && UNLIKELY(outcome != OUTCOME_DONE))
        take_back_send(operation);
    else if (operation->kind == SNAPSHOT_COLLECTIVE && operation->comm && operation->sequence)
        end_collective(operation, outcome, blocked_ticks);
}
