/*
 * The groups of ranks that the program has: communicators, windows, files and process groups. As in
 * the snapshot, each is called a comm.
 *
 * All members work out the same id for one without a word between them, from how it came to be:
 * its parent's id, the place among the parent's collectives of the call that made it, and who is
 * in it. Unless one says otherwise, these functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/guest/runtime.h"
#include "rank/tracker/channels.h"
#include "rank/tracker/state.h"
#include "store/snapshot.h"

struct member_run {
    int start; /* the rank in the group of its first member */
    struct snapshot_range range;
};

/* A group's members as world ranks, in runs so that a regular one takes no room. Zeroed, none. */
struct members {
    struct buffer runs;
    int size;
    unsigned in_place; /* so many of the first have their world ranks in the group too */
    uint64_t hash;     /* of the world ranks in their order */
};

void members_add(struct members *members, int world_rank);

void members_copy(struct members *copy, const struct members *members);
void members_free(struct members *members);

/* The world rank of a member, or SNAPSHOT_UNKNOWN. */
static ALWAYS_INLINE int members_world_rank(const struct members *members, int rank)
{
    const struct member_run *run = BUFFER_ITEMS(&members->runs, struct member_run);
    if (LIKELY((unsigned)rank < members->in_place))
        return rank;
    if (UNLIKELY(rank < 0 || rank >= members->size))
        return SNAPSHOT_UNKNOWN;
    for (size_t left = BUFFER_COUNT(&members->runs, struct member_run); left > 1;) {
        size_t half = left / 2;
        if (run[half].start <= rank)
            run += half;
        left -= half;
    }
    return run->range.first + (rank - run->start) * run->range.stride;
}

#define COMM_LIMIT (1 << 16)

struct comm {
    struct map_entry entry; /* by handle */
    struct channels channels;
    struct members local;
    struct members remote;
    unsigned references;
    enum snapshot_comm_kind kind;
    bool has_handle;
    uint64_t id;
    uint64_t collectives;
    union short_name name;        /* the same on all members */
    char given_name[64];          /* by the program */
    struct call_entry maker;      /* zeros if the program need not free it */
    struct list_link link;        /* in `comms` */
    struct list_link expected[2]; /* rings of requests without a handle, for the runtime's use */

    /* The helper's own: its row in the snapshot with that serial number. */
    uint32_t row;
    uint64_t row_serial;
};

extern struct list_link comms;

/* What a communicator inherits from the collective call that made it; 0 if that is unknown. */
static inline uint64_t comm_lineage(const struct comm *parent, uint64_t sequence)
{
    return parent && parent->id ? hash_mix(parent->id, sequence) : 0;
}

/*
 * Takes over the members; `remote` is empty but in an inter-communicator. `lineage` is any number
 * that all members know it by. Returns NULL if there is no room.
 */
struct comm *comm_create(enum snapshot_comm_kind kind, uint64_t handle, uint64_t lineage,
                         struct members *local, struct members *remote);

/* Stands for ranks that make a communicator and have none in common. It takes over the members,
 * and lasts as long as the process. */
struct comm *comm_of_founders(struct members *local, struct members *remote);

/* The plan that the collective with this place on `parent` has set up. It goes by the same name. */
struct comm *comm_plan(const struct comm *parent, uint64_t sequence);

/* The handle is gone. The communicator stays in view a little longer. */
void comm_retire(struct comm *comm);

/* These take NULL too. */
void comm_hold(struct comm *comm);
void comm_release(struct comm *comm);

/* Under state_lock at least. NULL if the handle is unknown. */
struct comm *comm_find(enum snapshot_comm_kind kind, uint64_t handle);

/* The text of a short_name. */
static inline const char *comm_name(const struct comm *comm)
{
    static const union short_name unknown = {.text = "unknown"};
    return comm ? comm->name.text : unknown.text;
}

/* Dumps use the name that the program gave it, if any. */
void comm_give_name(struct comm *comm, const char *name);

static inline const char *comm_shown_name(const struct comm *comm)
{
    return *comm->given_name ? comm->given_name : comm->name.text;
}

/* Clears `buffered_bytes` in every channel. */
void comms_forget_buffered(void);
