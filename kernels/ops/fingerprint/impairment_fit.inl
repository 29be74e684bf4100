// The body of FitImpairments.
#pragma once

#include "kernels/ops/fingerprint/chain_split.inl"
#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "kernels/ops/fingerprint/payload_equations.inl"

namespace rfprint {

/// The state of the fit for one frame.
template <class Team>
class ImpairmentFitter {
  static constexpr int kTapCount = kChannelTaps;
  static constexpr int kGroupSize = kChainBasisSize;
  static constexpr int kBins = ChainSplitTables::kBins;
  static constexpr int kLagCount = FitImpairments::kLagCount;
  /// A row of the normal equations has the basis, the right-hand side with padding, and then a row
  /// of the identity, which elimination turns into the inverse of the Cholesky factor.
  static constexpr int kRightSide = kBasisSize;
  static constexpr int kIdentity = kRightSide + kGroupSize;
  static constexpr int kPitch = kIdentity + kBasisSize;
  static constexpr int kBlockWidth = FitImpairments::kBlockWidth;
  static constexpr int kStageFloats = 576;
  /// A correlation is summed in segments, to give each thread of a GPU a part.
  static constexpr int kSegmentCount = kIsSimdTeam<Team> ? 1 : 10;
  static_assert(kTapCount == kBasisSize);

 public:
  RF_HD_INLINE ImpairmentFitter(const FitImpairments& op, int frame, Team team, float* scratch)
      : op_(op),
        metadata_(op.metadata[frame]),
        tables_(op.tables[metadata_.variant]),
        samples_(op.samples + extent(frame, op.length)),
        out_(op.estimates[frame]),
        team_(team),
        taps_(PlanarView::allocate(scratch, (2 * kMaxChains + 3) * kTapCount) + kTapCount),
        spectrum_(PlanarView::allocate(scratch, kBins)),
        payload_spectrum_(PlanarView::allocate(scratch, kBins)),
        chain_spectra_(PlanarView::allocate(scratch, kMaxChains * kBins)),
        corrections_(PlanarView::allocate(scratch, kTapCount)),
        matches_(PlanarView::allocate(scratch, kBasisSize)),
        row_(PlanarView::allocate(scratch, kBins + 8)),
        stage_scratch_(scratch) {
    static_assert(PayloadEquations<Team>::kScratchFloats <= kStageFloats);
    static_assert(ChainSplitter<Team>::kScratchFloats <= FitImpairments::kSplitFloats);
    static_assert(2 * ((2 * kMaxChains + 5) * kTapCount + (kMaxChains + 3) * kBins + 8) +
                      kStageFloats ==
                  FitImpairments::kStateFloats);
    static_assert(2 * kBasisSize * (kIdentity + kPitch) == FitImpairments::kEquationFloats);
    scratch += kStageFloats;
    // The equations alias the sample buffers, which are dead by then. The scratch memory of the
    // ChainSplitter starts at `filtered_`.
    float* aliased = scratch;
    residual_ = PlanarView::allocate(aliased, get_sequence_length()) + kTapCount;
    filtered_ = PlanarView::allocate(aliased, get_sequence_length());
    overlaps_ = PlanarView::allocate(scratch, kTapCount * kIdentity);
    equations_ = PlanarView::allocate(scratch, kBasisSize * kPitch);
  }

  RF_HD_INLINE void run() {
    team_.parallel_for((2 * kMaxChains + 3) * kTapCount,
                       [&](int l) { taps_.set(l - kTapCount, {}); });
    team_.parallel_for(get_sequence_length(), [&](int n) { residual_.set(n - kTapCount, {}); });
    const Complex moments = get_phase_moments();
    const float cfo_error = moments.re / (moments.im + 1e-6F) / kTwoPi;
    fit_channel(cfo_error);
    split_channel();

    const FitImpairments::Basis& basis =
        is_multi_chain_ ? tables_.multi_chain : tables_.single_chain;
    const float energy = team_.sum(op_.length, [&](int n) { return norm(residual_[n]); });
    correlate(residual_, get_sequence(tables_.tapered), 0, row_);
    transform(row_, tables_.whitener, corrections_);
    match_basis(basis);
    build_equations(basis);
    const float noise = solve(basis, energy);
    write_estimate(noise);
    write_cfo(metadata_.cfo + cfo_error, noise, moments.im);
  }

