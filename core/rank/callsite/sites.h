/* The places in the program from which calls are made. A site lasts as long as the process. */
#pragma once

#include "rank/guest/containers.h"
#include "symbols/owner.h"

#define SITE_LIMIT (1 << 18) /* in one set */
#define CALLER_LIMIT 32      /* frames in one chain */

/*
 * A return address, or a line of Python. With callers, a site is a chain from the outermost frame
 * inwards, so that all the ways to one call in a library share their inner frames.
 */
struct site {
    struct map_entry entry;
    const struct site *inner; /* the frame that this one called, or NULL */
    const void *address;      /* NULL for a line of Python */
    const char *file;
    const char *function;
    uint32_t line;
    enum line_fit fit;

    /* For callers.c. */
    uint32_t caller_slot;
    bool is_outermost;

    /* The helper's own: its row in the snapshot with that serial number, and in the profile. */
    uint32_t row, profile_row;
    uint64_t row_serial;
};

/* It is the same in every set, so it tells that two threads have called from one site. */
static inline uint64_t site_key(const struct site *site)
{
    return site ? site->entry.key : 0;
}

/* For these two, the caller makes sure that one thread at a time uses the set `sites`. */
static inline struct site *site_find(const struct map *sites, const struct site *inner,
                                     uint64_t key)
{
    return (struct site *)map_find(sites, hash_mix(site_key(inner), key));
}

/* Adds a copy of `model`, with its texts. Returns NULL if there is no room. */
struct site *site_add(struct map *sites, const struct site *model, uint64_t key);

/* For the helper: adds the site's frames, and returns the row of the innermost. */
uint32_t site_describe(const struct site *site, struct snapshot *snapshot);
