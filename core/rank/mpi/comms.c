#include "rank/mpi/comms.h"

#include <inttypes.h>
#include <stdio.h>

#include "rank/mpi/state.h"

#define RETIRED_LIMIT 16
#define MEETING_LIMIT 1024

/* A tag gets a channel of its own while the rank has few, and the first tags of any peer do. */
#define FEW_CHANNELS 128
#define FIRST_TAGS 4

struct link comms = LINK_ALONE(comms);

static struct table handles[COMM_KIND_COUNT] = {TABLE_EMPTY, TABLE_EMPTY, TABLE_EMPTY, TABLE_EMPTY,
                                                TABLE_EMPTY};
static struct table channels = TABLE_EMPTY;
static struct pool comm_pool = {.size = sizeof(struct comm), .limit = COMM_LIMIT};
static struct pool channel_pool = {.size = sizeof(struct channel), .limit = CHANNEL_LIMIT};
static struct comm *retired[RETIRED_LIMIT];
static size_t retired_count;

/* A sum, so that both sides of an inter-communicator get the same. */
static uint64_t hash_members(const struct members *local, const struct members *remote)
{
    return local->hash + remote->hash;
}

static void name_comm(struct comm *comm)
{
    static const char *const prefixes[COMM_KIND_COUNT] = {"comm", "win", "file", "pact", "plan"};
    snprintf(comm->name.text, sizeof(comm->name), "%s-%08" PRIx32, prefixes[comm->kind],
             (uint32_t)comm->id);
}

struct comm *comm_create(enum comm_kind kind, uint64_t handle, uint64_t lineage,
                         struct members *local, struct members *remote)
{
    /* MPI can give a handle out again before the thread that freed it is back here. */
    comm_retire(comm_find(kind, handle));

    struct comm *comm = pool_take(&comm_pool);
    if (!comm) {
        state.incomplete = true;
        members_free(local);
        members_free(remote);
        return NULL;
    }
    pthread_mutex_lock(&state.memory_lock);
    *comm = (struct comm){
        .entry.key = handle,
        .local = *local,
        .remote = *remote,
        .references = 1,
        .kind = kind,
        .has_handle = true,
        .id = lineage ? hash_mix(lineage, hash_members(local, remote)) : 0,
    };
    name_comm(comm);
    for (size_t i = 0; i < COUNT_OF(comm->expected); i++)
        link_init(&comm->expected[i]);
    link_append(&comms, &comm->link);
    pthread_mutex_unlock(&state.memory_lock);
    table_add(&handles[kind], &comm->entry);
    return comm;
}

struct comm *comm_meeting(struct members *local, struct members *remote)
{
    uint64_t key = hash_members(local, remote);
    struct comm *meeting = comm_find(COMM_MEETING, key);
    if (!meeting && handles[COMM_MEETING].count < MEETING_LIMIT)
        return comm_create(COMM_MEETING, key, COMM_MEETING, local, remote);
    state.incomplete |= !meeting;
    members_free(local);
    members_free(remote);
    return meeting;
}

struct comm *comm_plan(const struct comm *parent, uint64_t sequence)
{
    static uint64_t count;
    struct members local, remote;
    members_copy(&local, &parent->local);
    members_copy(&remote, &parent->remote);
    struct comm *plan =
        comm_create(COMM_PLAN, ++count, comm_lineage(parent, sequence), &local, &remote);
    if (plan)
        comm_give_name(plan, comm_shown_name(parent));
    return plan;
}

void comm_give_name(struct comm *comm, const char *name)
{
    pthread_mutex_lock(&state.memory_lock);
    snprintf(comm->given_name, sizeof(comm->given_name), "%s", name);
    pthread_mutex_unlock(&state.memory_lock);
}

NEVER_INLINE void comm_retire(struct comm *comm)
{
    if (!comm || !comm->has_handle)
        return;
    comm->has_handle = false;
    table_remove(&handles[comm->kind], &comm->entry);
    struct comm **place = &retired[retired_count++ % RETIRED_LIMIT];
    comm_release(*place);
    *place = comm;
}

