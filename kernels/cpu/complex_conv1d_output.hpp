#pragma once

#include "kernels/ops/complex_batch_norm.hpp"

namespace rfprint::cpu {

/// Writes `sums`, [row_count][re or im][channel_count], to the ComplexBf16 array `y` from
/// `first_row` on. It first applies `batch_norm`, unless that is null.
void write_complex_rows(const float* sums, int row_count, int channel_count,
                        const ComplexBatchNorm* batch_norm, void* y, size_t first_row);

}  // namespace rfprint::cpu
