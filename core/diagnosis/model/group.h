/*
 * A group of ranks whose collectives are matched by their order, as all its members show it.
 *
 * Members that made the same call share one record of it, so a group's history takes little more
 * memory for a million ranks than for four.
 */
#pragma once

#include "base/ranks.h"
#include "diagnosis/result.h"

/* Where in the program a call was made. Equal sites are one pointer. */
struct job_site {
    const char *text; /* "solver.c:88", or "" */
    const char *function;
    const char *callers[CALLER_LIMIT];
    size_t caller_count;
    bool is_users; /* else it is inside a library, and a stack may show the user's line */
};

/* Whom a rank in a collective cannot leave without. It may be made to wait for others, too. */
enum call_shape {
    SHAPE_UNKNOWN, /* nobody, for sure */
    SHAPE_ALL,
    SHAPE_FROM_ROOT,
    SHAPE_TO_ROOT,
    SHAPE_PREFIX,   /* those before it */
    SHAPE_PARTNERS, /* those that it exchanges data with, whom the trace does not name */
};

/* What the name of a call means. Equal names are one pointer. */
struct job_call_type {
    const char *name;
    const char *family; /* the same for all the names that members are free to mix */
    enum call_shape shape;
    bool has_one_size; /* that every member gives */
};

enum call_state {
    CALL_QUEUED, /* issued, and not known to have begun */
    CALL_BEGUN,
    CALL_ENDED, /* whether or not it succeeded */
};

/* A call at one place in a group's order of collectives. */
struct group_call {
    uint64_t sequence; /* that place, from 1 */
    const struct job_call_type *type;
    const char *signature; /* what all members must have alike: at least the family */
    const struct job_site *site;
    int64_t bytes; /* that should be alike too, though programs get away without; or -1 */
    int root;      /* negative if it has none, as is `tag` */
    int tag;
    enum call_state state;
};

/* The members that made one call, and sums over them. */
struct group_callers {
    struct group_call call;
    struct ranks ranks;
    uint64_t balance; /* over all members, 0 if they expect the sizes that are sent */
    uint64_t sent;    /* elements, where `balance` is those sent less those expected; else 0 */
    int64_t volume;   /* the most bytes that any of them moves */
};

struct group_membership {
    int rank;
    uint64_t issued;   /* how many collectives */
    uint64_t finished; /* how many of the first are known to have ended without a failure */
};

/* Where the members first made calls that do not agree. */
struct mismatch {
    enum cause cause; /* CAUSE_NONE if they never did */
    uint64_t sequence;
    bool in_size_only;
    bool in_counts; /* not in the one size that a call has, but in what is sent and expected */
    bool is_past;   /* all members have since ended a collective that they agree on */
    int64_t volume; /* the most that any member moves there */
};

struct group {
    const char *name;
    bool is_default; /* it is the one that holds every rank, and goes without saying */
    bool is_window; /* its messages stand for the opening and closing of epochs, and have no tags */
    bool is_strict; /* its signatures include sizes and types */

    struct ranks members;  /* empty if they are not known, or if some are outside the job */
    struct ranks side;     /* of a group with two sides that talk to each other: one of them */
    struct ranks presumed; /* members that are a guess, of which at least one is real */

    struct buffer memberships; /* of struct group_membership, by rank: those whose data has it */
    struct buffer history;     /* of struct group_callers; by sequence once group_compare has run */
    struct table history_index;
    size_t last_added; /* the number in `history` of the last call, from 1 */
    struct mismatch mismatch;
    uint64_t most_finished; /* by any member */
};

void group_free(struct group *group);
bool group_failed(const struct group *group);

/* Ranks join in rising order. Joining again raises `issued`. */
void group_join(struct group *group, int rank, uint64_t issued);

/* Adds `rank` to those that made `call`. Gives their record until the next call, or NULL. */
struct group_callers *group_add_call(struct group *group, int rank, const struct group_call *call);

/* Call it after the last group_add_call, and before the functions below. It sets the last two
 * fields. */
void group_compare(struct group *group);

/* NULL if the rank's data does not mention the group. */
struct group_membership *group_membership(const struct group *group, int rank);

/* Adds the members that have issued collective number `sequence`. */
void group_add_issuers(const struct group *group, uint64_t sequence, struct ranks *issuers);

/* Adds the members that have finished collective number `sequence`. */
void group_add_finishers(const struct group *group, uint64_t sequence, struct ranks *finishers);

/* Gives the calls made as collective `sequence`, and returns how many there are. */
size_t group_calls(const struct group *group, uint64_t sequence, struct group_callers **calls);
