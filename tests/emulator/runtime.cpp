#include "tests/emulator/runtime.hpp"

#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/base/environment.hpp"
#include "tests/emulator/fibers.hpp"
#include "tests/emulator/pinned_reads.hpp"

using GraphNodes = std::vector<std::function<void()>>;

struct CUctx_st {
  int gpu_index;
  bool is_created = false;
};
struct CUstream_st {
  int gpu_index;
  bool is_blocking;  ///< Whether it synchronizes implicitly with the legacy default stream.
  std::deque<std::function<void()>> queue{};
  size_t dequeued_count = 0;
  std::optional<GraphNodes> capture{};
};
/// The work that a stream held when the event was recorded.
struct CUevent_st {
  std::weak_ptr<CUstream_st> stream;
  size_t work_count = 0;
};
struct CUgraph_st {
  GraphNodes nodes;
};
struct CUgraphExec_st {
  std::shared_ptr<const GraphNodes> nodes;
};

namespace emulator {
namespace {

constexpr int kGpuCount = 2;
constexpr int kPinnedHost = -1;

struct Allocation {
  size_t bytes;
  int gpu_index;  ///< kPinnedHost for cudaMallocHost.
  bool counts_reads = false;
};

/// Guards the global state below, and is held while a stream runs.
std::recursive_mutex runtime_mutex;
std::map<const char*, Allocation> allocations;
std::map<cudaStream_t, std::shared_ptr<CUstream_st>> streams;
cudaStream_t default_streams[kGpuCount] = {};
CUctx_st primary_contexts[kGpuCount] = {{0}, {1}};
int running_gpu_index = 0;
HostTraffic host_traffic{};
bool counts_pinned_reads = false;

thread_local CUcontext current_context = nullptr;
thread_local int active_capture_count = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
thread_local std::vector<std::string> open_ranges;
thread_local std::string last_launch_ranges;

/// Returns the current device. Like the real runtime, it binds GPU 0 if the thread has no context.
int bind_current_gpu() {
  if (current_context == nullptr) cudaSetDevice(0);
  return current_context->gpu_index;
}

/// This is stricter than CUDA, which also permits these calls in a capture begun in relaxed mode.
bool is_prohibited_by_capture() {
  return active_capture_count > 0 && capture_mode != cudaStreamCaptureModeRelaxed;
}

const Allocation* find_allocation(const void* pointer, size_t bytes) {
  const auto* first = static_cast<const char*>(pointer);
  auto entry = allocations.upper_bound(first);
  if (entry == allocations.begin()) return nullptr;
  --entry;
  return first + bytes <= entry->first + entry->second.bytes ? &entry->second : nullptr;
}

cudaError_t allocate_memory(void** pointer, size_t bytes, int gpu_index) {
  if (is_prohibited_by_capture()) return cudaErrorStreamCaptureUnsupported;
  const std::lock_guard lock(runtime_mutex);
  const bool counts_reads = counts_pinned_reads && gpu_index == kPinnedHost;
  if (counts_reads) bytes = (bytes / kPageBytes + 1) * kPageBytes;
  if (posix_memalign(pointer, counts_reads ? kPageBytes : 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  std::memset(*pointer, 0xFF, bytes);  // NaN in every floating-point format.
  allocations[static_cast<char*>(*pointer)] = {bytes, gpu_index, counts_reads};
  return cudaSuccess;
}

/// Unlike CUDA it does not synchronize, so queued work that still uses the memory fails.
cudaError_t free_memory(void* pointer, bool is_pinned) {
  if (pointer == nullptr) return cudaSuccess;
  bind_current_gpu();
  const std::lock_guard lock(runtime_mutex);
  const auto entry = allocations.find(static_cast<char*>(pointer));
  if (entry == allocations.end() || (entry->second.gpu_index == kPinnedHost) != is_pinned)
    abort_with_message("the freed pointer is not from the matching allocation function");
  allocations.erase(entry);
  std::free(pointer);
  return cudaSuccess;
}

cudaStream_t create_stream(bool is_blocking) {
  const auto stream = std::make_shared<CUstream_st>(CUstream_st{bind_current_gpu(), is_blocking});
  const std::lock_guard lock(runtime_mutex);
  streams[stream.get()] = stream;
  return stream.get();
}

/// Returns the stream for a handle. The per-thread default stream is modelled as the legacy one.
CUstream_st& resolve_stream(cudaStream_t handle) {
  const int gpu_index = bind_current_gpu();
  const std::lock_guard lock(runtime_mutex);
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    if (default_streams[gpu_index] == nullptr) default_streams[gpu_index] = create_stream(true);
    return *default_streams[gpu_index];
  }
  if (!streams.contains(handle)) abort_with_message("the stream handle is invalid or destroyed");
  return *handle;
}

CUevent_st record_event(CUstream_st& stream) {
  return {streams.at(&stream), stream.dequeued_count + stream.queue.size()};
}

void run_until(const CUevent_st& event) {
  const auto stream = event.stream.lock();
  while (stream != nullptr && stream->dequeued_count < event.work_count) {
    const std::function<void()> work = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->dequeued_count;
    running_gpu_index = stream->gpu_index;
    work();
  }
}

/// Orders a GPU's legacy default stream and its blocking streams after each other's queued work.
void add_implicit_dependencies(CUstream_st& stream) {
  if (!stream.is_blocking) return;
  cudaStream_t default_stream = default_streams[stream.gpu_index];
  for (const auto& [other, owner] : streams) {
    if (other == &stream || other->gpu_index != stream.gpu_index || other->queue.empty()) continue;
    if (other->is_blocking && (other == default_stream || &stream == default_stream))
      stream.queue.emplace_back([event = record_event(*other)] { run_until(event); });
  }
}

void append_work(CUstream_st& stream, std::function<void()> work) {
  const std::lock_guard lock(runtime_mutex);
  if (stream.capture) return stream.capture->push_back(std::move(work));
  add_implicit_dependencies(stream);
  stream.queue.push_back(std::move(work));
}

void run_kernel(const std::function<void()>& kernel) {
  if (!counts_pinned_reads) return kernel();
  std::vector<std::span<char>> ranges;
  for (const auto& [pointer, allocation] : allocations) {
    if (allocation.counts_reads) ranges.emplace_back(const_cast<char*>(pointer), allocation.bytes);
  }
  host_traffic.pinned_read_bytes += count_pinned_reads(ranges, kernel);
}

void count_copy(const void* destination, const void* source, size_t bytes) {
  const std::lock_guard lock(runtime_mutex);
  const bool is_upload = is_device_memory(destination, bytes);
  if (is_upload == is_device_memory(source, bytes)) return;
  (is_upload ? host_traffic.uploaded_bytes : host_traffic.downloaded_bytes) +=
      static_cast<long>(bytes);
  if (find_allocation(destination, bytes) == nullptr) ++host_traffic.synchronization_count;
}

void report_counters() {
  const Counters totals = std::exchange(counters, {});
  if (totals.launch_count == 0 || std::getenv("RFPRINT_EMULATOR_COUNTS") == nullptr) return;
  std::fprintf(
      stderr,
      "%ld launches, %ld dependent, %ld bytes read, %ld mma, %ld matrices loaded, "
      "%ld bank conflicts; in all, %ld synchronizations, %ld bytes uploaded, %ld downloaded\n",
      totals.launch_count, totals.dependent_launch_count, totals.read_bytes, totals.mma_count,
      totals.matrix_load_count, totals.bank_conflict_count, host_traffic.synchronization_count,
      host_traffic.uploaded_bytes, host_traffic.downloaded_bytes);
}

bool is_valid_copy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return true;
  const bool is_device_to_device = kind == cudaMemcpyDeviceToDevice;
  return is_device_memory(destination, bytes) ==
             (is_device_to_device || kind == cudaMemcpyHostToDevice) &&
         is_device_memory(source, bytes) == (is_device_to_device || kind == cudaMemcpyDeviceToHost);
}

}  // namespace

bool is_device_memory(const void* pointer, size_t bytes) {
  const std::lock_guard lock(runtime_mutex);
  const Allocation* allocation = find_allocation(pointer, bytes);
  return allocation != nullptr && allocation->gpu_index != kPinnedHost;
}

// The kernel's host thread holds the mutex. Locking it again would hide races from ThreadSanitizer.
void require_device_memory(const void* pointer, size_t bytes) {
  require_previous_grid_complete();
  counters.read_bytes += static_cast<long>(bytes);
  const Allocation* allocation = find_allocation(pointer, bytes);
  if (allocation == nullptr ||
      (allocation->gpu_index != kPinnedHost && allocation->gpu_index != running_gpu_index))
    abort_with_message("a kernel read memory that its GPU cannot access");
}

bool has_context(int gpu_index) {
  const std::lock_guard lock(runtime_mutex);
  return primary_contexts[gpu_index].is_created;
}

HostTraffic get_host_traffic() {
  const std::lock_guard lock(runtime_mutex);
  return host_traffic;
}

bool enable_pinned_read_counting() {
  const std::lock_guard lock(runtime_mutex);
  return counts_pinned_reads = kCanCountPinnedReads;
}

std::string get_last_launch_ranges() { return last_launch_ranges; }

void enqueue(cudaStream_t stream, std::function<void()> work) {
  CUstream_st& resolved = resolve_stream(stream);
  if (resolved.gpu_index != bind_current_gpu())
    abort_with_message("the stream is not on the current device");
  const std::lock_guard lock(runtime_mutex);
  ++host_traffic.launch_count;
  append_work(resolved, [work = std::move(work)] { run_kernel(work); });
}

cudaError_t launch_kernel(cudaStream_t stream, const KernelLaunch& launch,
                          std::function<void()> kernel) {
  const dim3 grid = launch.grid;
  const unsigned thread_count = launch.block.x * launch.block.y * launch.block.z;
  const bool is_within_limits = thread_count >= 1 && thread_count <= 1024 && launch.block.z <= 64 &&
                                std::min({grid.x, grid.y, grid.z}) >= 1 && grid.x <= 0x7FFFFFFFU &&
                                std::max(grid.y, grid.z) <= 65535 &&
                                launch.shared_bytes <= size_t{48} << 10;
  if (!is_within_limits) return cudaErrorInvalidConfiguration;
  if (resolve_stream(stream).gpu_index != bind_current_gpu()) return cudaErrorInvalidResourceHandle;
  last_launch_ranges.clear();
  for (const std::string& name : open_ranges)
    last_launch_ranges.append(last_launch_ranges.empty() ? "" : "/").append(name);
  enqueue(stream, [launch, kernel = std::move(kernel)] {
    ++counters.launch_count;
    counters.dependent_launch_count += launch.is_dependent ? 1 : 0;
    run_grid(launch.grid, launch.block, launch.shared_bytes, kernel, launch.is_dependent);
  });
  return cudaSuccess;
}

}  // namespace emulator

