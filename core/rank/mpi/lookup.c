#include "rank/mpi/lookup.h"

#include "rank/mpi/datatypes.h"

#define TRANSLATION_BATCH 256

static struct comm *lookup(enum snapshot_comm_kind kind, uint64_t handle)
{
    state_lock();
    struct comm *comm = comm_find(kind, handle);
    state_unlock();
    return comm;
}

struct comm *comm_lookup(MPI_Comm comm)
{
    return lookup(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(comm));
}

struct comm *comm_lookup_at(const MPI_Comm *comm)
{
    return comm ? comm_lookup(*comm) : NULL;
}

struct comm *window_lookup(MPI_Win window)
{
    return lookup(SNAPSHOT_WINDOW, HANDLE_KEY(window));
}

struct comm *window_lookup_at(const MPI_Win *window)
{
    return window ? window_lookup(*window) : NULL;
}

struct comm *file_lookup(MPI_File file)
{
    return lookup(SNAPSHOT_FILE, HANDLE_KEY(file));
}

struct comm *file_lookup_at(const MPI_File *file)
{
    return file ? file_lookup(*file) : NULL;
}

void members_read_group(struct members *members, MPI_Group group)
{
    MPI_Group world;
    int size = 0;
    if (!mpi_has_world() || !abi_group_is_valid(group) ||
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
