#include "rank/torch/hooks.h"

#include <stdio.h>

#include "rank/guest/rebind.h"
#include "rank/torch/calls.h"
#include "rank/torch/entries.h"
#include "rank/torch/gpu.h"

#define GLOO "_ZN4c10d16ProcessGroupGloo"
#define NCCL "_ZN4c10d16ProcessGroupNCCL"
#define WAIT "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
#define EXCEPTION "ENSt15__exception_ptr13exception_ptrE"

#define ORIGINAL(hook, function) ((__typeof__(function) *)rebindings[hook].original)

enum hook {
    /* Without one of these, DDP's waits are not seen. */
    HOOK_REDUCE_BUCKET,
    HOOK_FINALIZE_BACKWARD,
    /* Without one of these, no backend is followed. */
    HOOK_BACKEND_CREATED,
    HOOK_BACKEND_DESTROYED,
    HOOK_WORK_CREATED,
    HOOK_WORK_DESTROYED,
    HOOK_WORK_FINISH,
    HOOK_WORK_WAIT,
    HOOK_WORK_IS_SUCCESS,
    /* Without one of these, gloo is not. */
    HOOK_SEND_WAIT,
    HOOK_RECV_WAIT,
    HOOK_RECV_SOURCE,
    HOOK_MONITORED_BARRIER,
    /* Without one of these, NCCL is not. */
    HOOK_START_COALESCING,
    HOOK_END_COALESCING,
    HOOK_ENQUEUE,
    HOOK_IS_COMPLETED,
    HOOK_SET_EXCEPTION,
    HOOK_STREAM_WAIT,
    /* Without this one, NCCL's kernels have no times. */
    HOOK_DURATION,
    /* Then come gloo's methods and NCCL's, in the order of their entry points. */
    HOOK_FIRST_METHOD,
};

static struct rebinding rebindings[HOOK_FIRST_METHOD + ENTRY_LIMIT];

static const struct {
    const char *name, *prefix, *class_symbol;
    enum backend_manner manner;
    enum hook first, end; /* what it needs besides its methods */
} classes[BACKEND_KIND_COUNT] = {
    [BACKEND_GLOO] = {"gloo", GLOO, "N4c10d16ProcessGroupGlooE", RUNS_ON_THREADS, HOOK_SEND_WAIT,
                      HOOK_START_COALESCING},
    [BACKEND_NCCL] = {"nccl", NCCL, "N4c10d16ProcessGroupNCCLE", RUNS_ON_GPU, HOOK_START_COALESCING,
                      HOOK_DURATION},
};

/* NULL for a class that is not followed. */
static struct backend_type *followed[BACKEND_KIND_COUNT];
static bool has_failed; /* to write some slot */

static void backend_created_hook(void *backend, int rank, int size)
{
    ORIGINAL(HOOK_BACKEND_CREATED, backend_created_hook)(backend, rank, size);
    if (!calls_are_followed)
        return;
    state_begin();
    backend_created(backend, torch_thread() && torch_thread()->new_group.call ? own_thread : NULL);
    state_end();
}

static void backend_destroyed_hook(void *backend)
{
    if (calls_are_followed) {
        state_begin();
        backend_destroyed(backend);
        state_end();
    }
    ORIGINAL(HOOK_BACKEND_DESTROYED, backend_destroyed_hook)(backend);
}

/*
 * Where one of gloo's methods is made of others, their Works count and its own only waits for
 * them. Of NCCL's, those count that it hands to its watchdog.
 */
static bool counts_for_method(struct torch_thread *thread)
{
    const struct open_call *open = &thread->method;
    if (!open->pending || thread->depth < thread->work_depth)
        return false;
    if (open->pending->on_gpu)
        return thread->is_launching;
    thread->work_depth = thread->depth;
    return open->type->call.mode != CALL_BLOCKING;
}

static void work_created_hook(void *work, int rank, uint8_t type, const char *title,
                              const void *inputs)
{
    ORIGINAL(HOOK_WORK_CREATED, work_created_hook)(work, rank, type, title, inputs);
    struct torch_thread *thread = torch_thread();
    if (!calls_are_followed)
        return;
    if (!thread || !thread->depth) {
        if (!thread || !thread->reported.pending)
            unseen_count(title);
    } else if (counts_for_method(thread)) {
        state_begin();
        work_attach(work, thread->method.pending);
        state_end();
    }
}

static void work_destroyed_hook(void *work)
{
    work_note_destroyed(work);
    ORIGINAL(HOOK_WORK_DESTROYED, work_destroyed_hook)(work);
}

