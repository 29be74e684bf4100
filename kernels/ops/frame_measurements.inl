// The team functions that compute a FrameMeasurements. Each returns its result to every lane.
#pragma once

#include "kernels/ops/detect.inl"
#include "kernels/ops/frame_measurements.hpp"
#include "kernels/ops/sample_rows.hpp"

namespace rfprint {

/// Computes the moments of kCount samples in one lane, and in one pass. The first sample is
/// subtracted from the others, so that a large DC offset does not cancel the variance.
template <int kCount>
RF_HD_INLINE BlockMoments compute_block_moments(const Complex* samples) {
  constexpr int kWidth = 8;
  static_assert(2 * kCount % kWidth == 0);
  const float* parts = &samples->re;
  float origins[kWidth];
  float sums[kWidth] = {};
  float squares[kWidth] = {};
  for (int i = 0; i < kWidth; ++i) origins[i] = parts[i % 2];
  for (int first = 0; first < 2 * kCount; first += kWidth) {
    RF_NO_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const float difference = parts[first + i] - origins[i];
      sums[i] += difference;
      squares[i] += difference * difference;
    }
  }
  Complex sum{};
  float energy = 0;
  for (int i = 0; i < kWidth; i += 2) {
    sum += {sums[i], sums[i + 1]};
    energy += squares[i] + squares[i + 1];
  }
  const Complex offset = sum * (1.0F / kCount);
  return {load(*samples) + offset, max_value(energy * (1.0F / kCount) - norm(offset), 0.0F)};
}

/// Returns the offset from `start` of the first sustained run of CFAR flags, or
/// FrameMeasurements::kNoRise. An isolated false alarm ends when its sample leaves the test window.
template <class Team>
RF_HD_INLINE int find_power_rise(Team team, const Complex* samples, int first_valid, int start,
                                 Complex frame_dc, float cfar_threshold,
                                 FrameMeasurementScratch& scratch) {
  using Scratch = FrameMeasurementScratch;
  constexpr int kMinRunLength = Cfar::kTestLength + 2;
  const int first = start - Scratch::kSearchBefore - Cfar::kLookback;
  team.parallel_for(Scratch::kLeadInLength, [&](int i) {
    store(scratch.lead_in[i],
          (load(samples[first + i]) - frame_dc) * (first + i < first_valid ? 0.0F : 1.0F));
  });
  Cfar{Scratch::kLeadInLength, cfar_threshold, scratch.lead_in, scratch.flags}.apply(0, team,
                                                                                     scratch.cfar);
  int run_length = 0;
  for (int i = 0; i < Scratch::kSearchLength; ++i) {
    run_length = (run_length + 1) * scratch.flags[Cfar::kLookback + i];
    if (run_length == kMinRunLength) return i + 1 - kMinRunLength - Scratch::kSearchBefore;
  }
  return FrameMeasurements::kNoRise;
}

/// Sets `idle_dc` and `idle_dc_variance`. It averages blocks backwards from `end`, until one has
/// more than twice the power of the first or more than a quarter of `frame_power`.
template <class Team>
RF_HD_INLINE void estimate_idle_dc(Team team, const Complex* samples, int first_valid, int end,
                                   float frame_power, FrameMeasurementScratch& scratch,
                                   FrameMeasurements& measurements) {
  constexpr int kBlockSamples = 48;
  const int available_count =
      min_value((end - first_valid) / kBlockSamples, FrameMeasurementScratch::kMaxIdleBlocks);
  team.parallel_for(available_count, [&](int block) {
    scratch.idle_blocks[block] =
        compute_block_moments<kBlockSamples>(samples + (end - (block + 1) * kBlockSamples));
  });
  Complex mean_sum{};
  float variance_sum = 0;
  float max_power = frame_power / 4;
  int block_count = 0;
  for (; block_count < available_count; ++block_count) {
    const BlockMoments& block = scratch.idle_blocks[block_count];
    if (!(block.variance <= max_power)) break;
    if (block_count == 0) max_power = min_value(max_power, 2 * block.variance);
    mean_sum += block.mean;
    variance_sum += block.variance;
  }
  const float scale = 1 / static_cast<float>(max_value(block_count, 1));
  measurements.idle_dc = mean_sum * scale;
  measurements.idle_dc_variance =
      block_count == 0 ? INFINITY : variance_sum * scale * scale / kBlockSamples;
}

