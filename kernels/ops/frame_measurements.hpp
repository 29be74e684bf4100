// Measurements on the samples around a frame's start, which the operations of every PHY share.
// frame_measurements.inl has the team functions that compute them.
#pragma once

#include "kernels/ops/detect.hpp"

namespace rfprint {

struct FrameMeasurements {
  /// The measurements read up to this many samples before the frame's start.
  static constexpr int kLookback = 576;
  static constexpr int kNoRise = INT32_MIN;

  uint64_t digest;      ///< A hash of 32 input samples.
  Complex receiver_dc;  ///< The mean of the idle samples just before the rise, or else the frame's.
  Complex idle_dc;      ///< The mean of up to 480 idle samples before the frame.
  float idle_dc_variance;  ///< The error variance of `idle_dc`; infinite without idle samples.
  int rise_offset;         ///< Samples from the frame's start to its power rise, or kNoRise.
};

struct BlockMoments {
  Complex mean;
  float variance;
};

/// The team-local memory of measure_frame().
struct FrameMeasurementScratch {
  /// The power rise is searched from kSearchBefore samples before the frame's start.
  static constexpr int kSearchBefore = 48;
  static constexpr int kSearchLength = 80;
  static constexpr int kLeadInLength = Cfar::kLookback + kSearchLength;
  static constexpr int kMaxIdleBlocks = 10;

  Complex lead_in[kLeadInLength];
  uint8_t flags[kLeadInLength];
  BlockMoments idle_blocks[kMaxIdleBlocks];
  Cfar::Local cfar;
};

inline constexpr uint64_t kInitialDigest = 0xCBF29CE484222325;

/// Returns `digest` extended by `sample`: a variant of FNV-1a that takes 64 bits at a time.
RF_HD inline uint64_t extend_digest(uint64_t digest, Complex sample) {
  uint64_t bits = 0;
  memcpy(&bits, &sample, sizeof(bits));
  return ((digest << 23 | digest >> 41) ^ bits) * 0x100000001B3;
}

}  // namespace rfprint