 private:
  RF_HD_INLINE int get_sequence_length() const {
    return FitImpairments::get_sequence_length(op_.length);
  }
  RF_HD_INLINE ConstPlanarView get_sequence(const float* sequences, int index = 0) const {
    const int size = get_sequence_length();
    return ConstPlanarView::split(sequences + extent(2, index, size), size);
  }
  /// Returns a chain's taps, padded with kTapCount zeros on each side. In a single-chain fit, all
  /// three groups of the basis use the same taps.
  RF_HD_INLINE PlanarView get_taps(int chain) const {
    return taps_ + (is_multi_chain_ ? 2 * kTapCount * (chain + 1) : 0);
  }
  RF_HD_INLINE bool is_inactive(int chain) const {
    return is_multi_chain_ && chain_count_ == 2 && chain == 1;
  }

  /// Sets out[l] to the sum of x[n] conj(sequence[n + l]) over the observed n >= `first`.
  RF_HD_INLINE void correlate(PlanarView x, ConstPlanarView sequence, int first,
                              PlanarView out) const {
    const int end = tables_.observed_length;
    const int segment_length = ceil_div(end - first, kSegmentCount);
    float* memory = stage_scratch_;
    const PlanarView parts = PlanarView::allocate(memory, kSegmentCount * kTapCount);
    multiply_blocks<kTapCount / kGroupSize, LeftOperand::kConjugate>(
        team_, kSegmentCount,
        [&](int segment) {
          const int begin = first + segment * segment_length;
          return ProductOperands{x + begin, sequence + begin, 1,
                                 min_value(segment_length, end - begin)};
        },
        [&](int segment, int group, int lane, Complex sum) {
          parts.set(segment * kTapCount + group * kGroupSize + lane, conj(sum));
        });
    team_.parallel_for(kTapCount, [&](int l) {
      Complex total{};
      RF_UNROLL
      for (int segment = 0; segment < kSegmentCount; ++segment)
        total += parts[segment * kTapCount + l];
      out.set(l, total);
    });
  }

  RF_HD_INLINE void transform(PlanarView x, const float* transposed, PlanarView out) const {
    multiply_vector_matrix<kTapCount>(
        team_, {x, ConstPlanarView::split(transposed, kTapCount * kTapCount), kTapCount, kTapCount},
        kTapCount, [&](int i, Complex sum) { out.set(i, sum); });
  }

  /// Fits a channel g, and returns the numerator and denominator of the least-squares phase slope
  /// of the samples against g * s, in radians per sample.
  RF_HD_INLINE Complex get_phase_moments() const {
    const int first = tables_.first_settled_sample;
    const int count = tables_.observed_length - first;
    const float* weights = tables_.weights;
    team_.parallel_for(count, [&](int i) {
      const Complex x = load(samples_[first + i]) * (weights[first + i] * weights[first + i]);
      residual_.set(first + i, x);
      filtered_.set(first + i, x * (static_cast<float>(i) - static_cast<float>(count) / 2));
    });
    const ConstPlanarView preamble = get_sequence(tables_.preamble);
    correlate(residual_, preamble, first, matches_);
    correlate(filtered_, preamble, first, corrections_);
    transform(matches_, tables_.first_fit, taps_);
    constexpr int kWidth = 3 * kTapCount;
    multiply_vector_matrix<kTapCount>(
        team_,
        {taps_, ConstPlanarView::split(tables_.time_moments, kTapCount * kWidth), kWidth,
         kTapCount},
        kWidth, [&](int i, Complex sum) { row_.set(i, sum); });
    const auto project = [&](PlanarView x) {
      return team_.sum(kTapCount, [&](int l) { return conj(taps_[l]) * x[l]; });
    };
    const float first_moment = project(row_ + kTapCount).re;
    const float center = first_moment / (project(row_).re + 1e-6F);
    const float spread = project(row_ + 2 * kTapCount).re - center * first_moment;
    const float slope = project(corrections_).im - center * project(matches_).im;
    // The channel absorbs a part of any slope, since the L-STF has only every fourth subcarrier.
    team_.parallel_for(kTapCount,
                       [&](int l) { matches_.set(l, row_[kTapCount + l] - row_[l] * center); });
    transform(matches_, tables_.first_fit, corrections_);
    const float absorbed =
        team_.sum(kTapCount, [&](int l) { return (conj(matches_[l]) * corrections_[l]).re; });
    return {slope, max_value(spread - absorbed, 0.1F * spread)};
  }

