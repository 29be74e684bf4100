#include "kernels/cuda/fft.hpp"

#include <cufft.h>

#include <algorithm>
#include <bit>

#include "kernels/cuda/libraries.hpp"

#define RF_CUFFT_QUOTE(token) #token
#define RF_CUFFT_SONAME(major_version) "libcufft.so." RF_CUFFT_QUOTE(major_version)
#define RF_CUFFT(name) RF_FROM_LIBRARY(RF_CUFFT_SONAME(CUFFT_VER_MAJOR), name)

namespace rfprint::cuda {
namespace {

void check_cufft(cufftResult status, const char* function_name) {
  if (status == CUFFT_SUCCESS) return;
  throw Error(std::string(function_name) + " failed with cufftResult " + std::to_string(status));
}

/// Returns the count of the plan that transforms `count` items of a buffer.
int get_planned_count(int count, int capacity) {
  constexpr unsigned kMinCount = 16;
  return std::min(static_cast<int>(std::bit_ceil(std::max<unsigned>(count, kMinCount))), capacity);
}

}  // namespace

FftPlans::~FftPlans() {
  for (const auto& [shape, plan] : plans_) RF_CUFFT(cufftDestroy)(plan);
}

int FftPlans::get_plan(int size, int count) {
  if (const auto found = plans_.find({size, count}); found != plans_.end()) return found->second;
  cufftHandle plan = 0;
  check_cufft(RF_CUFFT(cufftPlanMany)(&plan, 1, &size, nullptr, 1, size, nullptr, 1, size,
                                      CUFFT_C2C, count),
              "cufftPlanMany");
  return plans_[{size, count}] = plan;
}

void FftPlans::transform(cudaStream_t stream, const Batch& batch, bool is_inverse) {
  if (batch.count == 0) {
    for (int count = 0; count < batch.capacity;) {
      count = get_planned_count(count + 1, batch.capacity);
      get_plan(batch.size, count);
    }
    return;
  }
  const cufftHandle plan = get_plan(batch.size, get_planned_count(batch.count, batch.capacity));
  auto* data = reinterpret_cast<cufftComplex*>(batch.data);
  check_cufft(RF_CUFFT(cufftSetStream)(plan, stream), "cufftSetStream");
  check_cufft(RF_CUFFT(cufftExecC2C)(plan, data, data, is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
              "cufftExecC2C");
}

}  // namespace rfprint::cuda
