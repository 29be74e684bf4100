#pragma once

#include <cstddef>

namespace rfprint::cpu {

/// The arguments of C = A B, or C += A B. Strides are in floats; rows of A may overlap, and A may
/// be transposed. Each element is accumulated in depth order, so the tiling does not affect the
/// result.
struct Gemm {
  int row_count;
  int column_count;
  int depth;
  const float* a;
  ptrdiff_t a_row_stride;
  ptrdiff_t a_depth_stride;
  const float* b;
  ptrdiff_t b_depth_stride;
  float* c;
  ptrdiff_t c_row_stride;
  bool accumulate;
  ptrdiff_t addend_offset = 0;  ///< With `accumulate`, the addend is at `c` + this offset.
  /// Number of independent products. Their matrices are the strides below apart.
  int batch_size = 1;
  ptrdiff_t a_batch_stride = 0;
  ptrdiff_t b_batch_stride = 0;
  ptrdiff_t c_batch_stride = 0;

  /// Returns product `index` of the batch.
  Gemm get_product(int index) const {
    Gemm product = *this;
    product.batch_size = 1;
    product.a += index * a_batch_stride;
    product.b += index * b_batch_stride;
    product.c += index * c_batch_stride;
    return product;
  }
};

void run_gemm(const Gemm& gemm);

/// Like run_gemm(), but each 32-bit word of A and B holds two bfloat16 values that are adjacent in
/// depth, which doubles the throughput. `column_count` must be a multiple of 16, and one of A's
/// strides must be 1. Without has_bf16_dot_product() it is emulated, and slower than run_gemm().
void run_gemm_bf16(const Gemm& gemm);

/// The implementation of run_gemm_bf16() on Intel AMX.
void run_gemm_amx(const Gemm& gemm);

}  // namespace rfprint::cpu
