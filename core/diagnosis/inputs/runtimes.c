#include "diagnosis/inputs/runtimes.h"

#include <strings.h>

#define MPI_PREFIX "MPI_"

static const struct job_runtime runtimes[] = {
    [SNAPSHOT_NO_RUNTIME] = {"its runtime", "its start", "its last call", .abort_call = "abort"},
    [SNAPSHOT_RUNTIME_MPI] = {"MPI", "MPI_Init", "MPI_Finalize", "MPI_Abort", .must_finish = true},
    [SNAPSHOT_RUNTIME_TORCH] = {"PyTorch", "init_process_group", "destroy_process_group", "abort",
                                .times_out = true, .sleeps_in_waits = true},
};

static const struct {
    const char *name;
    enum call_shape shape;
} mpi_shapes[] = {
    {"allreduce", SHAPE_ALL},
    {"barrier", SHAPE_ALL},
    {"bcast", SHAPE_FROM_ROOT},
    {"reduce", SHAPE_TO_ROOT},
    {"allgather", SHAPE_ALL},
    {"allgatherv", SHAPE_ALL},
    {"alltoall", SHAPE_ALL},
    {"gather", SHAPE_TO_ROOT},
    {"scatter", SHAPE_FROM_ROOT},
    {"scan", SHAPE_PREFIX},
    {"exscan", SHAPE_PREFIX},
    {"reduce_scatter", SHAPE_ALL},
    {"reduce_scatter_block", SHAPE_ALL},
    {"comm_create", SHAPE_ALL},
    {"comm_dup", SHAPE_ALL},
    {"comm_split", SHAPE_ALL},
    {"comm_split_type", SHAPE_ALL},
    {"cart_create", SHAPE_ALL},
    {"intercomm_create", SHAPE_ALL},
    {"file_open", SHAPE_ALL},
    {"win_allocate", SHAPE_ALL},
    {"win_create", SHAPE_ALL},
    {"win_fence", SHAPE_PARTNERS},
    {"alltoallv", SHAPE_PARTNERS},
    {"alltoallw", SHAPE_PARTNERS},
    {"neighbor_allgather", SHAPE_PARTNERS},
    {"neighbor_allgatherv", SHAPE_PARTNERS},
    {"neighbor_alltoall", SHAPE_PARTNERS},
    {"neighbor_alltoallv", SHAPE_PARTNERS},
    {"neighbor_alltoallw", SHAPE_PARTNERS},
};

/*
 * All other calls go by a part of their names, since each layer spells them its own way. The first
 * row that fits counts. The inputs of gather, scatter and all_to_all rightly differ in size.
 */
static const struct job_call_type families[] = {
    {"monitored_barrier", "monitored_barrier", SHAPE_ALL, false},
    {"barrier", "barrier", SHAPE_ALL, false},
    {"new_group", "new_group", SHAPE_ALL, false},
    {"reduce_scatter", "reduce_scatter", SHAPE_ALL, true},
    {"all_reduce", "all_reduce", SHAPE_ALL, true},
    {"allreduce", "all_reduce", SHAPE_ALL, true},
    {"all_gather", "all_gather", SHAPE_ALL, true},
    {"allgather", "all_gather", SHAPE_ALL, true},
    {"all_to_all", "all_to_all", SHAPE_PARTNERS, false},
    {"alltoall", "all_to_all", SHAPE_PARTNERS, false},
    {"broadcast", "broadcast", SHAPE_FROM_ROOT, true},
    {"reduce", "reduce", SHAPE_TO_ROOT, true},
    {"gather", "gather", SHAPE_TO_ROOT, false},
    {"scatter", "scatter", SHAPE_FROM_ROOT, false},
};

const struct job_runtime *runtime_of_kind(enum snapshot_runtime_kind kind)
{
    return &runtimes[kind < COUNT_OF(runtimes) ? kind : SNAPSHOT_NO_RUNTIME];
}

static void drop_word(char *name, const char *word)
{
    size_t length = strlen(word);
    char *found = strstr(name, word);
    if (found && (found[length] == '\0' || found[length] == '_'))
        memmove(found, found + length, strlen(found + length) + 1);
}

/*
 * Members are free to differ in a call's large-count form, an explicit offset in a file, and hints.
 */
static void describe_mpi_call(struct job *job, struct job_call_type *type)
{
    char family[48];
    *stpncpy(family, type->name + strlen(MPI_PREFIX), sizeof(family) - 1) = '\0';
    size_t length = strlen(family);
    if (length > 2 && !strcmp(family + length - 2, "_c"))
        family[length - 2] = '\0';
    drop_word(family, "_at");
    drop_word(family, "_with_info");
    type->family = texts_keep(job->texts, family);

    bool is_nonblocking = *family == 'I' && strncmp(family, "Inter", strlen("Inter"));
    for (size_t i = 0; i < COUNT_OF(mpi_shapes); i++)
        if (!strcasecmp(family + is_nonblocking, mpi_shapes[i].name))
            type->shape = mpi_shapes[i].shape;
    type->has_one_size = type->shape != SHAPE_UNKNOWN && type->shape != SHAPE_PARTNERS;
}

static void describe_other_call(struct job *job, struct job_call_type *type)
{
    const char *name = type->name, *colon = strchr(name, ':');
    type->family = colon ? colon + 1 : name;
    for (size_t i = COUNT_OF(families); i--;)
        if (strstr(name, families[i].name))
            *type = families[i];
    type->name = name;
    type->family = texts_keep(job->texts, type->family);
}

const struct job_call_type *runtime_call_type(struct job *job, const char *name, size_t size)
{
    static const struct job_call_type unknown = {.name = "", .family = ""};
    bool is_new;
    struct job_call_type *type = job_share(job, table_key(name, size, 0), sizeof(*type), &is_new);
    if (is_new) {
        type->name = texts_keep_bytes(job->texts, name, size);
        if (!strncmp(type->name, MPI_PREFIX, strlen(MPI_PREFIX)))
            describe_mpi_call(job, type);
        else
            describe_other_call(job, type);
    }
    return type ?: &unknown;
}

const char *runtime_group_name(struct job *job, bool is_default, const char *name)
{
    return is_default ? "the default group" : texts_format(job->texts, "group %s", name);
}
