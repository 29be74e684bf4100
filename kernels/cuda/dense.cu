// Fused kernels for dense layers whose time is mostly launch latency: each pass of a small layer is
// one kernel, and inference runs a whole classifier in two. dense_blas.hpp has the other cases.
#include "kernels/cuda/dense_blas.hpp"
#include "kernels/cuda/dense_gemm.cuh"
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/losses.inl"

namespace rfprint::cuda {
namespace {

__global__ void __launch_bounds__(kGemmThreads, 2) dense_forward_kernel(Gemm gemm) {
  wait_for_previous_kernel();
  gemm.compute_tile<false, false>(static_cast<int>(blockIdx.x));
}

__global__ void __launch_bounds__(kGemmThreads, 2)
    dense_backward_kernel(Gemm parameter_gemm, Gemm input_gemm) {
  wait_for_previous_kernel();
  const auto block = static_cast<int>(blockIdx.x);
  if (block < parameter_gemm.get_block_count()) {
    parameter_gemm.compute_tile<true, false>(block);
  } else {
    input_gemm.compute_tile<false, true>(block - parameter_gemm.get_block_count());
  }
}

struct ReduceSplits {
  Gemm gemm;

  RF_HD size_t get_element_count() const {
    return gemm.split_count > 1 ? extent(gemm.row_count, gemm.column_count) : 0;
  }
  __device__ void apply(size_t i) const { gemm.c[i] = gemm.reduce_splits(i); }
};

RF_HD float get_negative_slope(const DenseShape& shape) {
  return shape.has_relu ? shape.negative_slope : 1;
}

Gemm make_forward_gemm(const LaunchContext& context, const DenseForward& op) {
  const auto [in_features, out_features, has_relu, negative_slope] = op.shape;
  Gemm gemm(context, {op.x, op.row_count, in_features}, {op.parameters, in_features, out_features},
            op.row_count, out_features, in_features, op.y, true);
  gemm.bias = op.parameters + op.shape.get_bias_offset();
  gemm.negative_slope = get_negative_slope(op.shape);
  return gemm;
}

void launch_forward_gemm(const LaunchContext& context, const Gemm& gemm) {
  launch_kernel(dense_forward_kernel, context,
                {dim3(gemm.get_block_count()), kGemmThreads, kGemmSharedBytes}, gemm);
}

constexpr int kTailDepthGroups = 8;

/// Each block completes one row: it reduces the split-K sums of `unreduced_gemm`, applies the
/// layers from `first_tail_layer` on, and computes the softmax and argmax.
__global__ void __launch_bounds__(kGemmTileSize* kTailDepthGroups)
    dense_tail_kernel(const __grid_constant__ DenseClassify op, int first_tail_layer,
                      Gemm unreduced_gemm) {
  wait_for_previous_kernel();
  const auto row = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  if (first_tail_layer > 0 && unreduced_gemm.split_count > 1) {
    for (int column = thread; column < unreduced_gemm.column_count;
         column += kGemmTileSize * kTailDepthGroups) {
      const size_t element_index = extent(row, unreduced_gemm.column_count) + column;
      unreduced_gemm.c[element_index] = unreduced_gemm.reduce_splits(element_index);
    }
    __syncthreads();
  }
  auto* partial_sums = reinterpret_cast<float*>(get_shared_memory());
  for (int index = first_tail_layer; index < op.layer_count; ++index) {
    const DenseForward& layer = op.layers[index];
    const int out_features = layer.shape.out_features;
    const float* x = layer.x + extent(row, layer.shape.in_features);
    for (int first_column = 0; first_column < out_features; first_column += kGemmTileSize) {
      const int column = min_value(first_column + thread % kGemmTileSize, out_features - 1);
      float sum = thread < kGemmTileSize
                      ? __ldg(layer.parameters + layer.shape.get_bias_offset() + column)
                      : 0;
#pragma unroll 16
      for (int i = thread / kGemmTileSize; i < layer.shape.in_features; i += kTailDepthGroups)
        sum += x[i] * __ldg(layer.parameters + (i * out_features + column));
      partial_sums[thread] = sum;
      __syncthreads();
      if (thread < kGemmTileSize && first_column + thread < out_features) {
        for (int depth_group = 1; depth_group < kTailDepthGroups; ++depth_group)
          sum += partial_sums[depth_group * kGemmTileSize + thread];
        layer.y[extent(row, out_features) + column] =
            max_value(sum, sum * get_negative_slope(layer.shape));
      }
      __syncthreads();
    }
  }
  if (thread < kWarpSize) op.make_argmax().apply(row, WarpTeam{thread});
}

}  // namespace

void run_without_blas(const LaunchContext& context, const DenseForward& op) {
  const Gemm gemm = make_forward_gemm(context, op);
  launch_forward_gemm(context, gemm);
  launch_elements(context, ReduceSplits{gemm});
}

void run(const LaunchContext& context, const DenseForward& op) {
  if (should_use_blas(op.shape, op.row_count)) return run_with_blas(context, op);
  run_without_blas(context, op);
}

void run(const LaunchContext& context, const DenseClassify& op) {
  constexpr size_t kMaxTailParameters = 16384;
  int first_tail_layer = op.layer_count;
  while (first_tail_layer > 0 &&
         op.layers[first_tail_layer - 1].shape.get_parameter_count() <= kMaxTailParameters)
    --first_tail_layer;
  for (int i = 0; i + 1 < first_tail_layer; ++i) run_without_blas(context, op.layers[i]);
  const Gemm unreduced_gemm =
      make_forward_gemm(context, op.layers[max_value(first_tail_layer - 1, 0)]);
  if (first_tail_layer > 0) launch_forward_gemm(context, unreduced_gemm);
  launch_kernel(dense_tail_kernel, context,
                {dim3(op.layers[0].row_count), kGemmTileSize * kTailDepthGroups,
                 sizeof(float) * kGemmTileSize * kTailDepthGroups},
                op, first_tail_layer, unreduced_gemm);
}

void run(const LaunchContext& context, const DenseBackward& op) {
  if (should_use_blas(op.shape, op.row_count)) return run_with_blas(context, op);
  run_without_blas(context, op);
}

void run_without_blas(const LaunchContext& context, const DenseBackward& op) {
  const auto [in_features, out_features, has_relu, negative_slope] = op.shape;
  const GemmOperand dy{op.dy,         op.row_count, out_features, false, has_relu ? op.y : nullptr,
                       negative_slope};
  // The bias is stored as the row after the weights, so appending a column of ones to x yields its
  // gradient in the same GEMM.
  const Gemm parameter_gemm(context, {op.x, op.row_count, in_features, true}, dy, in_features + 1,
                            out_features, op.row_count, op.gradients, true);
  Gemm input_gemm(context, dy, {op.parameters, in_features, out_features}, op.row_count,
                  in_features, out_features, op.dx, false);
  input_gemm.should_accumulate = op.should_accumulate_dx;
  launch_kernel(dense_backward_kernel, context,
                {dim3(parameter_gemm.get_block_count() + input_gemm.get_block_count()),
                 kGemmThreads, kGemmSharedBytes},
                parameter_gemm, input_gemm);
  launch_elements(context, ReduceSplits{parameter_gemm});
}

}  // namespace rfprint::cuda
