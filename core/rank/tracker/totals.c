#include "rank/tracker/totals.h"

#include <stdlib.h>

#define PEER_LIMIT (1 << 20)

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
