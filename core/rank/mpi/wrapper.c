#include "rank/mpi/wrapper.h"

#include <stdarg.h>

#include "rank/preload/mpi_entry.h"

/* glibc runs this older kind of clean-up handler when a longjmp leaves the frame that has it. */
void on_jump_push(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *),
                  void *argument) __asm__("_pthread_cleanup_push");
void on_jump_pop(struct _pthread_cleanup_buffer *buffer,
                 int execute) __asm__("_pthread_cleanup_pop");

uint8_t wrapper_slow_level = 2;

static bool handle_has_ended(uint64_t handle)
{
    return handle == HANDLE_KEY(MPI_REQUEST_NULL) || abi_request_is_done((MPI_Request)handle);
}

const struct tracker_runtime runtime = {
    .kind = SNAPSHOT_RUNTIME_MPI,
    .thread_scratch = sizeof(struct thread_scratch),
    .call_scratch = sizeof(struct call_scratch),
    .cut_short = wrapper_cut_short,
    .handle_has_ended = handle_has_ended,
    .buffered_send = "MPI_Bsend",
    .byte = "MPI_BYTE",
};

NEVER_INLINE void wrapper_cut_short(struct call *call)
{
    /* A thread that is cancelled runs both kinds of clean-up handler. */
    if (call != call_current())
        return;
    call_returned(call);
    state_begin();
    call_stop(call, OUTCOME_REFUSED, NULL);
    state_end();
    event_end(call, MPI_ERR_OTHER);
    call_leave(call);
}

static void cut_short_by_jump(void *call)
{
    wrapper_cut_short(call);
}

static void stop_expecting_jump(struct _pthread_cleanup_buffer *buffer)
{
    on_jump_pop(buffer, false);
}

static int forward_expecting_jump(ALL_PARAMETERS)
{
    struct call *call = call_current();
    int (*next)(ALL_PARAMETERS) = call_scratch(call)->next;
    __attribute__((cleanup(stop_expecting_jump))) struct _pthread_cleanup_buffer buffer;
    on_jump_push(&buffer, cut_short_by_jump, call);
    return next(ALL_ARGUMENTS);
}

/*
 * The place for a call that is the thread's first, comes by its PMPI name or from Fortran, or is
 * made inside another. The program's callbacks use the MPI names. MPI itself uses the PMPI names,
 * or either in its file I/O.
 */
static NEVER_INLINE struct call *admit(const void *frame)
{
    struct call_origin *origin = &rankfs_origin;
    bool profiling = origin->binding->profiling && !origin->fortran_site;
    origin->site = origin->fortran_site ?: origin->site;
    origin->fortran_site = NULL;
    if (profiling && rankfs_is_in_mpi(origin->site))
        return NULL;

    struct thread *thread = thread_join();
    if (!thread)
        return NULL;
    /* Stacks grow down, so a call that is no deeper than the last one is not inside it. */
    struct call *outer;
    while ((outer = thread_innermost_call(thread)) && (uintptr_t)frame >= (uintptr_t)outer->frame)
        wrapper_cut_short(outer);
    if (!outer)
        return thread->calls;
    return profiling || call_function(outer)->file || outer == &thread->calls[CALL_DEPTH - 1]
               ? NULL
               : outer + 1;
}

struct call *wrapper_enter(struct mpi_function *function, const void *frame)
{
    bool ordinary = own_thread && !thread_innermost_call(own_thread) &&
                    !rankfs_origin.fortran_site && !rankfs_origin.binding->profiling;
    struct call *call = LIKELY(ordinary) ? own_thread->calls : admit(frame);
    if (LIKELY(call))
        call_enter_from(call, &function->type, rankfs_origin.site, frame);
    return call;
}

NEVER_INLINE void *wrapper_prepare(struct call *call, void *next, ...)
{
    va_list arguments;
    va_start(arguments, next);
    for (size_t i = 0; call_function(call)->parameters[i].name; i++)
        call_scratch(call)->arguments[i] = va_arg(arguments, intptr_t);
    va_end(arguments);
    call_scratch(call)->next = next;
    return forward_expecting_jump;
}

NEVER_INLINE enum outcome outcome_of_error(int error)
{
    int class = MPI_ERR_UNKNOWN;
    PMPI_Error_class(error, &class);
    switch (class) {
    case MPI_ERR_TRUNCATE: /* the message was taken all the same */
        return OUTCOME_DONE;
    case MPI_ERR_ARG:
    case MPI_ERR_BUFFER:
    case MPI_ERR_COMM:
    case MPI_ERR_COUNT:
    case MPI_ERR_GROUP:
    case MPI_ERR_OP:
    case MPI_ERR_RANK:
    case MPI_ERR_REQUEST:
    case MPI_ERR_ROOT:
    case MPI_ERR_TAG:
    case MPI_ERR_TYPE:
        return OUTCOME_REFUSED;
    default:
        return OUTCOME_FAILED;
    }
}

struct message_arrival operation_arrival(const struct operation *operation,
                                         const MPI_Status *status)
{
    if (UNLIKELY(operation->peer == SNAPSHOT_NONE))
        return (struct message_arrival){SNAPSHOT_NONE, SNAPSHOT_ANY, 0};
    struct message_arrival arrival = {operation->peer, operation->tag, operation->bytes};
    if (UNLIKELY(!status))
        return arrival;
    if (arrival.peer == SNAPSHOT_ANY)
        arrival.peer = comm_peer(operation->comm, status->MPI_SOURCE);
    if (arrival.tag == SNAPSHOT_ANY)
        arrival.tag = status->MPI_TAG;
    arrival.bytes = abi_status_bytes(status);
    return arrival;
}

void wrapper_begin_other(struct call *call, struct comm *comm, int rank, int64_t bytes,
                         const char *text)
{
    state_begin();
    struct operation *operation = call_add(call, SNAPSHOT_OTHER, comm, comm_peer(comm, rank));
    operation->bytes = bytes;
    operation->text = text;
    call_start(call);
    state_end();
    event_begin_operation(call, operation);
}

static ALWAYS_INLINE void finish(struct call *call, int result, enum outcome outcome,
                                 const MPI_Status *status)
{
    bool received = status && outcome == OUTCOME_DONE;
    struct message_arrival arrival = {0};
    if (received)
        arrival = operation_arrival(&call->operations[0], status);
    state_begin();
    call_stop(call, outcome, &arrival);
    state_end();
    if (received && result == MPI_SUCCESS)
        event_end_arrival(call, &arrival);
    else
        event_end(call, result);
}

static NEVER_INLINE void finish_badly(struct call *call, int error, const MPI_Status *status)
{
    finish(call, error, outcome_of_error(error), status);
}

void wrapper_finish(struct call *call, int result, const MPI_Status *status)
{
    if (LIKELY(result == MPI_SUCCESS))
        finish(call, MPI_SUCCESS, OUTCOME_DONE, status);
    else
        finish_badly(call, result, status);
}

void wrapper_hand_over(struct call *call, int result, const MPI_Request *request)
{
    state_begin();
    if (LIKELY(result == MPI_SUCCESS && *request != MPI_REQUEST_NULL)) {
        if (call->operations[0].kind == SNAPSHOT_SEND && abi_request_is_done(*request))
            call->operations[0].flags |= SNAPSHOT_BUFFERED;
        call_make_request(call, HANDLE_KEY(*request), request);
    } else {
        call_stop(call, OUTCOME_REFUSED, NULL);
    }
    state_end();
}

void wrapper_post(struct call *call, int result, const MPI_Request *request)
{
    wrapper_hand_over(call, result, request);
    event_end(call, result);
}
