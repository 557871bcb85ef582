/*
 * A thread of the program, and the MPI call that it is in.
 *
 * A wrapper runs call_enter, the call's `before` hook, MPI, its `after` hook and call_leave. The
 * first hook says what the call does, with call_add and call_start, and records its B event. The
 * second ends those operations or hands them to a request, and records its E event.
 */
#pragma once

#include "rank/mpi/datatypes.h"
#include "rank/mpi/events.h"
#include "rank/mpi/requests.h"
#include "rank/mpi/state.h"
#include "rank/preload/origin.h"

#define CALL_DEPTH 4 /* the program's callbacks can call MPI from inside MPI */
#define CALL_PARAMETERS 13
#define POLLED_PROBES 16
#define POLLING_GAP (100 * MILLISECOND)

enum call_mode {
    CALL_BLOCKING,
    CALL_POLLING,
    CALL_LOCAL,
    CALL_NONBLOCKING,
    CALL_PERSISTENT,
};

struct parameter {
    const char *name;
    enum {
        PARAMETER_NUMBER,
        PARAMETER_ADDRESS,
        PARAMETER_DATATYPE,
        PARAMETER_OP,
    } kind;
};

/* One function of MPI. */
struct call_type {
    const char *name;
    enum call_mode mode;
    bool file;
    const struct parameter *parameters; /* up to one with no name */
    struct event_types events;
};

/* What a blocked call waits for, besides its own operations. */
enum awaited {
    AWAITS_NOTHING_ELSE,
    AWAITS_ALL_HANDLES,
    AWAITS_ANY_HANDLE,
    AWAITS_BUFFERED_SENDS,
    AWAITS_POSTS,       /* on the window `subject` */
    AWAITS_COMPLETIONS, /* likewise */
};

struct call {
    struct call_type *type;
    struct thread *thread;
    struct call *outer; /* the call that it was made inside, or NULL */
    struct start start;
    const void *frame; /* its wrapper's */
    bool blocked;
    bool detailed; /* it began at trace level 2 */
    bool recorded; /* it has a B event */
    unsigned operation_count;
    enum awaited awaits;
    int64_t request_number;
    struct operation operations[2];
    MPI_Status status; /* stands in for MPI_STATUS_IGNORE */

    /* Only some calls set these. */
    struct comm *subject;
    const MPI_Request *variables; /* the program's requests */
    const MPI_Request *glanced;   /* their values on entry, if MPI has been called already */
    struct buffer handles;        /* their values on entry; it grows under the memory lock */
    struct buffer statuses;       /* stands in for MPI_STATUSES_IGNORE */
    intptr_t arguments[CALL_PARAMETERS];
};

/* A run of empty tests or probes with nothing completing. */
struct streak {
    uint64_t number; /* unique in the process; 0 if the thread is not polling */
    struct start last;
    uint64_t version; /* of the state when the call's handles were last marked */
    uint64_t epoch;   /* the helper's look during which `polls` were made */
    unsigned polls;   /* that were followed in full */
    unsigned glances; /* how many more need not be */
    bool needs_any;
    bool untracked; /* it polls something that is not in any table */
    unsigned probe_count;
    struct operation probes[POLLED_PROBES];
    struct start probe_starts[POLLED_PROBES];
};

/* Never freed: the next new thread takes over that of one that has ended. */
struct thread {
    struct call *_Atomic innermost; /* NULL if it is not in MPI */
    struct call calls[CALL_DEPTH];
    struct datatype_cache datatypes;
    struct streak streak;
    struct buffer list; /* for an event's list of requests */
    _Atomic int tid;    /* 0 while it is spare */
    struct thread *next;

    /* The helper's: when it last found the thread inside a poll, which may take any time. */
    _Atomic uint64_t seen_polling;
    bool polling; /* at its last look */
};

extern struct thread *_Atomic threads;
extern __thread struct thread *own_thread __attribute__((tls_model("initial-exec")));

static inline struct call *thread_innermost_call(const struct thread *thread)
{
    /* Pairs with the store in call_enter: the call has a type. */
    return atomic_load_explicit(&thread->innermost, memory_order_acquire);
}

/* NULL if the call is MPI's own, and so is passed straight on. */
struct call *call_enter(struct call_type *type, const void *frame);
struct call *call_current(void);

/* Takes an intptr_t for each of the call's parameters. */
void call_keep_arguments(struct call *call, ...);

/* Forgets the call, which an exception, a longjmp or the thread's end has cut short. */
void call_cut_short(struct call *call);

/* Declares a variable for the call while it is in MPI, where an error handler may throw. */
#define UNFINISHED __attribute__((cleanup(call_check_finished))) struct call *

static inline void call_check_finished(struct call **unfinished)
{
    if (*unfinished)
        call_cut_short(*unfinished);
}

static inline void call_leave(struct call *call)
{
    atomic_store_explicit(&call->thread->innermost, call->outer, memory_order_release);
}

static inline MPI_Status *call_status(struct call *call, MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? &call->status : status;
}

/* These five are called between state_begin and state_end. */
struct operation *call_add(struct call *call, enum snapshot_kind kind, struct comm *comm, int peer);
struct operation *call_add_second(struct call *call, enum snapshot_kind kind, struct comm *comm,
                                  int peer);
void call_start(struct call *call);
void call_stop(struct call *call, enum outcome outcome, const struct arrival *arrival);
void call_note_progress(struct call *call);

/* The `before` hook of a call whose work no other rank is known to hold up. */
void call_begin_other(struct call *call, struct comm *comm, int rank, const char *text);

/* The usual `after` hooks: of a call that has done its work, and of one that returns a request. */
void call_finish(struct call *call, int result, const MPI_Status *status);
void call_post(struct call *call, int result, const MPI_Request *request);

/* call_post without the event. */
void call_hand_over(struct call *call, int result, const MPI_Request *request);

static inline void operation_set_data(struct operation *operation, int64_t count,
                                      const struct datatype *datatype)
{
    operation->count = count;
    operation->bytes = (int64_t)((uint64_t)count * (uint64_t)datatype->size);
    operation->datatype = datatype->name;
}
