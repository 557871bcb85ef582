#include "rank/torch/groups.h"

#include "rank/tracker/operation.h"

static struct map backends = MAP_EMPTY(backends);
static struct entry_pool pool = {.size = sizeof(struct backend), .limit = COMM_LIMIT};
static struct list_link unnamed = LINK_ALONE(unnamed);
static uint32_t backend_count;
static uint64_t generation = 1;

struct backend *backend_find(const void *address)
{
    struct backend *backend = (struct backend *)map_find(&backends, (uintptr_t)address);
    if (LIKELY(backend) || !(backend = pool_take(&pool)))
        return backend;
    *backend = (struct backend){.entry.key = (uintptr_t)address, .number = ++backend_count};
    map_add(&backends, &backend->entry);
    return backend;
}

void backend_created(const void *address, const void *maker)
{
    backend_destroyed(address);
    struct backend *backend = backend_find(address);
    if (backend && maker) {
        backend->maker = maker;
        link_append(&unnamed, &backend->link);
    }
}

void backend_destroyed(const void *address)
{
    struct backend *backend = (struct backend *)map_find(&backends, (uintptr_t)address);
    if (!backend)
        return;
    if (backend->maker)
        link_remove(&backend->link);
    comm_retire(backend->comm);
    map_remove(&backends, &backend->entry);
    pool_give(&pool, &backend->entry);
}

/* Every member makes a group's backends in the same order, so `place` tells them apart. */
static struct comm *add_group(const struct group_name *name, uint64_t place)
{
    static uint64_t handles;
    struct members members = {0};
    for (int i = 0; i < name->size; i++)
        members_add(&members, name->members[i]);
    uint64_t lineage = hash_mix(hash_text(generation, name->key), place);
    struct comm *comm =
        comm_create(SNAPSHOT_PROCESS_GROUP, ++handles, lineage, &members, &(struct members){0});
    if (comm)
        comm_give_name(comm, name->shown);
    return comm;
}

/* By the C++ ABI, the word before an object's virtual functions points at its std::type_info. */
static const char *class_symbol_of(const void *object)
{
    const char *const *const *functions = *(const char *const *const *const *)object;
    return functions[-1] ? functions[-1][1] : "";
}

bool backends_include(const void *maker, const char *class_symbol)
{
    for (struct list_link *link = link_next(&unnamed); link != &unnamed; link = link_next(link)) {
        const struct backend *backend = CONTAINER_OF(link, struct backend, link);
        if (backend->maker == maker && !backend->is_reported &&
            !strcmp(class_symbol_of((const void *)backend->entry.key), class_symbol))
            return true;
    }
    return false;
}

void backends_name(const void *maker, const struct group_name *name)
{
    uint64_t place = 0;
    for (struct list_link *link = link_next(&unnamed); link != &unnamed; link = link_next(link)) {
        struct backend *backend = CONTAINER_OF(link, struct backend, link);
        if (backend->maker != maker)
            continue;
        link_remove(link);
        backend->maker = NULL;
        if (name)
            backend->comm = add_group(name, ++place);
    }
}

/* It stays in view as one of the last few, for members that are slower to leave it. */
struct comm *groups_add_founders(const struct group_name *name)
{
    struct comm *founders = add_group(name, 0);
    comm_hold(founders);
    comm_retire(founders);
    return founders;
}

void groups_start_again(void)
{
    generation++;
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        history.collectives[i].sequence = 0;
    pthread_mutex_lock(&state.memory_lock);
    for (struct list_link *link; (link = link_next(&comms)) != &comms; link_init(link))
        link_remove(link);
    pthread_mutex_unlock(&state.memory_lock);
}
