// The CUDA plug-in's entry point: a back end on one GPU, with a compute stream and a copy stream.
#include <nvtx3/nvToolsExt.h>

#include <optional>
#include <utility>

#include "kernels/base/launcher.hpp"
#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/fft.hpp"
#include "kernels/cuda/gpu_guard.hpp"
#include "kernels/cuda/gpu_support.hpp"
#include "kernels/cuda/nccl_communicator.hpp"
#include "kernels/cuda/ops.hpp"
#include "rfprint/cuda.hpp"

namespace rfprint::cuda {
namespace {

/// Sets a variable until the end of the scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value)
      : variable_(&variable), saved_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { *variable_ = saved_; }

 private:
  T* variable_;
  T saved_;
};

class NvtxRange {
 public:
  explicit NvtxRange(const char* name) { nvtxRangePushA(name); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxRangePop(); }
};

/// Lets the calling thread allocate while a stream is capturing, until the end of the scope.
class RelaxedCaptureGuard {
 public:
  RelaxedCaptureGuard() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  RelaxedCaptureGuard& operator=(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

int get_current_gpu_index() {
  // Without a context, cudaGetDevice() returns the last GPU that a GpuGuard selected.
  int gpu_index = 0;
  if (get_current_context() != nullptr)
    check_cuda(cudaGetDevice(&gpu_index), "querying the current device");
  return gpu_index;
}

/// Returns the GPU of a stream, or nothing for a default stream, which every GPU has, and for a
/// capturing stream, which cannot be queried. It changes the current context.
std::optional<int> find_stream_gpu_index(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
    return std::nullopt;
  cudaStreamCaptureStatus capture_status{};
  check_cuda(cudaStreamIsCapturing(stream, &capture_status), "querying the stream");
  if (capture_status != cudaStreamCaptureStatusNone) return std::nullopt;
  // cudaStreamGetDevice() needs CUDA 12.8.
  CUcontext context = nullptr;
  if (RF_CUDA_DRIVER(cuStreamGetCtx)(stream, &context) != CUDA_SUCCESS ||
      RF_CUDA_DRIVER(cuCtxSetCurrent)(context) != CUDA_SUCCESS)
    throw Error("stream is not a valid cudaStream_t");
  return get_current_gpu_index();
}

int resolve_gpu_index(const CudaBackendOptions& options) {
  const int gpu_count = count_gpus();
  const std::optional<LauncherInfo> launcher = options.stream ? std::nullopt : get_launcher_info();
  const int local_rank = launcher ? launcher->local_rank : -1;
  const int gpu_index = options.gpu_index.value_or(local_rank >= 0 ? local_rank % gpu_count
                                                                   : get_current_gpu_index());
  if (gpu_index < 0 || gpu_index >= gpu_count) {
    throw Error("gpu_index is " + std::to_string(gpu_index) + "; expected 0 to " +
                std::to_string(gpu_count - 1));
  }
  if (!options.stream) return gpu_index;

  const GpuGuard guard(gpu_index);
  const int stream_gpu_index = find_stream_gpu_index(*options.stream).value_or(gpu_index);
  if (options.gpu_index && stream_gpu_index != gpu_index) {
    throw Error("stream belongs to GPU " + std::to_string(stream_gpu_index) +
                ", but gpu_index is " + std::to_string(gpu_index));
  }
  return stream_gpu_index;
}

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, &cudaStreamDestroy};
}

void* allocate_memory(size_t bytes, MemoryKind memory_kind) {
  void* pointer = nullptr;
  const bool is_device = memory_kind == MemoryKind::kDevice;
  const std::string action = "allocating " + std::to_string(bytes >> 20) + " MiB of " +
                             (is_device ? "device" : "pinned host") + " memory";
  check_cuda(is_device ? cudaMalloc(&pointer, bytes) : cudaMallocHost(&pointer, bytes),
             action.c_str());
  return pointer;
}

/// The CUDA objects that a back end owns. They are created and destroyed with its GPU current.
struct GpuResources {
  GpuResources(int multiprocessor_count, bool needs_compute_stream)
      : compute_stream(needs_compute_stream ? make_stream() : Stream(nullptr, &cudaStreamDestroy)),
        workspace(allocate_memory(extent(LaunchContext::kWorkspaceFloatsPerMultiprocessor,
                                         multiprocessor_count, sizeof(float)),
                                  MemoryKind::kDevice),
                  &cudaFree) {}

