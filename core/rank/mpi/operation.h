/*
 * An operation is one send, receive, probe or collective, whether a blocking call or a request
 * carries it. Starting and ending one keeps the counts by which ranks are later matched up.
 *
 * These functions are called between state_begin and state_end.
 */
#pragma once

#include "rank/mpi/comms.h"

#define HISTORY_LENGTH 64

/* The size of an operation that has no single one. */
#define NO_BYTES (-1)

struct operation {
    enum snapshot_kind kind;
    uint32_t flags;    /* enum snapshot_request_flag */
    struct comm *comm; /* held; NULL if there is none or it is unknown */
    int peer;          /* a world rank or special value; for a collective, its root */
    int tag;
    int64_t count;
    int64_t bytes;
    const char *datatype;
    const char *text;  /* what it does, if `kind` does not say */
    uint64_t sequence; /* a collective's, once started */
    uint64_t serial;   /* a collective's place in the history */
};

/* Who started an operation, and when. */
struct start {
    const char *call;
    const void *site;
    uint64_t ticks;
};

/* What a receive or probe found. */
struct arrival {
    int peer;
    int tag;
    int64_t bytes;
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_CANCELLED,
    OUTCOME_REFUSED, /* MPI found fault with the arguments, so nothing happened */
    OUTCOME_FAILED,
};

struct past_collective {
    struct comm *comm; /* held */
    struct start start;
    int root;
    int64_t bytes;
    uint64_t sequence;
    uint64_t balance; /* these two as in struct snapshot_collective */
    int64_t volume;
    uint64_t blocked_ticks;
    bool ended;
};

/* The last collectives. The one with serial number N is at N % HISTORY_LENGTH. */
struct history {
    uint64_t count;
    struct past_collective collectives[HISTORY_LENGTH];
};

extern struct history history;

/* What an MPI error code means for the operation. This one calls MPI: hold no lock. */
enum outcome outcome_of_error(int error);

static inline enum outcome outcome_of(int result)
{
    return LIKELY(result == MPI_SUCCESS) ? OUTCOME_DONE : outcome_of_error(result);
}

void operation_start(struct operation *operation, const struct start *start);

/* With no `status`, or one that says nothing, this is what was asked for. */
struct arrival operation_arrival(const struct operation *operation, const MPI_Status *status);

/* `arrival` is a receive's. `waited_since` is when the program began to block on it, or 0. */
void operation_end(const struct operation *operation, enum outcome outcome,
                   const struct arrival *arrival, uint64_t waited_since);