static NEVER_INLINE void destroy(struct comm *comm)
{
    pthread_mutex_lock(&state.memory_lock);
    for (struct channel *channel = comm->channels; channel; channel = channel->next) {
        table_remove(&channels, &channel->entry);
        pool_give(&channel_pool, &channel->entry);
    }
    members_free(&comm->local);
    members_free(&comm->remote);
    link_remove(&comm->link);
    pool_give(&comm_pool, &comm->entry);
    pthread_mutex_unlock(&state.memory_lock);
}

void comm_hold(struct comm *comm)
{
    if (comm)
        comm->references++;
}

void comm_release(struct comm *comm)
{
    if (comm && UNLIKELY(--comm->references == 0))
        destroy(comm);
}

struct comm *comm_find(enum comm_kind kind, uint64_t handle)
{
    return (struct comm *)table_find(&handles[kind], handle);
}

static struct comm *lookup(enum comm_kind kind, uint64_t handle)
{
    state_lock();
    struct comm *comm = comm_find(kind, handle);
    state_unlock();
    return comm;
}

struct comm *comm_lookup(MPI_Comm comm)
{
    return lookup(COMM_PLAIN, HANDLE_KEY(comm));
}

struct comm *comm_lookup_at(const MPI_Comm *comm)
{
    return comm ? comm_lookup(*comm) : NULL;
}

struct comm *window_lookup(MPI_Win window)
{
    return lookup(COMM_WINDOW, HANDLE_KEY(window));
}

struct comm *window_lookup_at(const MPI_Win *window)
{
    return window ? window_lookup(*window) : NULL;
}

struct comm *file_lookup(MPI_File file)
{
    return lookup(COMM_FILE, HANDLE_KEY(file));
}

struct comm *file_lookup_at(const MPI_File *file)
{
    return file ? file_lookup(*file) : NULL;
}

static uint64_t channel_key(const struct comm *comm, int peer, int tag)
{
    return hash_mix(hash_mix(0, (uintptr_t)comm), (uint64_t)peer << 32 | (uint32_t)tag);
}

static struct channel *find_channel(const struct comm *comm, int peer, int tag)
{
    return (struct channel *)table_find(&channels, channel_key(comm, peer, tag));
}

static NEVER_INLINE struct channel *add_channel(struct comm *comm, int peer, int tag)
{
    struct channel *channel = pool_take(&channel_pool);
    if (!channel)
        return NULL;
    *channel = (struct channel){
        .entry.key = channel_key(comm, peer, tag),
        .next = comm->channels,
        .peer = peer,
        .tag = tag,
        .buffered_bytes = -1,
    };
    table_add(&channels, &channel->entry);
    comm->channels = channel;
    return channel;
}

NEVER_INLINE struct channel *channel_open(struct comm *comm, int peer, int tag)
{
    struct channel *own = find_channel(comm, peer, tag);
    if (own)
        return own;

    struct channel *shared = find_channel(comm, peer, SNAPSHOT_UNKNOWN);
    if (!shared)
        shared = add_channel(comm, peer, SNAPSHOT_UNKNOWN);
    if (!shared) {
        state.incomplete = true;
        return NULL;
    }
    /* Once tags have been pooled, a new channel might lack some of its tag's messages. */
    bool pooled = shared->sent || shared->received;
    if (!pooled && (shared->named_tags < FIRST_TAGS || channels.count < FEW_CHANNELS))
        own = add_channel(comm, peer, tag);
    shared->named_tags += own != NULL;
    return own ? own : shared;
}

void channels_forget_buffered(void)
{
    for (struct link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        const struct comm *comm = CONTAINER_OF(link, struct comm, link);
        for (struct channel *channel = comm->channels; channel; channel = channel->next)
            channel->buffered_bytes = -1;
    }
}