/* A std::exception_ptr is passed by its address, and holds one pointer. */
static void work_finish_hook(void *work, void *const *error)
{
    work_note_finished(work, !*error);
    ORIGINAL(HOOK_WORK_FINISH, work_finish_hook)(work, error);
}

static bool wait_for_work(enum hook hook, void *work, int64_t timeout)
{
    bool (*original)(void *, int64_t) = rebindings[hook].original;
    int (*source_of)(void *) = rebindings[HOOK_RECV_SOURCE].original;
    if (!calls_are_followed)
        return original(work, timeout);
    __attribute__((cleanup(wait_end))) struct torch_wait wait = wait_begin_for_work(work);
    wait.returned = original(work, timeout);
    if (wait.returned && hook == HOOK_RECV_WAIT)
        wait.source = source_of(work);
    return wait.returned;
}

static bool work_wait_hook(void *work, int64_t timeout)
{
    return wait_for_work(HOOK_WORK_WAIT, work, timeout);
}

static bool stream_wait_hook(void *work, int64_t timeout)
{
    return wait_for_work(HOOK_STREAM_WAIT, work, timeout);
}

static bool send_wait_hook(void *work, int64_t timeout)
{
    return wait_for_work(HOOK_SEND_WAIT, work, timeout);
}

static bool recv_wait_hook(void *work, int64_t timeout)
{
    return wait_for_work(HOOK_RECV_WAIT, work, timeout);
}

/* Whether the method is the outermost that the thread is in, and is to be followed. */
static bool enter_method(void)
{
    return calls_are_followed && torch_thread_join() && torch_thread()->depth++ == 0;
}

void entry_end(bool returned)
{
    struct torch_thread *thread = torch_thread();
    if (calls_are_followed && thread && thread->depth && --thread->depth == 0)
        method_end(returned);
}

void *entry_begin(unsigned number, const void *backend, const uintptr_t arguments[ENTRY_ARGUMENTS])
{
    if (number == BACKEND_KIND_COUNT * method_count) {
        if (enter_method())
            coalescing_begin_launch();
        return rebindings[HOOK_END_COALESCING].original;
    }
    if (enter_method()) {
        struct method_call asked =
            method_read(number % method_count, followed[number / method_count], backend, arguments);
        method_begin(&asked);
    }
    return rebindings[HOOK_FIRST_METHOD + number].original;
}

static void end_method(const bool *returned)
{
    entry_end(*returned);
}

static void monitored_barrier_hook(void *backend, const void *options, bool wait_for_all)
{
    if (enter_method())
        method_begin(&(struct method_call){
            .backend_type = followed[BACKEND_GLOO],
            .call = TORCH_MONITORED_BARRIER,
            .backend = backend,
            .peer = SNAPSHOT_NONE,
            .tag = SNAPSHOT_NONE,
            .size.bytes = NO_BYTES,
        });
    __attribute__((cleanup(end_method))) bool returned = false;
    ORIGINAL(HOOK_MONITORED_BARRIER, monitored_barrier_hook)(backend, options, wait_for_all);
    returned = true; /* NOLINT(clang-analyzer-deadcode.DeadStores): end_method reads it */
}

static void forget_reducer(struct torch_thread *const *thread)
{
    if (*thread)
        (*thread)->reducer = NULL;
}

static void reduce_bucket_hook(void *reducer, void *bucket)
{
    __attribute__((cleanup(forget_reducer))) struct torch_thread *thread =
        calls_are_followed ? torch_thread_join() : NULL;
    if (thread)
        thread->reducer = reducer;
    ORIGINAL(HOOK_REDUCE_BUCKET, reduce_bucket_hook)(reducer, bucket);
}

/* DDP waits for its buckets' futures here, and never for their Works. */
static void finalize_backward_hook(void *reducer)
{
    __typeof__(finalize_backward_hook) *original = rebindings[HOOK_FINALIZE_BACKWARD].original;
    if (!calls_are_followed) {
        original(reducer);
        return;
    }
    __attribute__((cleanup(wait_end))) struct torch_wait wait = wait_begin_for_reducer(reducer);
    original(reducer);
    wait.returned = true;
}

static void start_coalescing_hook(void *backend)
{
    ORIGINAL(HOOK_START_COALESCING, start_coalescing_hook)(backend);
    if (calls_are_followed && torch_thread_join() && !torch_thread()->depth)
        torch_thread()->is_coalescing = true;
}

