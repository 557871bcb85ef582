#include "rank/torch/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "rank/guest/rebind.h"
#include "rank/torch/calls.h"

/* Of enum cudaMemcpyKind. */
#define COPY_WITHIN_DEVICE 3

/* A wait that is shorter may have found the GPU idle. */
#define SHORTEST_BUSY_WAIT MILLISECOND

#define ORIGINAL(call, function) ((__typeof__(function) *)rebindings[call].original)

enum gpu_call {
    GPU_DEVICE_SYNCHRONIZE,
    GPU_STREAM_SYNCHRONIZE,
    GPU_EVENT_SYNCHRONIZE,
    GPU_MEMCPY,
    GPU_MEMCPY_ASYNC,
    GPU_GRAPH_LAUNCH,
    GPU_CALL_COUNT
};

static struct rebinding rebindings[GPU_CALL_COUNT];

/* The second is for when the kernels' own times say for how long the rank has waited. */
static struct call_type types[GPU_CALL_COUNT][2];

static _Atomic bool times_kernels;

/* As PyTorch reads a switch. `name` is without the "TORCH_" that it now has. */
#define IS_SET(name) is_true(getenv("TORCH_" name) ?: getenv(name))

static bool is_true(const char *value)
{
    return value && *value && strchr("1yYtT", *value);
}

void gpu_read_settings(void)
{
    gpu_has_watchdog = !IS_SET("NCCL_BLOCKING_WAIT");
    times_kernels =
        gpu_has_watchdog && (IS_SET("NCCL_ENABLE_TIMING") || IS_SET("NCCL_DESYNC_DEBUG"));
}

bool gpu_times_kernels(void)
{
    return times_kernels;
}

struct gpu_wait {
    enum gpu_call kind;
    bool is_followed;
    struct call *call;  /* NULL inside another call */
    uint64_t operation; /* `last_gpu_operation` at its start */
};

/* It adds up over calls that return at once, as the copy does with which item() begins. */
static void add_hidden_work(const struct gpu_wait *wait)
{
    struct hidden_work *hidden = &torch_thread()->hidden_work;
    if (hidden->operation != wait->operation)
        *hidden = (struct hidden_work){.operation = wait->operation};
    hidden->ticks += ticks_since(MAX(wait->operation, own_thread->stretches.start.ticks),
                                 wait->call->start.ticks);
}

/* Only a thread that communicates can be kept waiting by other ranks. */
static struct gpu_wait begin_wait(enum gpu_call kind)
{
    struct gpu_wait wait = {.kind = kind, .operation = READ_ONCE(last_gpu_operation)};
    wait.is_followed =
        calls_are_followed && own_thread && (wait.operation || pending_are_unwatched());
    if (!wait.is_followed || call_current())
        return wait;
    if (!(wait.call = call_enter(&types[kind][READ_ONCE(kernels_are_timed)], python_own_site())))
        return wait;

    state_begin();
    call_start(wait.call);
    size_t count = call_await_all_of(wait.call, AWAITED_BY_GPU);
    if (wait.call->level && wait.operation && (count || requests_queued))
        add_hidden_work(&wait);
    state_end();
    event_begin_wait(wait.call, NULL, count);
    return wait;
}

/*
 * What a thread does while its GPU is busy holds nobody up. If that were taken for work, a rank
 * that writes the log meanwhile would seem to be late.
 */
static void count_hidden_work(const struct gpu_wait *wait)
{
    struct tick_scale scale = {.rate = READ_ONCE(state.tick_rate)};
    struct hidden_work *hidden = &torch_thread()->hidden_work;
    if (!wait->call->type->waits || hidden->operation != wait->operation ||
        ticks_between(&scale, wait->call->start.ticks, wait->call->end) < SHORTEST_BUSY_WAIT)
        return;
    ADD(own_thread->waited, hidden->ticks);
    hidden->ticks = 0;
    WRITE_ONCE(state.timed_afterwards, true);
}

/* Passes on `error`, which is CUDA's. */
static int end_wait(const struct gpu_wait *wait, int error)
{
    bool has_emptied_stream = !error && wait->kind <= GPU_STREAM_SYNCHRONIZE;
    if (!wait->is_followed)
        return error;
    if (wait->call)
        call_returned(wait->call);

    state_begin();
    if (has_emptied_stream) {
        pending_end_unwatched(wait->kind == GPU_DEVICE_SYNCHRONIZE);
        if (READ_ONCE(last_gpu_operation) == wait->operation)
            WRITE_ONCE(last_gpu_operation, 0);
    }
    if (wait->call)
        call_stop(wait->call, OUTCOME_DONE, NULL);
    /* A job that only replays graphs completes nothing else. If it hangs, its replays stop too. */
    if (wait->kind == GPU_GRAPH_LAUNCH)
        ADD(state.progress, 1);
    state_end();

    if (wait->call) {
        count_hidden_work(wait);
        event_end_wait(wait->call, error, -1);
        call_leave(wait->call);
    }
    return error;
}

