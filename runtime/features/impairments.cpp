// The impairment fit of the `robust` recipe, in physical terms and without a model.
#include <cmath>

#include "dsp/features/fingerprint_extractor.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/robust/quality.hpp"

namespace rfprint {
namespace {

static_assert(kImpairmentNames.size() == 3 + 3 * size_t{kPayloadTermCount});
static_assert(kImpairmentCoefficientCount == kBasisSize);
constexpr size_t kImpairmentRowSize = kImpairmentNames.size() + 2 * size_t{kBasisSize};

/// Converts one family's fits to rows of the impairment table.
class ImpairmentRowWriter {
 public:
  ImpairmentRowWriter(Backend& backend, Family family, const WindowShape& window, int chain)
      : window_(window),
        chain_(chain),
        preamble_(make_preamble_model(get_fingerprint_kind(family, window), window)),
        extractor_(backend, family, window, {}, kBatchSize) {}

  std::vector<float> compute_rows(std::span<const Frame* const> frames) {
    const WindowBuffer windows = make_windows(frames, window_);
    const std::vector<ImpairmentEstimate> estimates = extractor_.extract_impairments(windows);
    std::vector<float> rows(frames.size() * kImpairmentRowSize, NAN);
    for (size_t i = 0; i < frames.size(); ++i) {
      if (windows.sources[i].has_preamble) write_row(estimates[i], &rows[i * kImpairmentRowSize]);
    }
    return rows;
  }

 private:
  static constexpr int kBatchSize = 256;

  void write_row(const ImpairmentEstimate& estimate, float* row) const {
    row[0] = estimate.cfo * static_cast<float>(window_.rate_hz);
    row[1] = robust::get_fit_snr_db(estimate.residual_power);
    row[2] = static_cast<float>(estimate.chain_count);
    for (size_t term = 0; term < kPayloadTermCount; ++term) {
      // The carrier of a wide frame is outside the received band, and so are its leakage and image.
      if (estimate.is_wide == 0 || static_cast<PayloadTerm>(term) == PayloadTerm::kCubic)
        write_term(estimate, static_cast<PayloadTerm>(term), row + 3 + 3 * term);
    }
    float* coefficients = row + kImpairmentNames.size();
    for (size_t j = 0; j < kBasisSize; ++j) {
      coefficients[2 * j] = estimate.values[0][j];
      coefficients[2 * j + 1] = estimate.values[1][j];
    }
  }

  /// Writes the real part, imaginary part and standard error of the weighted sum of the
  /// coefficients that contribute to `term`. It writes nothing if the fit has none.
  void write_term(const ImpairmentEstimate& estimate, PayloadTerm term, float* destination) const {
    if (chain_ >= estimate.chain_count) return;
    const bool is_multi_chain = estimate.chain_count > 1;
    const Basis& basis = is_multi_chain ? preamble_.multi_chain : preamble_.single_chain;
    const auto& [factor_re, factor_im] = estimate.covariance_factor;
    std::optional<Complex> value;
    std::array<Complex, kBasisSize> error_terms{};
    for (int j = 0; j < kBasisSize; ++j) {
      const float gain = basis[j].payload_gain;
      if (basis[j].payload_term != term || gain == 0 ||
          (is_multi_chain && j / kChainBasisSize != chain_))
        continue;
      value =
          value.value_or(Complex{}) + Complex{estimate.values[0][j], estimate.values[1][j]} * gain;
      for (int k = j; k < kBasisSize; ++k)
        error_terms[k] += Complex{factor_re[k][j], factor_im[k][j]} * gain;
    }
    if (!value) return;
    float variance = 0;
    for (const Complex error_term : error_terms) variance += norm(error_term);
    destination[0] = value->re;
    destination[1] = value->im;
    destination[2] = std::sqrt(variance);
  }

  WindowShape window_;
  int chain_;
  PreambleModel preamble_;
  FingerprintExtractor extractor_;
};

}  // namespace

FeatureTable compute_impairments(Backend& backend, const PacketView& packets, int chain) {
  require_setting(chain >= 0 && chain < kMaxChains, "`chain`", chain, "0, 1 or 2");
  const TrainingSettings settings = TrainingSettings::of("robust");
  const WindowShapes shapes =
      select_window_shapes(packets, [&](Family family, std::span<const Frame* const> frames) {
        return family == Family::kBurst ? select_burst_preamble_window(settings, frames)
                                        : select_window(settings, family, frames);
      });
  std::map<Family, ImpairmentRowWriter> writers;
  RowCollector collector(packets, shapes, [&](Family family, std::span<const Frame* const> frames) {
    return writers.try_emplace(family, backend, family, shapes.at(family), chain)
        .first->second.compute_rows(frames);
  });
  collector.add_range(0, packets.size());
  return collector.take_table();
}

FeatureTable compute_impairments(Backend& backend, std::span<const Packet> packets, int chain) {
  return compute_impairments(backend, PacketView::borrow_packets(packets), chain);
}

}  // namespace rfprint
