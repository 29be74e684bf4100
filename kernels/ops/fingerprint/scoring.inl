// The bodies of the operations in scoring.hpp.
#pragma once

#include "kernels/ops/fingerprint/linear_algebra.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"

namespace rfprint {

template <class Team>
RF_HD_INLINE void ProjectFingerprints::apply(int frame, Team team, Local& local) const {
  constexpr float kSampleRateHz = 20e6F;
  Fingerprint& out = fingerprints[frame];
  if (estimates == nullptr) {
    team.parallel_for(sizeof(Fingerprint) / sizeof(float),
                      [&](int i) { reinterpret_cast<float*>(&out)[i] = 0; });
    team.parallel_for(kFingerprintSize, [&](int d) {
      float total = 0;
      int j = 0;
      do {
        total +=
            features[extent(frame, feature_count) + j] * feature_weights[j * kFingerprintSize + d];
      } while (++j < feature_count);
      out.values[d] = total;
    });
    return;
  }
  const ImpairmentEstimate& estimate = estimates[frame];
  const int space = estimate.chain_count > 1 ? space_count - 1 : kSingleChainSpace;
  const Projection& projection = projections[space];
  const ConstPlanarView weights = make_planar_view(projection.weights);
  const ConstPlanarView factor = make_planar_view(estimate.covariance_factor);
  constexpr int kGroupSize = kProductGroupSize;
  multiply_blocks<kPitch / kGroupSize>(
      team, kBasisSize,
      [&](int k) { return ProductOperands{factor + k * kBasisSize, weights, kPitch, k + 1}; },
      [&](int k, int group, int lane, Complex sum) {
        local.factor[k][group * kGroupSize + lane] = sum.re;
        local.factor[kBasisSize + k][group * kGroupSize + lane] = sum.im;
      });
  // A lane computes two columns of kRowCount rows. The columns past the block are not used.
  constexpr int kRowCount = 4;
  team.template parallel_for_2d<kGroupSize>(kFingerprintSize / kRowCount, [&](int index, int lane) {
    const int first = index * kRowCount;
    const int column = first / kBlockSize * kBlockSize + lane;
    float left[kRowCount] = {};
    float right[kRowCount] = {};
    RF_NO_UNROLL
    for (const auto& row : local.factor) {
      RF_UNROLL
      for (int i = 0; i < kRowCount; ++i) {
        left[i] += row[first + i] * row[column];
        right[i] += row[first + i] * row[column + kGroupSize];
      }
    }
    RF_UNROLL
    for (int i = 0; i < kRowCount; ++i) {
      local.covariance[first + i][lane] = left[i];
      local.covariance[first + i][kGroupSize + lane] = right[i];
    }
  });
  team.template parallel_for_2d<kBlockSize>(
      kFingerprintSize, [&](int d, int e) { out.covariance[d][e] = local.covariance[d][e] / 2; });
  multiply_vector_matrix<kPitch, LeftOperand::kConjugate>(
      team, {make_planar_view(estimate.values), weights, kPitch, kBasisSize}, kPitch,
      [&](int d, Complex sum) { local.values[d] = sum.re; });
  team.parallel_for(kFingerprintSize, [&](int d) {
    float total = 0;
    RF_UNROLL
    for (int chain = 0; chain < kMaxChains; ++chain)
      total += estimate.crosstalk[chain] * projection.crosstalk_variances[chain][d];
    out.bias_variances[d] = total;
    out.values[d] = local.values[d];
  });
  team.run_once([&] {
    out.cfo_hz = estimate.cfo * kSampleRateHz;
    out.cfo_variance = estimate.cfo_variance * kSampleRateHz * kSampleRateHz;
    out.residual_power = estimate.residual_power;
    out.chain_count = estimate.chain_count;
    out.space = space;
    out.is_wide = estimate.is_wide;
  });
}

namespace scoring {

/// Returns the log-densities of a block's two halves, up to a constant, as the real and the
/// imaginary part.
RF_HD_INLINE Complex score_block(const Fingerprint& fingerprint, int block,
                                 const ScoreTemplates::Tile& tile, int lane,
                                 float degrees_of_freedom) {
  // Row-wise LDL factorization. `factors` holds L below the diagonal and 1 / D on it.
  float factors[ScoreTemplates::kTriangleSize];
  float innovations[kBlockSize];
  Complex halves{};
  float determinant = 1;
  float tails = 1;
  RF_UNROLL
  for (int i = 0; i < kBlockSize; ++i) {
    const int value = block * kBlockSize + i;
    const int row = i * (i + 1) / 2;
    const float total_variance = tile.covariances[block][row + i][lane] +
                                 fingerprint.covariance[value][i] +
                                 fingerprint.bias_variances[value];
    float variance = total_variance;
    float innovation = fingerprint.values[value] - tile.means[value][lane];
    float scaled[kBlockSize];
    RF_UNROLL
    for (int j = 0; j < kBlockSize; ++j) {
      if (j >= i) continue;
      scaled[j] = tile.covariances[block][row + j][lane] + fingerprint.covariance[value][j];
      RF_UNROLL
      for (int k = 0; k < kBlockSize; ++k) {
        if (k < j) scaled[j] -= scaled[k] * factors[j * (j + 1) / 2 + k];
      }
      factors[row + j] = scaled[j] * factors[j * (j + 1) / 2 + j];
      variance -= scaled[j] * factors[row + j];
      innovation -= factors[row + j] * innovations[j];
    }
    variance = max_value(variance, 1e-5F * total_variance);
    factors[row + i] = 1 / variance;
    innovations[i] = innovation;
    determinant *= variance;
    tails *=
        1 + min_value(innovation * innovation * factors[row + i] * (1 / degrees_of_freedom), 1e12F);
    if (i % 3 != 2) continue;
    const float term =
        -0.5F * (natural_log(determinant) + (degrees_of_freedom + 1) * natural_log(tails));
    halves += i < kBlockSize / 2 ? Complex{term, 0} : Complex{0, term};
    determinant = tails = 1;
  }
  return halves;
}

/// The mixture over a frame's possible distortions, given the reference templates' log-densities.
class FrameMixture {
 public:
  using Local = ScoreTemplates::Local;

