/*
 * What every wrapper does.
 *
 * A wrapper runs wrapper_enter, the call's `before` hook, MPI, call_returned, its `after` hook and
 * call_leave. The first hook tells the tracker what the call does, and records its B event. The
 * second ends those operations or hands them to a request, and records its E event.
 */
#pragma once

#include "rank/mpi/events.h"
#include "rank/mpi/lookup.h"
#include "rank/preload/origin.h"

/* NULL if the call is MPI's own, and so is passed straight on. */
struct call *wrapper_enter(struct mpi_function *function, const void *frame);

/* The trace level from which calls need wrapper_prepare. One test serves both of its jobs. */
extern uint8_t wrapper_slow_level;

static inline bool wrapper_is_slow(const struct call *call)
{
    return call->level >= READ_ONCE(wrapper_slow_level);
}

/* The program has an error handler of its own, which may leave any call by longjmp. */
static inline void wrapper_expect_jumps(void)
{
    WRITE_ONCE(wrapper_slow_level, 0);
}

/*
 * Keeps the call's arguments for trace level 2, given an intptr_t for each. Returns what to call in
 * place of `next`, so that a longjmp cuts the call short.
 */
void *wrapper_prepare(struct call *call, void *next, ...);

/* Forgets the call, which an exception, a longjmp or the thread's end has cut short. */
void wrapper_cut_short(struct call *call);

/* Declares a variable for the call while it is in MPI, where an error handler may throw. */
#define UNFINISHED __attribute__((cleanup(wrapper_check_finished))) struct call *

static inline void wrapper_check_finished(struct call **unfinished)
{
    if (*unfinished)
        wrapper_cut_short(*unfinished);
}

static inline MPI_Status *wrapper_status(struct call *call, MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? &call_scratch(call)->status : status;
}

/* The `before` hook of a call that is no message and no collective. `bytes` may be NO_BYTES. */
void wrapper_begin_other(struct call *call, struct comm *comm, int rank, int64_t bytes,
                         const char *text);

/* The usual `after` hooks: of a call that has done its work, and of one that returns a request. */
void wrapper_finish(struct call *call, int result, const MPI_Status *status);
void wrapper_post(struct call *call, int result, const MPI_Request *request);

/* wrapper_post without the event. */
void wrapper_hand_over(struct call *call, int result, const MPI_Request *request);

/* What an MPI error code means for the operation. It calls MPI: hold no lock. */
enum outcome outcome_of_error(int error);

static inline enum outcome outcome_of(int result)
{
    return LIKELY(result == MPI_SUCCESS) ? OUTCOME_DONE : outcome_of_error(result);
}

/* With no `status`, or one that says nothing, this is what was asked for. */
struct message_arrival operation_arrival(const struct operation *operation,
                                         const MPI_Status *status);

static inline void operation_set_data(struct operation *operation, int64_t count,
                                      const struct datatype *datatype)
{
    operation->count = count;
    operation->bytes = datatype_bytes(datatype, count);
    operation->datatype = datatype->name;
}

static inline int64_t call_bytes(const struct call *call, int64_t count, MPI_Datatype datatype)
{
    /* With no elements, the datatype may be anything. */
    return count > 0 ? datatype_bytes(call_datatype(call, datatype), count) : 0;
}
