// Combines the templates' log-likelihood ratios with those of the carrier frequency offset (CFO),
// and selects a device. The three operations run in the order of their declarations.
#pragma once

#include "kernels/ops/fingerprint/scoring.hpp"

namespace rfprint {

/// Mixture weights of the CFO density of a template. The components are Student t densities with
/// the short-term and the long-term variance, and the population's density.
inline constexpr float kCfoShortTermWeight = 0.7F;
inline constexpr float kCfoLongTermWeight = 0.29F;
inline constexpr float kCfoUnrelatedWeight = 0.01F;

/// Returns the unnormalised Student t density with 3 degrees of freedom. `variance` is in Hz^2.
RF_HD inline float get_cfo_density(float offset_hz, float variance) {
  const float precision = 1 / (variance + offset_hz * offset_hz * (1.0F / 3));
  return (sqrtf(variance) * precision) * (variance * precision);
}

/// The posterior of the frequency offset that the receiver's crystal adds to every CFO, relative to
/// the training receiver.
struct ReceiverOffset {
  float zero_probability;  ///< The probability of no offset: the same receiver, without drift.
  // The distribution of a non-zero offset.
  float mean_hz;
  float variance;
};

/// The candidates for the receiver's offset: kPointCount grid points, followed by exactly zero.
struct OffsetGrid {
  static constexpr int kPointCount = 47;
  static constexpr int kSize = kPointCount + 1;
  static constexpr float kStepHz = 500;
  /// The variance of the offset around a grid point, in Hz^2.
  static constexpr float kPointVariance = 150.0F * 150;

  RF_HD static constexpr float get_offset_hz(int point) {
    constexpr int kCenter = kPointCount / 2;
    return static_cast<float>(point - kCenter) * kStepHz;
  }

  float log_likelihoods[kSize];
};

/// The CFO distributions of the stored templates, and of the population.
struct CfoModel {
  int template_count;
  const float* means_hz;              ///< [template_count]
  const float* short_term_variances;  ///< [template_count]
  const float* long_term_variances;   ///< [template_count]
  float population_mean_hz;
  float population_variance;  ///< 0 if the model has no CFOs.

  RF_HD bool applies_to(const Fingerprint& frame) const {
    return population_variance > 0 && frame.cfo_variance > 0;
  }
  RF_HD float get_population_density(const Fingerprint& frame) const {
    return get_cfo_density(frame.cfo_hz - population_mean_hz,
                           population_variance + frame.cfo_variance);
  }
};

/// The columns of ScoreTemplates::scores that belong to one stored template in one space.
struct TemplateColumns {
  int first;
  int count;  ///< 0 if the template cannot be compared with frames of the space.
};

/// Returns the ratio in `column` of a frame's `scores`. If the template is outside the population,
/// `cohort` is the column for other radios of its model; otherwise it is 0.
RF_HD inline float get_cohort_ratio(const float* scores, int column, int cohort) {
  return cohort == 0 ? scores[column] : scores[column] - log_add_exp(0, scores[cohort]);
}

/// Reduces the results of ScoreTemplates to one ratio for each stored template, and computes the
/// frame's likelihood under each candidate for the receiver's offset.
struct ScoreReceiverOffsets {
  static constexpr int kTeamsPerTask = 32;

  struct Space {
    const TemplateColumns* columns;  ///< [template_count]
    const int* cohorts;              ///< [column], for get_cohort_ratio().
  };
  struct Local {
    float likelihoods[OffsetGrid::kSize];
  };

  int frame_count;
  const Fingerprint* fingerprints;
  const float* scores;  ///< [frame_count][pitch]
  int pitch;
  Space single_chain;
  Space multi_chain;
  float ratio_scale;
  CfoModel cfo_model;
  float* ratios;      ///< [frame_count][template_count]
  OffsetGrid* grids;  ///< [frame_count]. Zero for a frame to which `cfo_model` does not apply.

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int frame, Team team, Local& local) const;
};

/// Replaces each frame's grid by the evidence of the earlier frames, and adds the grid to `state`.
///
/// Frames with a similar CFO share a bin, and are assumed to be from one transmitter. A bin has at
/// most the weight of one frame. The evidence for a frame excludes its own bin and both neighbors.
struct TrackReceiverOffset {
  static constexpr int kMinWarpCount = 8;
  static constexpr int kMaxWarpCount = 8;
  static constexpr int kBinCount = 64;
  static constexpr float kBinWidthHz = 4000;
  static constexpr float kMemoryFrames = 32;
  static constexpr int kChunkFrames = 64;

  /// All zeros before the first frame.
  struct State {
    double totals[OffsetGrid::kSize];  ///< The sum of `bins`.
    float bins[kBinCount][OffsetGrid::kSize];
    float frame_counts[kBinCount];
  };
  struct Local {
    float bins[kBinCount][OffsetGrid::kSize];
    float grids[kChunkFrames][OffsetGrid::kSize];
    int frame_bins[kChunkFrames];
    float weights[kChunkFrames];
    float gains[kChunkFrames];
  };

  int frame_count;
  const Fingerprint* fingerprints;
  CfoModel cfo_model;
  State* state;
  OffsetGrid* grids;

  RF_HD int get_team_count() const { return frame_count > 0 ? 1 : 0; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

/// Gives each device the ratios of its most likely template, and selects the most likely device.
struct ScoreDevices {
  static constexpr int kTeamsPerTask = 32;

  /// Its alignment makes it one store, so that a warp writes whole cache lines over PCIe.
  struct alignas(16) Score {
    float ratio;
    float cfo_ratio;
    int template_index;
  };
  struct Decision {
    int device;
    float confidence;  ///< The posterior probability of `device`.
    ReceiverOffset offset;
  };
  struct Local {
    float weights[OffsetGrid::kSize];
  };

  int frame_count;
  const Fingerprint* fingerprints;
  const float* ratios;      ///< [frame_count][template_count]
  const OffsetGrid* grids;  ///< From TrackReceiverOffset.
  CfoModel cfo_model;
  int device_count;
  /// [device_count + 1]: each device's first template. Every device has at least one.
  const int* first_templates;
  float* workspace;  ///< [frame_count][template_count + device_count]
  // The outputs are never read, so they may be in pinned host memory.
  Score* scores;  ///< [frame_count][device_count]
  Decision* decisions;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int frame, Team team, Local& local) const;
};

}  // namespace rfprint
