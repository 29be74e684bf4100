// The training passes of large dense layers, on cuBLASLt. Operands are rounded to TF32, which has
// the 11 significand bits of the convolutions' float16 activations.
#pragma once

#include "kernels/cuda/launch_context.hpp"
#include "kernels/ops/dense.hpp"

namespace rfprint::cuda {

/// Returns whether a layer is large enough for arithmetic to outweigh launch latency, and has a
/// form that cuBLASLt supports.
bool should_use_blas(const DenseShape& shape, int row_count);

void run_with_blas(const LaunchContext& context, const DenseForward& op);
void run_with_blas(const LaunchContext& context, const DenseBackward& op);

/// The fused kernels of dense.cu at any size. They keep 16 bits of each operand.
void run_without_blas(const LaunchContext& context, const DenseForward& op);
void run_without_blas(const LaunchContext& context, const DenseBackward& op);

}  // namespace rfprint::cuda
