#include "rank/mpi/call.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "rank/mpi/polling.h"

struct thread *_Atomic threads;
__thread struct thread *own_thread __attribute__((tls_model("initial-exec")));

static pthread_key_t thread_key;
static pthread_once_t thread_key_once = PTHREAD_ONCE_INIT;
static int64_t request_count;

NEVER_INLINE void call_cut_short(struct call *call)
{
    state_begin();
    call_stop(call, OUTCOME_REFUSED, NULL);
    state_end();
    event_end(call, MPI_ERR_OTHER);
    call_leave(call);
}

static void release_thread(void *value)
{
    struct thread *thread = value;
    while (thread->innermost)
        call_cut_short(thread->innermost);
    /* Below MPI_THREAD_MULTIPLE a thread may end while another is in MPI, and there is no lock. */
    polling_stop(thread);
    own_thread = NULL;
    thread->tid = 0;
}

static void create_thread_key(void)
{
    pthread_key_create(&thread_key, release_thread);
}

static struct thread *claim_thread(void)
{
    int tid = gettid();
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (atomic_compare_exchange_strong(&thread->tid, &(int){0}, tid))
            return thread;

    struct thread *thread = calloc(1, sizeof(*thread));
    if (!thread)
        return NULL;
    for (size_t depth = 0; depth < CALL_DEPTH; depth++) {
        thread->calls[depth].thread = thread;
        thread->calls[depth].outer = depth ? &thread->calls[depth - 1] : NULL;
    }
    thread->tid = tid;
    thread->next = threads;
    while (!atomic_compare_exchange_weak(&threads, &thread->next, thread))
        continue;
    if (thread->next)
        state.reasons_to_lock |= STATE_THREADED;
    return thread;
}

/*
 * The place for a call that is the thread's first, comes by its PMPI name or from Fortran, or is
 * made inside another. The program's callbacks use the MPI names. MPI itself uses the PMPI names,
 * or either in its file I/O.
 */
static NEVER_INLINE struct call *admit(const void *frame)
{
    struct origin *origin = &rankfs_origin;
    bool profiling = origin->binding->profiling && !origin->fortran_site;
    origin->site = origin->fortran_site ?: origin->site;
    origin->fortran_site = NULL;
    if (profiling && rankfs_is_in_mpi(origin->site))
        return NULL;

    if (!own_thread) {
        pthread_once(&thread_key_once, create_thread_key);
        own_thread = claim_thread();
        pthread_setspecific(thread_key, own_thread);
    }
    struct thread *thread = own_thread;
    if (!thread)
        return NULL;
    /* Stacks grow down, so a call that is no deeper than the last one is not inside it. */
    struct call *outer;
    while ((outer = thread_innermost_call(thread)) && (uintptr_t)frame >= (uintptr_t)outer->frame)
        call_cut_short(outer);
    if (!outer)
        return thread->calls;
    return profiling || outer->type->file || outer == &thread->calls[CALL_DEPTH - 1] ? NULL
                                                                                     : outer + 1;
}

struct call *call_enter(struct call_type *type, const void *frame)
{
    bool ordinary = own_thread && !thread_innermost_call(own_thread) &&
                    !rankfs_origin.fortran_site && !rankfs_origin.binding->profiling;
    struct call *call = LIKELY(ordinary) ? own_thread->calls : admit(frame);
    if (UNLIKELY(!call))
        return NULL;
    call->type = type;
    call->start = (struct start){
        .call = type->name,
        .site = rankfs_origin.site,
        .ticks = atomic_load_explicit(&rankfs_runtime_recent_ticks, memory_order_relaxed),
    };
    call->frame = frame;
    call->detailed = events_level() >= 2;
    call->recorded = false;
    atomic_store_explicit(&call->thread->innermost, call, memory_order_release);
    return call;
}

struct call *call_current(void)
{
    return own_thread ? thread_innermost_call(own_thread) : NULL;
}

NEVER_INLINE void call_keep_arguments(struct call *call, ...)
{
    va_list arguments;
    va_start(arguments, call);
    for (size_t i = 0; call->type->parameters[i].name; i++)
        call->arguments[i] = va_arg(arguments, intptr_t);
    va_end(arguments);
}

static struct operation *add_at(struct call *call, unsigned place, enum snapshot_kind kind,
                                struct comm *comm, int peer)
{
    struct operation *operation = &call->operations[place];
    call->operation_count = place + 1;
    *operation = (struct operation){
        .kind = kind,
        .comm = comm,
        .peer = peer,
        .tag = SNAPSHOT_NONE,
        .bytes = NO_BYTES,
    };
    comm_hold(comm);
    return operation;
}

