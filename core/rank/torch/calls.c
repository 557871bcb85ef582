#include "rank/torch/calls.h"

#include <sys/prctl.h>

_Atomic bool calls_are_followed;

/* PyTorch's own threads are told from the program's by the names that it gives them. */
static bool thread_name_begins(const char *prefix)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strncmp(name, prefix, strlen(prefix));
}

/* The interpreter has these, as for any extension. */
#pragma GCC visibility push(default)
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
#pragma GCC visibility pop

static const void *main_thread;

void python_site_set_main_thread(void)
{
    main_thread = python_own_thread();
}

/*
 * The site with its nearest callers, or NULL. The thread has joined the tracker. An autograd thread
 * takes the GIL for a moment, as PyTorch's Flight Recorder does at the same point, so the caller
 * must hold no lock.
 */
static struct site *python_site(void)
{
    struct map *sites = &own_thread->callers.sites;
    const void *thread = python_own_thread();
    struct site *site = python_callers_find(sites, NULL, thread);
    if (!own_thread->is_runtimes || !thread || !main_thread || (site && site->fit == FIT_USER) ||
        !thread_name_begins("pt_autograd"))
        return site;
    int gil = PyGILState_Ensure();
    site = python_callers_find(sites, NULL, main_thread);
    PyGILState_Release(gil);
    return site;
}

struct site *python_own_site(void)
{
    return python_callers_find(&own_thread->callers.sites, NULL, python_own_thread());
}

struct torch_thread *torch_thread_join(void)
{
    /* Autograd's threads and gloo's make calls, but only for a thread of the program. */
    if (UNLIKELY(!own_thread) && thread_join())
        WRITE_ONCE(own_thread->is_runtimes,
                   thread_name_begins("pt_autograd") || thread_name_begins("pt_gloo"));
    return torch_thread();
}

static uint64_t *name_handles(struct call *call, size_t count)
{
    uint64_t *handles = call_keep_handles(call, count);
    call->awaits = handles ? AWAITS_ALL_HANDLES : AWAITS_NOTHING_ELSE;
    return handles;
}

/*
 * Starts the operation that the call has been given, and hands it to a request at once, since
 * another thread may end it before the call returns. A call that blocks then waits for that.
 */
static struct request *start(const struct open_call *open)
{
    call_start(open->call);
    if (!open->pending)
        return NULL;
    uint64_t *handle = open->call->blocked ? name_handles(open->call, 1) : NULL;
    if (handle)
        *handle = (uintptr_t)open->pending;
    return pending_add(open->pending, open->call);
}

/* After a failure the process may be killed at any moment, so the reader is told at once. */
void open_call_end(struct open_call *open, enum outcome outcome, bool has_issued_all)
{
    struct call *call = open->call;
    if (call)
        call_returned(call);
    state_begin();
    if (call) {
        if (open->pending)
            pending_note_wait(open->pending, call_blocked_ticks(call));
        call_stop(call, outcome, &(struct message_arrival){SNAPSHOT_ANY, SNAPSHOT_ANY, 0});
    }
    if (open->pending && has_issued_all)
        pending_issued(open->pending, outcome);
    state_end();
    if (call) {
        event_end_operation(&open->type->event, call, outcome != OUTCOME_DONE);
        call_leave(call);
    }
    *open = (struct open_call){0};
    if (outcome == OUTCOME_FAILED)
        rankfs_runtime_publish();
}

static struct operation *add_operation(struct call *call, const struct method_call *asked,
                                       struct comm *comm)
{
    enum snapshot_kind kind = asked->call == TORCH_SEND   ? SNAPSHOT_SEND
                              : asked->call == TORCH_RECV ? SNAPSHOT_RECEIVE
                                                          : SNAPSHOT_COLLECTIVE;
    int peer = asked->peer < 0 ? asked->peer : group_world_rank(comm, asked->peer);
    struct operation *operation = call_add(call, kind, comm, peer);
    operation->tag = asked->tag;
    operation->count = asked->size.count;
    operation->bytes = asked->size.bytes;
    operation->datatype = asked->size.dtype;
    if (kind == SNAPSHOT_COLLECTIVE && !asked->size_is_common)
        operation->flags |= OPERATION_SIZE_VARIES;
    if (kind == SNAPSHOT_SEND && asked->backend_type->sends_when_received)
        operation->flags |= SNAPSHOT_SYNCHRONOUS;
    return operation;
}