using emulator::runtime_mutex;

int nvtxRangePushA(const char* message) {
  emulator::open_ranges.emplace_back(message);
  return static_cast<int>(emulator::open_ranges.size()) - 1;
}

int nvtxRangePop() {
  if (emulator::open_ranges.empty()) emulator::abort_with_message("no NVTX range is open");
  emulator::open_ranges.pop_back();
  return static_cast<int>(emulator::open_ranges.size());
}

// Tests and examples link to the CUDA API below. The parameter names are those of CUDA's headers.
#pragma GCC visibility push(default)
extern "C" {

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = emulator::current_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  emulator::current_context = ctx;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  const CUstream_st& stream = emulator::resolve_stream(hStream);
  if (stream.capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  *pctx = &emulator::primary_contexts[stream.gpu_index];
  return CUDA_SUCCESS;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorStreamCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorNoKernelImageForDevice:
      return "no kernel image is available for execution on the device";
    case cudaErrorNotReady:
      return "device not ready";
    case cudaErrorNotSupported:
      return "operation not supported";
    default:
      return "invalid argument";
  }
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = rfprint::get_environment_int("RFPRINT_EMULATOR_DRIVER_VERSION", CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  *attr = {};
  attr->ptxVersion = rfprint::get_environment_int("RFPRINT_EMULATOR_PTX_VERSION", 90);
  return attr->ptxVersion == 0 ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  if (driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = emulator::kGpuCount;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {};
  std::ranges::copy(std::string_view("emulator"), prop->name);
  const int capability = rfprint::get_environment_int("RFPRINT_EMULATOR_CAPABILITY", 90);
  prop->major = capability / 10;
  prop->minor = capability % 10;
  prop->multiProcessorCount = 2;  // So that small test cases reach the large-batch tilings.
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current_context != nullptr ? emulator::current_context->gpu_index : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= emulator::kGpuCount) return cudaErrorInvalidDevice;
  const std::lock_guard lock(runtime_mutex);
  emulator::current_context = &emulator::primary_contexts[device];
  emulator::current_context->is_created = true;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const int gpu_index = emulator::bind_current_gpu();
  const std::lock_guard lock(runtime_mutex);
  *free = *total = size_t{4} << 30;
  for (const auto& [pointer, allocation] : emulator::allocations) {
    if (allocation.gpu_index == gpu_index) *free -= std::min(*free, allocation.bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  emulator::bind_current_gpu();
  const std::lock_guard lock(runtime_mutex);
  *attributes = {};
  const emulator::Allocation* allocation = emulator::find_allocation(ptr, 1);
  if (allocation == nullptr) return cudaSuccess;
  const bool is_pinned = allocation->gpu_index == emulator::kPinnedHost;
  attributes->type = is_pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->device = is_pinned ? 0 : allocation->gpu_index;
  attributes->devicePointer = const_cast<void*>(ptr);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return emulator::allocate_memory(devPtr, size, emulator::bind_current_gpu());
}
cudaError_t cudaFree(void* devPtr) { return emulator::free_memory(devPtr, false); }

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  emulator::bind_current_gpu();
  return emulator::allocate_memory(ptr, size, emulator::kPinnedHost);
}
cudaError_t cudaFreeHost(void* ptr) { return emulator::free_memory(ptr, true); }

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (count == 0) return cudaSuccess;
  if (!emulator::is_valid_copy(dst, src, count, kind)) return cudaErrorInvalidValue;
  emulator::count_copy(dst, src, count);
  emulator::append_work(emulator::resolve_stream(stream), [=] { std::memcpy(dst, src, count); });
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(dst, src, count, kind, nullptr);
  return status == cudaSuccess ? cudaStreamSynchronize(nullptr) : status;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  if (count == 0) return cudaSuccess;
  if (!emulator::is_device_memory(devPtr, count)) return cudaErrorInvalidValue;
  emulator::append_work(emulator::resolve_stream(stream),
                        [=] { std::memset(devPtr, value, count); });
  return cudaSuccess;
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cudaMemsetAsync(devPtr, value, count, nullptr);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  *pStream = emulator::create_stream((flags & cudaStreamNonBlocking) == 0);
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const std::lock_guard lock(runtime_mutex);
  const CUstream_st& resolved = emulator::resolve_stream(stream);
  if (resolved.capture) return cudaErrorStreamCaptureUnsupported;
  return resolved.queue.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(runtime_mutex);
  CUstream_st& resolved = emulator::resolve_stream(stream);
  if (resolved.capture || emulator::is_prohibited_by_capture())
    return cudaErrorStreamCaptureUnsupported;
  emulator::run_until(emulator::record_event(resolved));
  ++emulator::host_traffic.synchronization_count;
  emulator::report_counters();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  if (emulator::active_capture_count > 0) return cudaErrorStreamCaptureUnsupported;
  const int gpu_index = emulator::bind_current_gpu();
  const std::lock_guard lock(runtime_mutex);
  for (const auto& [stream, owner] : emulator::streams) {
    if (stream->gpu_index == gpu_index) cudaStreamSynchronize(stream);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(runtime_mutex);
  emulator::run_until(emulator::record_event(emulator::resolve_stream(stream)));
  emulator::streams.erase(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

// Events in a capture, which would fork and join the graph, are not modelled.
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(runtime_mutex);
  CUstream_st& resolved = emulator::resolve_stream(stream);
  if (resolved.capture) return cudaErrorNotSupported;
  *event = emulator::record_event(resolved);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  CUstream_st& resolved = emulator::resolve_stream(stream);
  if (resolved.capture) return cudaErrorNotSupported;
  emulator::append_work(resolved, [recorded = *event] { emulator::run_until(recorded); });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(runtime_mutex);
  emulator::run_until(*event);
  ++emulator::host_traffic.synchronization_count;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, emulator::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  *pCaptureStatus = emulator::resolve_stream(stream).capture ? cudaStreamCaptureStatusActive
                                                             : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  CUstream_st& resolved = emulator::resolve_stream(stream);
  if (&resolved != stream || resolved.capture) return cudaErrorStreamCaptureUnsupported;
  resolved.capture.emplace();
  ++emulator::active_capture_count;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  std::optional<GraphNodes> nodes = std::exchange(emulator::resolve_stream(stream).capture, {});
  if (!nodes) return cudaErrorInvalidValue;
  --emulator::active_capture_count;
  *pGraph = new CUgraph_st{std::move(*nodes)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *pGraphExec = new CUgraphExec_st{std::make_shared<const GraphNodes>(graph->nodes)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  if (emulator::resolve_stream(stream).gpu_index != emulator::bind_current_gpu())
    emulator::abort_with_message("the stream is not on the current device");
  emulator::append_work(emulator::resolve_stream(stream), [nodes = graphExec->nodes] {
    for (const auto& work : *nodes) work();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}

}  // extern "C"
#pragma GCC visibility pop
