#include "kernels/cuda/blas.hpp"

#include <cublasLt.h>

#include <bit>

#include "kernels/cuda/libraries.hpp"

#define RF_STRINGIZE(token) #token
#define RF_CUBLAS_SONAME(major_version) "libcublasLt.so." RF_STRINGIZE(major_version)
#define RF_CUBLAS(name) RF_FROM_LIBRARY(RF_CUBLAS_SONAME(CUBLAS_VER_MAJOR), name)

namespace rfprint::cuda {
namespace {

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(std::string("cuBLASLt failed: ") + RF_CUBLAS(cublasLtGetStatusString)(status));
}

/// Returns an owning pointer to the descriptor that create(&descriptor, arguments...) makes.
template <class Descriptor, class Create, class... Arguments>
auto make_descriptor(Create create, cublasStatus_t (*destroy)(Descriptor*),
                     Arguments... arguments) {
  Descriptor* descriptor = nullptr;
  check_cublas(create(&descriptor, arguments...));
  return std::unique_ptr<Descriptor, decltype(destroy)>(descriptor, destroy);
}

/// Describes a row-major matrix as its column-major transpose.
auto make_layout(int row_count, int column_count, bool is_transposed) {
  if (is_transposed) std::swap(row_count, column_count);
  return make_descriptor(RF_CUBLAS(cublasLtMatrixLayoutCreate),
                         RF_CUBLAS(cublasLtMatrixLayoutDestroy), CUDA_R_32F, column_count,
                         row_count, column_count);
}

auto make_operation(const Matmul& matmul) {
  auto operation = make_descriptor(
      RF_CUBLAS(cublasLtMatmulDescCreate), RF_CUBLAS(cublasLtMatmulDescDestroy),
      matmul.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set_attribute = [&]<class T>(cublasLtMatmulDescAttributes_t attribute, T value) {
    check_cublas(RF_CUBLAS(cublasLtMatmulDescSetAttribute)(
        operation.get(), attribute, static_cast<const void*>(&value), sizeof(T)));
  };
  set_attribute(CUBLASLT_MATMUL_DESC_TRANSA, matmul.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set_attribute(CUBLASLT_MATMUL_DESC_TRANSB, matmul.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (matmul.bias != nullptr) {
    set_attribute(CUBLASLT_MATMUL_DESC_EPILOGUE,
                  matmul.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    set_attribute(CUBLASLT_MATMUL_DESC_BIAS_POINTER, matmul.bias);
  }
  return operation;
}

/// The heuristics assume 256-byte alignment unless they are told otherwise.
auto make_preference(const Matmul& matmul) {
  auto preference = make_descriptor(RF_CUBLAS(cublasLtMatmulPreferenceCreate),
                                    RF_CUBLAS(cublasLtMatmulPreferenceDestroy));
  const auto set_attribute = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(RF_CUBLAS(cublasLtMatmulPreferenceSetAttribute)(preference.get(), attribute,
                                                                 &value, sizeof(value)));
  };
  uintptr_t address_bits = 256;
  for (const float* pointer :
       {matmul.a.values, matmul.b.values, static_cast<const float*>(matmul.c), matmul.bias})
    address_bits |= reinterpret_cast<uintptr_t>(pointer);
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set_attribute(attribute, uint32_t{1} << std::countr_zero(address_bits));
  set_attribute(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{matmul.workspace.size_bytes()});
  return preference;
}

}  // namespace

void Blas::HandleDeleter::operator()(cublasLtContext* handle) const {
  RF_CUBLAS(cublasLtDestroy)(handle);
}

void Blas::multiply(cudaStream_t stream, const Matmul& matmul) {
  if (!handle_) {
    cublasLtHandle_t handle = nullptr;
    check_cublas(RF_CUBLAS(cublasLtCreate)(&handle));
    handle_.reset(handle);
  }
  // cuBLASLt is column-major, so it computes transpose(c) = transpose(b) * transpose(a).
  const auto operation = make_operation(matmul);
  const auto a = make_layout(matmul.row_count, matmul.depth, matmul.a.is_transposed);
  const auto b = make_layout(matmul.depth, matmul.column_count, matmul.b.is_transposed);
  const auto c = make_layout(matmul.row_count, matmul.column_count, false);
  cublasLtMatmulHeuristicResult_t heuristic{};
  int result_count = 0;
  check_cublas(RF_CUBLAS(cublasLtMatmulAlgoGetHeuristic)(
      handle_.get(), operation.get(), b.get(), a.get(), c.get(), c.get(),
      make_preference(matmul).get(), 1, &heuristic, &result_count));
  if (result_count == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED);
  const float alpha = 1;
  const float beta = matmul.should_accumulate ? 1 : 0;
  check_cublas(RF_CUBLAS(cublasLtMatmul)(
      handle_.get(), operation.get(), &alpha, matmul.b.values, b.get(), matmul.a.values, a.get(),
      &beta, matmul.c, c.get(), matmul.c, c.get(), &heuristic.algo, matmul.workspace.data(),
      matmul.workspace.size_bytes(), stream));
}

}  // namespace rfprint::cuda