void operation_begin(struct open_call *open, const struct method_call *asked,
                     struct pending **batch)
{
    bool on_gpu = asked->backend_type->manner == RUNS_ON_GPU;
    open->type = &asked->backend_type->calls[asked->call];
    if (!(open->call = call_enter(&open->type->call, python_site())))
        return;

    state_begin();
    struct backend *backend = backend_find(asked->backend);
    struct operation *operation = add_operation(open->call, asked, backend ? backend->comm : NULL);
    open->pending =
        batch && *batch
            ? *batch
            : pending_create(&open->type->wait, on_gpu ? NULL : torch_thread()->reducer, on_gpu);
    if (batch)
        *batch = open->pending;
    struct request *request = start(open);
    uint64_t sequence = operation->kind == SNAPSHOT_COLLECTIVE ? operation->sequence
                        : backend                              ? ++backend->messages
                                                               : 0;
    if (request && backend && on_gpu)
        pending_queue(open->pending, request, backend->number);
    state.incomplete |= !operation->comm;
    state_end();

    if (on_gpu)
        gpu_note_operation();
    event_begin_operation(&open->type->event, open->call, operation, sequence,
                          request ? request->number : 0);
}

void method_begin(const struct method_call *asked)
{
    struct torch_thread *thread = torch_thread();
    thread->work_depth = 0;
    operation_begin(&thread->method, asked,
                    asked->backend_type->manner == RUNS_ON_GPU ? &thread->batch : NULL);
}

void coalescing_begin_launch(void)
{
    struct torch_thread *thread = torch_thread();
    thread->is_coalescing = false;
    thread->method.pending = thread->batch;
}

void method_end(bool returned)
{
    struct torch_thread *thread = torch_thread();
    struct open_call *open = &thread->method;
    bool on_gpu = open->pending == thread->batch;
    bool goes_on = on_gpu && thread->is_coalescing;
    if (on_gpu && !goes_on)
        thread->batch = NULL;
    /* Gloo checks its arguments before it makes a Work. NCCL first waits for its connections. */
    bool refused = !on_gpu && !thread->work_depth;
    open_call_end(open,
                  returned  ? OUTCOME_DONE
                  : refused ? OUTCOME_REFUSED
                            : OUTCOME_FAILED,
                  !goes_on);
}

void new_group_begin(const char *call, const struct group_name *name)
{
    struct open_call *open = torch_thread_join() ? &torch_thread()->new_group : NULL;
    if (!open || open->call)
        return;
    open->type = new_group_type_find(call);
    if (!(open->call = call_enter(&open->type->call, python_site())))
        return;

    state_begin();
    backends_name(own_thread, NULL);
    struct comm *founders = groups_add_founders(name);
    struct operation *operation =
        call_add(open->call, SNAPSHOT_COLLECTIVE, founders, SNAPSHOT_NONE);
    comm_release(founders);
    open->pending = pending_create(&open->type->wait, NULL, false);
    start(open);
    state_end();
    event_begin_operation(&open->type->event, open->call, operation, 0, 0);
}

void new_group_end(bool returned)
{
    if (torch_thread())
        open_call_end(&torch_thread()->new_group, returned ? OUTCOME_DONE : OUTCOME_FAILED, true);
}

/* Gloo's barrier has a thread of gloo's wait for the operations before it. Not all releases name
 * it. */
static bool is_programs_thread(void)
{
    return (own_thread || (python_own_thread() && !thread_name_begins("pt_gloo"))) &&
           torch_thread_join();
}

size_t call_await_all_of(struct call *call, const void *awaiter)
{
    size_t count = 0;
    for (struct pending *each = NULL; (each = pending_next_of(awaiter, each));)
        count++;
    uint64_t *handles = count ? name_handles(call, count) : NULL;
    for (struct pending *each = NULL; handles && (each = pending_next_of(awaiter, each));)
        *handles++ = (uintptr_t)each;
    if (handles)
        WRITE_ONCE(call->blocked, true);
    return count;
}