  /// Estimates the total channel g of the samples without `cfo_error`, and writes the weighted
  /// residual to `residual_`.
  RF_HD_INLINE void fit_channel(float cfo_error) const {
    const float* weights = tables_.weights;
    team_.parallel_for(tables_.observed_length, [&](int n) {
      const Complex rotation = make_phasor(-cfo_error * static_cast<float>(n));
      residual_.set(n, load(samples_[n]) * rotation * weights[n]);
      filtered_.set(n, residual_[n] * weights[n]);
    });
    const ConstPlanarView preamble = get_sequence(tables_.preamble);
    correlate(filtered_, preamble, tables_.first_settled_sample, row_);
    transform(row_, tables_.first_fit, taps_);
    multiply_vector_matrix<kBlockWidth>(
        team_, {taps_, preamble, 1, kTapCount}, round_up(tables_.observed_length, kBlockWidth),
        [&](int n, Complex sum) { residual_.set(n, residual_[n] - sum * weights[n]); });
  }

  /// Copies the payload's channel into `payload_spectrum_`, and writes to `row_` the gain and delay
  /// that map it to the preamble's channel. Returns false if they differ by more than a gain and a
  /// delay, as with a beamformed payload.
  RF_HD_INLINE bool align_payload() const {
    constexpr int kCenter = kBins / 2;
    constexpr int kEdge = PayloadStatistics::kCenterBin;
    const ConstPlanarView channel = make_planar_view(metadata_.payload->channel) + kEdge;
    team_.parallel_for(kBins, [&](int bin) { payload_spectrum_.set(bin, {}); });
    team_.parallel_for(2 * kEdge + 1, [&](int i) {
      payload_spectrum_.set(kCenter - kEdge + i, channel[i - kEdge]);
    });
    team_.parallel_for(1, [&](int /*lane*/) {
      payload_spectrum_.set(
          kCenter, ((channel[1] + channel[-1]) * 4 - channel[2] - channel[-2]) * (1.0F / 6));
    });
    const auto get_product = [&](int bin) { return spectrum_[bin] * conj(payload_spectrum_[bin]); };
    // An HT payload may use a different cyclic shift, so adjacent bins first give a coarse delay.
    const auto get_step = [&](int distance) {
      return team_.sum(kBins - distance, [&](int bin) {
        return get_product(bin + distance) * conj(get_product(bin));
      });
    };
    constexpr int kDistance = 16;
    const float coarse = get_angle_turns(get_step(1));
    const float slope =
        coarse +
        get_angle_turns(get_step(kDistance) * make_phasor(-coarse * kDistance)) / kDistance;
    team_.parallel_for(kBins, [&](int bin) {
      row_.set(bin, make_phasor(slope * static_cast<float>(bin - kCenter)));
    });
    const Complex match =
        team_.sum(kBins, [&](int bin) { return get_product(bin) * conj(row_[bin]); });
    const Complex energies = team_.sum(2 * kEdge + 1, [&](int i) {
      return Complex{norm(payload_spectrum_[kCenter - kEdge + i]),
                     norm(spectrum_[kCenter - kEdge + i])};
    });
    team_.parallel_for(
        kBins, [&](int bin) { row_.set(bin, row_[bin] * match * (1 / (energies.re + 1e-20F))); });
    return norm(match) > 0.7F * energies.re * energies.im;
  }

  /// Distributes the difference between `total` and the sum of `chains` equally among the active
  /// chains.
  RF_HD_INLINE void distribute_remainder(PlanarView total, PlanarView chains, int pitch,
                                         int count) const {
    const float fraction = 1 / static_cast<float>(chain_count_);
    const float middle_fraction = chain_count_ == kMaxChains ? fraction : 0;
    team_.parallel_for(count, [&](int i) {
      const Complex remainder = total[i] - chains[i] - chains[pitch + i] - chains[2 * pitch + i];
      chains.set(i, chains[i] + remainder * fraction);
      chains.set(pitch + i, chains[pitch + i] + remainder * middle_fraction);
      chains.set(2 * pitch + i, chains[2 * pitch + i] + remainder * fraction);
    });
  }

