/*
 * CUDA's runtime and NCCL for a host with no GPU, on which PyTorch's real CUDA build runs: with its
 * own ProcessGroupNCCL, watchdog, allocator and graphs.
 *
 * A thread plays each stream. Kernels compute nothing, and only torch.cuda._sleep takes time, a
 * nanosecond for each cycle. Ranks meet through files in the folder STAND_IN_FOLDER. Broadcasts,
 * gathers and messages move their data, and reductions do not. A thread that waits for a stream
 * sleeps, or with STAND_IN_SPINS spins, as CUDA does by default. Once STAND_IN_FREEZES is set, the
 * GPU fails in its next operation, after it has done its part for the others.
 *
 * What is not here does nothing and succeeds: gpu_stand_in.py adds those functions.
 */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using kernel = std::function<void()>;
using moment = std::chrono::steady_clock::time_point;

struct CUstream_st {
    std::mutex mutex;
    std::condition_variable has_work;
    std::deque<kernel> queue;
    std::atomic<long> launched{0}, ended{0};
};

/* An event's latest record. */
struct CUevent_st {
    std::shared_ptr<std::atomic<moment>> reached;
};

/* What to do again at each replay. */
struct CUgraph_st {
    std::vector<std::function<void(cudaStream_t)>> launches;
};

struct CUgraphExec_st : CUgraph_st {
};

struct ncclComm {
    std::string name;
    int rank, size;
    std::map<std::string, long> counts; /* of its collectives, and of each pair's messages */
    std::atomic<bool> aborted{false};
};