  FrameMixture() = default;
  RF_HD_INLINE FrameMixture(const ScoreTemplates::TemplateSet& set, const Local& local,
                            bool is_wide) {
    constexpr int kPopulation = ScoreTemplates::kPopulation;
    constexpr int kAnyRadio = ScoreTemplates::kAnyRadio;
    const auto get_other_radio = [&](int group) {
      return log_add_exp(local.get_group(group, kPopulation),
                         set.any_radio_prior + local.get_group(group, kAnyRadio));
    };
    narrow_weight_ = is_wide ? 0 : 1;
    gain_step_ = set.gain_step_prior + get_other_radio(0);
    compression_ = set.compression_prior + get_other_radio(3);
    wide_ = set.wide_prior + get_other_radio(1) + local.get_group(2, ScoreTemplates::kNoLeakage) +
            get_other_radio(3);
    other_radio_ = log_add_exp(get_log_density(local, kPopulation),
                               set.any_radio_prior + get_log_density(local, kAnyRadio));
  }

  RF_HD_INLINE float get_ratio(const Local& local, int index) const {
    return get_log_density(local, index) - other_radio_;
  }

 private:
  /// The image, leakage and compression of a wide frame do not match a 20 MHz template.
  RF_HD_INLINE float get_log_density(const Local& local, int index) const {
    const float narrow = local.get_group(1, index) + local.get_group(2, index) +
                         log_add_exp(local.get_group(3, index), compression_);
    return log_add_exp(local.get_group(0, index), gain_step_) +
           narrow_weight_ * log_add_exp(narrow, wide_);
  }

  float narrow_weight_ = 1;
  float gain_step_ = 0;
  float compression_ = 0;
  float wide_ = 0;
  float other_radio_ = 0;
};

}  // namespace scoring

template <class Team>
RF_HD_INLINE void ScoreTemplates::apply(int frame, Team team, Local& local) const {
  const Fingerprint& fingerprint = fingerprints[frame];
  const TemplateSet set = fingerprint.space == kMultiChainSpace ? multi_chain : single_chain;
  scoring::FrameMixture mixture;
  team.template parallel_for_2d<kChunkTiles * kTileSize>(
      2 * (kMaxBlocks - set.block_count),
      [&](int half, int index) { local.halves[2 * set.block_count + half][index] = 0; });
  for (int first = 0; first < set.tile_count; first += kChunkTiles) {
    const Tile* tiles = set.tiles + first;
    const int tile_count = min_value(kChunkTiles, set.tile_count - first);
    team.template parallel_for_2d<kTileSize>(
        set.block_count * tile_count, [&](int index, int lane) {
          const int block = index / tile_count;
          const int tile = index % tile_count;
          const Complex halves =
              scoring::score_block(fingerprint, block, tiles[tile], lane, set.degrees_of_freedom);
          local.halves[2 * block][tile * kTileSize + lane] = halves.re;
          local.halves[2 * block + 1][tile * kTileSize + lane] = halves.im;
        });
    if (first == 0) mixture = {set, local, fingerprint.is_wide != 0};
    float* out = scores + extent(frame, pitch) + first * kTileSize;
    team.template parallel_for_2d<kTileSize>(tile_count, [&](int tile, int lane) {
      const int index = tile * kTileSize + lane;
      out[index] = mixture.get_ratio(local, index) + tiles[tile].log_weights[lane];
    });
  }
}

}  // namespace rfprint
