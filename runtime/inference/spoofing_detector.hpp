// Sequential tests of whether another radio is using one MAC address.
#pragma once

#include <cstdint>
#include <optional>

namespace rfprint {

/// A frame whose natural-log likelihood ratio for its address's owner is below this is a mismatch
/// without other evidence.
inline constexpr float kSingleFrameMismatchRatio = -10;
/// The time after which the evidence of frequent suspect frames, or a mean fingerprint, expires.
inline constexpr double kTimeoutSeconds = 300;

/// The ratio of an address's mean fingerprint, and the number of frames in that mean.
struct FusedRatio {
  float ratio = 0;
  int frame_count = 0;
};

/// CUSUM test for a spoofer that sends a tenth or more of the frames, however weak each frame's
/// evidence is.
struct FrequentSpoofingTest {
  /// Adds one frame, and returns whether it is suspect.
  bool add_frame(float ratio, FusedRatio fused, double seconds);

  float sum = 0;
  int suspect_count = 0;
  bool has_alerted = false;
  double last_suspect_seconds = 0;
};

/// CUSUM test on the number of other frames between mismatches, for a spoofer that sends a small
/// fraction of the frames, or sends them slowly.
struct RareSpoofingTest {
  void add_frame(float ratio, double seconds);

  float sum = 0;
  int suspect_count = 0;
  bool has_alerted = false;
  double last_suspect_seconds = 0;
  int64_t trailing_count = 0;  ///< The frames since the last suspect one.
  // Moving averages of the distance between suspect frames.
  double mean_gap_frames = 0;
  double mean_gap_seconds = 0;
};

/// An episode lasts from the first alert of either test until both have ended.
struct SpoofingDetector {
  struct Result {
    bool is_suspect;
    std::optional<int> alert;  ///< The number of suspect frames, if this frame starts an episode.
  };

  /// Adds a frame whose natural-log likelihood ratio for the owner of the address is `ratio`.
  Result add_frame(float ratio, FusedRatio fused, double seconds);
  bool is_in_episode() const { return frequent.has_alerted || rare.has_alerted; }

  FrequentSpoofingTest frequent;
  RareSpoofingTest rare;
};

}  // namespace rfprint