/* NCCL calls it for each launch, but not while a CUDA graph is being captured. */
static void enqueue_hook(void *backend, void *const *work)
{
    struct torch_thread *thread = calls_are_followed ? torch_thread() : NULL;
    if (thread && thread->method.pending) {
        thread->is_launching = gpu_has_watchdog;
        state_begin();
        work_attach(*work, thread->method.pending);
        if (!gpu_has_watchdog)
            pending_unwatch(thread->method.pending);
        state_end();
    }
    ORIGINAL(HOOK_ENQUEUE, enqueue_hook)(backend, work);
    if (thread)
        thread->is_launching = false;
}

/* PyTorch asks for it in the same place, but only for its Flight Recorder. */
static void time_kernel(const void *work)
{
    float milliseconds = entry_try_duration(rebindings[HOOK_DURATION].original, work);
    if (milliseconds < 0 || !torch_thread_join())
        return;
    state_begin();
    work_timed(work, (int64_t)((double)milliseconds * MILLISECOND));
    state_end();
}

static bool is_completed_hook(void *work)
{
    /* Work's own, which only looks at the stored exception. */
    bool (*is_success)(void *) = rebindings[HOOK_WORK_IS_SUCCESS].original;
    if (!ORIGINAL(HOOK_IS_COMPLETED, is_completed_hook)(work))
        return false;
    bool succeeded = is_success(work);
    if (succeeded && calls_are_followed && gpu_times_kernels() &&
        rebindings[HOOK_DURATION].original)
        time_kernel(work);
    work_note_finished(work, succeeded);
    return true;
}

static void set_exception_hook(void *work, void *const *error)
{
    if (*error)
        work_note_finished(work, false);
    ORIGINAL(HOOK_SET_EXCEPTION, set_exception_hook)(work, error);
}

/* One with no replacement is only called. */
static const struct rebinding hooks[HOOK_FIRST_METHOD] = {
#define HOOK(name, function)                        \
    {                                               \
        .symbol = (name), .replacement = (function) \
    }
    [HOOK_BACKEND_CREATED] = HOOK("_ZN4c10d7BackendC2Eii", backend_created_hook),
    [HOOK_BACKEND_DESTROYED] = HOOK("_ZN4c10d7BackendD2Ev", backend_destroyed_hook),
    [HOOK_WORK_CREATED] =
        HOOK("_ZN4c10d4WorkC2EiNS_6OpTypeEPKcRKSt8optionalISt6vectorIN2at6TensorESaIS7_EEE",
             work_created_hook),
    [HOOK_WORK_DESTROYED] = HOOK("_ZN4c10d4WorkD2Ev", work_destroyed_hook),
    [HOOK_WORK_FINISH] = HOOK("_ZN4c10d4Work6finish" EXCEPTION, work_finish_hook),
    [HOOK_WORK_WAIT] = HOOK("_ZN4c10d4Work" WAIT, work_wait_hook),
    [HOOK_WORK_IS_SUCCESS] = HOOK("_ZNK4c10d4Work9isSuccessEv", NULL),
    [HOOK_SEND_WAIT] = HOOK(GLOO "8SendWork" WAIT, send_wait_hook),
    [HOOK_RECV_WAIT] = HOOK(GLOO "8RecvWork" WAIT, recv_wait_hook),
    [HOOK_RECV_SOURCE] = HOOK("_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv", NULL),
    [HOOK_MONITORED_BARRIER] =
        HOOK(GLOO "16monitoredBarrierERKNS_14BarrierOptionsEb", monitored_barrier_hook),
    [HOOK_REDUCE_BUCKET] =
        HOOK("_ZN4c10d7Reducer17all_reduce_bucketERNS0_6BucketE", reduce_bucket_hook),
    [HOOK_FINALIZE_BACKWARD] =
        HOOK("_ZN4c10d7Reducer17finalize_backwardEv", finalize_backward_hook),
    [HOOK_START_COALESCING] = HOOK(NCCL "15startCoalescingEv", start_coalescing_hook),
    [HOOK_END_COALESCING] = HOOK(NCCL "13endCoalescingEv", NULL), /* it gets an entry point */
    [HOOK_ENQUEUE] = HOOK(NCCL "11workEnqueueERKN3c1013intrusive_ptrINS0_8WorkNCCLENS1_6detail34"
                               "intrusive_target_default_null_typeIS3_EEEE",
                          enqueue_hook),
    [HOOK_IS_COMPLETED] = HOOK(NCCL "8WorkNCCL11isCompletedEv", is_completed_hook),
    [HOOK_SET_EXCEPTION] = HOOK(NCCL "8WorkNCCL12setException" EXCEPTION, set_exception_hook),
    [HOOK_STREAM_WAIT] = HOOK(NCCL "8WorkNCCL" WAIT, stream_wait_hook),
    [HOOK_DURATION] = HOOK("_ZNK4c10d16ProcessGroupNCCL8WorkNCCL11getDurationEv", NULL),
};