  /// Returns the join's noise level, estimated from the L-LTF's residual after the join.
  RF_HD_INLINE int get_join_noise_level() const {
    constexpr int kLastLevel = ChainSplitTables::kNoiseLevelCount - 1;
    if (tables_.shift_errors == nullptr) return kLastLevel;
    const int first = tables_.ltf_start + ChainSplitTables::kJoinSamples;
    const int count = tables_.observed_length - first;
    const float noise = team_.sum(count, [&](int i) { return norm(residual_[first + i]); }) *
                        ChainSplitTables::kJoinSamples / static_cast<float>(count);
    int level = 0;
    while (level < kLastLevel && noise > 2 * ChainSplitTables::get_join_noise(level)) ++level;
    return level;
  }

  /// Sets each chain's taps, and sets `chain_spectra_` to each chain's component of the payload's
  /// channel.
  RF_HD_INLINE void split_channel() {
    team_.parallel_for(kMaxChains, [&](int chain) { out_.crosstalk[chain] = 0; });
    if (op_.split_tables == nullptr) return;
    const ChainSplitTables& tables = *op_.split_tables;
    multiply_vector_matrix<kBins / 2>(
        team_, {taps_, make_planar_view(tables.to_spectrum), kBins, kTapCount}, kBins,
        [&](int bin, Complex sum) { spectrum_.set(bin, sum); });
    has_payload_ = metadata_.payload != nullptr && align_payload();
    if (has_payload_)
      team_.parallel_for(kBins,
                         [&](int bin) { spectrum_.set(bin, payload_spectrum_[bin] * row_[bin]); });
    const ChainSplitter<Team> splitter(
        tables, team_, spectrum_,
        residual_ + max_value(tables_.ltf_start - ChainSplitTables::kJoinLead, 0),
        get_join_noise_level(), filtered_.re);
    chain_count_ = splitter.get_chain_count();
    float total_power = 0;
    float crosstalk = splitter.get_crosstalk(1);
    if (chain_count_ > 1) {
      splitter.split(chain_spectra_);
      const auto sum_power = [&](int count) {
        return team_.sum(count, [&](int i) { return norm(chain_spectra_[i]); });
      };
      total_power = sum_power(kMaxChains * kBins);
      const float shifted_fraction = 1 - sum_power(kBins) / (total_power + 1e-20F);
      if (shifted_fraction < kMinShiftedPowerFraction) {
        chain_count_ = 1;
        crosstalk = 2 * max_value(shifted_fraction, 0.0F);
      }
    }
    is_multi_chain_ = chain_count_ > 1 && tables_.multi_chain.functions != nullptr;
    if (!is_multi_chain_) {
      team_.parallel_for(1, [&](int /*lane*/) { out_.crosstalk[0] = crosstalk; });
      return;
    }
    team_.for_each_subteam(kMaxChains, [&](int chain, auto team) {
      if (is_inactive(chain)) return;
      const PlanarView spectrum = chain_spectra_ + chain * kBins;
      const float power = team.sum(kBins, [&](int bin) { return norm(spectrum[bin]); });
      team.run_once(
          [&] { out_.crosstalk[chain] = splitter.get_crosstalk(power / (total_power + 1e-20F)); });
      const PlanarView taps = get_taps(chain);
      multiply_vector_matrix<kTapCount>(
          team, {spectrum, make_planar_view(tables.to_taps), kTapCount, kBins}, kTapCount,
          [&](int l, Complex sum) { taps.set(l, sum); });
    });
    distribute_remainder(taps_, get_taps(0), 2 * kTapCount, kTapCount);
    if (has_payload_) {
      team_.template parallel_for_2d<kBins>(kMaxChains, [&](int chain, int bin) {
        const int i = chain * kBins + bin;
        chain_spectra_.set(i, chain_spectra_[i] * conj(row_[bin]) * (1 / norm(row_[bin])));
      });
      distribute_remainder(payload_spectrum_, chain_spectra_, kBins, kBins);
    }
    subtract_shift_errors();
  }

