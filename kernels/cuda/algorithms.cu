// Sorting with Thrust.
#include <thrust/sort.h>

#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/cuda/thrust_policy.cuh"
#include "kernels/ops/sampling.hpp"

namespace rfprint::cuda {
namespace {

struct GenerateSortKeys {
  Shuffle op;

  RF_HD size_t get_element_count() const { return op.size; }
  __device__ void apply(size_t i) const { op.keys[i] = op.make_key(static_cast<int>(i)); }
};

}  // namespace

void run(const LaunchContext& context, const Shuffle& op) {
  launch_elements(context, GenerateSortKeys{op});
  thrust::sort(make_thrust_policy(context), op.keys, op.keys + op.size);
}

}  // namespace rfprint::cuda
