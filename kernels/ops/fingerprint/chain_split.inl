#pragma once

#include "kernels/ops/fingerprint/chain_split.hpp"
#include "kernels/ops/fingerprint/linear_algebra.hpp"

namespace rfprint {

/// Estimates a channel's number of transmit chains and each chain's component. Spectra have
/// ChainSplitTables::kBins bins.
template <class Team>
class ChainSplitter {
  using Tables = ChainSplitTables;
  static constexpr int kProbeCount = Tables::kProbeCount;
  static constexpr int kPitch = Tables::kProbePitch;
  static constexpr int kBins = Tables::kBins;

  /// The floats that one model's search needs, and that one chain count's score_join() needs.
  static constexpr int kSearchFloats = 2 * kPitch + Tables::kDelayCount + 8;
  static constexpr int kJoinFloats = 2 * 7 * kPitch;

  /// A model with its most likely delay, and its evidence without that of the join.
  struct Candidate {
    int model;
    float delay;
    float evidence;
  };

 public:
  static constexpr int kScratchFloats =
      2 * (3 + kMaxChains + kProbeCount) * kPitch + 32 + Tables::kModelCount * kSearchFloats;
  static_assert(kMaxChains * kJoinFloats <= 2 * kProbeCount * kPitch);

  /// `join` is the residual of a single-chain fit, starting at the join's first sample.
  /// `noise_level` is an argument of Tables::get_join_noise().
  RF_HD_INLINE ChainSplitter(const Tables& tables, Team team, PlanarView spectrum, PlanarView join,
                             int noise_level, float* scratch)
      : tables_(&tables),
        team_(team),
        probes_(PlanarView::allocate(scratch, 2 * kPitch)),
        join_(PlanarView::allocate(scratch, kPitch)),
        weights_(PlanarView::allocate(scratch, kMaxChains * kPitch)),
        delays_(scratch),
        evidences_(scratch + Tables::kModelCount),
        join_evidences_(scratch + 2 * Tables::kModelCount),
        work_(scratch + 32) {
    team.parallel_for(2 * kPitch, [&](int i) { probes_.set(i, {}); });
    team.parallel_for(kProbeCount,
                      [&](int i) { probes_.set(i, spectrum[kBins / 2 + get_subcarrier(i)]); });
    multiply_vector_matrix<kPitch>(
        team, {join, make_planar_view(tables.to_join_spectrum), kPitch, Tables::kJoinSamples},
        kPitch, [&](int i, Complex sum) { join_.set(i, sum); });
    search_delays();
    const float path_ratio =
        max_value(get_candidate(2).evidence, get_candidate(3).evidence) - get_candidate(1).evidence;
    for (int attempt = 0; attempt < 2; ++attempt) {
      select_chain_count(attempt == 0 ? noise_level : Tables::kNoiseLevelCount - 1);
      if (chain_count_ > 1 || !(path_ratio > kDecisivePathRatio)) break;
    }
  }

  RF_HD_INLINE int get_chain_count() const { return chain_count_; }
  /// Returns the crosstalk of a chain that has `power_fraction` of the channel's power.
  RF_HD_INLINE float get_crosstalk(float power_fraction) const {
    return (chain_count_ > 1 ? split_variance_ / (power_fraction + 1e-3F) : 0) +
           kWrongCountCrosstalk * wrong_count_probability_;
  }

  /// Writes kMaxChains consecutive spectra to `chains`. Their sum excludes the estimated noise.
  RF_HD_INLINE void split(PlanarView chains) const {
    const Candidate candidate = get_candidate(chain_count_);
    const Tables::Model& model = tables_->models[candidate.model];
    const PlanarView join_weights = weights_ + (chain_count_ - 1) * kPitch;
    float* memory = work_;
    const PlanarView shifted = PlanarView::allocate(memory, kPitch);
    const PlanarView products = PlanarView::allocate(memory, 2 * kPitch);
    const PlanarView chain_weights = PlanarView::allocate(memory, kMaxChains * kPitch);
    const PlanarView rotation = PlanarView::allocate(memory, kBins);
    shift_probes(team_, candidate.delay, shifted);
    multiply_matrix(team_, model.precision, shifted, 1, products);
    multiply_matrix(team_, model.join_gain_adjoint, join_weights, 1, products + kPitch);
    team_.template parallel_for_2d<kPitch>(kMaxChains, [&](int chain, int i) {
      const Complex error = make_planar_view(tables_->join_errors)[chain * kPitch + i];
      chain_weights.set(chain * kPitch + i,
                        products[i] - products[kPitch + i] + conj(error) * join_weights[i]);
    });
    team_.parallel_for(kBins, [&](int bin) {
      rotation.set(bin, conj(get_shift(candidate.delay, bin - kBins / 2)));
    });
    // A block is half of a chain's spectrum.
    multiply_blocks<kBins / 2 / kProductGroupSize>(
        team_, 2 * kMaxChains,
        [&](int block) {
          const int first =
              2 * kBins * (block / 2) + kBins / 2 * (1 + block % 2) - get_subcarrier(0);
          return ProductOperands{chain_weights + block / 2 * kPitch,
                                 make_planar_view(model.correlations) + first, -2, kProbeCount};
        },
        [&](int block, int group, int lane, Complex sum) {
          const int offset = group * kProductGroupSize + lane;
          chains.set(block * (kBins / 2) + offset,
                     sum * rotation[block % 2 * (kBins / 2) + offset]);
        });
  }