namespace
{

constexpr long QUEUE_LIMIT = 1024;

std::mutex mutex;
auto &streams = *new std::vector<cudaStream_t>;
auto &pinned = *new std::map<const char *, size_t>;
std::atomic<cudaGraph_t> capture;
const void *sleep_kernel;

void await(const std::function<bool()> &condition)
{
    while (!condition())
        std::this_thread::sleep_for(1ms);
}

void await_on_host(const std::function<bool()> &condition)
{
    static const bool spins = getenv("STAND_IN_SPINS");
    while (spins && !condition())
        ;
    await(condition);
}

void run_stream(cudaStream_t stream)
{
    pthread_setname_np(pthread_self(), "cuda-stand-in");
    for (;; stream->ended++) {
        std::unique_lock lock(stream->mutex);
        stream->has_work.wait(lock, [&] { return !stream->queue.empty(); });
        kernel next = std::move(stream->queue.front());
        stream->queue.pop_front();
        lock.unlock();
        next();
    }
}

cudaStream_t resolve(cudaStream_t stream)
{
    static auto *const default_stream = new CUstream_st;
    return uintptr_t(stream) > uintptr_t(cudaStreamPerThread) ? stream : default_stream;
}

void enqueue(cudaStream_t stream, kernel work)
{
    stream = resolve(stream);
    await_on_host([&] { return stream->launched - stream->ended < QUEUE_LIMIT; });
    std::scoped_lock lock(mutex, stream->mutex);
    if (!stream->launched++) {
        streams.push_back(stream);
        std::thread(run_stream, stream).detach();
    }
    stream->queue.push_back(std::move(work));
    stream->has_work.notify_one();
}

/* `make` is called now, or at each replay if a graph is being captured. */
cudaError_t launch(cudaStream_t stream, std::function<kernel()> make)
{
    if (capture)
        capture.load()->launches.push_back([=](cudaStream_t into) { enqueue(into, make()); });
    else
        enqueue(stream, make());
    return cudaSuccess;
}

cudaError_t synchronize(cudaStream_t stream)
{
    if (capture)
        return cudaErrorStreamCaptureUnsupported;
    stream = resolve(stream);
    await_on_host([&, last = stream->launched.load()] { return stream->ended >= last; });
    return cudaSuccess;
}

bool is_reached(const CUevent_st &event)
{
    return !event.reached || event.reached->load() != moment();
}

void *allocate(size_t size)
{
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool is_pinned(const void *address)
{
    std::lock_guard lock(mutex);
    auto after = pinned.upper_bound(static_cast<const char *>(address));
    return after != pinned.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

/* One rank's part in a collective or a message. */
struct transfer {
    ncclComm_t comm;
    std::string channel;
    std::map<int, void *> sources; /* whom it waits for, and where their data goes if anywhere */
    const void *data = nullptr;
    size_t size = 0;
    size_t count = 0; /* of a reduction, which ends only if all give the same */
    std::string prefix{};

    void take_number()
    {
        prefix = std::string(getenv("STAND_IN_FOLDER")) + "/" + comm->name + "," + channel + "," +
                 std::to_string(comm->counts[channel]++) + "," + std::to_string(count) + ",";
    }

    void offer() const
    {
        std::string path = prefix + std::to_string(comm->rank);
        std::ofstream(path + "~").write(static_cast<const char *>(data), data ? long(size) : 0);
        rename((path + "~").c_str(), path.c_str());
    }

    void collect() const
    {
        for (auto &source : sources) {
            std::string path = prefix + std::to_string(source.first);
            await([&] { return comm->aborted || !access(path.c_str(), F_OK); });
            if (source.second)
                std::ifstream(path).read(static_cast<char *>(source.second), long(size));
        }
    }
};

thread_local int group_depth;
thread_local std::vector<transfer> group;
thread_local cudaStream_t group_stream;

ncclResult_t launch_group()
{
    if (group_depth || group.empty())
        return ncclSuccess;
    launch(group_stream, [transfers = std::move(group)]() mutable {
        for (auto &each : transfers)
            each.take_number();
        return [transfers, freezes = getenv("STAND_IN_FREEZES")] {
            std::for_each(transfers.begin(), transfers.end(), std::mem_fn(&transfer::offer));
            await([&] { return !freezes; });
            std::for_each(transfers.begin(), transfers.end(), std::mem_fn(&transfer::collect));
        };
    });
    group.clear();
    return ncclSuccess;
}

ncclResult_t issue(transfer part, cudaStream_t stream)
{
    group.push_back(std::move(part));
    group_stream = stream;
    return launch_group();
}

/* With `gathered`, each member's `size` bytes are put there in turn. */
transfer collective(ncclComm_t comm, const void *data = nullptr, size_t size = 0,
                    void *gathered = nullptr)
{
    transfer part{comm, "all", {}, data, size};
    for (int rank = 0; rank < comm->size; rank++)
        part.sources[rank] = gathered ? static_cast<char *>(gathered) + rank * size : nullptr;
    return part;
}

/* Unlike an operation, the making of a communicator holds up the caller. */
void meet(transfer part)
{
    part.channel = "making";
    part.take_number();
    part.offer();
    part.collect();
}

ncclComm_t connect(const std::string &name, int rank, int size)
{
    auto *comm = new ncclComm{name, rank, size, {}};
    meet(collective(comm));
    return comm;
}

size_t bytes(size_t count, ncclDataType_t type)
{
    if (type == ncclInt64 || type == ncclUint64 || type == ncclFloat64)
        return count * 8;
    if (type == ncclInt32 || type == ncclUint32 || type == ncclFloat32)
        return count * 4;
    return type == ncclFloat16 || type == ncclBfloat16 ? count * 2 : count;
}

std::string channel(int from, int to)
{
    return std::to_string(from) + "to" + std::to_string(to);
}

template <typename Value, typename Given> cudaError_t give(Value *place, Given value)
{
    if (place)
        *place = value;
    return cudaSuccess;
}

} // namespace

extern "C" {

/* The device. */

cudaError_t cudaGetDeviceCount(int *count)
{
    return give(count, 1);
}
cudaError_t cudaGetDevice(int *device)
{
    return give(device, 0);
}
cudaError_t cudaDriverGetVersion(int *version)
{
    return give(version, CUDART_VERSION);
}
cudaError_t cudaRuntimeGetVersion(int *version)
{
    return give(version, CUDART_VERSION);
}
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int)
{
    return give(value, 1);
}
const char *cudaGetErrorString(cudaError_t)
{
    return "an error of the stand-in";
}
const char *cudaGetErrorName(cudaError_t)
{
    return "standIn";
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *device, int)
{
    *device = {};
    strcpy(device->name, "stand-in");
    device->major = 9;
    device->totalGlobalMem = 1UL << 32;
    device->sharedMemPerBlock = 48 << 10;
    device->warpSize = 32;
    device->multiProcessorCount = 1;
    device->maxThreadsPerBlock = device->maxThreadsPerMultiProcessor = 1024;
    std::fill_n(device->maxThreadsDim, 3, 1024);
    std::fill_n(device->maxGridSize, 3, 65535);
    return cudaSuccess;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *, int *is_active)
{
    *is_active = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = reinterpret_cast<CUcontext>(&mutex);
    return CUDA_SUCCESS;
}

/* Memory, which is the host's. */

cudaError_t cudaMalloc(void **address, size_t size)
{
    return give(address, allocate(size));
}

cudaError_t cudaHostAlloc(void **address, size_t size, unsigned)
{
    std::lock_guard lock(mutex);
    pinned[static_cast<char *>(*address = allocate(size))] = size;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *found, const void *address)
{
    *found = {};
    return give(&found->type, is_pinned(address) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered);
}

/* Despite its name, it waits for the stream unless the host's memory is pinned. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    launch(stream, [=] { return [=] { memmove(to, from, size); }; });
    bool is_async = kind == cudaMemcpyDeviceToDevice || is_pinned(to) || is_pinned(from);
    return is_async ? cudaSuccess : synchronize(stream);
}

/* Streams and kernels. */

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    return give(greatest, -3);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int)
{
    return give(stream, new CUstream_st);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return resolve(stream)->ended == resolve(stream)->launched ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return synchronize(stream);
}

cudaError_t cudaDeviceSynchronize()
{
    std::unique_lock lock(mutex);
    auto all = streams;
    lock.unlock();
    std::for_each(all.begin(), all.end(), synchronize);
    return cudaSuccess;
}

void __cudaRegisterFunction(void **, const void *function, char *, const char *name)
{
    if (strstr(name, "11spin_kernelE"))
        sleep_kernel = function;
}

static thread_local cudaStream_t configured_stream;

unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t stream)
{
    return give(&configured_stream, stream);
}

