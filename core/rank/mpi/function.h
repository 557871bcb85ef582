/* What the interposer adds to the tracker's functions, calls and threads. */
#pragma once

#include "rank/mpi/datatypes.h"
#include "rank/tracker/call.h"

#define CALL_PARAMETERS 13
#define EVENT_SHAPES 12 /* more than any one call has */
#define SPIN_PLACES 8

struct parameter {
    const char *name;
    enum {
        PARAMETER_NUMBER,
        PARAMETER_ADDRESS,
        PARAMETER_DATATYPE,
        PARAMETER_OP,
    } kind;
};

enum usual_event {
    USUAL_MESSAGE,
    USUAL_END,
    USUAL_ARRIVAL,
    USUAL_EVENTS
};

/* One function of MPI. */
struct mpi_function {
    struct call_type type;
    bool file;
    const struct parameter *parameters; /* up to one with no name */

    rankfs_type usual_events[USUAL_EVENTS]; /* some of `events`, where they need no search; or 0 */

    /* The types that its events have needed so far, each with its set of fields. */
    struct {
        _Atomic uint32_t shape; /* 0 until `type` is set */
        rankfs_type type;
    } events[EVENT_SHAPES];
};

struct call_scratch {
    MPI_Status status;               /* stands in for MPI_STATUS_IGNORE */
    const MPI_Request *variables;    /* the program's requests */
    const MPI_Request *entry_values; /* their values on entry, if MPI has been called already */
    struct buffer statuses;          /* stands in for MPI_STATUSES_IGNORE */
    struct channel *channel;         /* of a blocking send or receive, if it is known */
    void *next;                      /* MPI's function, for wrapper_prepare */
    intptr_t arguments[CALL_PARAMETERS];
};

/* The places of windows that a thread has been reading, with no other call. See window.c. */
struct rereading {
    uint64_t calls_ended; /* the thread's count, if it has made no other call */
    uint64_t places[SPIN_PLACES];
    unsigned place_count;
    unsigned repeats;
    struct comm *window; /* of the last read */
    int peer;
};

struct thread_scratch {
    struct datatype_cache datatypes;
    struct buffer list; /* for an event's list of requests */
    struct rereading rereading;
};

static ALWAYS_INLINE struct mpi_function *call_function(const struct call *call)
{
    return CONTAINER_OF(call->type, struct mpi_function, type);
}

static ALWAYS_INLINE struct call_scratch *call_scratch(const struct call *call)
{
    return call->scratch;
}

static ALWAYS_INLINE struct thread_scratch *thread_scratch(const struct call *call)
{
    return call->thread->scratch;
}

static ALWAYS_INLINE const struct datatype *call_datatype(const struct call *call,
                                                          MPI_Datatype handle)
{
    return datatype_find(&thread_scratch(call)->datatypes, handle);
}

/* Whether it began at trace level 2, where empty polls and all arguments are recorded. */
static ALWAYS_INLINE bool call_is_detailed(const struct call *call)
{
    return call->level >= 2;
}