 private:
  RF_HD_INLINE static constexpr int get_subcarrier(int probe) {
    return 2 * probe + 1 - kProbeCount;
  }
  RF_HD_INLINE static Complex get_shift(float delay, int subcarrier) {
    return make_phasor(delay * static_cast<float>(subcarrier) / kBins);
  }

  template <class Subteam>
  RF_HD_INLINE void shift_probes(Subteam team, float delay, PlanarView shifted) const {
    team.parallel_for(
        kPitch, [&](int i) { shifted.set(i, probes_[i] * get_shift(delay, get_subcarrier(i))); });
  }

  /// Multiplies `count` consecutive vectors by `matrix`.
  template <class Subteam>
  RF_HD_INLINE static void multiply_matrix(Subteam team, const Tables::Matrix& matrix,
                                           PlanarView vectors, int count, PlanarView out) {
    multiply_blocks<kPitch / kProductGroupSize>(
        team, count,
        [&](int index) {
          return ProductOperands{vectors + index * kPitch, make_planar_view(matrix), kPitch,
                                 kProbeCount};
        },
        [&](int index, int group, int lane, Complex sum) {
          out.set(index * kPitch + group * kProductGroupSize + lane, sum);
        });
  }

  /// Sets `delays_` and `evidences_`. A model's Mahalanobis norm of the probes is a trigonometric
  /// polynomial in the delay, with a coefficient for each diagonal of its precision.
  RF_HD_INLINE void search_delays() const {
    constexpr int kGroupSize = kProductGroupSize;
    constexpr int kZeroDelay = Tables::kDelayCount / 2;
    float* memory = work_;
    const PlanarView products = PlanarView::allocate(memory, kProbeCount * kPitch);
    team_.template parallel_for_2d<kPitch>(kProbeCount, [&](int k, int offset) {
      products.set(k * kPitch + offset, conj(probes_[k]) * probes_[k + offset]);
    });
    team_.for_each_subteam(Tables::kModelCount, [&](int index, auto team) {
      const Tables::Model& model = tables_->models[index];
      float* norms = memory + index * kSearchFloats;
      const PlanarView coefficients = PlanarView::allocate(norms, kPitch);
      float* opposite_norms = norms + kZeroDelay;
      team.template parallel_for_2d<kGroupSize>(kPitch / kGroupSize, [&](int group, int lane) {
        const int offset = group * kGroupSize + lane;
        const ConstPlanarView diagonal = make_planar_view(model.diagonals) + offset;
        ProductSum even;
        ProductSum odd;
        int k = 0;
        do {
          even.add(products[k * kPitch + offset], diagonal[k * kPitch]);
          odd.add(products[(k + 1) * kPitch + offset], diagonal[(k + 1) * kPitch]);
        } while ((k += 2) < kProbeCount - group * kGroupSize);
        coefficients.set(offset, even.get_sum() + odd.get_sum());
      });
      const float zero_delay_norm =
          2 * team.sum(kPitch, [&](int i) { return coefficients.re[i]; }) - coefficients.re[0];
      team.template parallel_for_2d<kGroupSize>(1, [&](int /*row*/, int lane) {
        // A lane has one delay of each group, which hides the latency of the additions.
        constexpr int kGroupCount = kZeroDelay / kGroupSize;
        float cosine_sums[kGroupCount] = {};
        float sine_sums[kGroupCount] = {};
        RF_NO_UNROLL
        for (int k = 0; k < kProbeCount; ++k) {
          RF_UNROLL
          for (int group = 0; group < kGroupCount; ++group) {
            const int delay = group * kGroupSize + lane;
            cosine_sums[group] += coefficients.re[k] * tables_->delay_phasors[0][k][delay];
            sine_sums[group] += coefficients.im[k] * tables_->delay_phasors[1][k][delay];
          }
        }
        RF_UNROLL
        for (int group = 0; group < kGroupCount; ++group) {
          norms[group * kGroupSize + lane] = cosine_sums[group] - sine_sums[group];
          opposite_norms[group * kGroupSize + lane] = cosine_sums[group] + sine_sums[group];
        }
      });
      const IndexedValue fit = team.argmax(Tables::kDelayCount, [&](int delay) {
        if (delay == kZeroDelay) return -zero_delay_norm;
        return delay < kZeroDelay ? -norms[delay] : -opposite_norms[Tables::kDelayCount - delay];
      });
      team.run_once([&] {
        delays_[index] = Tables::get_delay(fit.index);
        // The channel's unknown gain is marginalized out.
        evidences_[index] =
            model.log_prior - kProbeCount * natural_log(max_value(-fit.value, 1e-20F));
      });
    });
  }

