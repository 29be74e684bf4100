// Emulates the cuFFT functions that the back end calls. As in cuFFT, neither direction is
// normalized, the direction is the sign of the exponent, and a plan transforms its whole batch.
#include <cufft.h>

#include <complex>
#include <map>
#include <mutex>
#include <numbers>
#include <vector>

#include "tests/emulator/runtime.hpp"

namespace {

struct FftPlan {
  size_t size;
  size_t batch_count;
  cudaStream_t stream = nullptr;
};

std::mutex plan_mutex;
std::map<cufftHandle, FftPlan> fft_plans;
cufftHandle last_plan_handle = 0;

using Sequence = std::vector<std::complex<double>>;

/// Computes the DFT of `input` in float64, in Stockham passes of the smallest prime factor.
/// roots[k] is exp(+-j 2 pi k / size).
Sequence compute_dft(Sequence input, const Sequence& roots) {
  const size_t size = input.size();
  Sequence output(size);
  for (size_t stride = 1, radix = 2; stride < size; stride *= radix) {
    while (size / stride % radix != 0) ++radix;
    const size_t step = size / radix;
    for (size_t first = 0; first < step; first += stride) {
      for (size_t k = 0; k < radix; ++k) {
        std::complex<double>* sums = &output[radix * first + k * stride];
        std::fill_n(sums, stride, 0);
        for (size_t n = first; n < size; n += step) {
          const std::complex<double> root = roots[n * k % size];
          for (size_t q = 0; q < stride; ++q) {
            const std::complex<double> x = input[n + q];
            sums[q] += std::complex(x.real() * root.real() - x.imag() * root.imag(),
                                    x.real() * root.imag() + x.imag() * root.real());
          }
        }
      }
    }
    input.swap(output);
  }
  return input;
}

}  // namespace

cufftResult cufftPlanMany(cufftHandle* plan, int rank, int* n, int* inembed, int /*istride*/,
                          int /*idist*/, int* onembed, int /*ostride*/, int /*odist*/,
                          cufftType type, int batch) {
  // With null `inembed` and `onembed`, cuFFT ignores the strides and distances.
  if (rank != 1 || inembed != nullptr || onembed != nullptr || type != CUFFT_C2C)
    return CUFFT_NOT_SUPPORTED;
  if (*n < 1 || batch < 1) return CUFFT_INVALID_SIZE;
  const std::lock_guard lock(plan_mutex);
  *plan = ++last_plan_handle;
  fft_plans[*plan] = {static_cast<size_t>(*n), static_cast<size_t>(batch)};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
  const std::lock_guard lock(plan_mutex);
  return fft_plans.erase(plan) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  const std::lock_guard lock(plan_mutex);
  if (!fft_plans.contains(plan)) return CUFFT_INVALID_PLAN;
  fft_plans[plan].stream = stream;
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata,
                         int direction) {
  std::unique_lock lock(plan_mutex);
  if (!fft_plans.contains(plan)) return CUFFT_INVALID_PLAN;
  const FftPlan shape = fft_plans[plan];
  lock.unlock();
  const size_t sample_count = shape.size * shape.batch_count;
  if (!emulator::is_device_memory(idata, sample_count * sizeof(cufftComplex)) ||
      !emulator::is_device_memory(odata, sample_count * sizeof(cufftComplex)) ||
      (direction != CUFFT_FORWARD && direction != CUFFT_INVERSE))
    return CUFFT_INVALID_VALUE;
  emulator::enqueue(shape.stream, [=] {
    Sequence roots(shape.size);
    for (size_t k = 0; k < shape.size; ++k) {
      roots[k] = std::polar(1.0, direction * 2 * std::numbers::pi * static_cast<double>(k) /
                                     static_cast<double>(shape.size));
    }
    Sequence values(shape.size);
    for (size_t first = 0; first < sample_count; first += shape.size) {
      for (size_t n = 0; n < shape.size; ++n) values[n] = {idata[first + n].x, idata[first + n].y};
      values = compute_dft(std::move(values), roots);
      for (size_t k = 0; k < shape.size; ++k)
        odata[first + k] = {static_cast<float>(values[k].real()),
                            static_cast<float>(values[k].imag())};
    }
  });
  return CUFFT_SUCCESS;
}
