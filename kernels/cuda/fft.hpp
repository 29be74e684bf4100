#pragma once

#include <map>

#include "kernels/cuda/launch_context.hpp"

namespace rfprint::cuda {

/// Wraps all cuFFT calls. The first use of a size loads the library and creates plans, so it must
/// not be in a graph capture.
class FftPlans {
 public:
  /// Contiguous transforms of `size` points, in a buffer that holds `capacity` of them.
  struct Batch {
    int size;
    int count;
    int capacity;
    Complex* data;
  };

  FftPlans() = default;
  FftPlans(const FftPlans&) = delete;
  FftPlans& operator=(const FftPlans&) = delete;
  ~FftPlans();

  /// Enqueues the unnormalized transforms of `batch`, in place. A plan has a fixed count, so up to
  /// `capacity` transforms are computed. With a `count` of 0, it creates the plans for every count,
  /// which later calls then do not wait for.
  void transform(cudaStream_t stream, const Batch& batch, bool is_inverse);

 private:
  int get_plan(int size, int count);

  std::map<std::pair<int, int>, int> plans_;  // From a size and a count to a cufftHandle.
};

}  // namespace rfprint::cuda
