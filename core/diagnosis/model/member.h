/*
 * One rank of a job: its state, who in it waits, and its operations that have not ended.
 *
 * The kinds of operations, their flags, and the phases of a rank are those of store/snapshot.h,
 * which belong to no runtime. A job may have millions of each struct, so they are kept small.
 */
#pragma once

#include "diagnosis/model/group.h"
#include "formats/run.h"
#include "store/snapshot.h"
#include "store/state.h"

/* All that the diagnosis knows of a runtime: its words, and its habits. */
struct job_runtime {
    const char *name;
    const char *start_call, *finish_call, *abort_call;
    bool must_finish;     /* a rank that exits without `finish_call` ends the job */
    bool times_out;       /* it ends a rank that has waited for too long */
    bool sleeps_in_waits; /* and does not spin */
};

/* A thread or a GPU stream. A rank can act for as long as one of its waiters can. */
struct job_waiter {
    int tid;
    uint8_t activity; /* enum snapshot_activity */
    bool is_stream;   /* it is in the first of its operations, and a rank lists its oldest first */
    bool is_on_gpu;   /* a stream that runs by itself, whatever the rank's processor does */
    bool needs_any;   /* any one of its operations releases it */
    const char *call;
    const struct job_site *site;
};

struct job_operation {
    uint16_t kind;   /* enum snapshot_kind */
    uint16_t flags;  /* enum snapshot_request_flag */
    uint32_t waiter; /* which of its rank's waiters waits for it, from 1; or 0 */
    int peer;        /* for a collective, its root */
    int tag;
    const struct job_call_type *type;
    const struct job_site *site;
    const char *text;    /* its own description, where it has one */
    struct group *group; /* or NULL */
    int64_t bytes;
    uint64_t sequence; /* of a collective */
};

enum failure_kind {
    FAILURE_SIGNAL,
    FAILURE_EXCEPTION,
    FAILURE_ABORT, /* the program asked for the end of the job */
    FAILURE_ERROR, /* the runtime found an error fatal */
    FAILURE_MEMORY,
    FAILURE_LEFT, /* its groups, during an exception */
    FAILURE_EXIT, /* with the status `code`, before its trace began */
};

/* What a rank, or its supervisor, recorded of how it failed. */
struct job_failure {
    enum failure_kind kind;
    int64_t time;
    int signal;
    int tid;
    int code;
    bool has_code;
    bool before_start; /* of its runtime */
    bool ended_wait;   /* it came in a wait that had lasted long, which still counts */
    const char *text;  /* the exception's, or the runtime's */
    const char *call;
    const struct job_site *site;
};

/* One that was under way when the rank entered the call that it is in, or left the job. */
struct job_exception {
    const char *text;
    const struct job_site *site; /* that raised it */
    int64_t time;
    uint32_t calls; /* that have ended during it */
    bool is_leaving;
    bool was_handled; /* but only a moment before it left */
};

/* What one site has made, and the program has not freed. */
struct job_unfreed {
    const char *call;
    const struct job_site *site;
    uint64_t count;
};

/* The last that is known of a rank. Ranks that ended alike share one. */
struct member_ending {
    const char *last_call; /* or "" */
    const struct job_site *last_site;
    const struct job_site *last_sample;         /* where it was after that call */
    const struct job_site *exit_site;           /* where the program asked to exit */
    const struct job_unfreed *comms, *requests; /* or NULL */
};

/* A part of one of the job's arrays. */
struct slice {
    uint32_t first, count;
};

/* Times are on its own host's clock, and durations are up to its last heartbeat. */
struct job_member {
    int rank;
    uint32_t clock;      /* equal for ranks whose times can be compared */
    uint32_t memory_kib; /* resident, as last sampled; or 0 */
    uint8_t state;       /* enum rank_state */
    uint8_t phase;       /* enum snapshot_phase */
    uint8_t stage;       /* enum rank_stage */
    bool incomplete : 1; /* its data leaves things out */
    bool stalled : 1;    /* it has waited for its whole timeout */
    bool exited : 1;     /* dead: it called exit without closing its trace */
    bool orphaned : 1;   /* its launcher had gone when it exited */
    bool gave_up : 1;    /* a wait of its own has failed, so its death is no cause but an effect */
    bool stopped_early : 1; /* its heartbeat stopped well before another's on its clock */

    const struct job_runtime *runtime; /* or NULL */
    const char *host;
    int64_t timeout; /* 0 is off */
    int64_t waited;  /* with no progress, in the same waits */
    int64_t since_progress, since_call, since_processor;
    int64_t heartbeat, uptime;
    struct death death; /* a rank that has closed its trace has its exit status here too */
    const struct member_ending *ending;    /* NULL if the input does not tell */
    const struct job_failure *failure;     /* or NULL */
    const struct job_exception *exception; /* or NULL */

    struct slice waiters, operations;

    /* Of a member that has left, its last collective of each family. In a post-mortem, its last. */
    struct slice history;
};

/* Whether it has begun to finish, so that its counts are final and it makes no other call. */
static inline bool member_has_left(const struct job_member *member)
{
    return (member->phase == SNAPSHOT_FINALIZING || member->phase == SNAPSHOT_FINALIZED) &&
           (!member->failure || member->failure->ended_wait) && !member->gave_up;
}

static inline bool member_is_live(const struct job_member *member)
{
    return rank_state_is_beating(member->state);
}

/* Whether it ended without closing its trace, as its runtime allows. */
static inline bool member_exited_in_order(const struct job_member *member)
{
    return member->exited && member->death.exit_code <= 0 && !member->failure &&
           !(member->runtime && member->runtime->must_finish);
}

static inline bool member_has_finished(const struct job_member *member)
{
    return (member->state == RANK_COMPLETE && !member->failure) || member_exited_in_order(member);
}

/* Whether it closed its trace, and then exited with a status other than 0. */
static inline bool member_exited_badly(const struct job_member *member)
{
    return member->state == RANK_COMPLETE && member->death.exit_code > 0;
}

/* Whether it has been outside any call for its whole timeout. */
static inline bool member_makes_no_calls(const struct job_member *member)
{
    return member->timeout > 0 && member->since_call >= member->timeout && member->waited <= 0 &&
           !member_has_finished(member);
}

static inline bool waiter_waits(const struct job_waiter *waiter)
{
    return waiter->activity == SNAPSHOT_BLOCKED || waiter->activity == SNAPSHOT_POLLING;
}

static inline bool operation_receives(const struct job_operation *operation)
{
    return operation->kind == SNAPSHOT_RECEIVE || operation->kind == SNAPSHOT_PROBE;
}
