// The emulated CUDA runtime, with two GPUs. A stream runs its work only when something waits for
// it, so a missing synchronization reads stale data every time instead of occasionally.
//
// These environment variables emulate other installations:
//   RFPRINT_EMULATOR_CAPABILITY      Compute capability times 10; 90 by default.
//   RFPRINT_EMULATOR_PTX_VERSION     Architecture of the loaded kernels; 90 by default, 0 for none.
//   RFPRINT_EMULATOR_DRIVER_VERSION  As from cudaDriverGetVersion(); 0 for no driver.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>

#include "rfprint/export.hpp"

namespace emulator {

struct KernelLaunch {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  /// Whether programmatic dependent launch is requested. If so, every thread must call
  /// wait_for_previous_grid(), and must do so before its first read-only load.
  bool is_dependent;
};

/// Enqueues a kernel. Rejects a configuration that exceeds the limits of sm_86, the most
/// restrictive supported architecture, and a stream that is not on the current device.
cudaError_t launch_kernel(cudaStream_t stream, const KernelLaunch& launch,
                          std::function<void()> kernel);

/// Enqueues `work`, or records it in the graph if `stream` is capturing. Aborts if `stream` is not
/// on the current device.
void enqueue(cudaStream_t stream, std::function<void()> work);

/// Statistics since the last synchronization, which prints them if RFPRINT_EMULATOR_COUNTS is set.
struct Counters {
  long launch_count;
  long dependent_launch_count;
  long read_bytes;           ///< Bytes read by __ldg and cp.async.
  long mma_count;            ///< Warp-level mma instructions.
  long matrix_load_count;    ///< 8 x 8 matrices loaded by ldmatrix.
  long bank_conflict_count;  ///< Additional shared-memory transactions of those loads.
};
inline Counters counters{};

/// The traffic between the host and the GPUs since the start of the process.
struct HostTraffic {
  /// Kernel launches, and calls of libraries that launch kernels. A captured one counts once.
  long launch_count;
  /// Waits for a stream or an event, and downloads to pageable memory, which also wait.
  long synchronization_count;
  long uploaded_bytes;
  long downloaded_bytes;
  long pinned_read_bytes;  ///< See enable_pinned_read_counting().
};
RFPRINT_API HostTraffic get_host_traffic();
/// Counts the kernels' reads of pinned memory that is allocated after this call. It is slow, and no
/// other thread may use that memory while a kernel runs. Returns false if this platform cannot.
RFPRINT_API bool enable_pinned_read_counting();

/// Returns whether the range lies within one cudaMalloc allocation, on either GPU.
bool is_device_memory(const void* pointer, size_t bytes);
/// Aborts unless the running kernel's GPU can read the range.
void require_device_memory(const void* pointer, size_t bytes);

/// Returns whether any thread has created the primary context of a GPU.
RFPRINT_API bool has_context(int gpu_index);
/// Returns the NVTX ranges that were open at the calling thread's last launch, joined by "/".
RFPRINT_API std::string get_last_launch_ranges();

}  // namespace emulator
