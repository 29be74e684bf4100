// Kernel bodies of the operations in convert_samples.hpp.
#pragma once

#include "kernels/ops/convert_samples.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

RF_HD inline void ConvertToComplexBf16::apply(size_t i) const {
  output[i] = to_complex_bf16(load(samples[i]));
}

}  // namespace rfprint