/* Between state_begin and state_end. The wait has the site of the oldest operation. */
static bool enter_wait(struct torch_wait *wait, struct pending *oldest)
{
    /* A wait inside another call is part of that call. */
    if (!oldest || !oldest->first || call_current())
        return false;
    if (!(wait->call = call_enter_uncounted(oldest->wait, oldest->first->start.site)))
        return false;
    if (oldest->first->operation.bytes != NO_BYTES) /* or the sum of the two would be unknown */
        total_add_bytes(wait->call->total, 0);
    wait->pending = oldest;
    oldest->lacks_time = false;
    pending_hold(oldest);
    call_start(wait->call);
    return true;
}

/* For a GPU's operation, wait() only makes a stream wait, unless there is no watchdog. */
struct torch_wait wait_begin_for_work(const void *work)
{
    struct torch_wait wait = {.work = work, .source = -1};
    if (!is_programs_thread())
        return wait;
    state_begin();
    struct pending *pending = work_find(work);
    bool on_gpu = pending && pending->on_gpu;
    if (on_gpu)
        work_awaited_on_gpu(work);
    if (on_gpu && gpu_has_watchdog)
        wait.work = NULL;
    uint64_t *handle = wait.work && enter_wait(&wait, pending) ? name_handles(wait.call, 1) : NULL;
    if (handle)
        *handle = (uintptr_t)pending;
    state_end();
    if (on_gpu)
        gpu_note_operation();
    if (wait.call)
        event_begin_wait(wait.call, wait.pending->first, 1);
    return wait;
}

struct torch_wait wait_begin_for_reducer(const void *reducer)
{
    struct torch_wait wait = {.reducer = reducer, .source = -1};
    if (!is_programs_thread())
        return wait;
    state_begin();
    size_t count = enter_wait(&wait, pending_next_of(reducer, NULL))
                       ? call_await_all_of(wait.call, reducer)
                       : 0;
    state_end();
    if (wait.call)
        event_begin_wait(wait.call, wait.pending->first, count);
    return wait;
}

void wait_end(struct torch_wait *wait)
{
    enum outcome outcome = wait->returned ? OUTCOME_DONE : OUTCOME_FAILED;
    int source = -1;
    if (wait->call)
        call_returned(wait->call);

    state_begin();
    struct pending *pending = wait->work ? work_find(wait->work) : NULL;
    if (pending && pending->first && pending->first->operation.peer == SNAPSHOT_ANY &&
        wait->source >= 0) {
        pending->source = wait->source;
        source = group_world_rank(pending->first->operation.comm, wait->source);
    }
    if (pending)
        work_finished(wait->work, outcome);
    if (wait->reducer && wait->returned)
        pending_end_all_of(wait->reducer);
    if (wait->call) {
        pending_note_wait(wait->pending, call_blocked_ticks(wait->call));
        call_stop(wait->call, outcome, NULL);
        pending_release(wait->pending);
    }
    state_end();

    if (!wait->call)
        return;
    event_end_wait(wait->call, !wait->returned, source);
    call_leave(wait->call);
    if (!wait->returned)
        rankfs_runtime_publish();
}

void work_note_finished(const void *work, bool succeeded)
{
    if (!calls_are_followed)
        return;
    state_begin();
    bool is_news = work_find(work);
    work_finished(work, succeeded ? OUTCOME_DONE : OUTCOME_FAILED);
    state_end();
    /* PyTorch may be about to abort the process. */
    if (is_news && !succeeded)
        rankfs_runtime_publish();
}

void work_note_destroyed(const void *work)
{
    if (!calls_are_followed)
        return;
    state_begin();
    work_destroyed(work);
    state_end();
}

static _Atomic bool expects_unseen;
static _Atomic uint64_t unseen_total;

void unseen_expect(void)
{
    expects_unseen = true;
    state_begin();
    state.incomplete = true;
    WRITE_ONCE(state.untimed, true);
    state_end();
}

void unseen_count(const char *title)
{
    if (expects_unseen)
        event_unseen(title ?: "", ++unseen_total);
}
