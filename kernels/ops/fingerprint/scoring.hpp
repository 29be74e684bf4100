// Projection of a frame's impairments to a fingerprint, and its log-likelihood ratios against
// stored templates.
#pragma once

#include "kernels/ops/fingerprint/impairment_fit.hpp"

namespace rfprint {

/// A fingerprint's values form blocks whose errors are assumed to be independent.
inline constexpr int kBlockSize = 12;
inline constexpr int kMaxBlocks = 3;
inline constexpr int kFingerprintSize = kMaxBlocks * kBlockSize;

/// Returns the index in a fingerprint of the real part of a chain's impairment. Block 0 is the
/// turn-on transient.
constexpr int get_value_index(PayloadTerm term, int chain) {
  switch (term) {
    case PayloadTerm::kImage:
      return kBlockSize + 4 * chain;
    case PayloadTerm::kImageSlope:
      return kBlockSize + 4 * chain + 2;
    case PayloadTerm::kLeakage:
      return 2 * kBlockSize + 2 * chain;
    case PayloadTerm::kCubic:
      break;
  }
  return 2 * kBlockSize + 2 * (kMaxChains + chain);
}

/// Single-chain and multi-chain fits project to different feature spaces.
inline constexpr int kSingleChainSpace = 0;
inline constexpr int kMultiChainSpace = 1;

/// Returns ln(exp(a) + exp(b)).
RF_HD inline float log_add_exp(float a, float b) {
  return max_value(a, b) + natural_log(1 + natural_exp(-min_value(fabsf(a - b), 30.0F)));
}

/// One frame's estimate of its transmitter's features, with their uncertainty.
struct Fingerprint {
  float values[kFingerprintSize];
  /// Noise covariance of `values`. Row i has the columns of the block that contains value i.
  float covariance[kFingerprintSize][kBlockSize];
  /// Variances of the errors that are constant over all frames through one propagation channel.
  float bias_variances[kFingerprintSize];
  float cfo_hz;
  float cfo_variance;
  float residual_power;  ///< 0 for a burst that has no preamble.
  int chain_count;
  int space;
  int is_wide;
};

/// Projects impairment estimates, or the features of bursts, to fingerprints.
struct ProjectFingerprints {
  static constexpr int kPitch = 40;
  static constexpr int kTeamsPerTask = 8;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;

  struct Projection {
    /// [real or imaginary part of an impairment][basis function][fingerprint value]
    float weights[2][kBasisSize][kPitch];
    /// Each value's bias variance for each unit of a chain's crosstalk.
    float crosstalk_variances[kMaxChains][kPitch];
  };
  struct Local {
    /// The projection of the covariance factor: its real parts, and then its imaginary parts.
    float factor[2 * kBasisSize][kPitch];
    float values[kPitch];
    float covariance[kFingerprintSize][16];
  };

  int frame_count;
  const ImpairmentEstimate* estimates;  ///< Null for bursts.
  const Projection* projections;        ///< [space_count]
  int space_count;
  int feature_count;
  const float* features;         ///< [frame_count][feature_count], or null.
  const float* feature_weights;  ///< [feature_count][kFingerprintSize]
  Fingerprint* fingerprints;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int frame, Team team, Local& local) const;
};

/// Computes the natural-log likelihood ratio of each template against the hypothesis of a different
/// transmitter.
///
/// A template is a mean and a covariance. The fingerprint's covariance is added to the template's,
/// the difference from the mean is whitened by a Cholesky factorization, and each whitened value
/// has a Student t density. The values form four groups: the turn-on (block 0), the I/Q image
/// (block 1), and the LO leakage and the amplifier (the halves of block 2). A frame's likelihood is
/// a mixture over the distortions listed in TemplateSet, with their priors.
struct ScoreTemplates {
  static constexpr int kTileSize = 8;
  static constexpr int kChunkTiles = 8;
  static constexpr int kTeamsPerTask = 8;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  static constexpr int kResidentWarpCount = 8;  ///< A thread needs over 128 registers.
  static constexpr int kTriangleSize = kBlockSize * (kBlockSize + 1) / 2;

  /// Indices of the reference templates at the start of every set.
  enum Reference : uint8_t {
    kPopulation,  ///< The distribution of the enrolled transmitters.
    kAnyRadio,    ///< A broad distribution that covers any transmitter.
    kNoLeakage,   ///< A transmitter whose LO leakage is out of band.
    kReferenceCount
  };

  /// kTileSize templates, one in each lane.
  struct Tile {
    float means[kFingerprintSize][kTileSize];
    float covariances[kMaxBlocks][kTriangleSize][kTileSize];  ///< Lower triangles, by rows.
    float log_weights[kTileSize];                             ///< Added to the ratio.
  };

  /// The priors are natural logarithms of probabilities.
  struct TemplateSet {
    const Tile* tiles;
    int tile_count;
    int block_count;
    float degrees_of_freedom;
    float any_radio_prior;    ///< An unknown transmitter is outside the enrolled population.
    float gain_step_prior;    ///< An AGC step or a fade has distorted the turn-on.
    float compression_prior;  ///< The receiver has added its compression to the amplifier's.
    float wide_prior;         ///< The frame is wider than 20 MHz, but is not marked so.
  };

  struct Local {
    /// The log-density of each half of each block, for the templates of one chunk.
    float halves[2 * kMaxBlocks][kChunkTiles * kTileSize];

    /// Both halves of each of the first two blocks belong to one group.
    RF_HD float get_group(int group, int index) const {
      return group < 2 ? halves[2 * group][index] + halves[2 * group + 1][index]
                       : halves[group + 2][index];
    }
  };

  int frame_count;
  const Fingerprint* fingerprints;
  TemplateSet single_chain;
  TemplateSet multi_chain;
  int pitch;      ///< At least kTileSize times each set's tile_count.
  float* scores;  ///< [frame_count][pitch]

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int frame, Team team, Local& local) const;
};

}  // namespace rfprint