  /// Returns the most likely of the models with `chain_count` chains.
  RF_HD_INLINE Candidate get_candidate(int chain_count) const {
    int best = Tables::get_first_model(chain_count);
    for (int index = best + 1; index < Tables::get_first_model(chain_count + 1); ++index)
      best = evidences_[index] > evidences_[best] ? index : best;
    return {best, delays_[best], evidences_[best]};
  }

  /// Returns the log-likelihood of the join under `candidate`, with the windowing coefficients
  /// marginalized out. Sets `weights` to the precision times the residual. `memory` has
  /// kJoinFloats.
  template <class Subteam>
  RF_HD_INLINE float score_join(Subteam team, Candidate candidate, int noise_level,
                                PlanarView weights, float* memory) const {
    const Tables::Model& model = tables_->models[candidate.model];
    const Tables::JoinModel& join = model.joins[noise_level];
    const PlanarView shifted = PlanarView::allocate(memory, kPitch);
    // Vectors 0 to 2 are the innovation and the two windowing regressors. Vectors 3 to 5 are their
    // products with the precision.
    const PlanarView vectors = PlanarView::allocate(memory, 6 * kPitch);
    const auto get_vector = [&](int index) { return vectors + index * kPitch; };
    shift_probes(team, candidate.delay, shifted);
    multiply_matrix(team, model.join_gain, shifted, 1, vectors);
    team.parallel_for(kPitch, [&](int i) {
      const Complex half_sample = get_shift(0.5F, get_subcarrier(i));
      vectors.set(i, join_[i] * get_shift(candidate.delay, get_subcarrier(i)) - vectors[i]);
      get_vector(1).set(i, shifted[i] * half_sample);
      get_vector(2).set(i, shifted[i] * conj(half_sample));
    });
    multiply_matrix(team, join.precision, vectors, 3, get_vector(3));
    const auto dot = [&](int left, int right) {
      return team.sum(kPitch,
                      [&](int i) { return conj(get_vector(left)[i]) * get_vector(3 + right)[i]; });
    };
    const float first_energy = dot(1, 1).re + 1 / kJoinWindowVariance;
    const float second_energy = dot(2, 2).re + 1 / kJoinWindowVariance;
    const Complex cross = dot(1, 2);
    const Complex first_match = dot(1, 0);
    const Complex second_match = dot(2, 0);
    const float determinant = max_value(first_energy * second_energy - norm(cross), 1.0F);
    const Complex first = (first_match * second_energy - cross * second_match) * (1 / determinant);
    const Complex second =
        (second_match * first_energy - conj(cross) * first_match) * (1 / determinant);
    const float distance =
        dot(0, 0).re - (conj(first_match) * first + conj(second_match) * second).re;
    team.parallel_for(kPitch, [&](int i) {
      weights.set(i, get_vector(3)[i] - get_vector(4)[i] * first - get_vector(5)[i] * second);
    });
    // A Student t density, because the noise level is approximate.
    return -join.log_determinant - natural_log(determinant) -
           2 * kProbeCount * natural_log(1 + max_value(distance, 0.0F) / kProbeCount);
  }

  RF_HD_INLINE void select_chain_count(int noise_level) {
    team_.for_each_subteam(kMaxChains, [&](int index, auto team) {
      const float evidence = score_join(team, get_candidate(index + 1), noise_level,
                                        weights_ + index * kPitch, work_ + index * kJoinFloats);
      team.run_once([&] { join_evidences_[index] = evidence; });
    });
    float best = 0;
    float second_best = -1e30F;
    for (int index = 0; index < kMaxChains; ++index) {
      const Candidate candidate = get_candidate(index + 1);
      const float evidence = candidate.evidence + join_evidences_[index];
      if (index > 0) second_best = max_value(second_best, min_value(best, evidence));
      if (index > 0 && !(evidence > best)) continue;
      best = evidence;
      chain_count_ = index + 1;
      split_variance_ = tables_->models[candidate.model].joins[noise_level].split_variance;
    }
    // The evidence is halved, because real channels match no model exactly.
    wrong_count_probability_ = 1 / (1 + natural_exp(min_value((best - second_best) / 2, 30.0F)));
  }

  const Tables* tables_;
  Team team_;
  PlanarView probes_;
  PlanarView join_;
  PlanarView weights_;
  float* delays_;          // By model.
  float* evidences_;       // By model.
  float* join_evidences_;  // By chain count minus 1.
  float* work_;
  int chain_count_ = 1;
  float split_variance_ = 0;
  float wrong_count_probability_ = 0;
};

}  // namespace rfprint
