/*
 * What rankfs_hooks.py calls, as PyTorch's own hooks tell it of the operations of any backend.
 *
 * It knows backends and Works by numbers of its own, which stand for their addresses here.
 */
#include "rank/torch/calls.h"

#pragma GCC visibility push(default)

/* Between the making of a group and rankfs_torch_name_backends. */
void rankfs_torch_add_backend(const void *backend, const char *name, int on_gpu);
void rankfs_torch_remove_backend(const void *backend);

/* `call` is such as "all_reduce". `peer` is also the root, and is negative for none or any. */
void rankfs_torch_begin(const void *backend, const char *call, int peer, int64_t count,
                        int64_t bytes, const char *dtype, int size_is_common, int is_batched);

/* Begins the launch of the operations that were batched, which rankfs_torch_end ends. */
void rankfs_torch_begin_launch(void);

/* `work` may be NULL. Returns whether to call rankfs_torch_finish when its future is done. */
int rankfs_torch_end(const void *work, int has_future);

/* The call ends with nothing under way: it has raised, or was only captured into a graph. */
void rankfs_torch_cancel(int was_captured, int has_waited);

void rankfs_torch_finish(const void *work, int succeeded);

/* Futures have just been polled or added to. */
void rankfs_torch_note_poll(int any_is_left);

/* Nothing more will be heard of it. */
void rankfs_torch_drop(const void *work);

/* They do not nest. `source` is the rank in the group that a receive heard from, or negative. */
void rankfs_torch_begin_wait(const void *work);
void rankfs_torch_end_wait(int returned, int source);

#pragma GCC visibility pop

/* NULL if calls are not followed. */
static struct torch_thread *calling_thread(void)
{
    return calls_are_followed ? torch_thread_join() : NULL;
}

void rankfs_torch_add_backend(const void *backend, const char *name, int on_gpu)
{
    state_begin();
    backend_created(backend, own_thread);
    struct backend *added = backend_find(backend);
    if (added) {
        added->is_reported = true;
        added->type = backend_type_find(name, on_gpu ? RUNS_ON_GPU : RUNS_ANYHOW);
    }
    state_end();
}

void rankfs_torch_remove_backend(const void *backend)
{
    if (!calls_are_followed)
        return;
    state_begin();
    backend_destroyed(backend);
    state_end();
}

void rankfs_torch_begin(const void *backend, const char *call, int peer, int64_t count,
                        int64_t bytes, const char *dtype, int size_is_common, int is_batched)
{
    struct torch_thread *thread = calling_thread();
    if (!thread || thread->reported.type)
        return;
    state_begin();
    const struct backend *found = backend_find(backend);
    struct method_call asked = {
        .backend_type = found ? found->type : NULL,
        .call = torch_call_find(call),
        .backend = backend,
        .size = {count, bytes, tensors_find_dtype(dtype)},
        .size_is_common = size_is_common,
    };
    state_end();
    if (!asked.backend_type || asked.call == TORCH_CALL_COUNT)
        return;
    asked.peer = peer >= 0 ? peer : asked.call == TORCH_RECV ? SNAPSHOT_ANY : SNAPSHOT_NONE;
    /* The hooks give no tag, so messages are matched by their order. */
    asked.tag = asked.call == TORCH_SEND || asked.call == TORCH_RECV ? 0 : SNAPSHOT_NONE;
    thread->reported_backend = backend;
    operation_begin(&thread->reported, &asked, is_batched ? &thread->reported_batch : NULL);
}

void rankfs_torch_begin_launch(void)
{
    struct torch_thread *thread = calling_thread();
    if (thread) {
        thread->reported.pending = thread->reported_batch;
        thread->reported_batch = NULL;
    }
}

/* Returns whether its end will be reported. */
static bool hand_over(struct pending *pending, const void *work, bool has_future,
                      const void *backend)
{
    if (work)
        work_attach(work, pending);
    if (pending->on_gpu && (!has_future || !gpu_has_watchdog)) {
        pending_unwatch(pending);
        return false;
    }
    /* A wait for it that is made in C++ is not seen, so its backend is taken to wait for it. */
    const struct backend *found = backend_find(backend);
    if (has_future && found && pending->first &&
        pending->first->operation.kind == SNAPSHOT_COLLECTIVE)
        pending_queue(pending, pending->first,
                      found->number | (pending->on_gpu ? 0 : SNAPSHOT_HOST_STREAM));
    return has_future;
}

int rankfs_torch_end(const void *work, int has_future)
{
    struct torch_thread *thread = calling_thread();
    if (!thread)
        return false;
    struct pending *pending = thread->reported.pending;
    bool is_launched = pending && pending != thread->reported_batch;
    state_begin();
    bool is_watched = is_launched && hand_over(pending, work, has_future, thread->reported_backend);
    state_end();
    open_call_end(&thread->reported, OUTCOME_DONE, is_launched);
    return is_watched;
}

void rankfs_torch_cancel(int was_captured, int has_waited)
{
    struct torch_thread *thread = calling_thread();
    if (!thread)
        return;
    if (thread->reported.pending == thread->reported_batch)
        thread->reported_batch = NULL;
    open_call_end(&thread->reported,
                  was_captured ? OUTCOME_DONE
                  : has_waited ? OUTCOME_FAILED
                               : OUTCOME_REFUSED,
                  true);
}

void rankfs_torch_finish(const void *work, int succeeded)
{
    work_note_finished(work, succeeded);
}

void rankfs_torch_note_poll(int any_is_left)
{
    WRITE_ONCE(state.last_poll, any_is_left ? runtime_ticks() : 0);
}

void rankfs_torch_drop(const void *work)
{
    work_note_destroyed(work);
}

void rankfs_torch_begin_wait(const void *work)
{
    struct torch_thread *thread = calling_thread();
    if (thread)
        thread->reported_wait = wait_begin_for_work(work);
}

void rankfs_torch_end_wait(int returned, int source)
{
    struct torch_thread *thread = calling_thread();
    if (!thread)
        return;
    thread->reported_wait.returned = returned;
    thread->reported_wait.source = source;
    wait_end(&thread->reported_wait);
}
