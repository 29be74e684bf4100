#pragma once

#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "kernels/ops/fingerprint/linear_algebra.hpp"

namespace rfprint {

/// The payload's normal equations, over each chain's PayloadTerms. With H_c the channel of chain c,
/// subcarrier k receives the sum of H_c[k] (X + (image_c + slope_c j w k) conj(X[-k]) + cubic_c D),
/// and the carrier receives the sum of H_c[0] leakage_c.
template <class Team>
class PayloadEquations {
  static constexpr int kSize = kMaxChains * kPayloadTermCount;
  static constexpr int kBins = PayloadStatistics::kBins;
  static constexpr int kEdge = PayloadStatistics::kCenterBin;
  /// w: the basis function of the slope is the change of the image over half a sample.
  static constexpr float kSlopeGain = kTwoPi / 128;

 public:
  static constexpr int kScratchFloats = 2 * (kSize * kSize + kSize + kBins);

  /// `channel` and `chains` point to subcarrier 0, and `chains` holds `chain_count` spectra.
  RF_HD_INLINE PayloadEquations(Team team, const PayloadStatistics& payload, Complex receiver_image,
                                PlanarView channel, PlanarView chains, int chain_count,
                                float* scratch)
      : team_(team),
        gram_(PlanarView::allocate(scratch, kSize * kSize)),
        matches_(PlanarView::allocate(scratch, kSize)),
        chain_step_(chain_count > 1 ? kPayloadTermCount : 0) {
    const PlanarView image_match = PlanarView::allocate(scratch, kBins);
    const Complex mirrored = receiver_image * make_planar_view(payload.receiver_image_gain)[0];
    team.parallel_for(kSize * kSize, [&](int i) { gram_.set(i, {}); });
    team.parallel_for(kBins, [&](int bin) {
      image_match.set(bin, make_planar_view(payload.image_match)[bin] -
                               mirrored * conj(channel[kEdge - bin]) * payload.image_energy[bin]);
    });
    const float weight = 1 / payload.noise_variance;
    const float leakage_weight = 1 / payload.leakage_variance;
    const auto get_slope = [](int bin) { return kSlopeGain * static_cast<float>(bin - kEdge); };
    const auto get_channel = [&](int chain) {
      return chains + (chain * ChainSplitTables::kBins - kEdge);
    };
    team.for_each_subteam(chain_count, [&](int row, auto subteam) {
      const auto sum_bins = [&](auto term) { return subteam.sum(kBins, term) * weight; };
      const PlanarView left = get_channel(row);
      const Complex image = sum_bins([&](int bin) { return conj(left[bin]) * image_match[bin]; });
      const Complex slope =
          sum_bins([&](int bin) { return conj(left[bin]) * image_match[bin] * get_slope(bin); });
      const Complex cubic = sum_bins(
          [&](int bin) { return conj(left[bin]) * make_planar_view(payload.cubic_match)[bin]; });
      subteam.run_once([&] {
        matches_.set(get_index(row, PayloadTerm::kLeakage),
                     conj(left[kEdge]) * make_planar_view(payload.leakage)[0] * leakage_weight);
        matches_.set(get_index(row, PayloadTerm::kImage), image);
        matches_.set(get_index(row, PayloadTerm::kImageSlope), slope * Complex{0, -1});
        matches_.set(get_index(row, PayloadTerm::kCubic), cubic);
      });
    });
    team.for_each_subteam(chain_count * chain_count, [&](int pair, auto subteam) {
      const int row = pair / chain_count;
      const int column = pair % chain_count;
      if (column < row) return;
      const auto sum_bins = [&](auto term) { return subteam.sum(kBins, term) * weight; };
      const PlanarView left = get_channel(row);
      const PlanarView right = get_channel(column);
      const auto get_product = [&](int bin) { return conj(left[bin]) * right[bin]; };
      const auto get_image = [&](int bin) { return get_product(bin) * payload.image_energy[bin]; };
      const Complex images = sum_bins(get_image);
      const Complex cross = sum_bins([&](int bin) { return get_image(bin) * get_slope(bin); });
      const Complex slopes =
          sum_bins([&](int bin) { return get_image(bin) * (get_slope(bin) * get_slope(bin)); });
      const Complex cubics =
          sum_bins([&](int bin) { return get_product(bin) * payload.cubic_energy[bin]; });
      subteam.run_once([&] {
        const auto set = [&](PayloadTerm a, PayloadTerm b, Complex value) {
          gram_.set(get_index(row, a) * kSize + get_index(column, b), value);
        };
        set(PayloadTerm::kLeakage, PayloadTerm::kLeakage, get_product(kEdge) * leakage_weight);
        set(PayloadTerm::kImage, PayloadTerm::kImage, images);
        set(PayloadTerm::kImage, PayloadTerm::kImageSlope, cross * Complex{0, 1});
        set(PayloadTerm::kImageSlope, PayloadTerm::kImage, cross * Complex{0, -1});
        set(PayloadTerm::kImageSlope, PayloadTerm::kImageSlope, slopes);
        set(PayloadTerm::kCubic, PayloadTerm::kCubic, cubics);
      });
    });
  }

  /// Adds these equations, times `scale`, to `equations`, whose right-hand side is in column
  /// kBasisSize. Only the upper triangle is complete.
  RF_HD_INLINE void add_to(const FitImpairments::Basis& basis, float scale, PlanarView equations,
                           int pitch) const {
    const auto get_term = [&](int j) {
      return j / kChainBasisSize * chain_step_ + basis.payload_terms[j];
    };
    team_.for_each_subteam(kBasisSize, [&](int i, auto subteam) {
      const float gain = scale * basis.payload_gains[i];
      if (gain == 0) return;
      const PlanarView row = equations + i * pitch;
      subteam.parallel_for(kBasisSize + 1, [&](int j) {
        row.set(j, row[j] + (j == kBasisSize ? matches_[get_term(i)] * gain
                                             : gram_[get_term(i) * kSize + get_term(j)] *
                                                   (gain * basis.payload_gains[j])));
      });
    });
  }

 private:
  RF_HD_INLINE static int get_index(int chain, PayloadTerm term) {
    return chain * kPayloadTermCount + static_cast<int>(term);
  }

  Team team_;
  PlanarView gram_;
  PlanarView matches_;
  int chain_step_;
};

}  // namespace rfprint
