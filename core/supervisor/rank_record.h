/* What rankfs-run keeps of one rank, from the opening of its trace until that is sealed. */
#pragma once

#include <sys/queue.h>

#include "store/crash.h"
#include "store/state.h"
#include "supervisor/capture.h"
#include "supervisor/crash/memory_kills.h"
#include "supervisor/worker.h"

/* Times are on the monotonic clock, and 0 is never. */
struct supervised {
    LIST_ENTRY(supervised) link;
    pid_t pid;
    int number;
    int run; /* the run's folder */
    char *path;
    struct binaries *binaries; /* shared by all ranks */

    struct worker reader;          /* takes its stacks, names its sites, or stores its crash */
    struct capture_request wanted; /* if `cause` is set, these stacks are yet to be taken */
    int64_t name_sites_at;

    struct crash crash;       /* as stored, or zeros */
    int64_t crash_expires_at; /* if the rank lives until then, it has recovered */
    struct memory_kills memory_kills;

    int64_t disconnected_at;
    bool needs_seal;
    struct death death; /* as far as can be known by other than its parent */
    bool gone;
    struct worker sealer;
    struct worker backup; /* seals it if rankfs-run is killed, or cannot */
    bool needs_backup;

    /* A rank that is stopped can neither ask for its stacks nor pass on the end of its job. */
    int64_t stopped_for;
    bool stopped_stacks_taken;
    bool job_ended;
};

LIST_HEAD(supervised_list, supervised);

/* The first group of fields of a request for its stacks. */
static inline struct capture_request supervised_capture_request(const struct supervised *rank)
{
    return (struct capture_request){
        .pid = rank->gone ? 0 : rank->pid,
        .run = rank->run,
        .rank = rank->number,
        .binaries = rank->binaries,
    };
}
