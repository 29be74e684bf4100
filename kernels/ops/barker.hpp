// Detection of the 802.11b Barker code in a sample stream at 20 MS/s.
#pragma once

#include "kernels/ops/dsss/format.hpp"
#include "kernels/ops/sample_rows.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

/// Matched filter for one 1 us symbol. Its taps sum to zero, so it rejects a DC offset.
struct BarkerFilter {
  static constexpr int kTapCount = dsss::kSymbolSamples;
  static constexpr int kGroupFloats = 8;

  /// Returns the mean of the code over the sample interval [index, index + 1), minus its overall
  /// mean. The scale makes 8 taps exactly 1, so that they need no multiplication.
  RF_HD static constexpr float get_tap(int index) {
    constexpr int kChipCount = dsss::kBarkerChips;
    const int start = index * kChipCount;
    const int first = start / kTapCount;
    const int overlap = min_value(kChipCount, (first + 1) * kTapCount - start);
    return static_cast<float>(overlap * dsss::get_barker_chip(first) +
                              (kChipCount - overlap) * dsss::get_barker_chip(first + 1) - 1) /
           (kChipCount - 1);
  }

  /// Returns the filter output for one component of interleaved samples. `x` points to the first
  /// real part, or to the first imaginary part. A `stride` of -2 convolves instead of correlating.
  RF_HD static float filter_at(const float* x, int stride = 2) {
    float totals[2] = {};  // Two chains hide the latency of the additions.
    RF_UNROLL
    for (int k = 0; k < kTapCount; ++k) totals[k % 2] += get_tap(k) * x[stride * k];
    return totals[0] + totals[1];
  }

  /// Sets outputs[i] to filter_at(x + kGroupFloats * i). The outputs share most of their loads.
  template <int kCount>
  RF_HD_INLINE static void filter_groups(const float* x, float (&outputs)[kCount]) {
    constexpr int kTapStep = kGroupFloats / 2;
    RF_UNROLL
    for (int i = 0; i < kCount; ++i) outputs[i] = 0;
    RF_UNROLL
    for (int first = 0; first < kTapCount + (kCount - 1) * kTapStep; first += kTapStep) {
      RF_UNROLL
      for (int n = first; n < first + kTapStep; ++n) {
        const float value = x[2 * n];
        RF_UNROLL
        for (int i = 0; i < kCount; ++i) {
          const int tap = n - i * kTapStep;
          if (tap >= 0 && tap < kTapCount && get_tap(tap) != 0) outputs[i] += get_tap(tap) * value;
        }
      }
    }
  }
};

/// The output power of BarkerFilter at each sample phase of a symbol.
struct BarkerProfile {
  float powers[BarkerFilter::kTapCount];
};

/// The team-local memory of fold_barker_power().
template <int kSymbolCount>
struct BarkerFoldScratch {
  float squares[kSymbolCount][2 * BarkerFilter::kTapCount];
  float folded[2 * BarkerFilter::kTapCount];

  RF_HD float get_power(int phase) const { return folded[2 * phase] + folded[2 * phase + 1]; }
};

/// A ring buffer in device memory with the BarkerProfile of each recent segment of each row. A
/// segment is 16 us of a row.
struct BarkerProfileRing {
  static constexpr int kSegmentLength = 320;

  BarkerProfile* profiles;  ///< [row][capacity].
  int capacity;             ///< A power of two.
  int first_slot;           ///< The slot of segment 0.
  int first_sample;         ///< The index in SampleRows at which segment 0 starts.

  /// `segment` may be negative.
  RF_HD BarkerProfile& get_profile(int row, int segment) const {
    return profiles[extent(row, capacity) + ((first_slot + segment) & (capacity - 1))];
  }
  RF_HD int get_start(int segment) const { return first_sample + segment * kSegmentLength; }
};

/// Computes the profile of the first kSymbolCount symbols of each segment, scaled to a sum of 1.
struct ScoreBarker {
  static constexpr int kSymbolCount = 8;
  /// The number of samples that are read from the start of a segment.
  static constexpr int kReadLength = (kSymbolCount + 1) * BarkerFilter::kTapCount;

  SampleRows rows;
  BarkerProfileRing ring;
  int first_segment;
  int segment_count;  ///< In each row.

  using Local = BarkerFoldScratch<kSymbolCount>;

  RF_HD int get_team_count() const { return rows.row_count * segment_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