struct operation *call_add(struct call *call, enum snapshot_kind kind, struct comm *comm, int peer)
{
    return add_at(call, 0, kind, comm, peer);
}

struct operation *call_add_second(struct call *call, enum snapshot_kind kind, struct comm *comm,
                                  int peer)
{
    return add_at(call, 1, kind, comm, peer);
}

/* Setting up a persistent message is local, but setting up a persistent collective is collective.
 */
static bool starts_with_call(const struct call *call, const struct operation *operation)
{
    return LIKELY(call->type->mode != CALL_PERSISTENT) || operation->kind == SNAPSHOT_COLLECTIVE;
}

void call_start(struct call *call)
{
    enum call_mode mode = call->type->mode;
    unsigned count = call->operation_count;
    if (mode >= CALL_NONBLOCKING)
        call->request_number = ++request_count;
    call->blocked = mode == CALL_BLOCKING;
    for (unsigned i = 0; i < count; i++)
        if (starts_with_call(call, &call->operations[i]))
            operation_start(&call->operations[i], &call->start);
}

void call_note_progress(struct call *call)
{
    state.progress++;
    polling_stop(call->thread);
}

static void stop_operation(struct call *call, const struct operation *operation,
                           enum outcome outcome, const struct arrival *arrival)
{
    if (starts_with_call(call, operation))
        operation_end(operation, outcome, arrival, call->start.ticks);
    comm_release(operation->comm);
}

void call_stop(struct call *call, enum outcome outcome, const struct arrival *arrival)
{
    if (call->operation_count > 0)
        stop_operation(call, &call->operations[0], outcome, arrival);
    if (UNLIKELY(call->operation_count > 1))
        stop_operation(call, &call->operations[1], outcome, arrival);
    if (call->blocked)
        call_note_progress(call);
    call->operation_count = 0;
    call->awaits = AWAITS_NOTHING_ELSE;
    call->blocked = false;
}

void call_begin_other(struct call *call, struct comm *comm, int rank, const char *text)
{
    state_begin();
    struct operation *operation = call_add(call, SNAPSHOT_OTHER, comm, comm_peer(comm, rank));
    operation->text = text;
    call_start(call);
    state_end();
    event_begin_operation(call, operation);
}

static ALWAYS_INLINE void finish(struct call *call, int result, enum outcome outcome,
                                 const MPI_Status *status)
{
    bool received = status && outcome == OUTCOME_DONE;
    struct arrival arrival = {0};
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

void call_finish(struct call *call, int result, const MPI_Status *status)
{
    if (LIKELY(result == MPI_SUCCESS))
        finish(call, MPI_SUCCESS, OUTCOME_DONE, status);
    else
        finish_badly(call, result, status);
}

static NEVER_INLINE void move_to_plan(struct operation *collective)
{
    struct comm *parent = collective->comm;
    operation_end(collective, OUTCOME_DONE, NULL, 0);
    collective->comm = comm_plan(parent, collective->sequence);
    collective->sequence = 0;
    comm_hold(collective->comm);
    comm_release(parent);
}

static void make_request(struct call *call, const MPI_Request *variable)
{
    bool persistent = call->type->mode == CALL_PERSISTENT;
    struct operation *operation = &call->operations[0];
    if (operation->kind == SNAPSHOT_SEND && abi_request_is_done(*variable))
        operation->flags |= SNAPSHOT_BUFFERED;
    if (persistent && operation->sequence)
        move_to_plan(operation);
    struct request *request = request_create(operation, &call->start, persistent);
    struct request *partner = NULL;
    if (UNLIKELY(call->operation_count > 1))
        partner = request_create(&call->operations[1], &call->start, persistent);
    call->operation_count = 0;
    if (UNLIKELY(!request)) {
        if (partner)
            request_destroy(partner);
        return;
    }
    request->number = call->request_number;
    request->partner = partner;
    if (partner)
        partner->owner = request;
    request_set_handle(request, HANDLE_REQUEST, HANDLE_KEY(*variable), variable);
}

void call_hand_over(struct call *call, int result, const MPI_Request *request)
{
    state_begin();
    if (LIKELY(result == MPI_SUCCESS && *request != MPI_REQUEST_NULL))
        make_request(call, request);
    else
        call_stop(call, OUTCOME_REFUSED, NULL);
    state_end();
}

void call_post(struct call *call, int result, const MPI_Request *request)
{
    call_hand_over(call, result, request);
    event_end(call, result);
}
