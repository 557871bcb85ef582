/*
 * Compiled with a release's own headers, this checks the layouts and the return types that rankfs
 * relies on, and refers to each function by the symbol that the release gives it. Gloo's own
 * headers are not shipped, but each release's library has that backend.
 */
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#include <torch/csrc/distributed/c10d/reducer.hpp>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

using namespace c10d;
using Nccl = ProcessGroupNCCL;
using WorkPointer = c10::intrusive_ptr<Work>;

template <typename Options> constexpr bool has_root_at(size_t offset)
{
    return offsetof(Options, rootRank) == offset &&
           std::is_same_v<decltype(Options::rootRank), int64_t>;
}

static_assert(has_root_at<BroadcastOptions>(0) && has_root_at<GatherOptions>(0));
static_assert(has_root_at<ScatterOptions>(0) && has_root_at<ReduceOptions>(REDUCE_OP_SIZE));
static_assert(sizeof(at::Tensor) == sizeof(void *) && sizeof(WorkPointer) == sizeof(void *));
static_assert(sizeof(std::vector<at::Tensor>) == 3 * sizeof(void *));
static_assert(sizeof(std::exception_ptr) == sizeof(void *) && sizeof(OpType) == 1);
static_assert(!std::is_trivially_destructible_v<WorkPointer>);
static_assert(cudaMemcpyDeviceToDevice == COPY_WITHIN_DEVICE);

/* A symbol does not spell what its function returns. */
template <typename Result, typename Class, typename... Parameters>
Result result_of(Result (Class::*)(Parameters...));
template <typename Result, typename Class> Result result_of(Result (Class::*)() const);
#define RETURNS(method, type) static_assert(std::is_same_v<decltype(result_of(&method)), type>)

RETURNS(Backend::allreduce, WorkPointer);
RETURNS(Backend::endCoalescing, WorkPointer);
RETURNS(Backend::startCoalescing, void);
RETURNS(Backend::monitoredBarrier, void);
RETURNS(Work::wait, bool);
RETURNS(Work::isCompleted, bool);
RETURNS(Work::isSuccess, bool);
RETURNS(Work::sourceRank, int);
RETURNS(Work::getDuration, float);
RETURNS(Work::finish, void);
RETURNS(Nccl::workEnqueue, void);
RETURNS(Nccl::WorkNCCL::setException, void);
RETURNS(Reducer::all_reduce_bucket, void);
RETURNS(Reducer::finalize_backward, void);

/* Nor does a C function's spell anything. */
int32_t (*get_count)(AtenTensorHandle, int64_t *) = aoti_torch_get_numel;
int32_t (*get_dtype)(AtenTensorHandle, int32_t *) = aoti_torch_get_dtype;
size_t (*get_element_size)(int32_t) = aoti_torch_dtype_element_size;
int32_t (*get_dense_layout)() = aoti_torch_layout_strided;
cudaError_t (*device_synchronize)() = cudaDeviceSynchronize;
cudaError_t (*stream_synchronize)(cudaStream_t) = cudaStreamSynchronize;
cudaError_t (*event_synchronize)(cudaEvent_t) = cudaEventSynchronize;
cudaError_t (*copy)(void *, const void *, size_t, cudaMemcpyKind) = cudaMemcpy;
cudaError_t (*copy_async)(void *, const void *, size_t, cudaMemcpyKind,
                          cudaStream_t) = cudaMemcpyAsync;
cudaError_t (*graph_launch)(cudaGraphExec_t, cudaStream_t) = cudaGraphLaunch;

/* The table of a derived class's virtual functions refers to all that it inherits. */
template <typename Base> struct Derived : Base {
    using Base::Base;
};

template struct Derived<Nccl>;
template struct Derived<Nccl::WorkNCCL>;

Backend *backend = new Derived<Backend>(0, 1);
Work *work = new Derived<Work>(0, OpType::UNKNOWN);
auto plain_functions = std::tuple(&Work::finish, &Nccl::workEnqueue, &Nccl::WorkNCCL::setException,
                                  &Reducer::all_reduce_bucket, &Reducer::finalize_backward);
