// The residual network's convolution by Winograd's F(4, 3), with half the direct form's
// multiplications. The interpolation points are 1, -j, -1, j, 0 and infinity, so the transforms
// only add: a cyclic convolution of 4 positions by DFT, and one product to correct each end. A
// longer kernel is a sum over groups of 3 taps.
#pragma once

#include "kernels/ops/complex_batch_norm.hpp"

namespace rfprint::cpu::winograd {

/// Returns whether this method multiplies less than the direct form does.
bool is_beneficial(const ComplexConv1dShape& shape);

/// Returns the number of floats of the packed weights.
size_t get_packed_size(const ComplexConv1dShape& shape);
/// Returns how many arrays of the parameters' size the backward pass needs as scratch, for any
/// batch of at most `batch_size`.
int get_max_slice_count(const ComplexConv1dShape& shape, int batch_size);

void pack_weights(const ComplexConv1dPack& op);
/// Applies `batch_norm` to the output, unless it is null.
void run_forward(const ComplexConv1dForward& op, const ComplexBatchNorm* batch_norm);
void run_backward(const ComplexConv1dBackward& op);

}  // namespace rfprint::cpu::winograd