static int device_synchronize_hook(void)
{
    struct gpu_wait wait = begin_wait(GPU_DEVICE_SYNCHRONIZE);
    return end_wait(&wait, ORIGINAL(GPU_DEVICE_SYNCHRONIZE, device_synchronize_hook)());
}

static int stream_synchronize_hook(void *stream)
{
    struct gpu_wait wait = begin_wait(GPU_STREAM_SYNCHRONIZE);
    return end_wait(&wait, ORIGINAL(GPU_STREAM_SYNCHRONIZE, stream_synchronize_hook)(stream));
}

static int event_synchronize_hook(void *event)
{
    struct gpu_wait wait = begin_wait(GPU_EVENT_SYNCHRONIZE);
    return end_wait(&wait, ORIGINAL(GPU_EVENT_SYNCHRONIZE, event_synchronize_hook)(event));
}

static int memcpy_hook(void *to, const void *from, size_t size, int kind)
{
    struct gpu_wait wait = begin_wait(GPU_MEMCPY);
    return end_wait(&wait, ORIGINAL(GPU_MEMCPY, memcpy_hook)(to, from, size, kind));
}

/* Despite its name, it waits for the stream if the host's memory is not pinned. */
static int memcpy_async_hook(void *to, const void *from, size_t size, int kind, void *stream)
{
    struct gpu_wait wait = {0};
    if (kind != COPY_WITHIN_DEVICE)
        wait = begin_wait(GPU_MEMCPY_ASYNC);
    return end_wait(&wait,
                    ORIGINAL(GPU_MEMCPY_ASYNC, memcpy_async_hook)(to, from, size, kind, stream));
}

/* Any graph may hold collectives. Its launch waits when the GPU's queue is full. */
static int graph_launch_hook(void *graph, void *stream)
{
    if (calls_are_followed && torch_thread_join())
        gpu_note_operation();
    struct gpu_wait wait = begin_wait(GPU_GRAPH_LAUNCH);
    return end_wait(&wait, ORIGINAL(GPU_GRAPH_LAUNCH, graph_launch_hook)(graph, stream));
}

static struct rebinding rebindings[GPU_CALL_COUNT] = {
#define HOOK(name, function)                                        \
    {                                                               \
        .symbol = (name), .replacement = (function), .wanted = true \
    }
    [GPU_DEVICE_SYNCHRONIZE] = HOOK("cudaDeviceSynchronize", device_synchronize_hook),
    [GPU_STREAM_SYNCHRONIZE] = HOOK("cudaStreamSynchronize", stream_synchronize_hook),
    [GPU_EVENT_SYNCHRONIZE] = HOOK("cudaEventSynchronize", event_synchronize_hook),
    [GPU_MEMCPY] = HOOK("cudaMemcpy", memcpy_hook),
    [GPU_MEMCPY_ASYNC] = HOOK("cudaMemcpyAsync", memcpy_async_hook),
    [GPU_GRAPH_LAUNCH] = HOOK("cudaGraphLaunch", graph_launch_hook),
};

static bool is_of_cuda(const char *symbol)
{
    return !strncmp(symbol, "cuda", 4);
}

bool gpu_install(void)
{
    static const struct rebind_scope users = {.soname = "libc10_cuda.so", .may_match = is_of_cuda};
    if (!dlopen(users.soname, RTLD_LAZY | RTLD_NOLOAD))
        return false;
    for (enum gpu_call call = 0; call < GPU_CALL_COUNT; call++) {
        /* PyTorch loads the runtime for all to see, so this finds what its own slots lead to. */
        if (!(rebindings[call].original = dlsym(RTLD_DEFAULT, rebindings[call].symbol)))
            return false;
        types[call][0] = (struct call_type){rebindings[call].symbol, CALL_LOCAL, true};
        types[call][1] = (struct call_type){rebindings[call].symbol, CALL_LOCAL, false};
    }
    return !rebind_apply(&users, rebindings, GPU_CALL_COUNT);
}
