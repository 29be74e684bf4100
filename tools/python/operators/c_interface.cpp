// The C functions of librfprint_operators.so, which rfprint/torch/_library.py calls through ctypes.
// The library depends on the ABI of neither Python nor PyTorch, so one build serves every version.
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "rfprint/cuda.hpp"
#include "tools/python/operators/operators.hpp"

namespace rfprint::python {
namespace {

/// The CPU, or one stream of a GPU.
struct SharedBackend {
  std::unique_ptr<Backend> backend;
  /// The operations of one call share a CUDA back end's scratch memory. The CPU's has no state.
  std::mutex mutex;
};

SharedBackend& get_shared_backend(int gpu_index, uintptr_t stream) {
  static std::mutex mutex;
  // Never destroyed: captured graphs refer to a back end, and the driver may be unloaded at exit.
  static auto& backends = *new std::map<std::pair<int, uintptr_t>, SharedBackend>;
  const std::lock_guard lock(mutex);
  SharedBackend& shared = backends[{gpu_index, stream}];
  if (!shared.backend) {
    shared.backend = gpu_index < 0
                         ? make_cpu_backend()
                         : make_cuda_backend({gpu_index, std::bit_cast<CUstream_st*>(stream)});
  }
  return shared;
}

/// Returns host memory for one call. Fresh pages cost more than most operators, so each thread
/// keeps its buffer, unless that is very large. `temporary` then owns it.
void* get_host_workspace(size_t size_bytes, std::unique_ptr<char[]>& temporary) {
  constexpr size_t kMaxRetainedBytes = size_t{256} << 20;
  thread_local std::unique_ptr<char[]> retained;
  thread_local size_t capacity = 0;
  if (size_bytes > kMaxRetainedBytes) {
    temporary = std::make_unique_for_overwrite<char[]>(size_bytes);
    return temporary.get();
  }
  if (size_bytes > capacity) {
    retained = std::make_unique_for_overwrite<char[]>(size_bytes);
    capacity = size_bytes;
  }
  return retained.get();
}

/// Calls `function`. Returns null, or its exception's message, which is valid until the thread's
/// next failure.
template <class Function>
const char* catch_message(Function function) {
  try {
    function();
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string message;
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

/// It owns no device memory, so destroying it neither synchronizes nor invalidates a graph.
struct PlannedCall {
  OperatorPass pass;
  std::vector<int64_t> byte_counts;
  std::mutex* gpu_mutex;  ///< Null on the CPU.
};

extern "C" {

/// Plans a pass (plan_operator) on the CPU if `gpu_index` is negative, or else on `stream`.
/// `byte_counts` are the sizes of its tensors. Returns null or an error message.
RFPRINT_API const char* rfprint_plan_call(const char* name, bool is_backward, int gpu_index,
                                          uintptr_t stream, const double* parameters,
                                          size_t parameter_count, const int64_t* byte_counts,
                                          size_t tensor_count, PlannedCall** call,
                                          size_t* workspace_size) {
  return catch_message([&] {
    SharedBackend& shared = get_shared_backend(gpu_index, stream);
    *call = new PlannedCall{
        plan_operator(name, is_backward, *shared.backend, {parameters, parameter_count}),
        {byte_counts, byte_counts + tensor_count},
        gpu_index < 0 ? nullptr : &shared.mutex};
    *workspace_size = (*call)->pass.workspace_size;
  });
}

/// Runs a call on the CPU, or enqueues it on its stream. `addresses` are those of its tensors,
/// followed on a GPU by that of its workspace. Returns null or an error message.
RFPRINT_API const char* rfprint_run_call(const PlannedCall* call, void* const* addresses) {
  return catch_message([&] {
    const std::span tensors(addresses, call->byte_counts.size());
    const size_t workspace_size = call->pass.workspace_size;
    if (call->gpu_mutex != nullptr) {
      const std::lock_guard lock(*call->gpu_mutex);
      call->pass.run({tensors, call->byte_counts, {addresses[tensors.size()], workspace_size}});
      return;
    }
    std::unique_ptr<char[]> temporary;
    call->pass.run({tensors,
                    call->byte_counts,
                    {get_host_workspace(workspace_size, temporary), workspace_size}});
  });
}

RFPRINT_API void rfprint_destroy_call(const PlannedCall* call) { delete call; }

}  // extern "C"

}  // namespace rfprint::python
