#include "rank/mpi/members.h"

#include "rank/mpi/state.h"
#include "rank/mpi/table.h"

#define TRANSLATION_BATCH 256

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

void members_read_group(struct members *members, MPI_Group group)
{
    MPI_Group world;
    int size = 0;
    if (!state_has_world() || !abi_group_is_valid(group) ||
        PMPI_Group_size(group, &size) != MPI_SUCCESS ||
        PMPI_Comm_group(MPI_COMM_WORLD, &world) != MPI_SUCCESS)
        return;
    for (int start = 0; start < size; start += TRANSLATION_BATCH) {
        int ranks[TRANSLATION_BATCH], in_world[TRANSLATION_BATCH];
        int count = MIN(size - start, TRANSLATION_BATCH);
        for (int i = 0; i < count; i++)
            ranks[i] = start + i;
        PMPI_Group_translate_ranks(group, count, ranks, world, in_world);
        for (int i = 0; i < count; i++)
            members_add(members, in_world[i] == MPI_UNDEFINED ? SNAPSHOT_UNKNOWN : in_world[i]);
    }
    PMPI_Group_free(&world);
}

void members_read_comm(struct members *local, struct members *remote, MPI_Comm comm)
{
    MPI_Group group;
    int inter = 0;
    if (PMPI_Comm_group(comm, &group) == MPI_SUCCESS) {
        members_read_group(local, group);
        PMPI_Group_free(&group);
    }
    PMPI_Comm_test_inter(comm, &inter);
    if (inter && PMPI_Comm_remote_group(comm, &group) == MPI_SUCCESS) {
        members_read_group(remote, group);
        PMPI_Group_free(&group);
    }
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
