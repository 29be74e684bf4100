#pragma once

#include "kernels/ops/complex_conv1d.hpp"

namespace rfprint {

/// Rounds `size` float32 samples to bfloat16.
struct ConvertToComplexBf16 {
  size_t size;
  const Complex* samples;
  ComplexBf16* output;

  RF_HD size_t get_element_count() const { return size; }
  RF_HD void apply(size_t i) const;
};

}  // namespace rfprint
