#pragma once

#include "kernels/base/math.hpp"
#include "rfprint/payload_statistics.hpp"

namespace rfprint {

/// Per-frame inputs of the fingerprint operations, other than the samples.
struct FrameMetadata {
  const PayloadStatistics* payload;  ///< Null if the frame has none.
  float cfo;                         ///< The CFO that its window lacks, in cycles per sample.
  /// The model's reference carrier frequency divided by the frame's, or 1 if either is unknown.
  float cfo_scale;
  bool is_wide;  ///< Whether the PHY header gives a bandwidth over 20 MHz.
  /// Whether the frame is at the capture's center, so that the receiver's I/Q image overlaps it.
  bool is_centered;
  uint8_t variant;  ///< An index of FitImpairments::tables.
};

}  // namespace rfprint
