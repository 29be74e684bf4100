// CPU feature detection. RFPRINT_SIMD, if set, limits it to avx512 (without AMX) or avx2.
#pragma once

#include <string>

namespace rfprint {

/// Disables the SIMD targets that RFPRINT_SIMD excludes. Call it before running any kernel. Throws
/// Error if RFPRINT_SIMD is invalid.
void apply_simd_limit();

bool has_avx512();
bool has_amx();
/// Returns whether matrix products are faster in bfloat16 than in float32, and RFPRINT_SIMD is
/// unset.
bool has_fast_bfloat16();
/// Returns the CPU model and SIMD target, such as "AMD EPYC, AVX-512".
std::string describe_processor();

}  // namespace rfprint
