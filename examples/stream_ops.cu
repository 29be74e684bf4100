// Runs two rfprint operations on the program's own CUDA stream and buffers. A complex convolution
// filters the weaker of two tones out of a signal, and the power spectrum shows the result. The
// stream is synchronized once, after the final copy.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <rfprint/cuda.hpp>
#include <rfprint/ops.hpp>
#include <stdexcept>
#include <vector>

namespace {

namespace ops = rfprint::ops;
using ops::Complex64;

constexpr int kLength = 1025;
constexpr int kBinCount = 64;
constexpr int kPassBin = 5;
constexpr int kStopBin = -12;

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// Owns `count` elements of device memory.
template <class T>
auto allocate_device(size_t count) {
  void* pointer = nullptr;
  check_cuda(cudaMalloc(&pointer, count * sizeof(T)));
  return std::unique_ptr<T, decltype(&cudaFree)>(static_cast<T*>(pointer), &cudaFree);
}

Complex64 compute_tone(int bin, int n) {
  return Complex64(std::polar(1.0, 2 * std::numbers::pi * bin * n / kBinCount));
}

/// Returns the power spectrum of the filtered signal, from bin -kBinCount / 2 on.
std::vector<float> compute_filtered_spectrum(cudaStream_t stream) {
  std::vector<Complex64> signal(kLength);
  for (int n = 0; n < kLength; ++n)
    signal[n] = compute_tone(kPassBin, n) + 0.5F * compute_tone(kStopBin, n);
  // Two taps with a null at kStopBin and a gain of 1 at kPassBin.
  const Complex64 scale = 1.0F / (compute_tone(kPassBin, 1) - compute_tone(kStopBin, 1));
  const std::vector<Complex64> taps{-compute_tone(kStopBin, 1) * scale, scale};

  // Plans and buffers are created once. The operations themselves never allocate.
  const auto backend = rfprint::make_cuda_backend({.gpu_index = 0, .stream = stream});
  const ops::ComplexConv1dPlan convolution(*backend, {1, 1, kLength},
                                           {.out_channels = 1, .kernel_size = 2});
  const ops::Shape filtered_shape = convolution.get_output_shape();
  const ops::PowerSpectrumPlan power_spectrum(*backend, {1, filtered_shape[2]},
                                              {.n_fft = kBinCount, .use_fftshift = true});
  const size_t workspace_size = std::max(convolution.get_forward_workspace_size(),
                                         power_spectrum.get_forward_workspace_size());
  const auto x = allocate_device<Complex64>(signal.size());
  const auto weight = allocate_device<Complex64>(taps.size());
  const auto filtered = allocate_device<Complex64>(filtered_shape.get_element_count());
  const auto density = allocate_device<float>(kBinCount);
  const auto workspace = allocate_device<char>(workspace_size);

  std::vector<float> spectrum(kBinCount);
  check_cuda(cudaMemcpyAsync(x.get(), signal.data(), signal.size() * sizeof(Complex64),
                             cudaMemcpyHostToDevice, stream));
  check_cuda(cudaMemcpyAsync(weight.get(), taps.data(), taps.size() * sizeof(Complex64),
                             cudaMemcpyHostToDevice, stream));
  convolution.forward({x.get(), {1, 1, kLength}}, {weight.get(), {1, 1, 2}}, /*bias=*/{},
                      {filtered.get(), filtered_shape}, {workspace.get(), workspace_size});
  power_spectrum.forward({filtered.get(), {1, filtered_shape[2]}}, /*window=*/{},
                         {density.get(), {1, kBinCount}}, {workspace.get(), workspace_size});
  check_cuda(cudaMemcpyAsync(spectrum.data(), density.get(), spectrum.size() * sizeof(float),
                             cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  return spectrum;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::vector<float> spectrum = compute_filtered_spectrum(stream);
  check_cuda(cudaStreamDestroy(stream));

  // With a Hann window, a tone of unit power has a density of 2/3 of the bin count.
  const float expected_density = kBinCount * 2.0F / 3;
  const float pass_density = spectrum[kBinCount / 2 + kPassBin];
  const float stop_density = spectrum[kBinCount / 2 + kStopBin];
  const bool is_correct =
      std::abs(pass_density / expected_density - 1) < 1e-3F && stop_density < 1e-6F;
  std::printf("%s: density %.3f at the passed tone (expected %.3f), %.1e at the rejected tone\n",
              is_correct ? "ok" : "FAILED", pass_density, expected_density, stop_density);
  return is_correct ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "stream_ops: %s\n", error.what());
  return 1;
}
