/*
 * Works out whom one operation needs and how firmly, and gives that a node in the wait-for graph.
 */
#pragma once

#include "diagnosis/solve/graph.h"
#include "diagnosis/solve/matching.h"

/* How surely an operation keeps its waiter waiting until another rank makes a new call. */
enum firmness {
    NEED_NONE,      /* it ends by itself, or nothing is known of it */
    NEED_UNDER_WAY, /* the other side has made its call; it may have to drive it on */
    NEED_LOOSE, /* the other side has not, yet the runtime may finish it, as with a small send */
    NEED_FIRM,
};

/* A collective that a rank made on another group than the one where it is awaited. */
struct stray_call {
    int rank;
    const struct job_operation *call;
};

enum awaited_kind {
    AWAITED_SENDERS,   /* of a wildcard receive; or those that may write to a window */
    AWAITED_ABSENT,    /* from a collective, or from the start or the end of the job */
    AWAITED_NOT_BEGUN, /* all have issued a collective, and these still have it queued */
    AWAITED_INSIDE,    /* all are in a collective, and these are not seen to wait in it */
    AWAITED_HOLDERS,   /* of a lock */
};

/* Ranks that many may wait for at once. */
struct awaited_ranks {
    enum awaited_kind kind;
    struct ranks ranks;
    struct ranks left;    /* those of them that have begun to finish */
    struct buffer strays; /* of struct stray_call, by those that have left */
    uint32_t all_node, any_node;

    /* So that each is gone through once, however many wait for it. */
    bool searched, blamed, followed, told;
};

struct need {
    const struct job_operation *operation; /* NULL at the start and the end of the job */
    enum firmness firmness;
    int peer;                      /* the one rank that it needs; else -1 and ... */
    struct awaited_ranks *awaited; /* ... these, which a collective has in any case */
    const struct backlog *backlog; /* as in struct match */
    bool mismatched;               /* a collective that the members' calls keep from ending */
    uint32_t node;
};

struct needs {
    const struct job *job;
    struct match *matches;
    struct graph graph; /* node N is member N, which is free if it may yet make a call */
    uint32_t always_node, never_node;
    struct table sets;   /* of the struct awaited_ranks that needs share */
    struct buffer locks; /* those that are held */
    bool failed;
};

/* Free `needs` whatever it returns. */
int needs_init(struct needs *needs, const struct job *job);
void needs_free(struct needs *needs);

/* The need of the member's operation `index`. */
struct need need_of_operation(struct needs *needs, const struct job_member *member, uint32_t index);

/* The need of a rank that starts its runtime, and of one that finishes it. */
struct need need_to_start(struct needs *needs, const struct job_member *member);
struct need need_to_finish(struct needs *needs);

/* Whether so many bytes may still be under way after all that the member has waited. */
bool need_may_be_transferring(int64_t bytes, const struct job_member *member);
