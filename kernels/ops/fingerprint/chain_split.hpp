#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// Transmit chains are numbered by their cyclic shift: 0, -100 and -200 ns. A transmitter with two
/// chains has the first and the last.
inline constexpr int kMaxChains = 3;
/// Length of a channel impulse response. Convolution is (g * s)[n] = sum of g[l] s[n + l], so tap l
/// is delayed by kMainTap - l samples relative to the strongest path.
inline constexpr int kChannelTaps = 24;
inline constexpr int kMainTap = 14;

/// Gaussian models of a frame's channel, each with a chain count and a delay spread. Two effects
/// reveal the chains. Each chain's paths are advanced by its cyclic shift. Because the shift is
/// cyclic, its L-LTF does not start earlier, which leaves a residual at the "join": the boundary
/// between the L-STF and the L-LTF. The fit selects the most likely model, and splits the channel
/// by that model's minimum-variance estimate.
///
/// Complex arrays are planar, and matrices are transposed.
struct ChainSplitTables {
  static constexpr int kProbeCount =
      26;  ///< Number of modeled subcarriers: the odd ones from -25 to 25.
  static constexpr int kProbePitch = 32;
  static constexpr int kBins = 64;  ///< Subcarriers -32 to 31.
  static constexpr int kDelayCount = 48;
  static constexpr int kModelCount = 11;
  /// The join is kJoinSamples samples, starting kJoinLead samples before the L-LTF.
  static constexpr int kJoinSamples = 32;
  static constexpr int kJoinLead = 12;
  static constexpr int kNoiseLevelCount = 4;

  using Matrix = float[2][kProbeCount][kProbePitch];

  /// Returns the delay of chain 0's first path relative to the strongest path, in samples.
  RF_HD static constexpr float get_delay(int index) { return static_cast<float>(index - 24) / 4; }
  /// Returns the index of the first model with `chain_count` chains, or kModelCount for too many.
  RF_HD static constexpr int get_first_model(int chain_count) {
    return min_value(4 * (chain_count - 1), kModelCount);
  }
  /// Returns the noise variance of the join's spectrum. The last level makes the join
  /// uninformative.
  RF_HD static constexpr float get_join_noise(int level) {
    return level == 0 ? 0.1F : level == 1 ? 0.6F : level == 2 ? 3.0F : 1000.0F;
  }

  /// The distribution of the join, given the channel, at one noise level.
  struct JoinModel {
    Matrix precision;
    float log_determinant;  ///< Log-determinant of the covariance, plus the model's penalty.
    float split_variance;   ///< Error variance of a chain's channel, at a total power of 1.
  };

  struct Model {
    Matrix precision;  ///< The inverse covariance of the channel's probes.
    Matrix diagonals;  ///< `precision`, not transposed, indexed as [row][column - row].
    Matrix join_gain;  ///< Maps the channel to the expected join.
    Matrix join_gain_adjoint;
    JoinModel joins[kNoiseLevelCount];
    /// Each chain's frequency correlation, indexed by subcarrier difference plus kBins.
    float correlations[2][kMaxChains][2 * kBins];
    float log_prior;  ///< Log prior minus the log-determinant of the channel's covariance.
    int chain_count;
  };

  Model models[kModelCount];  ///< Sorted by `chain_count`.
  /// The spectrum of each chain's error at the join, for a flat channel.
  float join_errors[2][kMaxChains][kProbePitch];
  float to_join_spectrum[2][kJoinSamples][kProbePitch];
  /// Weights of each diagonal's sum for each negative delay. The opposite delay has their
  /// conjugates.
  float delay_phasors[2][kProbeCount][kDelayCount / 2];
  float to_spectrum[2][kChannelTaps][kBins];
  float to_taps[2][kBins][kChannelTaps];
};

/// Prior variance of the two coefficients that model the transmitter's symbol windowing, half a
/// sample before and after the join.
inline constexpr float kJoinWindowVariance = 0.25F;
/// If the paths favor several chains by this log-likelihood ratio, a join that indicates one chain
/// is ignored: the transmitter may use a linear delay instead of a cyclic shift.
inline constexpr float kDecisivePathRatio = 10;
/// If the shifted chains have less than this fraction of the power, the frame is fitted as one
/// chain.
inline constexpr float kMinShiftedPowerFraction = 0.02F;
/// The crosstalk that an incorrect chain count adds.
inline constexpr float kWrongCountCrosstalk = 0.3F;

}  // namespace rfprint