/* Whether a class has an operation that is not among the methods, and would be missed. */
static bool has_unknown_method[BACKEND_KIND_COUNT];

static bool note_symbol(const char *symbol)
{
    if (strncmp(symbol, "_ZN4c10d", 8) != 0)
        return !strncmp(symbol, "_ZNK4c10d", 9);
    for (enum backend_kind kind = 0; kind < BACKEND_KIND_COUNT; kind++) {
        size_t length = strlen(classes[kind].prefix);
        if (!strncmp(symbol, classes[kind].prefix, length))
            has_unknown_method[kind] |= !method_is_known(symbol + length);
    }
    return true;
}

static const struct rebind_scope libtorch = {.soname = "libtorch_cpu.so", .may_match = note_symbol};

static size_t list_rebindings(void)
{
    static char symbols[ENTRY_LIMIT][160];
    unsigned count = BACKEND_KIND_COUNT * method_count;
    memcpy(rebindings, hooks, sizeof(hooks));
    rebindings[HOOK_END_COALESCING].replacement = entry_address(count);
    for (unsigned i = 0; i < count; i++) {
        snprintf(symbols[i], sizeof(symbols[i]), "%s%s", classes[i / method_count].prefix,
                 method_symbol(i % method_count));
        rebindings[HOOK_FIRST_METHOD + i] =
            (struct rebinding){.symbol = symbols[i], .replacement = entry_address(i)};
    }
    return HOOK_FIRST_METHOD + count;
}

static void want(size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        rebindings[i].wanted = rebindings[i].original && rebindings[i].replacement;
}

static bool has_all(enum hook first, enum hook end)
{
    for (enum hook hook = first; hook < end; hook++)
        if (!rebindings[hook].original)
            return false;
    return true;
}

/* Which of the methods a class has differs between releases, but each call needs at least one. */
static bool has_every_call(size_t first_method)
{
    unsigned calls = 1U << TORCH_MONITORED_BARRIER;
    for (unsigned i = 0; i < method_count; i++)
        if (rebindings[first_method + i].original)
            calls |= 1U << method_call_of(i);
    return calls == (1U << TORCH_CALL_COUNT) - 1;
}

static void want_class(enum backend_kind kind)
{
    size_t first_method = HOOK_FIRST_METHOD + kind * method_count;
    if (!has_all(classes[kind].first, classes[kind].end) || !has_every_call(first_method))
        return;
    state_begin();
    followed[kind] = backend_type_find(classes[kind].name, classes[kind].manner);
    state_end();
    if (followed[kind]) {
        want(classes[kind].first, classes[kind].end);
        want(first_method, first_method + method_count);
    }
}

void hooks_install(bool has_own_hooks)
{
    size_t count = list_rebindings();
    rebind_find(&libtorch, rebindings, count);
    if (has_all(HOOK_REDUCE_BUCKET, HOOK_BACKEND_CREATED))
        want(HOOK_REDUCE_BUCKET, HOOK_BACKEND_CREATED);
    if (tensors_prepare() && has_all(HOOK_BACKEND_CREATED, HOOK_SEND_WAIT)) {
        want(HOOK_BACKEND_CREATED, HOOK_SEND_WAIT);
        for (enum backend_kind kind = 0; kind < BACKEND_KIND_COUNT; kind++)
            if (!has_unknown_method[kind] || !has_own_hooks)
                want_class(kind);
    }
    has_failed = rebind_apply(&libtorch, rebindings, count);
}

bool hooks_follow(const char *name)
{
    bool follows = false;
    state_begin();
    for (enum backend_kind kind = 0; kind < BACKEND_KIND_COUNT; kind++)
        follows |= followed[kind] && !strcmp(name, classes[kind].name) &&
                   backends_include(own_thread, classes[kind].class_symbol);
    state_end();
    return follows && !has_failed;
}

bool hooks_see_reducers(void)
{
    return rebindings[HOOK_FINALIZE_BACKWARD].wanted && !has_failed;
}
