/*
 * The communicators, windows and files that the program has, and the messages counted on each.
 *
 * All members work out the same id for one without a word between them, from how it came to be:
 * its parent's id, the place among the parent's collectives of the call that made it, and who is
 * in it. Unless one says otherwise, these functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/mpi/members.h"
#include "rank/mpi/table.h"
#include "rank/writer/runtime.h"

#define COMM_LIMIT (1 << 16)
#define CHANNEL_LIMIT (1 << 15)

enum comm_kind {
    COMM_PLAIN,
    COMM_WINDOW,
    COMM_FILE,
    COMM_MEETING, /* ranks that make a communicator without having one of their own in common */
    COMM_PLAN, /* the starts of one persistent collective, which may come in any order with others
                */
    COMM_KIND_COUNT
};

struct channel {
    struct table_entry entry;
    struct channel *_Atomic next; /* of the same communicator */
    int peer;
    int tag; /* or SNAPSHOT_UNKNOWN */
    uint64_t sent;
    uint64_t received;
    uint32_t sent_tags; /* the sum of the tags of those sent */
    uint32_t received_tags;
    const void *send_site;
    int buffered_tag;
    unsigned named_tags;    /* in a SNAPSHOT_UNKNOWN channel: how many its peer has besides */
    int64_t buffered_bytes; /* of the last buffered send since the buffer was attached, or -1 */
};

struct comm {
    struct table_entry entry;  /* by handle */
    struct channel *recent[2]; /* the last one received from, and the last one sent on */
    struct members local;
    struct members remote;
    unsigned references;
    enum comm_kind kind;
    bool has_handle;
    uint64_t id;
    uint64_t collectives;
    union short_name name; /* the same on all members */
    char given_name[64];   /* by MPI_Comm_set_name */
    struct channel *_Atomic channels;
    struct link link;        /* in `comms` */
    struct link expected[2]; /* a window's: see epoch.c */

    /* The helper's own: its row in the snapshot with that serial number. */
    uint32_t row;
    uint64_t row_serial;
};

extern struct link comms;

/* What a communicator inherits from the collective call that made it; 0 if that is unknown. */
static inline uint64_t comm_lineage(const struct comm *parent, uint64_t sequence)
{
    return parent && parent->id ? hash_mix(parent->id, sequence) : 0;
}

/* Takes over the members. Returns NULL if there is no room. */
struct comm *comm_create(enum comm_kind kind, uint64_t handle, uint64_t lineage,
                         struct members *local, struct members *remote);

/* The meeting of these members, which it takes over. It lasts as long as the process. */
struct comm *comm_meeting(struct members *local, struct members *remote);

/* The plan that the collective with this place on `parent` has set up. It goes by the same name. */
struct comm *comm_plan(const struct comm *parent, uint64_t sequence);

/* The handle is gone. The communicator stays in view a little longer. */
void comm_retire(struct comm *comm);

/* These take NULL too. */
void comm_hold(struct comm *comm);
void comm_release(struct comm *comm);

/* Under state_lock at least. NULL if the handle is unknown. */
struct comm *comm_find(enum comm_kind kind, uint64_t handle);

/* These lock for themselves. Those that end in _at take the address of a handle, or NULL. */
struct comm *comm_lookup(MPI_Comm comm);
struct comm *comm_lookup_at(const MPI_Comm *comm);
struct comm *window_lookup(MPI_Win window);
struct comm *window_lookup_at(const MPI_Win *window);
struct comm *file_lookup(MPI_File file);
struct comm *file_lookup_at(const MPI_File *file);

/* The world rank or special value for a peer as the program gave it. `comm` may be NULL. */
static inline int comm_peer(const struct comm *comm, int rank)
{
    if (LIKELY(rank >= 0 && comm))
        return members_world_rank(comm->remote.size ? &comm->remote : &comm->local, rank);
    if (rank == MPI_ANY_SOURCE)
        return SNAPSHOT_ANY;
    return rank == MPI_PROC_NULL ? SNAPSHOT_NONE : SNAPSHOT_UNKNOWN;
}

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

struct channel *channel_open(struct comm *comm, int peer, int tag);

/* Where messages with this peer and tag are counted, or NULL if they are not. */
static inline struct channel *comm_channel(struct comm *comm, int peer, int tag, bool sending)
{
    if (UNLIKELY(!comm || peer < 0))
        return NULL;
    struct channel *channel = comm->recent[sending];
    if (UNLIKELY(!channel || channel->peer != peer || channel->tag != tag))
        channel = comm->recent[sending] = channel_open(comm, peer, tag);
    return channel;
}

/* Clears `buffered_bytes` in every channel. */
void channels_forget_buffered(void);
