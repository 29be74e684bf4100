#include "runtime/inference/spoofing_detector.hpp"

#include <algorithm>
#include <cmath>

namespace rfprint {
namespace {

constexpr float kAlertSum = 12;
constexpr float kMaxSum = 30;
/// An alert is also raised if the mean of at least kMinFusedFrames frames has a ratio below this.
constexpr float kFusedAlertRatio = -6;
constexpr int kMinFusedFrames = 8;
constexpr int kMaxSuspectCount = 1 << 30;

bool is_mean_suspect(FusedRatio fused) {
  return fused.frame_count >= kMinFusedFrames && fused.ratio < kFusedAlertRatio;
}

}  // namespace

bool FrequentSpoofingTest::add_frame(float ratio, FusedRatio fused, double seconds) {
  // The alternative hypothesis is that kImpostorFraction of the frames are spoofed. Frames from one
  // location share its bias, so only a ratio below kSuspectRatio, which that bias cannot cause,
  // increases the statistic.
  constexpr float kImpostorFraction = 0.1F;
  constexpr float kSuspectRatio = -4;
  constexpr float kMaxStep = 4.5F;
  if (seconds - last_suspect_seconds > kTimeoutSeconds) *this = {};
  const float impostor_odds = std::exp(std::min(kSuspectRatio - ratio, 20.0F));
  const float step =
      std::min(std::log(1 - kImpostorFraction + kImpostorFraction * impostor_odds), kMaxStep);
  sum = std::clamp(sum + step, is_mean_suspect(fused) ? kAlertSum : 0, kMaxSum);
  if (sum == 0) *this = {};
  if (step <= 0 && !is_mean_suspect(fused)) return false;
  suspect_count = std::min(suspect_count + 1, kMaxSuspectCount);
  last_suspect_seconds = seconds;
  has_alerted |= sum >= kAlertSum;
  return true;
}

void RareSpoofingTest::add_frame(float ratio, double seconds) {
  // A mismatch is evidence if fewer than kNeutralGapFrames frames have followed the previous one.
  // That allows for a genuine device of which 1 frame in 20,000 is a mismatch.
  constexpr float kNeutralGapFrames = 10'000;
  constexpr float kMaxStep = 3;
  constexpr double kMaxGapSeconds = 7 * 86'400;
  // An episode ends after this many times its mean gap, in frames or in seconds.
  constexpr double kEndGapCount = 30;
  constexpr int kAveragedGapCount = 8;
  const double gap_seconds = seconds - last_suspect_seconds;
  const auto gap_frames = static_cast<double>(trailing_count);
  const bool has_episode_ended =
      has_alerted &&
      (gap_seconds > std::max(kTimeoutSeconds, kEndGapCount * mean_gap_seconds) ||
       (gap_frames > kEndGapCount * (mean_gap_frames + 1) && gap_seconds >= 2 * mean_gap_seconds));
  if (has_episode_ended || gap_seconds > kMaxGapSeconds) *this = {};
  if (!(ratio < kSingleFrameMismatchRatio)) {
    ++trailing_count;
    return;
  }
  const float step =
      std::min(std::log(kNeutralGapFrames / static_cast<float>(gap_frames + 1)), kMaxStep);
  if (suspect_count == 0 || (!has_alerted && sum + step <= 0)) {
    *this = {.suspect_count = 1, .last_suspect_seconds = seconds};
    return;
  }
  sum = std::clamp(sum + step, 0.0F, kMaxSum);
  const double gain = 1.0 / std::min(suspect_count, kAveragedGapCount);
  mean_gap_frames += gain * (gap_frames - mean_gap_frames);
  mean_gap_seconds += gain * (gap_seconds - mean_gap_seconds);
  suspect_count = std::min(suspect_count + 1, kMaxSuspectCount);
  last_suspect_seconds = seconds;
  trailing_count = 0;
  has_alerted |= sum >= kAlertSum;
}

SpoofingDetector::Result SpoofingDetector::add_frame(float ratio, FusedRatio fused,
                                                     double seconds) {
  const bool had_frequent_alert = frequent.has_alerted;
  const bool had_rare_alert = rare.has_alerted;
  const bool is_suspect = frequent.add_frame(ratio, fused, seconds);
  rare.add_frame(ratio, seconds);
  const bool continues_episode =
      (had_frequent_alert && frequent.has_alerted) || (had_rare_alert && rare.has_alerted);
  // A rare spoofer's frames may be close together by chance. Its episode then continues after the
  // frequent test has ended.
  constexpr int kMinRareSuspectCount = 3;
  rare.has_alerted |= frequent.has_alerted && rare.suspect_count >= kMinRareSuspectCount;
  if (continues_episode || !is_in_episode()) return {is_suspect, std::nullopt};
  return {is_suspect, std::max({frequent.suspect_count, rare.has_alerted ? rare.suspect_count : 0,
                                is_mean_suspect(fused) ? fused.frame_count : 0})};
}

}  // namespace rfprint
