/*
 * A c10d::ProcessGroupNCCL for hosts with no GPU. It has the real one's symbols, and calls them in
 * the real one's order, but moves no data.
 *
 * A thread plays the GPU: it runs kernels one after another, and a kernel ends when the ranks that
 * it needs have started theirs. A watchdog polls a copy of each Work. A Work is not handed to the
 * watchdog while operations are being coalesced or captured into a graph.
 */
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <deque>
#include <list>
#include <thread>

using namespace std::chrono_literals;
using tensors = std::vector<at::Tensor>;

namespace at::cuda
{
struct CUDAEvent {
    std::chrono::steady_clock::time_point time;
};
} // namespace at::cuda

namespace
{

struct meeting {
    std::string key;
    int ranks;
};

struct kernel {
    c10::intrusive_ptr<c10d::Store> store;
    std::vector<meeting> meetings;
    std::atomic<bool> ended{false};
    at::cuda::CUDAEvent start, end;
};

std::mutex gpu_mutex;
auto &gpu_queue = *new std::deque<std::shared_ptr<kernel>>;
std::atomic<bool> capturing;
std::atomic<int> foreign_queries; /* of events, that PyTorch itself would not have made */
thread_local bool may_query;

std::shared_ptr<kernel> first_kernel()
{
    std::lock_guard lock(gpu_mutex);
    return gpu_queue.empty() ? nullptr : gpu_queue.front();
}

void run_gpu()
try {
    for (;; std::this_thread::sleep_for(5ms)) {
        while (auto running = first_kernel()) {
            running->start.time = std::chrono::steady_clock::now();
            for (auto &each : running->meetings)
                running->store->add(each.key, 1);
            for (auto &each : running->meetings)
                while (running->store->add(each.key, 0) < each.ranks)
                    std::this_thread::sleep_for(5ms);
            running->end.time = std::chrono::steady_clock::now();
            running->ended = true;
            std::lock_guard lock(gpu_mutex);
            gpu_queue.pop_front();
        }
    }
} catch (const c10::DistError &) {
    /* The store went with rank 0. A kernel whose peer has died never ends. */
}

void synchronize_gpu()
{
    while (first_kernel())
        std::this_thread::sleep_for(10ms);
}

} // namespace

namespace c10d
{

template <typename Event> float getDurationFromEvent(Event &start, Event &end);

template <> float getDurationFromEvent(at::cuda::CUDAEvent &start, at::cuda::CUDAEvent &end)
{
    return std::chrono::duration<float, std::milli>(end.time - start.time).count();
}

class ProcessGroupNCCL : public Backend
{
  public:
    class WorkNCCL : public Work
    {
      public:
        WorkNCCL(int rank, OpType type) : Work(rank, type)
        {
        }
        WorkNCCL(const WorkNCCL &other);
        bool isCompleted() override;
        bool wait(std::chrono::milliseconds timeout) override;
        void setException(std::exception_ptr error);

        std::shared_ptr<kernel> kernel_ = std::make_shared<kernel>();
        std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    };

    ProcessGroupNCCL(int rank, int size, std::chrono::milliseconds timeout);
    c10::intrusive_ptr<Work> allreduce(tensors &data, const AllreduceOptions &options) override;
    c10::intrusive_ptr<Work> broadcast(tensors &data, const BroadcastOptions &options) override;
    c10::intrusive_ptr<Work> barrier(const BarrierOptions &options) override;
    c10::intrusive_ptr<Work> send(tensors &data, int peer, int tag) override;
    c10::intrusive_ptr<Work> recv(tensors &data, int peer, int tag) override;
    void startCoalescing() override;
    c10::intrusive_ptr<Work> endCoalescing() override;
    void workEnqueue(const c10::intrusive_ptr<WorkNCCL> &work);

    bool supportsCoalescing() const override
    {
        return true;
    }

    void shutdown() override
    {
        while (watch())
            std::this_thread::sleep_for(10ms);
    }

    c10::intrusive_ptr<Store> store_;

  private:
    c10::intrusive_ptr<Work> launch(OpType type, const std::string &channel, int ranks, bool async);
    size_t watch();

