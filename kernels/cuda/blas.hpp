#pragma once

#include <memory>
#include <span>

#include "kernels/cuda/launch_context.hpp"

struct cublasLtContext;

namespace rfprint::cuda {

/// c = a * b, on row-major float32 matrices without padding.
struct Matmul {
  struct Operand {
    const float* values;
    bool is_transposed = false;  ///< Whether `values` holds the operand's transpose.
  };

  int row_count;
  int column_count;
  int depth;
  Operand a;                       ///< Shape [row_count][depth].
  Operand b;                       ///< Shape [depth][column_count].
  float* c;                        ///< Shape [row_count][column_count].
  bool should_accumulate = false;  ///< Whether the product is added to `c`.
  const float* bias = nullptr;     ///< If not null, shape [column_count]; added to each row.
  bool has_relu = false;           ///< Applied last. It requires `bias`.
  /// Whether to use the tensor cores, which round the operands to TF32 (11 significand bits).
  bool allows_tf32 = false;
  std::span<float> workspace{};  ///< Device memory for split-K, aligned to 256 bytes; may be empty.
};

/// Wraps all cuBLASLt calls. The first one loads the library.
class Blas {
 public:
  void multiply(cudaStream_t stream, const Matmul& matmul);

 private:
  struct HandleDeleter {
    void operator()(cublasLtContext* handle) const;
  };
  std::unique_ptr<cublasLtContext, HandleDeleter> handle_;
};

}  // namespace rfprint::cuda
