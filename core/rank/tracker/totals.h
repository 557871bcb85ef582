/*
 * The profile's sums: count, bytes and time by call and site, and traffic by peer.
 *
 * Each thread has its own totals, so that counting takes no lock. Nothing here is ever freed, and
 * the helper reads it at any time.
 */
#pragma once

#include "rank/callsite/sites.h"

enum call_mode {
    CALL_BLOCKING,
    CALL_POLLING,
    CALL_LOCAL,
    CALL_NONBLOCKING, /* it starts an operation and returns a request */
    CALL_PERSISTENT,  /* it returns a request that is started later */
};

/* One function of the runtime. It lasts as long as the process. */
struct call_type {
    const char *name;
    enum call_mode mode;
    bool waits; /* the time in it is time spent waiting for other ranks */
};

struct total {
    struct map_entry entry;
    uint64_t count;
    uint64_t ticks;
    uint64_t bytes; /* this and `sized` change under state_lock, on whichever thread */
    bool sized;
    bool untimed; /* a call was made at trace level 0 */
    bool is_rest; /* it stands for the sites that found no room */
    const struct call_type *type;
    struct site *site;
    struct stretch *last_stretch; /* that ended at this call, or NULL */
    struct total *next;
    uint32_t name; /* the helper's own: text in the profile */
};

struct totals {
    struct map by_site;
    struct total *_Atomic newest;
    struct total last_resort; /* for when memory has run out */
};

void totals_init(struct totals *totals);

/* Never NULL. `site` may be. */
struct total *total_find(struct totals *totals, const struct call_type *type, struct site *site);

static ALWAYS_INLINE void total_add_bytes(struct total *total, int64_t bytes)
{
    ADD(total->bytes, (uint64_t)bytes);
    WRITE_ONCE(total->sized, true);
}

struct traffic {
    struct map_entry entry;
    struct snapshot_traffic sums; /* with its times in ticks */
    struct site *held_site;
    uint64_t last_awaited, last_held; /* what was last added */
    struct traffic *next;
};

extern struct traffic *_Atomic newest_traffic;

/* Under state_lock, as are changes to the sums. Never NULL. */
struct snapshot_traffic *traffic_with(int peer);

/* MPI sends smaller messages at once, whatever their sender does next. */
#define LARGE_MESSAGE 4096

/* Under state_lock, for a large message that a call has been `blocked` on for so many ticks. */
void traffic_note_receive(int peer, uint64_t blocked);

/*
 * The same for one that was started at `site`, and for which the thread `worked` before the call.
 */
void traffic_note_send(int peer, struct site *site, int64_t bytes, uint64_t worked,
                       uint64_t blocked);