    std::chrono::milliseconds timeout_;
    std::map<std::string, int> counts_;
    bool coalescing_ = false;
    std::vector<meeting> meetings_;
    std::mutex mutex_;
    std::list<WorkNCCL> watched_;
};

ProcessGroupNCCL::WorkNCCL::WorkNCCL(const WorkNCCL &other)
    : Work(other.rank_, other.opType_), kernel_(other.kernel_), start_(other.start_)
{
}

bool ProcessGroupNCCL::WorkNCCL::isCompleted()
{
    foreign_queries += !may_query;
    return exception() || kernel_->ended;
}

/* Only a barrier holds up the thread. For the rest, the real one makes a stream wait. */
bool ProcessGroupNCCL::WorkNCCL::wait(std::chrono::milliseconds)
{
    if (opType_ == OpType::BARRIER)
        synchronize_gpu();
    return true;
}

void ProcessGroupNCCL::WorkNCCL::setException(std::exception_ptr error)
{
    std::lock_guard lock(mutex_);
    exception_ = error;
}

ProcessGroupNCCL::ProcessGroupNCCL(int rank, int size, std::chrono::milliseconds timeout)
    : Backend(rank, size), timeout_(timeout)
{
    std::thread([this] {
        for (;; std::this_thread::sleep_for(100ms))
            watch();
    }).detach();
}

/* One round of the watchdog, which ends the process after a timeout. Gives how many are left. */
size_t ProcessGroupNCCL::watch()
{
    std::lock_guard lock(mutex_);
    may_query = true;
    for (auto each = watched_.begin(); each != watched_.end();) {
        if (std::chrono::steady_clock::now() - each->start_ > timeout_) {
            auto error = std::make_exception_ptr(std::runtime_error("collective timeout"));
            each->setException(error);
            std::rethrow_exception(error);
        }
        bool completed = each->isCompleted();
        if (completed && getenv("TORCH_NCCL_ENABLE_TIMING"))
            getDurationFromEvent(each->kernel_->start, each->kernel_->end);
        each = completed ? watched_.erase(each) : std::next(each);
    }
    may_query = false;
    return watched_.size();
}

void ProcessGroupNCCL::workEnqueue(const c10::intrusive_ptr<WorkNCCL> &work)
{
    std::lock_guard lock(mutex_);
    watched_.emplace_back(*work);
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::launch(OpType type, const std::string &channel,
                                                  int ranks, bool async)
{
    auto work = c10::make_intrusive<WorkNCCL>(rank_, type);
    if (ranks && !capturing)
        meetings_.push_back({channel + "#" + std::to_string(counts_[channel]++), ranks});
    if (!coalescing_ && !capturing) {
        work->kernel_->store = store_;
        work->kernel_->meetings.swap(meetings_);
        std::unique_lock lock(gpu_mutex);
        gpu_queue.push_back(work->kernel_);
        lock.unlock();
        workEnqueue(work);
    }
    return async ? work : nullptr;
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::allreduce(tensors &, const AllreduceOptions &options)
{
    return launch(OpType::ALLREDUCE, "all", size_, options.asyncOp);
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::broadcast(tensors &, const BroadcastOptions &options)
{
    return launch(OpType::BROADCAST, "all", size_, options.asyncOp);
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::barrier(const BarrierOptions &)
{
    return launch(OpType::BARRIER, "all", size_, true);
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::send(tensors &, int peer, int)
{
    return launch(OpType::SEND, c10::str(rank_, ">", peer), 2, !coalescing_);
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::recv(tensors &, int peer, int)
{
    return launch(OpType::RECV, c10::str(peer, ">", rank_), 2, !coalescing_);
}

void ProcessGroupNCCL::startCoalescing()
{
    coalescing_ = true;
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::endCoalescing()
{
    coalescing_ = false;
    return launch(OpType::COALESCED, "", 0, true);
}

} // namespace c10d

/* For ctypes, which spares the test a build against pybind11. */
extern "C" {

void *stand_in_create(int rank, int size, int milliseconds)
{
    static std::once_flag once;
    std::call_once(once, [] { std::thread(run_gpu).detach(); });
    auto timeout = std::chrono::milliseconds(milliseconds);
    return c10::make_intrusive<c10d::ProcessGroupNCCL>(rank, size, timeout).release();
}

/* Makes it the backend for the tensors of the group with this name. */
void stand_in_install(c10d::ProcessGroupNCCL *backend, const char *name)
{
    auto group = c10d::resolve_process_group(name);
    backend->store_ = group->getStore();
    group->setBackend(c10::DeviceType::CPU, c10d::ProcessGroup::BackendType::NCCL,
                      c10::intrusive_ptr<c10d::Backend>::reclaim_copy(backend));
}

void stand_in_capture(bool on)
{
    capturing = on;
}

void stand_in_synchronize()
{
    synchronize_gpu();
}

int stand_in_foreign_queries()
{
    return foreign_queries;
}
}
