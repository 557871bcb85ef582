/* The making of one snapshot, which describe.c and waiters.c share. It is the helper's own. */
#pragma once

#include "rank/tracker/operation.h"

struct description {
    struct snapshot *snapshot;
    const struct tick_scale *scale;
    uint64_t version; /* of the state */
    uint64_t serial;
};

/* Whether all that has been read so far belongs to one moment. Ask before following a pointer. */
static inline bool description_is_intact(const struct description *description)
{
    /* Pairs with the fence in state_begin. */
    STATE_FENCE(memory_order_acquire);
    return state_version() == description->version;
}

static inline uint32_t description_site(const struct description *description, struct site *site)
{
    if (site && site->row_serial != description->serial) {
        site->row = site_describe(site, description->snapshot);
        site->row_serial = description->serial;
    }
    return site ? site->row : 0;
}

static inline uint32_t description_comm(const struct description *description,
                                        const struct comm *comm)
{
    return comm && comm->row_serial == description->serial ? comm->row : 0;
}

static inline int64_t description_age(const struct description *description,
                                      const struct start *start)
{
    return MAX(ticks_between(description->scale, start->ticks, description->scale->ticks), 0);
}
