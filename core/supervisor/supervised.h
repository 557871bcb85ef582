/*
 * What rankfs-run does for one rank: it samples it, takes its stacks, names its sites, and seals
 * it.
 *
 * The rank may be rankfs-run's own child, or any process beneath a launcher or a script.
 */
#pragma once

#include <sys/queue.h>

#include "supervisor/child.h"
#include "supervisor/crash/rank_crash.h"
#include "supervisor/job_log.h"

/* Times are on the monotonic clock, and 0 is never. */
struct supervised {
    LIST_ENTRY(supervised) link;
    pid_t pid;
    struct rank_slot slot;
    int run; /* the run's folder */
    char *path;
    struct binaries *binaries; /* shared by all ranks */

    /* A provisional trace is withdrawn once the rank has its own, or the process proves none. */
    bool is_withdrawn;

    struct worker reader;          /* takes its stacks, names its sites, or stores its crash */
    struct capture_request wanted; /* if `cause` is set, these stacks are yet to be taken */
    int64_t name_sites_at;
    struct worker sampler;
    bool lost_sampler; /* it was killed, and the worker now clears up after it */

    struct rank_crash crash;

    int64_t disconnected_at;
    bool needs_seal;
    bool exits_early;   /* without having finished its runtime */
    struct death death; /* as far as can be known by other than its parent */
    bool gone;
    struct worker sealer;
    struct worker backup; /* seals it if rankfs-run is killed, or cannot */
    bool needs_backup;

    int64_t opened_at;
    enum rank_end untold_end; /* until its stacks, names and seal are stored */
    struct worker teller;     /* of what that end means for the job */

    /* A rank that is stopped can neither ask for its stacks nor pass on the end of its job. */
    int64_t stopped_for;
    bool stopped_stacks_taken;
    bool job_ended;
};

LIST_HEAD(supervised_list, supervised);

/* Takes a NOTICE_OPENED, and the descriptor that came with it. NULL if memory ran out. */
struct supervised *supervised_create(pid_t pid, struct received *opened, struct binaries *binaries);
void supervised_destroy(struct supervised *rank);

/* Sees to it that the rank is sealed even if this process is killed along with it. */
void supervised_start_backup(struct supervised *rank);

void supervised_start_sampler(struct supervised *rank);

/* Has a provisional trace removed as soon as its connection has ended. */
void supervised_withdraw(struct supervised *rank);

/* Each takes a notice of that kind. */
void supervised_want_stacks(struct supervised *rank, const struct notice *notice);
void supervised_note_crash(struct supervised *rank, const struct received *received);
void supervised_note_closed(struct supervised *rank, const struct notice *notice);

/* Takes a NOTICE_CRASH from a process that is none of `ranks`, but may be below one. */
void supervised_note_childs_crash(struct supervised_list *ranks, pid_t pid,
                                  const struct received *received);

/* Its connection has ended, so its trace is closed or the process is ending. */
void supervised_note_disconnected(struct supervised *rank, const struct child *child,
                                  struct supervised_list *others, int64_t unix_time);

/*
 * Reaps its workers, and starts the work that is due. Returns the time at which to call it again,
 * if nothing happens before. `others` are all ranks.
 */
int64_t supervised_work(struct supervised *rank, const struct child *child,
                        struct supervised_list *others);

/* Notices what the rank cannot tell. Call it every `interval`. */
void supervised_look(struct supervised *rank, int64_t interval);

/* Whether one of its workers is running. */
bool supervised_is_busy(const struct supervised *rank);
