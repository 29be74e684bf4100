// The channelizer's transforms. Each block goes through all steps of an operation in the L1 cache.
#include "kernels/ops/channelize.inl"
#include "kernels/base/fft.hpp"
#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {
namespace {

/// Calls process_block(index) for each of `block_count` blocks, in tasks of about 16,384 samples.
template <class F>
void for_each_block(int block_count, int samples_per_block, F process_block) {
  const int task_size = ceil_div(16384, samples_per_block);
  parallel_for(ceil_div(block_count, task_size), [&](int task) {
    const int first = task * task_size;
    run_on_simd_target([process_block, first, last = min_value(block_count, first + task_size)] {
      for (int index = first; index < last; ++index) process_block(index);
    });
  });
}

/// Four interleaved samples. Auto-vectorization would separate I and Q, at twice the cost.
using SampleQuad [[gnu::vector_size(32)]] = float;
constexpr int kQuadSamples = 4;

/// Sets output[i] to input[i] * factors[i * `kFactorStep`] for i in [0, `count`).
template <int kFactorStep>
void multiply_samples(const Complex* input, const Complex* factors, int count, Complex* output) {
  constexpr SampleQuad kSigns{-1, 1, -1, 1, -1, 1, -1, 1};
  const auto [re, im] = factors[0];
  SampleQuad w{re, im, re, im, re, im, re, im};
  int i = 0;
  for (; i + kQuadSamples <= count; i += kQuadSamples) {
    SampleQuad x;
    std::memcpy(&x, input + i, sizeof(x));
    if constexpr (kFactorStep != 0) std::memcpy(&w, factors + i, sizeof(w));
    x = x * __builtin_shufflevector(w, w, 0, 0, 2, 2, 4, 4, 6, 6) +
        __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6) *
            (__builtin_shufflevector(w, w, 1, 1, 3, 3, 5, 5, 7, 7) * kSigns);
    std::memcpy(output + i, &x, sizeof(x));
  }
  for (; i < count; ++i) output[i] = input[i] * factors[extent(i, kFactorStep)];
}

Complex* get_block_scratch(int size) {
  return reinterpret_cast<Complex*>(get_thread_scratch(extent(2, size)));
}

/// Sets `output` to the input of one row's inverse transform. It proceeds in runs of bins that are
/// contiguous in both `spectrum` and `output`.
void filter_bins(const FilterRows& op, int64_t block, int row, const Complex* spectrum,
                 Complex* output) {
  const int forward_size = op.layout.forward_size;
  const int inverse_size = op.layout.inverse_size;
  int source = op.bands[row].first_bin;
  int target = op.get_output_bin(0);
  for (int bin = 0; bin < op.bin_count;) {
    const bool is_alias = bin >= inverse_size;
    const int count = min_value((is_alias ? op.bin_count : inverse_size) - bin,
                                min_value(forward_size - source, inverse_size - target));
    const float* gains = op.gains + 2 * (extent(row, op.bin_count) + bin);
    const auto* x = reinterpret_cast<const float*>(spectrum + source);
    auto* y = reinterpret_cast<float*>(output + target);
    if (is_alias) {
      SimdTeam::parallel_for(2 * count, [&](int i) { y[i] += x[i] * gains[i]; });
    } else {
      SimdTeam::parallel_for(2 * count, [&](int i) { y[i] = x[i] * gains[i]; });
    }
    if (source == 0) output[target] = output[target] - op.get_dc_bin(block, row) * gains[0];
    bin += count;
    source = source + count == forward_size ? 0 : source + count;
    target = target + count == inverse_size ? 0 : target + count;
  }
}

/// Interpolates a block's outputs from its inverse transform `samples`.
void interpolate_outputs(const FilterRows& op, int64_t block, const Complex* samples,
                         Complex* output) {
  static_assert(FilterRows::kTapCount % kQuadSamples == 0);
  const float delay = op.layout.get_delay(block);
  for (int i = 0; i < op.layout.output_hop; ++i) {
    const auto [first_sample, first_tap] = op.locate_output(delay, i);
    SampleQuad products{};
    for (size_t k = 0; k < FilterRows::kTapCount; k += kQuadSamples) {
      SampleQuad x;
      SampleQuad taps;
      std::memcpy(&x, samples + first_sample + k, sizeof(x));
      std::memcpy(&taps, op.interpolator + first_tap + 2 * k, sizeof(taps));
      products += x * taps;
    }
    const auto pairs = __builtin_shufflevector(products, products, 0, 1, 2, 3) +
                       __builtin_shufflevector(products, products, 4, 5, 6, 7);
    const auto sums = pairs + __builtin_shufflevector(pairs, pairs, 2, 3, 0, 1);
    output[i] = {sums[0], sums[1]};
  }
}

void store_outputs(const FilterRows& op, int64_t block, int row, const Complex* samples,
                   Complex* output) {
  const int hop = op.layout.output_hop;
  if (op.interpolator != nullptr) {
    interpolate_outputs(op, block, samples, output);
    samples = output;
  }
  const Complex carrier = op.get_block_carrier(block, row);
  multiply_samples<0>(samples, &carrier, hop, output);
  if (op.bands[row].residual != 0)
    multiply_samples<1>(output, op.rotations + extent(row, hop), hop, output);
}

}  // namespace

void run(const TransformBlocks& op) {
  const int size = op.layout.forward_size;
  const Fft* fft = &Fft::get_cached(size, Fft::Direction::kForward);
  for_each_block(op.blocks.count, size, [op, size, fft](int index) {
    const int64_t origin = op.layout.get_origin(op.blocks.first + index);
    const int wrap_count = op.layout.wrap_count;
    Complex* spectrum = op.spectra + extent(index, size);
    decode_samples(SimdTeam{}, op.input, origin, size - wrap_count, spectrum);
    decode_samples(SimdTeam{}, op.input, origin - wrap_count, wrap_count,
                   spectrum + size - wrap_count);
    (*fft)(spectrum, spectrum);
  });
}

void run(const FilterRows& op) {
  const int size = op.layout.inverse_size;
  const Fft* fft = &Fft::get_cached(size, Fft::Direction::kInverse);
  for_each_block(op.blocks.count, op.row_count * size, [op, size, fft](int index) {
    Complex* samples = get_block_scratch(size);
    const int64_t block = op.blocks.first + index;
    for (int row = 0; row < op.row_count; ++row) {
      Complex* output = op.rows + row * op.row_pitch + extent(index, op.layout.output_hop);
      filter_bins(op, block, row, op.spectra + extent(index, op.layout.forward_size), samples);
      SimdTeam::prefetch(output, op.layout.output_hop);
      (*fft)(samples, samples);
      store_outputs(op, block, row, samples, output);
    }
  });
}

}  // namespace rfprint::cpu
