#include "rank/tracker/members.h"

#include "rank/guest/containers.h"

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
    members->size = members->runs.failed ? 0 : members->size + 1;
    members->hash = hash_mix(members->hash, (uint64_t)world_rank);
}

void members_copy(struct members *copy, const struct members *members)
{
    *copy = (struct members){.hash = members->hash};
    buffer_append(&copy->runs, members->runs.data, members->runs.size);
    copy->size = copy->runs.failed ? 0 : members->size;
}

void members_free(struct members *members)
{
    buffer_free(&members->runs);
    *members = (struct members){0};
}
