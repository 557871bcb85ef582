/*
 * Reads from the environment which launcher started a rank, and what tells its launch from others.
 *
 * Launchers nest: srun starts mpirun, which starts one torchrun on each host. The innermost gives
 * the rank. The launch is identified only by what all of its ranks are sure to see alike.
 */
#pragma once

#include "base/common.h"

#define RUN_NAME_LIMIT 200

struct launch_identity {
    char run[RUN_NAME_LIMIT]; /* the name of its run, to which ~2 or ~3 is added if it is taken */
    uint64_t id;              /* the same for all of its ranks; 0 if nothing tells launches apart */
    bool name_is_new;         /* few earlier launches, if any, had that name */
    bool id_recurs;           /* an earlier launch may have had the same id */
    bool ranks_meet;          /* no rank ends before all have begun */

    /* What little is known of a launch with no id. Both are 0 for any other. */
    uint64_t batch_job; /* the same for all of its ranks, or 0 outside a batch system */
    uint64_t parent;    /* of this rank; others of the launch often have the same */
};

/* The rank and size that the innermost launcher gives. False if there is no launcher. */
bool launcher_find(int *rank, int *size);

/* `size` is that of the job that the process is a rank of, or 0 if it is unknown. */
void launcher_identify(struct launch_identity *identity, int size);
