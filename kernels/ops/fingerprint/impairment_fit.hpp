// Estimation of a transmitter's impairments, separated from the propagation channel.
//
// The preamble is modeled as r = sum over chains c of g_c * (s_c + sum of theta_j phi_j) + noise.
// Each g_c is a short channel impulse response, s_c is the ideal preamble with the chain's cyclic
// shift, and each basis function phi_j is one impairment of one chain. An initial fit gives the
// total channel, which is split among the chains. Least squares on the residual then gives theta,
// jointly with a correction to the channel. A decoded payload adds its terms to the same normal
// equations. Their inverse is the covariance of theta under this frame's noise and fading.
#pragma once

#include "kernels/ops/fingerprint/chain_split.hpp"
#include "kernels/ops/fingerprint/frame_metadata.hpp"

namespace rfprint {

inline constexpr int kBasisSize = 24;
/// Number of consecutive basis functions per chain in a multi-chain fit.
inline constexpr int kChainBasisSize = kBasisSize / kMaxChains;

/// The impairments that are observable in a payload.
enum class PayloadTerm : uint8_t { kLeakage, kImage, kImageSlope, kCubic };
inline constexpr int kPayloadTermCount = 4;

struct ImpairmentEstimate {
  float values[2][kBasisSize];  ///< theta, planar.
  /// M, planar and lower triangular: the covariance of theta is M^H M.
  float covariance_factor[2][kBasisSize][kBasisSize];
  /// Each chain's variance due to channel-split errors, as a fraction of the between-device
  /// variance.
  float crosstalk[kMaxChains];
  float residual_power;  ///< Relative to the window, which has unit power.
  float cfo;             ///< In cycles per sample, at the reference carrier frequency.
  float cfo_variance;
  int chain_count;
  int is_wide;
};

struct FitImpairments {
  static constexpr int kLagCount = 2 * kChannelTaps - 1;
  static constexpr int kTeamsPerTask = 2;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  /// Convolutions and Basis::products are computed in blocks of this many outputs.
  static constexpr int kBlockWidth = 40;
  static constexpr int kOverlapBlockRows = 6;

  /// The elements of the normal equations that one block of Basis::products gives. All of them have
  /// their row in one chain and their column in one chain.
  struct ProductBlock {
    int row_chain;
    int column_chain;
    uint8_t rows[kBlockWidth];  ///< kBasisSize for padding.
    uint8_t columns[kBlockWidth];
  };

  /// Sequences are planar, with get_sequence_length() samples.
  struct Basis {
    const float* functions;  ///< [kBasisSize] sequences, which end before the window does.
    const int* supports;     ///< [kBasisSize][first, count]
    /// g * phi in the orthonormal basis of the channel's corrections, for each tap of g:
    /// [chain][block of corrections][tap][re or im][kOverlapBlockRows][kChainBasisSize].
    const float* overlaps;
    /// The functions' cross-correlations, for the upper triangle except where they are zero:
    /// [block][lag][re or im][kBlockWidth].
    const float* products;
    const ProductBlock* product_blocks;
    /// The blocks of the first and the last chain alone precede the others.
    int two_chain_block_count;
    int product_block_count;
    const int* payload_terms;       ///< [kBasisSize]: each function's PayloadTerm.
    const float* payload_gains;     ///< [kBasisSize]: its gain in that term, which may be 0.
    const float* prior_precisions;  ///< [kBasisSize]: a weak prior for unobserved functions.
  };

  struct Tables {
    int first_settled_sample;  ///< Start of the initial fit, after the turn-on. A multiple of 4.
    int observed_length;       ///< End of the samples known to be preamble. A multiple of 4.
    /// [get_sequence_length()]: sample weights from 0 (not modeled) to 1. `tapered` and the basis
    /// are premultiplied by them. They vary slowly relative to the channel length.
    const float* weights;
    float degrees_of_freedom;  ///< Degrees of freedom of the residual.
    const float* preamble;     ///< s_0
    const float* tapered;      ///< s_0, truncated so that g * s_0 fits in the window.
    const float* first_fit;    ///< [kChannelTaps]^2, planar: maps correlations with s_0 to g.
    /// The weighted correlations of t^p g * s_0 with s_0 for p from 0 to 2, where t is the time
    /// from the middle of the initial fit: [re or im][tap of g][p][lag].
    const float* time_moments;
    const float* whitener;  ///< Maps them to the orthonormal basis of corrections to g.
    /// s_c minus the time-advanced s_0, for chains 1 and 2: nonzero only at the start of a field.
    /// Null if the chains differ by a linear delay.
    const float* shift_errors;
    int field_starts[2];  ///< Start of each field's kFieldStartSamples samples of shift error.
    int ltf_start;        ///< The first sample of the L-LTF.
    Basis single_chain;
    Basis multi_chain;  ///< Its `functions` is null if every frame is to be fitted as one chain.
  };
  static constexpr int kFieldStartSamples = 48;
  // The parts of the scratch memory, which ImpairmentFitter checks.
  static constexpr int kStateFloats = 1888;
  static constexpr int kSplitFloats = 3400;
  static constexpr int kEquationFloats = 4224;

  int frame_count;
  int length;
  const Complex* samples;  ///< [frame_count][length], at unit power.
  const FrameMetadata* metadata;
  const Tables* tables;                  ///< Indexed by FrameMetadata::variant.
  const ChainSplitTables* split_tables;  ///< Null if the window is too short to resolve chains.
  /// The I/Q image coefficient already removed from the samples of centered frames.
  Complex receiver_image;
  ImpairmentEstimate* estimates;

  RF_HD int get_team_count() const { return frame_count; }
  /// Returns the window's `length` plus kChannelTaps, with padding for whole blocks of outputs.
  RF_HD static constexpr int get_sequence_length(int length) {
    return round_up(length + kChannelTaps, kBlockWidth) + kChannelTaps;
  }
  RF_HD int get_scratch_size() const {
    const int sequence_floats = 2 * get_sequence_length(length);
    return kStateFloats +
           max_value(sequence_floats + max_value(sequence_floats, kSplitFloats), kEquationFloats);
  }

  template <class Team>
  RF_HD void apply(int frame, Team team, float* scratch) const;
};

}  // namespace rfprint
