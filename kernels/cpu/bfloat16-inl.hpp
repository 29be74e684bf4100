// Availability of bfloat16 matrix products. Included once per SIMD target.
#if defined(RFPRINT_BFLOAT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_BFLOAT16_INL
#undef RFPRINT_BFLOAT16_INL
#else
#define RFPRINT_BFLOAT16_INL
#endif

#include <hwy/highway.h>

#include "kernels/base/cpu_features.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

/// Returns whether run_gemm_bf16() uses bfloat16 instructions.
inline bool has_bf16_dot_product() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

inline bool uses_amx() { return HWY_TARGET == HWY_AVX3 && has_amx(); }

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
