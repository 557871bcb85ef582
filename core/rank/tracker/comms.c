#include "rank/tracker/comms.h"

#include <inttypes.h>
#include <stdio.h>

/* Processes outside the world form runs of their own, with a stride of 0. */
static bool extend(struct snapshot_range *range, int world_rank)
{
    if ((range->first < 0) != (world_rank < 0))
        return false;
    if (range->count == 1)
        range->stride = world_rank - range->first;
    if (world_rank != range->first + (int)range->count * range->stride)
        return false;
    range->count++;
    return true;
}

void members_add(struct members *members, int world_rank)
{
    struct member_run *runs = BUFFER_ITEMS(&members->runs, struct member_run);
    size_t count = BUFFER_COUNT(&members->runs, struct member_run);
    if (!count || !extend(&runs[count - 1].range, world_rank)) {
        struct member_run run = {members->size, {.first = world_rank, .stride = 1, .count = 1}};
        buffer_append(&members->runs, &run, sizeof(run));
    }
    members->in_place += world_rank == members->size && (int)members->in_place == members->size;
    members->size = members->runs.failed ? 0 : members->size + 1;
    members->hash = hash_mix(members->hash, (uint64_t)world_rank);
}

void members_copy(struct members *copy, const struct members *members)
{
    *copy = (struct members){.in_place = members->in_place, .hash = members->hash};
    buffer_append(&copy->runs, members->runs.data, members->runs.size);
    copy->size = copy->runs.failed ? 0 : members->size;
}

void members_free(struct members *members)
{
    buffer_free(&members->runs);
    *members = (struct members){0};
}

#define RETIRED_LIMIT 16
#define FOUNDERS_LIMIT 1024
#define FOUNDERS_LINEAGE 3

#define KIND_COUNT (SNAPSHOT_PROCESS_GROUP + 1)

struct list_link comms = LINK_ALONE(comms);

static struct map handles = MAP_EMPTY(handles);
static size_t founders_count;
static struct entry_pool comm_pool = {.size = sizeof(struct comm), .limit = COMM_LIMIT};
static struct comm *retired[RETIRED_LIMIT];
static size_t retired_count;

/* Handles of different kinds may be equal. No address has these top bits. */
static uint64_t key_of(enum snapshot_comm_kind kind, uint64_t handle)
{
    return handle ^ (uint64_t)kind << 60;
}

/* A sum, so that both sides of an inter-communicator get the same. */
static uint64_t hash_members(const struct members *local, const struct members *remote)
{
    return local->hash + remote->hash;
}

static void name_comm(struct comm *comm)
{
    static const char *const prefixes[KIND_COUNT] = {
        [SNAPSHOT_COMMUNICATOR] = "comm", [SNAPSHOT_WINDOW] = "win",
        [SNAPSHOT_FILE] = "file",         [SNAPSHOT_FOUNDERS] = "pact",
        [SNAPSHOT_PLAN] = "plan",         [SNAPSHOT_PROCESS_GROUP] = "group",
    };
    snprintf(comm->name.text, sizeof(comm->name), "%s-%08" PRIx32, prefixes[comm->kind],
             (uint32_t)comm->id);
}

struct comm *comm_create(enum snapshot_comm_kind kind, uint64_t handle, uint64_t lineage,
                         struct members *local, struct members *remote)
{
    /* A runtime can give a handle out again before the thread that freed it is back here. */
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
        .entry.key = key_of(kind, handle),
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
    map_add(&handles, &comm->entry);
    return comm;
}

struct comm *comm_of_founders(struct members *local, struct members *remote)
{
    uint64_t key = hash_members(local, remote);
    struct comm *founders = comm_find(SNAPSHOT_FOUNDERS, key);
    if (!founders && founders_count < FOUNDERS_LIMIT) {
        founders_count++;
        return comm_create(SNAPSHOT_FOUNDERS, key, FOUNDERS_LINEAGE, local, remote);
    }
    state.incomplete |= !founders;
    members_free(local);
    members_free(remote);
    return founders;
}

struct comm *comm_plan(const struct comm *parent, uint64_t sequence)
{
    static uint64_t count;
    struct members local, remote;
    members_copy(&local, &parent->local);
    members_copy(&remote, &parent->remote);
    struct comm *plan =
        comm_create(SNAPSHOT_PLAN, ++count, comm_lineage(parent, sequence), &local, &remote);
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
    map_remove(&handles, &comm->entry);
    struct comm **place = &retired[retired_count++ % RETIRED_LIMIT];
    comm_release(*place);
    *place = comm;
}

static NEVER_INLINE void destroy(struct comm *comm)
{
    pthread_mutex_lock(&state.memory_lock);
    channels_free(&comm->channels);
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

struct comm *comm_find(enum snapshot_comm_kind kind, uint64_t handle)
{
    return (struct comm *)map_find(&handles, key_of(kind, handle));
}

void comms_forget_buffered(void)
{
    for (struct list_link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        const struct comm *comm = CONTAINER_OF(link, struct comm, link);
        for (struct channel *channel = comm->channels.newest; channel; channel = channel->next)
            channel->buffered_bytes = -1;
    }
}
