/*
 * Counts the messages of each communicator, peer and tag, by which the diagnosis tells whether a
 * send has been received. These functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/callsite/sites.h"

/* Past this many, a peer's further tags are counted together. */
#define CHANNEL_LIMIT (1 << 15)

struct message_counts {
    uint64_t sent;
    uint64_t received;
    uint32_t sent_tags; /* the sum of the tags of those sent */
    uint32_t received_tags;
    struct site *send_site;
};

struct channel {
    struct map_entry entry;
    int peer;
    int tag; /* or SNAPSHOT_UNKNOWN in a shared channel, which is for all tags without their own */
    struct message_counts counts;
    struct snapshot_traffic *traffic;
    struct channel *_Atomic next; /* an older one of the same communicator */

    /* Set if it is one of many: a busy rank's snapshots add it to this shared channel. */
    struct channel *summed_in;
    struct message_counts summed; /* the helper's own: what it has added so far */
    unsigned named_tags;          /* in a shared channel: how many its peer has besides */
    int buffered_tag;
    int64_t buffered_bytes; /* of the last buffered send since the buffer was attached, or -1 */
};

/* One communicator's. Zeroed, there are none. */
struct channels {
    struct channel *recent[2]; /* the last one received from, and the last one sent on */
    struct channel *_Atomic newest;
};

/* Whether any channel has `summed_in` set. */
extern bool channels_are_many;

struct channel *channel_open(struct channels *channels, int peer, int tag);

/* Where messages with this world rank and tag are counted, or NULL if there is no room. */
static ALWAYS_INLINE struct channel *channel_find(struct channels *channels, int peer, int tag,
                                                  bool sending)
{
    struct channel *channel = channels->recent[sending];
    if (UNLIKELY(!channel || channel->peer != peer || channel->tag != tag))
        channel = channels->recent[sending] = channel_open(channels, peer, tag);
    return channel;
}

static ALWAYS_INLINE void channel_count_arrival(struct channel *channel, int tag)
{
    channel->counts.received++;
    channel->counts.received_tags += (uint32_t)tag;
}

/* Under the memory lock too. */
void channels_free(struct channels *channels);
