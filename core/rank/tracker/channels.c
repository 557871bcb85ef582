#include "rank/tracker/channels.h"

#include "rank/tracker/state.h"
#include "rank/tracker/totals.h"

/* Every snapshot shows a rank's first channels one by one, and the first tags of any peer. */
#define FEW_CHANNELS 128
#define FIRST_TAGS 4

bool channels_are_many;

static struct map all = MAP_EMPTY(all);
static struct entry_pool pool = {.size = sizeof(struct channel),
                                 .limit = (size_t)2 * CHANNEL_LIMIT};
static size_t named_count; /* of those that are not shared */

static uint64_t key_of(const struct channels *channels, int peer, int tag)
{
    return hash_mix((uintptr_t)channels, (uint64_t)peer << 32 | (uint32_t)tag);
}

static struct channel *find(const struct channels *channels, int peer, int tag)
{
    return (struct channel *)map_find(&all, key_of(channels, peer, tag));
}

static NEVER_INLINE struct channel *add(struct channels *channels, int peer, int tag,
                                        struct channel *summed_in)
{
    struct channel *channel = pool_take(&pool);
    if (!channel)
        return NULL;
    *channel = (struct channel){
        .entry.key = key_of(channels, peer, tag),
        .peer = peer,
        .tag = tag,
        .traffic = traffic_with(peer),
        .next = channels->newest,
        .summed_in = summed_in,
        .buffered_bytes = -1,
    };
    map_add(&all, &channel->entry);
    channels->newest = channel;
    named_count += tag != SNAPSHOT_UNKNOWN;
    if (summed_in)
        WRITE_ONCE(channels_are_many, true);
    return channel;
}

NEVER_INLINE struct channel *channel_open(struct channels *channels, int peer, int tag)
{
    struct channel *own = find(channels, peer, tag);
    if (own)
        return own;

    struct channel *shared =
        find(channels, peer, SNAPSHOT_UNKNOWN) ?: add(channels, peer, SNAPSHOT_UNKNOWN, NULL);
    if (!shared) {
        state.incomplete = true;
        return NULL;
    }
    /* Once tags have shared a channel, a new one might lack some of its tag's messages. */
    if (shared->counts.sent || shared->counts.received || named_count >= CHANNEL_LIMIT)
        return shared;
    bool is_one_of_many = shared->named_tags >= FIRST_TAGS && all.count >= FEW_CHANNELS;
    own = add(channels, peer, tag, is_one_of_many ? shared : NULL);
    shared->named_tags += own != NULL;
    return own ?: shared;
}

void channels_free(struct channels *channels)
{
    for (struct channel *channel = channels->newest; channel; channel = channel->next) {
        named_count -= channel->tag != SNAPSHOT_UNKNOWN;
        map_remove(&all, &channel->entry);
        pool_give(&pool, &channel->entry);
    }
}