/// The arguments of measure_frame(). Indices are those of SampleRows.
struct FrameMeasurementRequest {
  int row;
  int start;         ///< The index of the frame's first sample.
  int digest_start;  ///< The index of the first hashed sample.
  Complex frame_dc;  ///< The mean of the frame's preamble.
  float frame_power;
  float cfar_threshold;
};

/// Reads from FrameMeasurements::kLookback samples before the frame's start to 160 samples after
/// it, and the hashed samples.
template <class Team>
RF_HD_INLINE FrameMeasurements measure_frame(Team team, const SampleRows& rows,
                                             const FrameMeasurementRequest& frame,
                                             FrameMeasurementScratch& scratch) {
  constexpr int kDigestSamples = 32;
  constexpr int kAveragedSamples = 64;
  const Complex* samples = rows.get_row(frame.row);
  FrameMeasurements measurements{};
  measurements.rise_offset = find_power_rise(team, samples, rows.first_valid, frame.start,
                                             frame.frame_dc, frame.cfar_threshold, scratch);
  const bool has_rise = measurements.rise_offset != FrameMeasurements::kNoRise;
  const int idle_end = frame.start + min_value(has_rise ? measurements.rise_offset : 0, -16);

  // The mean over the frame includes the transmitter's LO leakage, which is part of its
  // fingerprint. The idle samples before the frame contain only the receiver's DC offset.
  measurements.receiver_dc = frame.frame_dc;
  if (has_rise) {
    const auto get_idle_sample = [&](int i) {
      const int index = idle_end - 8 - kAveragedSamples + i;
      return (load(samples[index]) - frame.frame_dc) * (index < rows.first_valid ? 0.0F : 1.0F);
    };
    const float energy =
        team.sum(kAveragedSamples, [&](int i) { return norm(get_idle_sample(i)); });
    if (energy < frame.frame_power * kAveragedSamples / 4)
      measurements.receiver_dc +=
          team.sum(kAveragedSamples, get_idle_sample) * (1.0F / kAveragedSamples);
  }
  estimate_idle_dc(team, samples, rows.first_valid, idle_end - 16,
                   compute_block_moments<96>(samples + (frame.start + 64)).variance, scratch,
                   measurements);

  team.parallel_for(kDigestSamples, [&](int i) {
    store(scratch.lead_in[i], rows.get_raw_sample(frame.row, frame.digest_start, i));
  });
  measurements.digest = kInitialDigest;
  for (int i = 0; i < kDigestSamples; ++i)
    measurements.digest = extend_digest(measurements.digest, scratch.lead_in[i]);
  return measurements;
}

/// Returns whether the power of any 8 us block of `samples` in [`begin`, `end`) exceeds 1.7 times
/// that of the 16 us before `begin`.
template <class Team>
RF_HD_INLINE bool has_power_rise(Team team, const Complex* samples, int begin, int end) {
  constexpr int kBlockSamples = 160;
  const int block_count = (end - begin) / kBlockSamples;
  if (block_count <= 0) return false;
  const IndexedValue strongest = team.argmax(block_count, [&](int block) {
    return compute_block_moments<kBlockSamples>(samples + (begin + block * kBlockSamples)).variance;
  });
  return strongest.value >
         1.7F * compute_block_moments<2 * kBlockSamples>(samples + (begin - 2 * kBlockSamples))
                    .variance;
}

}  // namespace rfprint
