#include "dsp/features/fingerprint_extractor.hpp"

#include <algorithm>

#include "dsp/features/chain_tables.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"

namespace rfprint {

PreambleModel make_preamble_model(FingerprintKind kind, const WindowShape& window,
                                  int dsss_variant) {
  return kind == FingerprintKind::kOfdm ? PreambleModel::make_ofdm(window)
                                        : PreambleModel::make_dsss(window, dsss_variant);
}

bool can_resolve_chains(FingerprintKind kind, const WindowShape& window) {
  return kind != FingerprintKind::kBurst && window.row_basis == RowBasis::kFrame &&
         window.preamble >= kMinChainSamples;
}

std::vector<float> make_burst_channel_covariance() {
  constexpr int kFeatureCount = BurstStatistics::kFeatureCount;
  constexpr std::pair<int, float> kDeviations[] = {{BurstStatistics::kSpectrum, 0.7F},
                                                   {BurstStatistics::kPhaseHarmonics, 0.04F},
                                                   {BurstStatistics::kRise, 0.1F},
                                                   {BurstStatistics::kEnvelope, 2},
                                                   {BurstStatistics::kEnvelope + 1, 0.5F},
                                                   {BurstStatistics::kEnvelope + 2, 1},
                                                   {BurstStatistics::kImbalance, 3},
                                                   {BurstStatistics::kAmPmCorrelation, 0.02F},
                                                   {BurstStatistics::kEdges, 1}};
  std::vector<float> covariance(extent(kFeatureCount, kFeatureCount));
  for (const auto& [first, deviation] : kDeviations) {
    for (int i = first; i < kFeatureCount; ++i)
      covariance[i * kFeatureCount + i] = deviation * deviation;
  }
  // A change of location also tilts the spectrum, and the noise level changes its band edges.
  const auto get_frequency = [](int bin) {
    constexpr int kHalfBinCount = BurstStatistics::kBins / 2;
    return static_cast<float>((bin ^ kHalfBinCount) - kHalfBinCount) / kHalfBinCount;
  };
  for (int i = 0; i < BurstStatistics::kBins * BurstStatistics::kBins; ++i) {
    const float product =
        get_frequency(i / BurstStatistics::kBins) * get_frequency(i % BurstStatistics::kBins);
    covariance[i / BurstStatistics::kBins * kFeatureCount + i % BurstStatistics::kBins] +=
        (4 * product + 4 * product * product);
  }
  return covariance;
}

FingerprintExtractor::FingerprintExtractor(Backend& backend, Family family,
                                           const WindowShape& window, FitOptions options,
                                           int batch_size)
    : backend_(&backend),
      kind_(get_fingerprint_kind(family, window)),
      window_(window),
      options_(options),
      batch_size_(batch_size),
      window_extractor_(backend, window),
      device_tables_(backend, kind_ == FingerprintKind::kDsss ? kDsssVariantCount : 1) {
  if (kind_ == FingerprintKind::kBurst)
    spectrum_plan_.emplace(backend, FeatureKind::kPsd, FeatureSettings{}, window.get_length());
  if (can_resolve_chains(kind_, window))
    split_tables_ = {backend, std::span(&get_chain_split_tables(), 1)};
}

void FingerprintExtractor::set_projections(std::span<const FeatureProjection> projections) {
  if (kind_ == FingerprintKind::kBurst) {
    burst_weights_ = {*backend_, projections[0].weights};
    return;
  }
  std::vector<ProjectFingerprints::Projection> packed(projections.size());
  for (size_t space = 0; space < packed.size(); ++space) {
    const auto& [weights, variances] = projections[space];
    for (size_t row = 0; row < weights.size() / kFingerprintSize; ++row)
      std::copy_n(&weights[row * kFingerprintSize], kFingerprintSize,
                  packed[space].weights[row / kBasisSize][row % kBasisSize]);
    for (size_t row = 0; row < variances.size() / kFingerprintSize; ++row)
      std::copy_n(&variances[row * kFingerprintSize], kFingerprintSize,
                  packed[space].crosstalk_variances[row]);
  }
  projections_ = {*backend_, packed};
}

uint8_t FingerprintExtractor::prepare_tables(int variant) {
  if (!tables_.contains(variant)) {
    const PreambleTables& tables =
        tables_
            .try_emplace(variant, *backend_, make_preamble_model(kind_, window_, variant),
                         options_.fits_chains && split_tables_.size() > 0)
            .first->second;
    backend_->upload(device_tables_.data() + variant, &tables.get_tables(),
                     sizeof(FitImpairments::Tables));
  }
  return static_cast<uint8_t>(variant);
}

template <class F>
const FrameMetadata* FingerprintExtractor::upload_metadata(std::span<const WindowSource> sources,
                                                           F get_variant) {
  const MirroredBuffer<FrameMetadata>& metadata = metadata_.reserve(*backend_, sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const WindowSource& source = sources[i];
    const bool has_carriers = options_.reference_carrier_hz > 0 && source.carrier_hz > 0;
    FrameMetadata& frame = metadata.get_host_data()[i] = {
        .payload = options_.uses_payload ? source.payload : nullptr,
        .cfo = source.cfo,
        .cfo_scale = has_carriers
                         ? static_cast<float>(options_.reference_carrier_hz / source.carrier_hz)
                         : 1,
        .is_wide = source.is_wide,
        .is_centered = source.is_centered,
        .variant = 0};
    if (kind_ != FingerprintKind::kBurst)
      frame.variant = prepare_tables(kind_ == FingerprintKind::kDsss ? get_variant(i) : 0);
  }
  metadata.upload(0, sources.size());
  return metadata.get_device_data();
}

void FingerprintExtractor::start_fit(const Complex* windows, const FrameMetadata* metadata,
                                     int count) {
  const int length = window_.get_length();
  if (kind_ == FingerprintKind::kBurst) {
    return backend_->run(
        BurstStatistics{count, length, window_.remove_cfo, windows, spectrum_plan_->get_transform(),
                        burst_features_.reserve(*backend_, extent(count, get_feature_count(kind_)))
                            .get_device_data()});
  }
  backend_->run(FitImpairments{count, length, windows, metadata, device_tables_.data(),
                               split_tables_.data(), window_.receiver_image,
                               estimates_.reserve(*backend_, count).get_device_data()});
}

void FingerprintExtractor::start_features(const WindowBatch& windows) {
  const size_t length = window_.get_length();
  const size_t count = windows.samples.size() / length;
  const Complex* samples = samples_.reserve(*backend_, count * length).upload(windows.samples);
  std::vector sources(windows.sources.begin(), windows.sources.end());
  sources.resize(count);
  size_t payload_count = 0;
  for (WindowSource& source : sources) {
    if (!options_.uses_payload || source.payload == nullptr) continue;
    const MirroredBuffer<PayloadStatistics>& payloads = payloads_.reserve(*backend_, count);
    payloads.get_host_data()[payload_count] = *source.payload;
    source.payload = payloads.get_device_data() + payload_count++;
  }
  if (payload_count > 0) payloads_->upload(0, payload_count);
  const FrameMetadata* metadata = upload_metadata(sources, [&](size_t index) {
    return find_dsss_variant(
        windows.samples.subspan(index * length + window_.transient, window_.preamble));
  });
  start_fit(samples, metadata, static_cast<int>(count));
}

const MirroredBuffer<Fingerprint>& FingerprintExtractor::start_projection(int count) {
  const MirroredBuffer<Fingerprint>& fingerprints = fingerprints_.reserve(*backend_, count);
  const bool has_bursts = kind_ == FingerprintKind::kBurst;
  backend_->run(ProjectFingerprints{count, has_bursts ? nullptr : estimates_->get_device_data(),
                                    projections_.data(), static_cast<int>(projections_.size()),
                                    get_feature_count(kind_),
                                    has_bursts ? burst_features_->get_device_data() : nullptr,
                                    burst_weights_.data(), fingerprints.get_device_data()});
  return fingerprints;
}

const MirroredBuffer<Fingerprint>& FingerprintExtractor::start_fingerprints(
    const WindowBatch& windows) {
  start_features(windows);
  return start_projection(static_cast<int>(windows.samples.size() / window_.get_length()));
}

const MirroredBuffer<Fingerprint>& FingerprintExtractor::start_fingerprints(
    std::span<const Frame* const> frames) {
  sources_ = window_extractor_.upload_frames(frames);
  const FrameMetadata* metadata = upload_metadata(sources_, [&](size_t index) {
    const Frame& frame = *frames[index];
    if (frame.resident.backend != nullptr) return frame.resident.dsss_variant;
    // A packet set does not store the decoder's result.
    std::vector<Complex> preamble(window_.preamble);
    make_window(frame, {0, window_.preamble}, preamble.data());
    return find_dsss_variant(preamble);
  });
  const auto count = static_cast<int>(frames.size());
  start_fit(window_extractor_.enqueue_windows(metadata), metadata, count);
  return start_projection(count);
}

template <class T, class F>
std::vector<T> FingerprintExtractor::collect_results(
    const WindowBatch& windows, const GrowableBuffer<MirroredBuffer<T>>& results, size_t width,
    F start_batch) {
  std::vector<T> collected;
  collected.reserve(windows.samples.size() / window_.get_length() * width);
  windows.for_each_batch(window_.get_length(), batch_size_,
                         [&](const WindowBatch& batch, size_t count) {
                           start_batch(batch);
                           results->download(count * width);
                           backend_->wait();
                           collected.insert(collected.end(), results->get_host_data(),
                                            results->get_host_data() + count * width);
                         });
  return collected;
}

std::vector<float> FingerprintExtractor::extract_burst_features(const WindowBatch& windows) {
  return collect_results(windows, burst_features_, get_feature_count(kind_),
                         [&](const WindowBatch& batch) { start_features(batch); });
}

std::vector<ImpairmentEstimate> FingerprintExtractor::extract_impairments(
    const WindowBatch& windows) {
  return collect_results(windows, estimates_, 1,
                         [&](const WindowBatch& batch) { start_features(batch); });
}

std::vector<Fingerprint> FingerprintExtractor::extract_fingerprints(const WindowBatch& windows) {
  return collect_results(windows, fingerprints_, 1,
                         [&](const WindowBatch& batch) { start_fingerprints(batch); });
}

}  // namespace rfprint
