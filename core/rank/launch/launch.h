/*
 * What a rank's arguments and environment say about its trace and the launch that it is part of.
 *
 * Launchers nest: srun starts mpirun, which starts one torchrun on each host. The innermost gives
 * the rank. The launch is identified only by what all of its ranks are sure to see alike.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "store/manifest.h"
#include "store/settings.h"
#include "store/state.h"

#define RUN_NAME_LIMIT 200

/* In the order in which they usually nest, innermost first. */
enum launcher_kind {
    TORCHRUN,
    SCRIPT, /* anything else that sets RANK and WORLD_SIZE */
    JSRUN,  /* LSF's, which sets Open MPI's variables too */
    OPEN_MPI,
    PMI,  /* the Hydra of MPICH and Intel MPI, Flux, or srun --mpi=pmi2 */
    FLUX, /* with its PMI turned off */
    PALS, /* HPE's mpiexec and aprun; neither they nor the next give the job's size */
    PMIX, /* anything else that serves PMIx, such as prterun */
    SLURM_STEP,
    SLURM_JOB,
    NO_LAUNCHER,
};

struct launch_identity {
    char run[RUN_NAME_LIMIT]; /* the name of its run, to which ~2 or ~3 is added if it is taken */
    uint64_t id;              /* the same for all of its ranks; 0 if nothing tells launches apart */
    bool name_is_new;         /* few earlier launches, if any, had that name */
    bool id_recurs;           /* an earlier launch may have had the same id */
    bool ranks_meet;          /* no rank ends before all have begun */

    /* As in struct manifest. */
    uint64_t series;
    int restarts;
    bool hosts_count_apart; /* only those that saw a failure count the restart */

    /* What little is known of a launch with no id. Both are 0 for any other. */
    uint64_t batch_job; /* the same for all of its ranks, or 0 outside a batch system */
    uint64_t parent;    /* of this rank; others of the launch often have the same */
};

/* How rankfs-run claims a rank for a process that has yet to: see host/provisional.h. */
struct early_claim {
    pid_t pid; /* 0 if the claim is not such a one */
    bool may_make_run;
    int64_t least_run_age; /* it joins no younger run */
};

struct launch {
    char source[PATH_MAX];
    int rank;
    int size; /* 0 if unknown */
    struct launch_identity identity;
    pid_t launcher; /* the process of mpirun's that started the rank, or 0 */
    struct settings settings;
    uint64_t max_size;
    char spool_folder[sizeof(((struct identity *)0)->spool_folder)];
    char notify[PATH_MAX];
    bool is_attached; /* the rank has no trace, and rankfs-run watches it from outside */
    struct early_claim early;
};

/* Takes the arguments of rankfs_open. Warns of what is wrong with them. */
int launch_read(struct launch *launch, const char *source, int rank, int size);

/* What the innermost launcher has told a process. A rank's children are told the same. */
struct launch_place {
    enum launcher_kind launcher;
    int rank, size; /* the size is 0 if unknown */
    struct launch_identity identity;
};

/* For rankfs-run, after rankfs_runtime_describe_another. False if no launcher has told it any. */
__attribute__((visibility("default"))) bool rankfs_runtime_place(struct launch_place *place);

/* Fills in what tells the run's attempt from the launch's others. */
void launch_describe_attempt(const struct launch_identity *identity, struct manifest *manifest);