  Stream compute_stream;  ///< Null if the caller supplies the stream.
  Stream copy_stream = make_stream();
  std::unique_ptr<void, decltype(&cudaFree)> workspace;
  Blas blas;
  FftPlans fft_plans;
  std::optional<NcclCommunicator> communicator;
};

/// Every method that calls CUDA selects the GPU first: the current device is per thread, and a back
/// end may move between threads.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaBackendOptions& options) : gpu_index_(resolve_gpu_index(options)) {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    const RelaxedCaptureGuard capture_guard;
    check_cuda(cudaGetDeviceProperties(&properties_, gpu_index_), "querying the GPU's properties");
    const KernelSupport support = check_kernel_support(properties_);
    resources_ = std::make_unique<GpuResources>(properties_.multiProcessorCount, !options.stream);
    context_ = {.stream = options.stream.value_or(resources_->compute_stream.get()),
                .multiprocessor_count = properties_.multiProcessorCount,
                .use_dependent_launch = support.has_dependent_launch,
                .blas = &resources_->blas,
                .workspace = static_cast<float*>(resources_->workspace.get()),
                .fft_plans = &resources_->fft_plans};
  }

  ~CudaBackend() override {
    const GpuGuard guard(gpu_index_);
    synchronize_streams();
    resources_.reset();
  }

  std::string description() const override {
    return std::string("cuda (") + properties_.name + ", sm_" + std::to_string(properties_.major) +
           std::to_string(properties_.minor) + ")";
  }

  BackendTraits get_traits() const override {
    return {.name = "cuda",
            .has_unified_memory = false,
            .multiprocessor_count = properties_.multiProcessorCount,
            .min_team_count = 512,
            .needs_knn_scratch = true,
            .needs_conv1d_scratch = true,
            .inference_batch_size = 4096,
            .fingerprint_batch_size = 4096,
            .stream_chunk_size = 1 << 20,
            .max_loader_thread_count = 8,
            .blocking_ring_bytes = std::nullopt};
  }

  std::unique_ptr<Backend> make_sibling() const override {
    return std::make_unique<CudaBackend>(CudaBackendOptions{.gpu_index = gpu_index_});
  }

  size_t get_free_bytes() const override {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    call_on_gpu("querying free memory", cudaMemGetInfo, &free_bytes, &total_bytes);
    return free_bytes;
  }

  bool can_access(const void* pointer) const override {
    const GpuGuard guard(gpu_index_);
    cudaPointerAttributes attributes{};
    if (cudaPointerGetAttributes(&attributes, pointer) != cudaSuccess) return false;
    if (attributes.type == cudaMemoryTypeDevice) return attributes.device == gpu_index_;
    return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == pointer;
  }

  void* allocate(size_t bytes, MemoryKind memory_kind) override {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    return allocate_memory(bytes, memory_kind);
  }

  void deallocate(void* pointer, MemoryKind memory_kind) noexcept override {
    const GpuGuard guard(gpu_index_);
    synchronize_streams();
    (memory_kind == MemoryKind::kDevice ? cudaFree : cudaFreeHost)(pointer);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    call_on_gpu("copying to the device", cudaMemcpyAsync, device, host, bytes,
                cudaMemcpyHostToDevice, context_.stream);
  }

  void download(void* host, const void* device, size_t bytes) override {
    call_on_gpu("copying to the host", cudaMemcpyAsync, host, device, bytes, cudaMemcpyDeviceToHost,
                context_.stream);
  }

  void prefetch(void* device, const void* host, size_t bytes) override {
    call_on_gpu("copying to the device", cudaMemcpyAsync, device, host, bytes,
                cudaMemcpyHostToDevice, resources_->copy_stream.get());
  }

  void wait_for_prefetch() override {
    call_on_gpu("synchronizing the copy stream", cudaStreamSynchronize,
                resources_->copy_stream.get());
  }

  void fill_zero(void* device, size_t bytes) override {
    call_on_gpu("zeroing device memory", cudaMemsetAsync, device, 0, bytes, context_.stream);
  }

  ConvPlan plan_block(const ConvBlockShape& shape, int batch_size) override {
    return std::visit(
        [&](const auto& typed_shape) { return cuda::plan(context_, typed_shape, batch_size); },
        shape);
  }

  void run(const Op& op) override {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    const NvtxRange range(op.get_name());
    dispatch(context_, op);
  }

  void push_range(const char* name) override { nvtxRangePushA(name); }
  void pop_range() override { nvtxRangePop(); }

  void wait() override {
    call_on_gpu("synchronizing the stream", cudaStreamSynchronize, context_.stream);
  }

  std::function<void()> capture_graph(std::function<void()> work) override {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    cudaGraph_t graph = record_graph(work);
    cudaGraphExec_t executable = nullptr;
    const cudaError_t status = cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphDestroy(graph);
    check_cuda(status, "instantiating a graph");
    const auto destroy_executable = [gpu_index = gpu_index_](cudaGraphExec_t handle) {
      const GpuGuard deleter_guard(gpu_index);
      cudaGraphExecDestroy(handle);
    };
    return [this, handle = std::shared_ptr<CUgraphExec_st>(executable, destroy_executable)] {
      const NvtxRange range("CapturedGraph");
      call_on_gpu("launching a graph", cudaGraphLaunch, handle.get(), context_.stream);
    };
  }

  void join(const Ranks& ranks) override {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    resources_->communicator.emplace(ranks);
    Backend::join(ranks);
  }

  void all_reduce_sum(float* device, size_t count) override {
    if (!resources_->communicator) return;
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    resources_->communicator->all_reduce_sum(device, count, context_.stream);
  }

 private:
  /// Calls a CUDA runtime function with this back end's GPU current. Throws Error if it fails.
  template <class... Parameters, class... Arguments>
  void call_on_gpu(const char* action, cudaError_t (*function)(Parameters...),
                   Arguments... arguments) const {
    const GpuGuard guard(gpu_index_);
    guard.check_status();
    check_cuda(function(arguments...), action);
  }

  /// Ignores errors, for use in destructors. The GPU must be current.
  void synchronize_streams() const noexcept {
    cudaStreamSynchronize(resources_->copy_stream.get());
    cudaStreamSynchronize(context_.stream);
  }

  /// Captures on a temporary stream, because the compute stream may be the legacy default stream,
  /// which cannot capture.
  cudaGraph_t record_graph(const std::function<void()>& work) {
    const Stream stream = make_stream();
    const ScopedValue<cudaStream_t> stream_override(context_.stream, stream.get());
    // Relaxed mode, because kernels and libraries are loaded at their first use.
    check_cuda(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed),
               "beginning a graph capture");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check_cuda(cudaStreamEndCapture(stream.get(), &graph), "ending a graph capture");
    return graph;
  }

  int gpu_index_;
  cudaDeviceProp properties_{};
  std::unique_ptr<GpuResources> resources_;
  LaunchContext context_{};
};

}  // namespace
}  // namespace rfprint::cuda

/// `options` may be null, for the defaults.
extern "C" RFPRINT_API rfprint::Backend* rfprint_make_cuda_backend(
    const rfprint::CudaBackendOptions* options) {
  return new rfprint::cuda::CudaBackend(options != nullptr ? *options
                                                           : rfprint::CudaBackendOptions{});
}
