#pragma once

#include <map>

#include "dsp/features/preamble_tables.hpp"
#include "dsp/features/spectral_features.hpp"
#include "dsp/features/window_extractor.hpp"
#include "kernels/ops/burst_statistics.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"

namespace rfprint {

/// The feature set that is extracted from a packet.
enum class FingerprintKind : uint8_t { kOfdm, kDsss, kBurst };

inline FingerprintKind get_fingerprint_kind(Family family, const WindowShape& window) {
  if (family == Family::kOfdm || window.find_preamble) return FingerprintKind::kOfdm;
  return family == Family::kDsss ? FingerprintKind::kDsss : FingerprintKind::kBurst;
}

/// Returns the number of features. For a preamble they are the real parts of the basis
/// coefficients, followed by the imaginary parts.
constexpr int get_feature_count(FingerprintKind kind) {
  return kind == FingerprintKind::kBurst ? int{BurstStatistics::kFeatureCount} : 2 * kBasisSize;
}

/// Returns the signal model for `window`. `kind` must not be kBurst. `dsss_variant` is a result of
/// find_dsss_variant().
PreambleModel make_preamble_model(FingerprintKind kind, const WindowShape& window,
                                  int dsss_variant = 0);

/// Returns the covariance that a change of location adds to a burst's features, with shape [feature
/// count][feature count]. The protocol is unknown, so the values are assumed, not measured.
std::vector<float> make_burst_channel_covariance();

/// The linear map from the features of one feature space to a Fingerprint.
struct FeatureProjection {
  std::vector<float> weights;  ///< [feature count][kFingerprintSize]
  /// [kMaxChains][kFingerprintSize], as in ProjectFingerprints::Projection; or empty for zeros.
  std::vector<float> crosstalk_variances{};
};

struct FitOptions {
  bool uses_payload = true;  ///< Whether the fit includes the frame's PayloadStatistics.
  /// If false, a multi-chain frame is flagged as such but is fitted with the single-chain basis.
  bool fits_chains = true;
  /// CFOs are scaled to this carrier frequency, if it and the frame's are not 0.
  double reference_carrier_hz = 0;
};

/// Fits the impairment model to batches of windows on a back end.
class FingerprintExtractor {
 public:
  FingerprintExtractor(Backend& backend, Family family, const WindowShape& window,
                       FitOptions options, int batch_size);

  /// Sets one projection per feature space. Only fingerprints need them; features do not.
  void set_projections(std::span<const FeatureProjection> projections);

  /// Returns the features of any number of burst windows, with shape [windows][feature count].
  std::vector<float> extract_burst_features(const WindowBatch& windows);
  /// Returns the impairment estimates of any number of preamble windows.
  std::vector<ImpairmentEstimate> extract_impairments(const WindowBatch& windows);
  /// Returns the fingerprints of any number of windows.
  std::vector<Fingerprint> extract_fingerprints(const WindowBatch& windows);

  /// Enqueues the fingerprint computation. `windows` must remain valid until the back end is
  /// synchronized, which must precede the next call.
  const MirroredBuffer<Fingerprint>& start_fingerprints(const WindowBatch& windows);
  /// Likewise for frames, which are in host memory or resident on this back end.
  const MirroredBuffer<Fingerprint>& start_fingerprints(std::span<const Frame* const> frames);
  /// Returns the sources of those frames' windows. Their payloads are in device memory.
  std::span<const WindowSource> get_sources() const { return sources_; }
  /// Returns the quality of those frames, after the back end has been synchronized.
  std::span<const WindowQuality> get_qualities() const { return window_extractor_.get_qualities(); }

 private:
  /// Enqueues the upload of each frame's metadata, and returns its device address.
  /// get_variant(index) returns a result of find_dsss_variant(), and is called only for 802.11b.
  template <class F>
  const FrameMetadata* upload_metadata(std::span<const WindowSource> sources, F get_variant);
  /// Returns the index in `device_tables_` for `variant`, and builds those tables if necessary.
  uint8_t prepare_tables(int variant);
  void start_features(const WindowBatch& windows);
  void start_fit(const Complex* windows, const FrameMetadata* metadata, int count);
  const MirroredBuffer<Fingerprint>& start_projection(int count);
  /// Calls start_batch(batch) for each batch, and collects `width` elements of `results` per
  /// window.
  template <class T, class F>
  std::vector<T> collect_results(const WindowBatch& windows,
                                 const GrowableBuffer<MirroredBuffer<T>>& results, size_t width,
                                 F start_batch);

  Backend* backend_;
  FingerprintKind kind_;
  WindowShape window_;
  FitOptions options_;
  int batch_size_;
  WindowExtractor window_extractor_;
  std::span<const WindowSource> sources_;
  GrowableBuffer<TransferBuffer<Complex>> samples_;
  GrowableBuffer<MirroredBuffer<PayloadStatistics>> payloads_;
  GrowableBuffer<MirroredBuffer<FrameMetadata>> metadata_;
  GrowableBuffer<MirroredBuffer<ImpairmentEstimate>> estimates_;
  GrowableBuffer<MirroredBuffer<float>> burst_features_;
  GrowableBuffer<MirroredBuffer<Fingerprint>> fingerprints_;
  Buffer<ChainSplitTables> split_tables_;
  std::map<int, PreambleTables> tables_;          // Keyed by variant, and built on first use.
  Buffer<FitImpairments::Tables> device_tables_;  // Indexed by variant.
  std::optional<FeaturePlan> spectrum_plan_;
  Buffer<ProjectFingerprints::Projection> projections_;
  Buffer<float> burst_weights_;
};

/// The minimum preamble length that separates transmit chains: the L-STF and one long symbol.
inline constexpr int kMinChainSamples = 256;

/// Returns whether `window` contains enough of a preamble to separate its transmit chains.
bool can_resolve_chains(FingerprintKind kind, const WindowShape& window);

}  // namespace rfprint
