#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/dense_blas.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/cuda/sum_rows.cuh"

namespace rfprint::cuda {
namespace {

/// Multiplies `dy` by the derivative of ReLU, in place.
struct MaskReluGradient {
  DenseBackward op;

  RF_HD size_t get_element_count() const {
    return op.shape.has_relu ? extent(op.row_count, op.shape.out_features) : 0;
  }
  __device__ void apply(size_t i) const {
    if (op.y[i] <= 0) op.dy[i] = 0;
  }
};

/// `dy` as an argument for sum_rows(). Its column sums are the bias gradient.
struct OutputGradient {
  int row_count;
  int column_count;
  const float* values;
  float* bias_gradient;

  __device__ void store(int column, float total) const { bias_gradient[column] = total; }
};

void multiply_in_tf32(const LaunchContext& context, Matmul matmul) {
  matmul.allows_tf32 = true;
  matmul.workspace = {context.workspace, extent(LaunchContext::kWorkspaceFloatsPerMultiprocessor,
                                                context.multiprocessor_count)};
  context.blas->multiply(context.stream, matmul);
}

}  // namespace

bool should_use_blas(const DenseShape& shape, int row_count) {
  // The fastest tensor-core kernels need rows of a multiple of 16 bytes, and cuBLASLt has no leaky
  // ReLU.
  return row_count >= 128 && shape.get_bias_offset() >= 65536 && shape.in_features % 4 == 0 &&
         shape.out_features % 4 == 0 && shape.negative_slope == 0;
}

void run_with_blas(const LaunchContext& context, const DenseForward& op) {
  multiply_in_tf32(context, {.row_count = op.row_count,
                             .column_count = op.shape.out_features,
                             .depth = op.shape.in_features,
                             .a = {op.x},
                             .b = {op.parameters},
                             .c = op.y,
                             .bias = op.parameters + op.shape.get_bias_offset(),
                             .has_relu = op.shape.has_relu});
}

void run_with_blas(const LaunchContext& context, const DenseBackward& op) {
  const DenseShape& shape = op.shape;
  launch_elements(context, MaskReluGradient{op});
  sum_rows(context, OutputGradient{op.row_count, shape.out_features, op.dy,
                                   op.gradients + shape.get_bias_offset()});
  multiply_in_tf32(context, {.row_count = shape.in_features,
                             .column_count = shape.out_features,
                             .depth = op.row_count,
                             .a = {op.x, true},
                             .b = {op.dy},
                             .c = op.gradients});
  multiply_in_tf32(context, {.row_count = op.row_count,
                             .column_count = shape.in_features,
                             .depth = shape.out_features,
                             .a = {op.dy},
                             .b = {op.parameters, true},
                             .c = op.dx,
                             .should_accumulate = op.should_accumulate_dx});
}

}  // namespace rfprint::cuda
