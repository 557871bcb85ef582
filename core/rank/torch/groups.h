/*
 * PyTorch's backends, and the tracker's group for each.
 *
 * A process group has a backend for each kind of device, and each numbers its collectives by
 * itself. libtorch makes a backend without saying who is in it, so Python tells that afterwards.
 * These functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/tracker/comms.h"

struct backend {
    struct map_entry entry;    /* by its address in libtorch */
    struct comm *comm;         /* NULL while its members are not known */
    uint32_t number;           /* from 1; it is also that of its GPU stream */
    uint64_t messages;         /* how many sends and receives this rank has started on it */
    const void *maker;         /* the thread that is about to name it, or NULL */
    bool is_reported;          /* by PyTorch's own hooks, so its key is a number and no address */
    struct backend_type *type; /* of such a one */
    struct list_link link;     /* among those that have a maker */
};

/* How Python names a group. All members give the same. */
struct group_name {
    const char *key; /* tells it from other groups that have these members */
    const char *shown;
    const int *members; /* their ranks in the default group */
    int size;
};

/* The backend at this address, which is added if it is new. NULL if there is no room. */
struct backend *backend_find(const void *address);

/* `maker` will call backends_name, or is NULL for a backend made outside torch.distributed. */
void backend_created(const void *address, const void *maker);
void backend_destroyed(const void *address);

/* Whether libtorch has made one of this C++ class for `maker` to name. */
bool backends_include(const void *maker, const char *class_symbol);

/* Gives a group to each backend that `maker` has made since its last call. NULL gives none. */
void backends_name(const void *maker, const struct group_name *name);

/* A group whose one collective is the making of the group `name`. It is held for the caller. */
struct comm *groups_add_founders(const struct group_name *name);

/* A new run begins, whose groups may have the names of earlier ones. Those go out of view. */
void groups_start_again(void);

/* The rank in the default group of a member of `comm`, which may be NULL. */
static inline int group_world_rank(const struct comm *comm, int rank)
{
    return comm ? members_world_rank(&comm->local, rank) : SNAPSHOT_UNKNOWN;
}