cudaError_t __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, cudaStream_t *stream)
{
    return give(stream, configured_stream);
}

cudaError_t cudaLaunchKernel(const void *function, dim3, dim3, void **arguments, size_t,
                             cudaStream_t stream)
{
    std::chrono::nanoseconds time(function == sleep_kernel ? *static_cast<long *>(*arguments) : 0);
    return launch(stream, [=] { return [=] { std::this_thread::sleep_for(time); }; });
}

/* Events. A graph is one stream, so it needs none. */

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned)
{
    return give(event, new CUevent_st);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    auto reached = event->reached = std::make_shared<std::atomic<moment>>();
    if (!capture)
        enqueue(stream, [=] { *reached = std::chrono::steady_clock::now(); });
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned)
{
    return cudaEventRecord(event, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned)
{
    if (!capture)
        enqueue(stream, [record = *event] { await([&] { return is_reached(record); }); });
    return cudaSuccess;
}

/* On a GPU, a query from the wrong thread spoils a capture. Only PyTorch's watchdog may make one.
 */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    char thread[16] = "";
    pthread_getname_np(pthread_self(), thread, sizeof(thread));
    if (capture && strcmp(thread, "pt_nccl_watchdg"))
        return cudaErrorStreamCaptureUnsupported;
    return is_reached(*event) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    await_on_host([&] { return is_reached(*event); });
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    return give(milliseconds, (end->reached->load() - start->reached->load()) / 1.0ms);
}

/* Graphs. */

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode)
{
    return give(&capture, new CUgraph_st);
}
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t *graph)
{
    return give(graph, capture.exchange(nullptr));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus *status)
{
    return give(status, capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *,
                                     const cudaGraphNode_t **, size_t *)
{
    give(id, uintptr_t(capture.load()));
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *, size_t *count)
{
    return give(count, graph->launches.size());
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long)
{
    return give(ready, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
    for (auto &each : graph->launches)
        each(stream);
    return cudaSuccess;
}

/* NCCL's communicators. */

const char *ncclGetErrorString(ncclResult_t)
{
    return "an error of the stand-in";
}
const char *ncclGetLastError(ncclComm_t)
{
    return "";
}
ncclResult_t ncclGetVersion(int *version)
{
    return ncclResult_t(give(version, NCCL_VERSION_CODE));
}
ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
    return ncclResult_t(give(size, comm->size));
}
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    return ncclResult_t(give(rank, comm->rank));
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *error)
{
    return ncclResult_t(give(error, ncclSuccess));
}
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return ncclResult_t(give(&comm->aborted, true));
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    snprintf(id->internal, sizeof(id->internal), "%x", std::random_device()());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *)
{
    *comm = connect(id.internal, rank, size);
    return ncclSuccess;
}

/* It needs every member of the parent, also those that join nothing. */
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *comm, ncclConfig_t *)
{
    std::pair own(color, key);
    std::vector<std::pair<int, int>> all(parent->size);
    meet(collective(parent, &own, sizeof(own), all.data()));
    int rank = 0, size = 0;
    for (auto &each : all) {
        size += each.first == color;
        rank += each.first == color && each.second < key;
    }
    auto name =
        parent->name + "." + std::to_string(parent->counts["making"]) + "." + std::to_string(color);
    *comm = color == NCCL_SPLIT_NOCOLOR ? nullptr : connect(name, rank, size);
    return ncclSuccess;
}

ncclResult_t ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *comm,
                            ncclConfig_t *, int)
{
    auto lower =
        std::count_if(excluded, excluded + count, [&](int rank) { return rank < parent->rank; });
    *comm = connect(parent->name + ".shrunk", parent->rank - int(lower), parent->size - count);
    return ncclSuccess;
}

/* NCCL's operations. */

ncclResult_t ncclGroupStart()
{
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd()
{
    group_depth--;
    return launch_group();
}

ncclResult_t ncclAllReduce(const void *, void *, size_t count, ncclDataType_t, ncclRedOp_t,
                           ncclComm_t comm, cudaStream_t stream)
{
    transfer part = collective(comm);
    part.count = count;
    return issue(part, stream);
}

ncclResult_t ncclReduce(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int,
                        ncclComm_t comm, cudaStream_t stream)
{
    return issue(collective(comm), stream);
}

ncclResult_t ncclReduceScatter(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t,
                               ncclComm_t comm, cudaStream_t stream)
{
    return issue(collective(comm), stream);
}

ncclResult_t ncclAlltoAll(const void *, void *, size_t, ncclDataType_t, ncclComm_t comm,
                          cudaStream_t stream)
{
    return issue(collective(comm), stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return issue(collective(comm, from, bytes(count, type), to), stream);
}

ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    transfer part = collective(comm, data, bytes(count, type));
    part.sources[root] = data;
    return issue(part, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return issue({comm, channel(comm->rank, peer), {{peer, nullptr}}, data, bytes(count, type)},
                 stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return issue({comm, channel(peer, comm->rank), {{peer, data}}, nullptr, bytes(count, type)},
                 stream);
}
}
