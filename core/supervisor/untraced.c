#include "supervisor/untraced.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/proc.h"
#include "protocol/channel.h"
#include "rank/guest/runtime.h"

#define ANCESTORS_SEARCHED 8

void known_ranks_rule_out(struct known_ranks *known, pid_t pid)
{
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 1 && pid != getpid() &&
                        !ranks_contain(&known->pids, pid);
         depth++) {
        ranks_add(&known->pids, pid);
        pid = proc_parent(pid);
    }
}

bool untraced_is_quiet(void)
{
    return !strcmp(getenv(QUIET_VARIABLE) ?: "", "1");
}

struct loaded_runtimes {
    bool mpi, torch;
    bool preload; /* without which it would start its runtime unnoticed */
};

static struct loaded_runtimes find_runtimes(pid_t pid)
{
    struct buffer maps = {0};
    proc_read(&maps, pid, 0, "maps");
    struct loaded_runtimes found = {strstr(buffer_string(&maps), MPI_LIBRARY),
                                    strstr(buffer_string(&maps), TORCH_LIBRARY),
                                    strstr(buffer_string(&maps), "/librankfs-preload")};
    buffer_free(&maps);
    return found;
}

static bool has_runtime(pid_t pid)
{
    struct loaded_runtimes found = find_runtimes(pid);
    return found.mpi || found.torch;
}

static bool has_place(pid_t pid, const struct launch_place *place)
{
    struct launch_place its;
    rankfs_runtime_describe_another(pid);
    return pid > 1 && rankfs_runtime_place(&its) && its.launcher == place->launcher &&
           its.rank == place->rank && its.size == place->size;
}

static bool is_below_rank(pid_t pid, const struct launch_place *place)
{
    for (int depth = 0; depth < ANCESTORS_SEARCHED && has_place(pid = proc_parent(pid), place);
         depth++)
        if (has_runtime(pid))
            return true;
    return false;
}

static bool is_above_runtime(pid_t pid)
{
    struct buffer below = {0};
    proc_list_descendants(&below, pid);
    bool found = false;
    for (size_t i = 0; i < BUFFER_COUNT(&below, pid_t) && !found; i++)
        found = has_runtime(BUFFER_ITEMS(&below, pid_t)[i]);
    buffer_free(&below);
    return found;
}

bool untraced_describe(struct untraced_process *process, pid_t pid, pid_t program)
{
    struct launch_place *place = &process->place;
    rankfs_runtime_describe_another(pid);
    if (!rankfs_runtime_place(place) || !place->size)
        return false;
    struct loaded_runtimes loaded = find_runtimes(pid);
    process->has_mpi = loaded.mpi;
    process->has_torch = loaded.torch;
    process->is_launched = pid == program || !has_place(proc_parent(pid), place);
    process->is_child_of_rank = is_below_rank(pid, place);
    process->may_be_rank = loaded.preload && (loaded.mpi || loaded.torch ||
                                              (process->is_launched && !is_above_runtime(pid)));

    /* torchrun itself may be a task, with PyTorch and its MPI. A batch script is no launcher. */
    bool is_for_mpi = place->launcher > SCRIPT && place->launcher != SLURM_JOB;
    process->is_surely_rank = process->is_launched && (loaded.torch ? place->launcher == TORCHRUN
                                                                    : loaded.mpi && is_for_mpi);
    rankfs_runtime_describe_another(pid);
    return true;
}
