/*
 * The operations that outlive the call that started them, found by their handles.
 *
 * Several can have one handle: both MPIs give the same one to all that ended at once, and one
 * thread can be given a handle that another has not yet reported free. These functions are called
 * between state_begin and state_end, but for request_find, which needs only state_lock.
 */
#pragma once

#include "rank/tracker/operation.h"

#define REQUEST_LIMIT (1 << 20)

enum handle_kind {
    HANDLE_REQUEST,
    HANDLE_MESSAGE, /* from a matched probe */
    HANDLE_LOCK,    /* of a window at one target */
    HANDLE_NONE,
};

struct request {
    struct map_entry entry;       /* by handle; of those that share one, only the oldest is there */
    struct list_link link;        /* in `requests_by_age` */
    struct list_link same_handle; /* a ring, or one of the owner's if it has none */
    enum handle_kind handle_kind;
    bool indexed; /* it is in the table */
    bool persistent;
    bool active;             /* started, and not yet seen to end */
    const void *variable;    /* where the program had the handle put */
    int64_t number;          /* names it in events */
    uint64_t poll_loop;      /* the loop of polls in which it was last tested */
    struct request *partner; /* the send of an exchange, which has no handle */
    struct request *owner;   /* the other way */
    uint32_t stream;         /* the GPU stream that it is queued on, or 0 */
    int64_t holds_up_after;  /* on any stream, requests with higher numbers wait for it; or 0 */
    struct call_entry start;
    struct operation operation;
};

/* Oldest first. */
extern struct list_link requests_by_age;

/* How many there are, active or not. */
extern size_t requests_held;

/* How many active ones are collectives, whose waits are timed. */
extern unsigned requests_collective;

/* How many active ones are queued on a stream, which then waits. */
extern unsigned requests_queued;

/* Takes over the operation's hold on its communicator. Returns NULL if there is no room. */
struct request *request_create(const struct operation *operation, const struct call_entry *start,
                               bool persistent);

void request_set_handle(struct request *request, enum handle_kind kind, uint64_t handle,
                        const void *variable);

/* Of several, it prefers one whose handle was put in `variable`, then the oldest. */
struct request *request_find(enum handle_kind kind, uint64_t handle, const void *variable);

/* Starts a persistent request again, and counts its bytes in `total`. */
void request_restart(struct request *request, uint64_t ticks, struct total *total);

/* Says that it is queued on a stream, which waits for the oldest of its requests. */
void request_queue(struct request *request, uint32_t stream);

/* Ends its operation, as operation_end does, on any thread. That is progress. */
void request_end(struct request *request, enum outcome outcome,
                 const struct message_arrival *arrival, uint64_t blocked_ticks);

/*
 * It has timed out or been aborted, which is no progress. It stays in the snapshot, and in the
 * counts, until it is destroyed.
 */
void request_fail(struct request *request);

/* The program has freed the handle. A receive that is still active stays in view. */
void request_abandon(struct request *request);

void request_destroy(struct request *request);
