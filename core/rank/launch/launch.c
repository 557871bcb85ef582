#include "rank/launch/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/spools.h"
#include "protocol/channel.h"
#include "rank/guest/guest.h"
#include "rank/guest/runtime.h"
#include "rank/launch/process.h"
#include "store/checksum.h"

#define TORCHRUN_ID "TORCHELASTIC_RUN_ID"

static const struct launcher {
    const char *rank;
    const char *size;   /* NULL if it gives none */
    const char *name;   /* begins the name of a run */
    const char *ids[7]; /* variables that are the same for one launch's ranks, and not the next's */
} launchers[] = {
    [TORCHRUN] = {"RANK", "WORLD_SIZE", "torchrun", {TORCHRUN_ID}},
    [SCRIPT] = {"RANK", "WORLD_SIZE", "run", {NULL}},
    [JSRUN] = {"JSM_NAMESPACE_RANK",
               "JSM_NAMESPACE_SIZE",
               "mpi",
               {"PMIX_NAMESPACE", "LSB_JOBID", "LSB_JOBINDEX"}},
    [OPEN_MPI] = {"OMPI_COMM_WORLD_RANK",
                  "OMPI_COMM_WORLD_SIZE",
                  "mpi",
                  {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    [PMI] = {"PMI_RANK",
             "PMI_SIZE",
             "mpi",
             {"PMI_JOBID", "PMI_KVSNAME", "FLUX_JOB_ID", "FLUX_JOB_ID_PATH", "I_MPI_HYDRA_UUID",
              "PALS_APID"}},
    [FLUX] = {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "mpi", {"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"}},
    [PALS] = {"PALS_RANKID", NULL, "mpi", {"PALS_APID"}},
    [PMIX] = {"PMIX_RANK", NULL, "mpi", {"PMIX_NAMESPACE"}},
    [SLURM_STEP] = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "run", {NULL}},
    [SLURM_JOB] = {"SLURM_PROCID", "SLURM_NTASKS", "run", {NULL}},
    [NO_LAUNCHER] = {.name = "run"},
};

#define FIRST_MPI_LAUNCHER JSRUN

/* Where a runtime has said that its ranks meet. It is set before the trace opens. */
static char rendezvous[256];

void rankfs_runtime_set_rendezvous(const char *address)
{
    AS_GUEST;
    snprintf(rendezvous, sizeof(rendezvous), "%s", address ?: "");
}

/* The size of the job that this kind of launcher has started, or 0 if it gives none. */
static int launched_size(enum launcher_kind kind)
{
    return launchers[kind].size ? MAX(process_number_variable(launchers[kind].size), 0) : 0;
}

/* srun serves PMIx and PALS too, under ids that end in JOB.STEP. Its own variables say more. */
static bool names_slurm_step(const char *id)
{
    char step[64];
    int length = snprintf(step, sizeof(step), "%s.%s", process_variable("SLURM_JOB_ID") ?: "",
                          process_variable("SLURM_STEP_ID") ?: "");
    return process_variable("SLURM_STEP_ID") && strlen(id) >= (size_t)length &&
           !strcmp(id + strlen(id) - length, step);
}

/* Whether this kind of launcher has started a job of `size`, or with 0 of any size. */
static bool has_launched(enum launcher_kind kind, int size)
{
    const struct launcher *launcher = &launchers[kind];
    int rank = process_number_variable(launcher->rank);
    if (rank < 0 || (kind == TORCHRUN && !process_variable(TORCHRUN_ID)))
        return false;
    if (launcher->size)
        return rank < launched_size(kind) && (!size || launched_size(kind) == size);
    /* With no size, nothing shows that it started the ranks that meet at an address. */
    const char *id = process_variable(launcher->ids[0]);
    return id && !names_slurm_step(id) && !*rendezvous;
}

/* The first such launcher from `kind` outwards. */
static enum launcher_kind find_from(enum launcher_kind kind, int size)
{
    while (kind < NO_LAUNCHER && !has_launched(kind, size))
        kind++;
    return kind;
}

static bool is_mpi(enum launcher_kind kind)
{
    return kind >= FIRST_MPI_LAUNCHER && kind < SLURM_STEP;
}

static enum launcher_kind find_innermost(int size)
{
    enum launcher_kind kind = find_from(TORCHRUN, size), mpi = find_from(FIRST_MPI_LAUNCHER, size);
    /* RANK is not the inner one if mpirun itself inherited it, as in a pod that sets it for all. */
    if (kind < mpi && is_mpi(mpi) && process_variable_precedes("RANK", launchers[mpi].rank))
        return mpi;
    return kind;
}

static bool read_rank(enum launcher_kind kind, int *rank, int *size)
{
    if (kind == NO_LAUNCHER)
        return false;
    *rank = process_number_variable(launchers[kind].rank);
    *size = launched_size(kind);
    return true;
}

bool rankfs_runtime_launcher(int *rank, int *size)
{
    AS_GUEST;
    return read_rank(find_from(FIRST_MPI_LAUNCHER, 0), rank, size) && *size;
}

/* The launcher that started this very job, and not only the process that the job sprang from. */
static enum launcher_kind find_starter(int size)
{
    enum launcher_kind kind = find_innermost(size);
    /* A script that only copies mpirun's rank into RANK starts no job of its own. */
    if (kind == SCRIPT && is_mpi(find_from(FIRST_MPI_LAUNCHER, launched_size(kind))))
        return find_from(FIRST_MPI_LAUNCHER, launched_size(kind));
    return kind != NO_LAUNCHER || *rendezvous ? kind : find_innermost(0);
}

static uint64_t mix_text(uint64_t id, const char *text)
{
    return text ? checksum(text, strlen(text), id) : id;
}

static uint64_t mix_variable(uint64_t id, const char *name)
{
    return mix_text(id, process_variable(name));
}

/*
 * MPICH's Hydra puts nothing in the environment that names the launch. But each host's proxy, an
 * ancestor of its ranks, has the address of the one mpiexec among its arguments.
 */
static void mix_proxy_argument(const char *previous, const char *argument, void *context)
{
    uint64_t *id = context;
    if (!strcmp(previous, "--control-port") || !strcmp(previous, "--pgid"))
        *id = mix_text(*id, argument);
}

static bool is_loopback(const char *address)
{
    static const char *const beginnings[] = {"localhost", "127.", "::1:", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        if (!strncmp(address, beginnings[i], strlen(beginnings[i])))
            return true;
    return false;
}

/* Two jobs cannot meet at one address at the same time, but one may follow the other there. */
static void mix_address(struct launch_identity *identity, enum launcher_kind kind)
{
    char address[sizeof(rendezvous)] = "";
    const char *host = process_variable("MASTER_ADDR"), *port = process_variable("MASTER_PORT");
    if (*rendezvous && kind != TORCHRUN)
        memcpy(address, rendezvous, sizeof(address));
    else if (kind <= SCRIPT && (host || port))
        snprintf(address, sizeof(address), "%s:%s", host ?: "", port ?: "");
    else
        return;
    identity->id = mix_text(identity->id, address);
    if (is_loopback(address))
        identity->id ^= process_network_id();
    identity->id_recurs = !is_mpi(kind);
}

/*
 * On one host, torchrun's folder of logs tells its attempts from all others. On several, each has
 * its own folder, and only the hosts that saw a failure count a restart.
 */
static void mix_attempt(struct launch_identity *identity)
{
    identity->id_recurs = true;
    identity->series = mix_variable(0, TORCHRUN_ID);
    identity->restarts = MAX(process_number_variable("TORCHELASTIC_RESTART_COUNT"), 0);
    if (process_number_variable("GROUP_WORLD_SIZE") > 1) {
        /*
         * The address may change between attempts, but it is all that tells jobs with no id apart.
         */
        if (!strcmp(process_variable(TORCHRUN_ID), "none"))
            identity->series = identity->id;
        identity->hosts_count_apart = true;
        return;
    }
    identity->id = mix_variable(identity->id, "TORCHELASTIC_RESTART_COUNT");
    const char *error_file = process_variable("TORCHELASTIC_ERROR_FILE");
    const char *attempt = error_file ? strstr(error_file, "/attempt_") : NULL;
    if (attempt) {
        identity->id = checksum(error_file, (size_t)(attempt - error_file), identity->id);
        identity->series = checksum(error_file, (size_t)(attempt - error_file), identity->series);
        identity->id_recurs = false;
    }
}

void launch_describe_attempt(const struct launch_identity *identity, struct manifest *manifest)
{
    manifest->series = identity->series;
    manifest->restarts = identity->restarts;
    int launcher = identity->hosts_count_apart ? process_find_setter(TORCHRUN_ID) : 0;
    if (launcher) {
        manifest->launcher_age = process_age_of(launcher);
        manifest->attempt_age = process_age_of(process_ancestor_below(launcher));
    }
}

/* Whether the Slurm step has tasks enough to have started the whole job. */
static bool step_holds_job(enum launcher_kind kind, int size)
{
    int64_t tasks = MAX(process_number_variable("SLURM_STEP_NUM_TASKS"), 1);
    if (kind == TORCHRUN)
        return tasks >= process_number_variable("GROUP_WORLD_SIZE");
    return tasks * MAX(process_number_variable("LOCAL_WORLD_SIZE"), 1) >= size;
}

/* Whether the rank's Slurm step can be trusted to be that of all the job's ranks. */
static bool goes_by_step(enum launcher_kind kind, int size, bool has_id)
{
    /*
     * Open MPI's mpirun starts its own host's ranks outside the step that has the others, and Intel
     * MPI's takes several steps once it has more than 16 hosts. Other launchers of MPI that run
     * inside a step have ids of their own.
     */
    if ((is_mpi(kind) && kind != PMI) || !process_variable("SLURM_JOB_ID") ||
        !process_variable("SLURM_STEP_ID") || process_variable("OMPI_COMM_WORLD_RANK") ||
        process_variable("I_MPI_HYDRA_UUID"))
        return false;
    if (kind == PMI || (kind >= SLURM_STEP && size == launched_size(kind)))
        return true;
    /* A user may start one job with several steps, and say so by giving them one name. */
    bool named = process_variable("RANKFS_RUN");
    return has_id ? step_holds_job(kind, size) && !named : step_holds_job(kind, size) || !named;
}

static void name_run(struct launch_identity *identity, enum launcher_kind kind, bool by_step)
{
    char *run = identity->run;
    const char *chosen = process_variable("RANKFS_RUN");
    if (chosen)
        snprintf(run, RUN_NAME_LIMIT, "%s", chosen);
    else if (by_step)
        snprintf(run, RUN_NAME_LIMIT, "slurm-%s.%s", process_variable("SLURM_JOB_ID"),
                 process_variable("SLURM_STEP_ID"));
    else if (identity->id)
        snprintf(run, RUN_NAME_LIMIT, "%s-%08" PRIx32, launchers[kind].name,
                 (uint32_t)(identity->series ?: identity->id));
    else
        snprintf(run, RUN_NAME_LIMIT, "run");
    identity->name_is_new = !chosen && (by_step || (identity->id && !identity->id_recurs));

    /* It names a folder, and is written to control/run as one line. */
    for (char *byte = run; *byte; byte++)
        if (*byte == '/' || (unsigned char)*byte < ' ' || (byte == run && *byte == '.'))
            *byte = '_';
}

static void identify_without_launcher(struct launch_identity *identity)
{
    static const char *const batch_jobs[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                             "LSB_JOBINDEX"};
    /* A user may start one job in several batch jobs, and say so by giving them one name. */
    for (size_t i = 0; !process_variable("RANKFS_RUN") && i < COUNT_OF(batch_jobs); i++)
        identity->batch_job = mix_variable(identity->batch_job, batch_jobs[i]);
    identity->parent = process_parent_id();
}

/* `size` is that of the job that the process is a rank of, or 0 if it is unknown. */
static void identify_launch(struct launch_identity *identity, int size)
{
    enum launcher_kind kind = find_starter(size);
    *identity = (struct launch_identity){.ranks_meet = *rendezvous};
    for (const char *const *name = launchers[kind].ids; *name; name++)
        identity->id = mix_variable(identity->id, *name);
    if (kind == PMI)
        process_visit_ancestor("hydra_pmi_proxy", mix_proxy_argument, &identity->id);
    mix_address(identity, kind);
    if (kind == TORCHRUN)
        mix_attempt(identity);

    bool by_step = goes_by_step(kind, size, identity->id);
    static const char *const step[] = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"};
    for (size_t i = 0; by_step && i < COUNT_OF(step); i++)
        identity->id = mix_variable(identity->id, step[i]);
    if (by_step && !identity->series) {
        identity->series = mix_variable(mix_variable(0, "SLURM_JOB_ID"), "SLURM_STEP_ID");
        identity->restarts = MAX(process_number_variable("SLURM_RESTART_COUNT"), 0);
    }
    if (!identity->id)
        identify_without_launcher(identity);
    name_run(identity, kind, by_step);
}

void rankfs_runtime_describe_another(int pid)
{
    process_describe_another(pid);
}

bool rankfs_runtime_place(struct launch_place *place)
{
    *place = (struct launch_place){.launcher = find_innermost(0)};
    if (!read_rank(place->launcher, &place->rank, &place->size))
        return false;
    identify_launch(&place->identity, place->size);
    return true;
}

static void ignore_variable(const char *name, const char *syntax)
{
    guest_warn("ignoring %s=%s: it takes %s", name, process_variable(name), syntax);
}

static void read_settings(struct launch *launch)
{
    const char *max_size = process_variable("RANKFS_MAX_SIZE");
    const char *spool = process_variable(SPOOL_VARIABLE);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *name = setting_variable(setting);
        if (name && process_variable(name) &&
            settings_set(&launch->settings, setting, process_variable(name)))
            ignore_variable(name, setting_syntax(setting));
    }
    if (max_size && setting_parse_size(max_size, &launch->max_size))
        ignore_variable("RANKFS_MAX_SIZE", "a size from 64K up, such as 500M, or 0 for no limit");
    if (spool && spool_folder(spool) != spool)
        ignore_variable(SPOOL_VARIABLE, "an absolute path of at most 351 bytes");
    snprintf(launch->spool_folder, sizeof(launch->spool_folder), "%s", spool_folder(spool));
}

int launch_read(struct launch *launch, const char *source, int rank, int size)
{
    int launcher_rank, launcher_size;
    bool launcher = read_rank(find_innermost(0), &launcher_rank, &launcher_size);
    *launch = (struct launch){
        .rank = rank == -1 ? (launcher ? launcher_rank : 0) : rank,
        .size = size == -1 ? (launcher ? launcher_size : rank == -1) : size,
        .settings = SETTINGS_UNSET,
        .max_size = DEFAULT_MAX_SIZE,
    };
    /* Whoever opens the trace is the one to be supervised, also in another's place. */
    snprintf(launch->notify, sizeof(launch->notify), "%s", secure_getenv(CHANNEL_VARIABLE) ?: "");

    /* No folder is how a program that always calls rankfs_open is run without a trace. */
    if (!source && !(source = process_variable("RANKFS_DIR")))
        return -EINVAL;
    if (snprintf(launch->source, sizeof(launch->source), "%s", source) >= PATH_MAX) {
        guest_warn("no trace: the folder's path is over %d bytes", PATH_MAX - 1);
        return -ENAMETOOLONG;
    }
    if (launch->rank < 0 || launch->rank >= (launch->size ? launch->size : RANK_LIMIT) ||
        size == 0 || launch->size > RANK_LIMIT) {
        guest_warn("no trace: there is no rank %d in a job of %d (the largest job is %d)",
                   launch->rank, launch->size, RANK_LIMIT);
        return -EINVAL;
    }
    identify_launch(&launch->identity, launch->size);
    enum launcher_kind starter = find_starter(launch->size);
    if (is_mpi(starter))
        launch->launcher = process_find_setter(launchers[starter].rank);
    read_settings(launch);
    return 0;
}
