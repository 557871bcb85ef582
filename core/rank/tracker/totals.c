#include "rank/tracker/totals.h"

#include <stdlib.h>

#include "rank/tracker/state.h"

#define PEER_LIMIT (1 << 20)

/* A wait that is over sooner has only found that the message had gone. */
#define SHORTEST_TRANSFER (MILLISECOND / 100)
#define MOST_BYTES_PER_NANOSECOND 30

static struct map traffic_by_peer = MAP_EMPTY(traffic_by_peer);
static struct traffic other_traffic = {.sums.peer = SNAPSHOT_UNKNOWN};
struct traffic *_Atomic newest_traffic = &other_traffic;

void totals_init(struct totals *totals)
{
    static const struct call_type other = {.name = "other"};
    map_init(&totals->by_site);
    totals->last_resort = (struct total){.type = &other, .is_rest = true};
    totals->newest = &totals->last_resort;
}

static struct total *add_total(struct totals *totals, struct total model)
{
    struct total *total = malloc(sizeof(*total));
    if (!total)
        return &totals->last_resort;
    *total = model;
    total->next = totals->newest;
    map_add(&totals->by_site, &total->entry);
    totals->newest = total; /* pairs with the helper's load: it sees the struct filled */
    return total;
}

struct total *total_find(struct totals *totals, const struct call_type *type, struct site *site)
{
    struct total model = {.entry.key = hash_mix((uintptr_t)type, site_key(site))};
    struct map_entry *known = map_find(&totals->by_site, model.entry.key);
    if (LIKELY(known))
        return (struct total *)known;
    model.type = type;
    model.is_rest = totals->by_site.count >= SITE_LIMIT;
    if (model.is_rest)
        model.entry.key = (uintptr_t)type;
    else
        model.site = site;
    return (struct total *)map_find(&totals->by_site, model.entry.key) ?: add_total(totals, model);
}

struct snapshot_traffic *traffic_with(int peer)
{
    struct traffic *traffic = (struct traffic *)map_find(&traffic_by_peer, (uint64_t)peer);
    if (LIKELY(traffic))
        return &traffic->sums;
    if (peer < 0 || traffic_by_peer.count >= PEER_LIMIT || !(traffic = malloc(sizeof(*traffic))))
        return &other_traffic.sums;
    *traffic =
        (struct traffic){.entry.key = (uint64_t)peer, .sums.peer = peer, .next = newest_traffic};
    map_add(&traffic_by_peer, &traffic->entry);
    newest_traffic = traffic; /* pairs with the helper's load, as above */
    return &traffic->sums;
}

/* One call can end several messages of one peer's, which then all come with the same time. */
static void add_once(int64_t *sum, uint64_t *last, uint64_t ticks)
{
    if (ticks != *last)
        WRITE_ONCE(*sum, *sum + (int64_t)ticks);
    *last = ticks;
}

void traffic_note_receive(int peer, uint64_t blocked)
{
    struct traffic *traffic = CONTAINER_OF(traffic_with(peer), struct traffic, sums);
    add_once(&traffic->sums.awaited, &traffic->last_awaited, blocked);
}

void traffic_note_send(int peer, struct site *site, int64_t bytes, uint64_t worked,
                       uint64_t blocked)
{
    /* A wait that is about as long as the work was for the peer, and not for the transfer. */
    int64_t time =
        ticks_between(&(struct tick_scale){.rate = READ_ONCE(state.tick_rate)}, 0, blocked);
    if (time < MAX(bytes / MOST_BYTES_PER_NANOSECOND, SHORTEST_TRANSFER) || blocked > worked / 2)
        return;
    struct traffic *traffic = CONTAINER_OF(traffic_with(peer), struct traffic, sums);
    WRITE_ONCE(traffic->held_site, site);
    add_once(&traffic->sums.held, &traffic->last_held, worked);
}
