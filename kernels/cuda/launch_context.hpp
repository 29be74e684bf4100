#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "kernels/base/math.hpp"
#include "rfprint/error.hpp"

namespace rfprint::cuda {

/// Throws Error unless `status` is cudaSuccess. `action` completes "CUDA failed while ...".
inline void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw Error(std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status));
}

class Blas;
class FftPlans;

/// The stream, GPU properties and shared resources that kernel launchers use.
struct LaunchContext {
  cudaStream_t stream;
  int multiprocessor_count;
  /// Whether to use programmatic dependent launch (compute capability 9.0 and later), which
  /// overlaps a kernel's launch latency with the previous kernel.
  bool use_dependent_launch;
  Blas* blas;
  /// Device memory for one operation's partial sums, shape
  /// [multiprocessor_count][kWorkspaceFloatsPerMultiprocessor].
  float* workspace;
  FftPlans* fft_plans;

  static constexpr int kWorkspaceFloatsPerMultiprocessor = 2 * 64 * 64;
};

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;  ///< Dynamic shared memory: at most 48 KB, the limit without an opt-in.
};

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarpMask = 0xFFFFFFFFU;

}  // namespace rfprint::cuda