  RF_HD_INLINE void subtract_shift_errors() const {
    if (tables_.shift_errors == nullptr) return;
    for (int chain = 1; chain < kMaxChains; ++chain) {
      for (int field = 0; field < 2 && !is_inactive(chain); ++field) {
        const int first = field == 0 ? tables_.field_starts[0] : tables_.field_starts[1];
        multiply_vector_matrix<FitImpairments::kFieldStartSamples>(
            team_,
            {get_taps(chain), get_sequence(tables_.shift_errors, chain - 1) + first, 1, kTapCount},
            FitImpairments::kFieldStartSamples,
            [&](int i, Complex sum) { residual_.set(first + i, residual_[first + i] - sum); });
      }
    }
  }

  /// Sets `matches_` to the inner products of the residual with each g_c * phi_j.
  RF_HD_INLINE void match_basis(const FitImpairments::Basis& basis) const {
    team_.parallel_for(kBasisSize, [&](int j) { matches_.set(j, {}); });
    const int function_count = is_multi_chain_ ? kGroupSize : kBasisSize;
    for (int chain = 0; chain * function_count < kBasisSize; ++chain) {
      if (is_inactive(chain)) continue;
      multiply_vector_matrix<kBlockWidth, LeftOperand::kConjugate>(
          team_, {get_taps(chain), residual_, -1, kTapCount}, get_sequence_length() - kTapCount,
          [&](int n, Complex sum) { filtered_.set(n, sum); });
      team_.for_each_subteam(function_count, [&](int offset, auto team) {
        const int j = chain * kGroupSize + offset;
        const int first = basis.supports[2 * ptrdiff_t{j}];
        const ConstPlanarView function = get_sequence(basis.functions, j) + first;
        const Complex total = team.sum(basis.supports[2 * j + 1], [&](int i) {
          return conj(function[i]) * filtered_[first + i];
        });
        team.run_once([&] { matches_.set(j, total); });
      });
    }
  }

  /// Sets `overlaps_` to each g_c * phi_j in the orthonormal basis of the channel's corrections.
  RF_HD_INLINE void compute_overlaps(const FitImpairments::Basis& basis) const {
    constexpr int kRows = FitImpairments::kOverlapBlockRows;
    constexpr int kChainBlocks = kTapCount / kRows;
    constexpr int kWidth = kRows * kGroupSize;
    multiply_blocks<kRows>(
        team_, kMaxChains * kChainBlocks,
        [&](int block) {
          const int chain = block / kChainBlocks;
          const float* table = basis.overlaps + block * (2 * kWidth * kTapCount);
          return ProductOperands{get_taps(chain), ConstPlanarView::split(table, kWidth), 2 * kWidth,
                                 is_inactive(chain) ? 0 : kTapCount};
        },
        [&](int block, int row, int lane, Complex sum) {
          overlaps_.set((block % kChainBlocks * kRows + row) * kIdentity +
                            block / kChainBlocks * kGroupSize + lane,
                        sum);
        });
  }

  /// Sets the upper triangle of `equations_` to the inner products of the g_c * phi_j.
  RF_HD_INLINE void compute_products(const FitImpairments::Basis& basis) const {
    constexpr int kLagPitch = kLagCount + 1;
    // The cross-correlations of the chains' taps, for the pairs 00, 01, 11, 02, 12 and 22.
    float* memory = stage_scratch_;
    const PlanarView correlations = PlanarView::allocate(memory, 6 * kLagPitch);
    multiply_blocks<kLagPitch / kGroupSize, LeftOperand::kConjugate>(
        team_, is_multi_chain_ ? 6 : 1,
        [&](int pair) {
          const int column = pair < 1 ? 0 : pair < 3 ? 1 : 2;
          const int row = pair - column * (column + 1) / 2;
          return ProductOperands{get_taps(row), get_taps(column) + (1 - kTapCount), 1,
                                 is_inactive(row) || is_inactive(column) ? 0 : kTapCount};
        },
        [&](int pair, int group, int lane, Complex sum) {
          correlations.set(pair * kLagPitch + group * kGroupSize + lane, sum);
        });
    multiply_blocks<kBlockWidth / kGroupSize>(
        team_, is_inactive(1) ? basis.two_chain_block_count : basis.product_block_count,
        [&](int index) {
          const FitImpairments::ProductBlock& block = basis.product_blocks[index];
          const int pair = block.column_chain * (block.column_chain + 1) / 2 + block.row_chain;
          const float* table = basis.products + index * (2 * kBlockWidth * kLagCount);
          return ProductOperands{correlations + pair * kLagPitch,
                                 ConstPlanarView::split(table, kBlockWidth), 2 * kBlockWidth,
                                 kLagCount};
        },
        [&](int index, int group, int lane, Complex sum) {
          const FitImpairments::ProductBlock& block = basis.product_blocks[index];
          const int row = block.rows[group * kGroupSize + lane];
          if (row < kBasisSize)
            equations_.set(row * kPitch + block.columns[group * kGroupSize + lane], sum);
        });
  }

