// Emulates the cuBLASLt functions that the back end calls. As in cuBLASLt, matrices are
// column-major, the bias has one value per row, and C is not read if beta is 0.
#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "tests/emulator/runtime.hpp"

struct cublasLtContext {};

namespace {

// Each descriptor is stored in the opaque struct that its handle points to.
struct Layout {
  size_t row_count;
  size_t column_count;
  size_t leading_dimension;
};

struct Operation {
  cublasComputeType_t compute_type;
  cublasOperation_t a_operation = CUBLAS_OP_N;
  cublasOperation_t b_operation = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

/// What an algorithm assumes. The heuristics copy it from the preference.
struct Requirements {
  uint64_t workspace_bytes = 0;
  uint32_t alignments[4] = {256, 256, 256, 256};  ///< Of A, B, C and D, in bytes.
};

template <class T, class Opaque>
cublasStatus_t create_descriptor(Opaque** handle, const T& value) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  *handle = new Opaque;
  new (*handle) T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Opaque>
T& get_descriptor(Opaque* handle) {
  return *std::launder(reinterpret_cast<T*>(handle));
}

template <class T>
cublasStatus_t destroy_object(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t copy_attribute(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// A GEMM operand. Its row and column counts are those after any transposition.
struct Matrix {
  const float* data;
  Layout layout;
  bool is_transposed;

  size_t get_row_count() const { return is_transposed ? layout.column_count : layout.row_count; }
  size_t get_column_count() const { return is_transposed ? layout.row_count : layout.column_count; }

  bool is_valid(uint32_t alignment) const {
    const size_t size = (layout.column_count - 1) * layout.leading_dimension + layout.row_count;
    return layout.leading_dimension >= layout.row_count &&
           reinterpret_cast<uintptr_t>(data) % alignment == 0 &&
           emulator::is_device_memory(data, size * sizeof(float));
  }

  /// Returns the operand in column-major order, without padding. TF32 is truncated, which is the
  /// least accurate rounding that a GPU uses.
  std::vector<float> copy_to_dense(bool is_tf32) const {
    const uint32_t mask = is_tf32 ? 0xFFFFE000U : 0xFFFFFFFFU;
    std::vector<float> values(layout.row_count * layout.column_count);
    for (size_t column = 0; column < get_column_count(); ++column) {
      for (size_t row = 0; row < get_row_count(); ++row) {
        const float value = data[is_transposed ? row * layout.leading_dimension + column
                                               : column * layout.leading_dimension + row];
        values[column * get_row_count() + row] =
            std::bit_cast<float>(std::bit_cast<uint32_t>(value) & mask);
      }
    }
    return values;
  }
};

void multiply_matrices(const Operation& operation, float alpha, const Matrix& a, const Matrix& b,
                       float beta, float* c, const Layout& c_layout) {
  const bool is_tf32 = operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
  const std::vector<float> a_values = a.copy_to_dense(is_tf32);
  const std::vector<float> b_values = b.copy_to_dense(is_tf32);
  const size_t row_count = c_layout.row_count;
  for (size_t column = 0; column < c_layout.column_count; ++column) {
    float* c_column = c + column * c_layout.leading_dimension;
    for (size_t row = 0; row < row_count; ++row)
      c_column[row] = beta == 0 ? 0 : beta * c_column[row];
    for (size_t depth = 0; depth < b.get_row_count(); ++depth) {
      const float factor = alpha * b_values[column * b.get_row_count() + depth];
      for (size_t row = 0; row < row_count; ++row)
        c_column[row] += a_values[depth * row_count + row] * factor;
    }
    for (size_t row = 0; row < row_count; ++row) {
      if ((operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) c_column[row] += operation.bias[row];
      if ((operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0)
        c_column[row] = std::max(c_column[row], 0.0F);
    }
  }
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "invalid value"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy_object(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  if (type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create_descriptor(layout, Layout{rows, cols, static_cast<size_t>(ld)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy_object(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  if (scale_type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create_descriptor(operation, Operation{compute_type});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy_object(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& operation = get_descriptor<Operation>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return copy_attribute(operation.a_operation, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return copy_attribute(operation.b_operation, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return copy_attribute(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return copy_attribute(operation.bias, value, bytes);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create_descriptor(preference, Requirements{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy_object(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& requirements = get_descriptor<Requirements>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return copy_attribute(requirements.workspace_bytes, value, bytes);
  const int matrix_index = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (matrix_index < 0 || matrix_index >= 4) return CUBLAS_STATUS_NOT_SUPPORTED;
  return copy_attribute(requirements.alignments[matrix_index], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int /*requested_count*/,
    cublasLtMatmulHeuristicResult_t results[], int* result_count) {
  new (&results[0].algo) Requirements(get_descriptor<Requirements>(preference));
  *result_count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t descriptor,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t a_layout,
                              const void* B, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* C, cublasLtMatrixLayout_t c_layout, void* D,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (C != D || c_layout != d_layout || algo == nullptr) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto operation = get_descriptor<Operation>(descriptor);
  const auto requirements = get_descriptor<const Requirements>(algo);
  const Matrix a{static_cast<const float*>(A), get_descriptor<Layout>(a_layout),
                 operation.a_operation != CUBLAS_OP_N};
  const Matrix b{static_cast<const float*>(B), get_descriptor<Layout>(b_layout),
                 operation.b_operation != CUBLAS_OP_N};
  const Matrix c{static_cast<const float*>(C), get_descriptor<Layout>(c_layout), false};
  const bool has_matching_shapes = a.get_row_count() == c.get_row_count() &&
                                   a.get_column_count() == b.get_row_count() &&
                                   b.get_column_count() == c.get_column_count();
  const bool has_valid_bias =
      (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) == 0 ||
      emulator::is_device_memory(operation.bias, c.get_row_count() * sizeof(float));
  const bool has_valid_workspace =
      workspace_bytes >= requirements.workspace_bytes &&
      (workspace_bytes == 0 || emulator::is_device_memory(workspace, workspace_bytes));
  if (!has_matching_shapes || !has_valid_bias || !has_valid_workspace ||
      !a.is_valid(requirements.alignments[0]) || !b.is_valid(requirements.alignments[1]) ||
      !c.is_valid(std::max(requirements.alignments[2], requirements.alignments[3])))
    return CUBLAS_STATUS_INVALID_VALUE;
  const float alpha_value = *static_cast<const float*>(alpha);
  const float beta_value = *static_cast<const float*>(beta);
  emulator::enqueue(stream, [=] {
    multiply_matrices(operation, alpha_value, a, b, beta_value, static_cast<float*>(D), c.layout);
  });
  return CUBLAS_STATUS_SUCCESS;
}
