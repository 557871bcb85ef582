/* Finds out and stores why and where a rank failed, while its failing thread waits for that. */
#pragma once

#include "protocol/channel.h"
#include "store/state.h"
#include "supervisor/capture.h"
#include "supervisor/worker.h"

struct rank_crash {
    struct crash record; /* as stored, or zeros */
    int64_t expires_at;  /* if the rank lives until this monotonic time, it has recovered; or 0 */
    pid_t holder;        /* the worker for which the failing thread waits, or has waited */

    int64_t next_childs_at; /* from when the crash of a process below it is taken again */
    pid_t childs_worker;    /* that took the last */

    /*
     * How many processes the kernel has killed for lack of memory in the rank's control group.
     * Nothing else tells such a death from any other SIGKILL.
     */
    char *kills_path; /* of the file with the count, or NULL if there is none */
    int64_t kills;    /* at the last look; -1 if it is not known */
};

void rank_crash_init(struct rank_crash *crash, pid_t pid);
void rank_crash_free(struct rank_crash *crash);

/* Reads the count of kills again, and returns whether it has risen. */
bool rank_crash_count_kills(struct rank_crash *crash);

/* For a rank that has just gone: notes in both if the kernel killed it for lack of memory. */
void rank_crash_check_memory(struct rank_crash *crash, struct death *death);

/*
 * Takes a NOTICE_CRASH. If that is news, it has `worker` drop its work and store it, and returns
 * true. Close the notice's connection afterwards, so that only the worker has it.
 */
bool rank_crash_take(struct rank_crash *crash, struct worker *worker, struct capture_request rank,
                     const struct received *notice);

/* The same for a NOTICE_CRASH from `rank.crashed_child`, which is stored only as stacks. */
void rank_crash_take_childs(struct rank_crash *crash, struct worker *worker,
                            struct capture_request rank, const struct received *notice);

/*
 * Whether the rank has only just failed, in a way in which it would on losing a peer, and still
 * waits for `worker`. No launcher knows of the failure yet, so no signal is an answer to it.
 */
bool rank_crash_may_be_effect(const struct rank_crash *crash, const struct worker *worker);

/* Has the idle `worker` take back a crash from which the rank's own handler has recovered. */
void rank_crash_withdraw(struct rank_crash *crash, struct worker *worker,
                         struct capture_request rank);

/* The rest are for workers. This stores a record, or with NULL removes the one that there is. */
int rank_crash_store(int run, struct rank_slot slot, const struct crash *record);

/* Stores the stacks that go with a NOTICE_CRASH. */
void rank_crash_take_stacks(struct capture_request request, const struct received *received);

/* Brings the stored record into line with how the rank ended. */
void rank_crash_settle(const struct rank_crash *crash, int run, struct rank_slot slot,
                       bool ended_well);