  /// Calls f(first) for the first row of each group of the basis, as a compile-time constant.
  template <class F>
  RF_HD_INLINE static void for_each_row_group(F f) {
    f(std::integral_constant<int, 0>());
    f(std::integral_constant<int, kGroupSize>());
    f(std::integral_constant<int, 2 * kGroupSize>());
  }

  /// Builds the upper triangle of the normal equations, with the channel corrections eliminated.
  RF_HD_INLINE void build_equations(const FitImpairments::Basis& basis) const {
    team_.parallel_for(2 * kBasisSize * kPitch, [&](int i) { equations_.re[i] = 0; });
    compute_overlaps(basis);
    compute_products(basis);
    multiply_vector_matrix<kBasisSize, LeftOperand::kConjugate>(
        team_, {corrections_, overlaps_, kIdentity, kTapCount}, kBasisSize,
        [&](int i, Complex sum) { matches_.set(i, matches_[i] - conj(sum)); });
    team_.parallel_for(kBasisSize, [&](int i) {
      const PlanarView row = equations_ + i * kPitch;
      row.set(kRightSide, matches_[i]);
      // This ridge term regularizes a basis function that is collinear with the channel.
      row.re[i] += 1e-4F * row.re[i] + 1e-3F;
      row.re[kIdentity + i] = 1;
    });
    for_each_row_group([&](auto first) {
      multiply_blocks<(kBasisSize - decltype(first)::value) / kGroupSize, LeftOperand::kConjugate>(
          team_, kGroupSize,
          [&](int row) {
            return ProductOperands{overlaps_ + (first + row), overlaps_ + first, kIdentity,
                                   kTapCount, kIdentity};
          },
          [&](int row, int group, int lane, Complex sum) {
            const int index = (first + row) * kPitch + first + group * kGroupSize + lane;
            equations_.set(index, equations_[index] - sum);
          });
    });
  }

  /// In-place row-wise Cholesky factorization, which also forward-substitutes the columns to the
  /// right.
  template <int kRowPitch>
  RF_HD_INLINE void factorize(PlanarView matrix) const {
    for_each_row_group([&](auto first) {
      constexpr int kFirst = decltype(first)::value;
      constexpr int kWidth = min_value(kIdentity + kFirst + kGroupSize, kRowPitch) - kFirst;
      for (int i = kFirst; i < kFirst + kGroupSize; ++i) {
        const PlanarView row = matrix + (i * kRowPitch + kFirst);
        multiply_vector_matrix<kWidth, LeftOperand::kConjugate>(
            team_, {matrix + i, matrix + kFirst, kRowPitch, i, kRowPitch}, kWidth,
            [&](int j, Complex sum) { row_.set(j, row[j] - sum); });
        const float scale = 1 / sqrtf(max_value(row_.re[i - kFirst], 1e-3F));
        team_.template parallel_for_2d<kGroupSize>(kWidth / kGroupSize, [&](int group, int lane) {
          row.set(group * kGroupSize + lane, row_[group * kGroupSize + lane] * scale);
        });
      }
    });
  }

  /// Returns the residual power per degree of freedom, given the factorized `matrix`.
  template <int kRowPitch>
  RF_HD_INLINE float estimate_noise(PlanarView matrix, float energy) const {
    const float explained = team_.sum(kBasisSize, [&](int k) {
      return norm(corrections_[k]) + norm(matrix[k * kRowPitch + kRightSide]);
    });
    return (max_value(energy - explained, 0.0F) + 1e-4F * energy) / tables_.degrees_of_freedom +
           1e-7F;
  }

