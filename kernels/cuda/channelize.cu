// The channelizer's transforms: cuFFT, between kernels that prepare its input and store its output.
#include "kernels/cuda/fft.hpp"
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/channelize.hpp"

namespace rfprint::cuda {
namespace {

// In each kernel, blockIdx.x is the block of samples, and blockIdx.y is the row or the tile.
constexpr int kChannelizerThreads = 128;
constexpr int kGatherTileSize = 4 * kChannelizerThreads;

__global__ void __launch_bounds__(kChannelizerThreads) gather_blocks_kernel(TransformBlocks op) {
  wait_for_previous_kernel();
  const int size = op.layout.forward_size;
  const int64_t origin = op.layout.get_origin(op.blocks.first + blockIdx.x);
  Complex* block = op.spectra + extent(blockIdx.x, size);
  Complex samples[kGatherTileSize / kChannelizerThreads];
  const auto first = static_cast<int>(blockIdx.y * kGatherTileSize + threadIdx.x);
#pragma unroll
  for (int k = 0; k < kGatherTileSize / kChannelizerThreads; ++k) {
    const int i = first + k * kChannelizerThreads;
    samples[k] = op.input[origin + (i < size - op.layout.wrap_count ? i : i - size)];
  }
#pragma unroll
  for (int k = 0; k < kGatherTileSize / kChannelizerThreads; ++k) {
    if (const int i = first + k * kChannelizerThreads; i < size) block[i] = samples[k];
  }
}

__device__ Complex* get_row_scratch(const FilterRows& op) {
  return op.scratch + (extent(blockIdx.x, op.row_count) + blockIdx.y) * op.layout.inverse_size;
}

__global__ void __launch_bounds__(kChannelizerThreads) filter_bins_kernel(FilterRows op) {
  wait_for_previous_kernel();
  const auto row = static_cast<int>(blockIdx.y);
  const int forward_size = op.layout.forward_size;
  const int inverse_size = op.layout.inverse_size;
  const Complex* spectrum = op.spectra + extent(blockIdx.x, forward_size);
  const float* gains = op.gains + extent(2, row, op.bin_count);
  for (auto first = static_cast<int>(threadIdx.x); first < inverse_size;
       first += kChannelizerThreads) {
    Complex total{};
    for (int bin = first; bin < op.bin_count; bin += inverse_size) {
      const int source = (op.bands[row].first_bin + bin) % forward_size;
      const Complex dc = source == 0 ? op.get_dc_bin(op.blocks.first + blockIdx.x, row) : Complex{};
      total += (spectrum[source] - dc) * gains[extent(2, bin)];
    }
    get_row_scratch(op)[op.get_output_bin(first)] = total;
  }
}

__device__ Complex interpolate_output(const FilterRows& op, const Complex* samples, float delay,
                                      int index) {
  const FilterRows::TapLocation location = op.locate_output(delay, index);
  Complex total{};
#pragma unroll
  for (unsigned tap = 0; tap < FilterRows::kTapCount; ++tap)
    total += samples[location.first_sample + tap] * op.interpolator[location.first_tap + 2 * tap];
  return total;
}

__global__ void __launch_bounds__(kChannelizerThreads) store_rows_kernel(FilterRows op) {
  wait_for_previous_kernel();
  const auto row = static_cast<int>(blockIdx.y);
  const int64_t block = op.blocks.first + blockIdx.x;
  const int hop = op.layout.output_hop;
  const Complex* samples = get_row_scratch(op);
  const Complex carrier = op.get_block_carrier(block, row);
  const float delay = op.layout.get_delay(block);
  for (auto i = static_cast<int>(threadIdx.x); i < hop; i += kChannelizerThreads) {
    const Complex x =
        op.interpolator != nullptr ? interpolate_output(op, samples, delay, i) : samples[i];
    op.rows[row * op.row_pitch + extent(blockIdx.x, hop) + i] =
        x * (op.rotations[extent(row, hop) + i] * carrier);
  }
}

}  // namespace

void run(const LaunchContext& context, const TransformBlocks& op) {
  const int size = op.layout.forward_size;
  if (op.blocks.count > 0) {
    launch_kernel(gather_blocks_kernel, context,
                  {dim3(op.blocks.count, ceil_div(size, kGatherTileSize)), kChannelizerThreads},
                  op);
  }
  context.fft_plans->transform(context.stream,
                               {size, op.blocks.count, op.blocks.capacity, op.spectra}, false);
}

void run(const LaunchContext& context, const FilterRows& op) {
  const LaunchConfig config{dim3(op.blocks.count, op.row_count), kChannelizerThreads};
  if (op.blocks.count > 0) launch_kernel(filter_bins_kernel, context, config, op);
  context.fft_plans->transform(context.stream,
                               {op.layout.inverse_size, op.blocks.count * op.row_count,
                                op.blocks.capacity * op.row_count, op.scratch},
                               true);
  if (op.blocks.count > 0) launch_kernel(store_rows_kernel, context, config, op);
}

}  // namespace rfprint::cuda
