/*
 * An operation is one send, receive, probe or collective, whether a blocking call or a request
 * carries it. Starting and ending one keeps the counts by which ranks are later matched up.
 *
 * These functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/tracker/comms.h"
#include "rank/tracker/state.h"
#include "rank/tracker/totals.h"

#define HISTORY_LENGTH 64

/* The size of an operation that has no single one. */
#define NO_BYTES (-1)

/* Flags that the snapshot does not have. */
enum {
    OPERATION_SIZE_VARIES = 1 << 16, /* a collective whose `bytes` other members need not share */
    OPERATION_SENDS = 1 << 17,       /* traffic to `peer`, though its kind is no SNAPSHOT_SEND */
    OPERATION_FLAGS = OPERATION_SIZE_VARIES | OPERATION_SENDS,
};

struct operation {
    enum snapshot_kind kind;
    uint32_t flags;    /* enum snapshot_request_flag, and those above */
    struct comm *comm; /* held; NULL if there is none or it is unknown */
    int peer;          /* a world rank or special value; for a collective, its root */
    int tag;
    int64_t count;
    int64_t bytes;
    const char *datatype;
    const char *text;    /* what it does, if `kind` does not say */
    uint64_t sequence;   /* a collective's: the next on its comm, unless set before the start */
    uint64_t serial;     /* a collective's place in the history */
    struct total *total; /* where its bytes are counted, or NULL */
};

/* What a receive or probe found. */
struct message_arrival {
    int peer;
    int tag;
    int64_t bytes;
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_CANCELLED,
    OUTCOME_REFUSED, /* the runtime found fault with the arguments, so nothing happened */
    OUTCOME_FAILED,
};

struct past_collective {
    struct comm *comm; /* held */
    struct call_entry start;
    int root;
    int64_t bytes;
    uint64_t sequence;
    uint64_t balance; /* these two as in struct snapshot_collective */
    int64_t volume;
    uint64_t blocked_ticks;
    const char *datatype;
    bool ended;
    bool failed;
};

/* The last collectives. The one with serial number N is at N % HISTORY_LENGTH. */
struct collective_history {
    uint64_t count;
    struct past_collective collectives[HISTORY_LENGTH];
};

extern struct collective_history history;

/* Parts of operation_start, for a blocking call that takes them in an order of its own. */
static ALWAYS_INLINE struct channel *operation_channel(struct comm *comm, int peer, int tag,
                                                       bool sending)
{
    return LIKELY(comm && peer >= 0) ? channel_find(&comm->channels, peer, tag, sending) : NULL;
}

static ALWAYS_INLINE struct channel *operation_count_send(const struct operation *send,
                                                          const struct call_entry *start)
{
    struct channel *channel = operation_channel(send->comm, send->peer, send->tag, true);
    if (UNLIKELY(!channel))
        return NULL;
    channel->counts.sent++;
    channel->counts.send_site = start->site;
    channel->counts.sent_tags += (uint32_t)send->tag;
    if (UNLIKELY(send->flags & SNAPSHOT_BUFFERED)) {
        channel->buffered_tag = send->tag;
        channel->buffered_bytes = send->bytes;
    }
    return channel;
}

/* `sign` is 1, or -1 to take it back. `channel` may be NULL. */
static ALWAYS_INLINE void operation_count_traffic(const struct operation *send,
                                                  const struct channel *channel, int sign)
{
    if (UNLIKELY(!send->total || send->peer == SNAPSHOT_NONE))
        return;
    struct snapshot_traffic *traffic =
        LIKELY(channel) ? channel->traffic : traffic_with(send->peer);
    uint64_t bytes = (uint64_t)sign * (uint64_t)send->bytes;
    total_add_bytes(send->total, (int64_t)bytes);
    ADD(traffic->messages, (uint64_t)sign);
    ADD(traffic->bytes, bytes);
}

void operation_start(struct operation *operation, const struct call_entry *start);

/* `arrival` is a receive's. `blocked_ticks` is for how long the program was blocked on it. */
void operation_end(const struct operation *operation, enum outcome outcome,
                   const struct message_arrival *arrival, uint64_t blocked_ticks);

/* A collective's entry in the history, or NULL if it is no longer there. */
static inline struct past_collective *history_find(uint64_t serial)
{
    return history.count - serial <= HISTORY_LENGTH ? &history.collectives[serial % HISTORY_LENGTH]
                                                    : NULL;
}

/* The size that the snapshot gives for it. */
static inline int64_t operation_shared_bytes(const struct operation *operation)
{
    return operation->flags & OPERATION_SIZE_VARIES ? NO_BYTES : operation->bytes;
}