  /// Factorizes `equations_`, and returns the preamble's noise power. That power weights the
  /// payload and the prior, so if either is present the preamble's equations are solved first.
  RF_HD_INLINE float solve(const FitImpairments::Basis& basis, float energy) const {
    const bool has_extra_terms = has_payload_ || is_multi_chain_;
    float noise = 0;
    if (has_extra_terms) {
      team_.template parallel_for_2d<kIdentity>(kBasisSize, [&](int i, int j) {
        overlaps_.set(i * kIdentity + j, equations_[i * kPitch + j]);
      });
      factorize<kIdentity>(overlaps_);
      noise = estimate_noise<kIdentity>(overlaps_, energy);
      team_.parallel_for(kBasisSize, [&](int i) {
        equations_.re[i * kPitch + i] += noise * basis.prior_precisions[i];
      });
    }
    if (has_payload_) {
      const PayloadEquations<Team> payload(
          team_, *metadata_.payload, op_.receiver_image * (metadata_.is_centered ? 1.0F : 0.0F),
          payload_spectrum_ + kBins / 2,
          (is_multi_chain_ ? chain_spectra_ : payload_spectrum_) + kBins / 2,
          is_multi_chain_ ? kMaxChains : 1, stage_scratch_);
      payload.add_to(basis, noise, equations_, kPitch);
    }
    factorize<kPitch>(equations_);
    return has_extra_terms ? noise : estimate_noise<kPitch>(equations_, energy);
  }

  RF_HD_INLINE void write_estimate(float noise) const {
    const PlanarView inverse = equations_ + kIdentity;
    multiply_vector_matrix<kBasisSize, LeftOperand::kConjugate>(
        team_, {equations_ + kRightSide, inverse, kPitch, kBasisSize, kPitch}, kBasisSize,
        [&](int j, Complex sum) { make_mutable_view(out_.values).set(j, conj(sum)); });
    const float deviation = sqrtf(noise);
    team_.template parallel_for_2d<kBasisSize>(kBasisSize, [&](int k, int j) {
      out_.covariance_factor[0][k][j] = inverse.re[k * kPitch + j] * deviation;
      out_.covariance_factor[1][k][j] = inverse.im[k * kPitch + j] * deviation;
    });
    team_.run_once([&] {
      out_.residual_power = noise;
      out_.chain_count = chain_count_;
      out_.is_wide = metadata_.is_wide ? 1 : 0;
    });
  }

  /// Writes the precision-weighted mean of the preamble's and the payload's CFO estimates,
  /// scaled to the reference carrier.
  RF_HD_INLINE void write_cfo(float cfo, float noise, float time_moment) const {
    // Phase noise is correlated over many samples. This white-noise power causes the same slope
    // error.
    constexpr float kEquivalentPhaseNoise = 0.008F;
    float variance =
        (noise + kEquivalentPhaseNoise) / (2 * time_moment + 1e-6F) / (kTwoPi * kTwoPi);
    if (has_payload_) {
      const PayloadStatistics& payload = *metadata_.payload;
      const float gain = variance / (variance + payload.cfo_variance);
      cfo += gain * (payload.cfo - cfo);
      variance = gain * payload.cfo_variance;
    }
    // A crystal's error is proportional to the carrier, but a synthesizer also rounds each
    // channel's frequency, and a replayed or digitally shifted signal keeps its CFO.
    constexpr float kMaxScalingError = 1e3F / 20e6F;
    const float scale = metadata_.cfo_scale;
    const float scaling_error = min_value(fabsf(cfo * (scale - 1)) / 2, kMaxScalingError);
    team_.run_once([&] {
      out_.cfo = cfo * scale;
      out_.cfo_variance = variance * scale * scale + scaling_error * scaling_error;
    });
  }

  const FitImpairments& op_;
  const FrameMetadata& metadata_;
  const FitImpairments::Tables& tables_;
  const Complex* samples_;
  ImpairmentEstimate& out_;
  Team team_;
  PlanarView taps_;  // The total channel, and then each chain's.
  PlanarView spectrum_;
  PlanarView payload_spectrum_;
  PlanarView chain_spectra_;
  PlanarView corrections_;
  PlanarView matches_;
  PlanarView row_;
  float* stage_scratch_;
  PlanarView residual_{};
  PlanarView filtered_{};
  PlanarView overlaps_{};
  PlanarView equations_{};
  int chain_count_ = 1;
  bool is_multi_chain_ = false;
  bool has_payload_ = false;
};

template <class Team>
RF_HD_INLINE void FitImpairments::apply(int frame, Team team, float* scratch) const {
  ImpairmentFitter<Team>(*this, frame, team, scratch).run();
}

}  // namespace rfprint
