#include "runtime/recipes/robust/training.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/base/cancellation.hpp"
#include "kernels/base/random.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/cfo_model.hpp"
#include "nn/classical/gallery_fit.hpp"
#include "nn/classical/statistics.hpp"
#include "runtime/recipes/robust/frame_selection.hpp"
#include "runtime/recipes/robust/nuisance.hpp"
#include "runtime/recipes/robust/quality.hpp"

namespace rfprint::robust {
namespace {

constexpr int kBatchSize = 256;
constexpr int kPreambleFeatures = get_feature_count(FingerprintKind::kOfdm);

using DeviceEntries = std::map<int, std::vector<int>>;

/// Adds `weight` times the covariance of an estimate's real and then imaginary parts.
void add_covariance(const ImpairmentEstimate& estimate, float weight, std::span<float> covariance) {
  const auto& [re, im] = estimate.covariance_factor;
  for (int k = 0; k < kBasisSize; ++k) {
    for (int i = 0; i <= k; ++i) {
      float* upper = &covariance[extent(i, kPreambleFeatures)];
      float* lower = upper + extent(kBasisSize, kPreambleFeatures);
      for (int j = 0; j <= k; ++j) {
        const Complex product =
            Complex{re[k][i], -im[k][i]} * Complex{re[k][j], im[k][j]} * (weight / 2);
        upper[j] += product.re;
        upper[kBasisSize + j] -= product.im;
        lower[j] += product.im;
        lower[kBasisSize + j] += product.re;
      }
    }
  }
}

/// The features from which the discriminants are learned.
struct FeatureSample {
  LabeledFeatures features;
  CovariancePriors covariances;
};

FeatureSample sample_bursts(Backend& backend, const Dataset& dataset, const DeviceEntries& devices,
                            const SubModel& model) {
  FingerprintExtractor extractor(backend, model.family, model.window, {}, kBatchSize);
  LabeledFeatures features{get_feature_count(FingerprintKind::kBurst), {}, {}, {}};
  for (const auto& [device, device_entries] : devices) {
    throw_if_stop_requested();
    const std::vector<int> entries =
        sample_entries(device_entries, get_max_frame_count(devices.size()));
    std::ranges::copy(
        extractor.extract_burst_features(dataset.compute_windows(entries, model.window)),
        std::back_inserter(features.values));
    features.labels.insert(features.labels.end(), entries.size(), device);
    for (const Frame* frame : dataset.get_frames(entries))
      features.weights.push_back(frame->cut.is_clipped() ? 1e-3F : 1);
  }
  return {
      std::move(features),
      {{},
       {},
       model.settings.augment == "none" ? std::vector<float>() : make_burst_channel_covariance()}};
}

/// Samples the usable single-chain frames. If there are fewer than kMinSampleSize, it adds the
/// rest.
FeatureSample sample_preambles(Backend& backend, const Dataset& dataset,
                               const DeviceEntries& devices, const SubModel& model) {
  constexpr size_t kMinSampleSize = 8;
  constexpr size_t kMaxCovariances = 4;  // For each device.
  const size_t max_count = std::max<size_t>(4000 / devices.size(), 8);
  FingerprintExtractor extractor(backend, model.family, model.window,
                                 {get_fit_options(get_gallery(model)).uses_payload, false},
                                 kBatchSize);
  FeatureSample sample{{kPreambleFeatures, {}, {}, {}}, {get_feature_deviations(model), {}, {}}};
  DeviceEntries selected_entries;
  std::vector<float> residual_powers;
  std::vector<ImpairmentEstimate> sampled_estimates;
  for (const bool selects_unusable : {false, true}) {
    if (residual_powers.size() >= kMinSampleSize) break;
    for (const auto& [device, device_entries] : devices) {
      throw_if_stop_requested();
      const std::vector<int> entries = sample_entries(device_entries, max_count);
      const WindowBuffer windows = dataset.compute_windows(entries, model.window);
      const std::vector<ImpairmentEstimate> estimates = extractor.extract_impairments(windows);
      for (size_t i = 0; i < entries.size(); ++i) {
        const ImpairmentEstimate& estimate = estimates[i];
        const bool is_usable =
            estimate.chain_count == 1 && estimate.is_wide == 0 &&
            check_quality(model, *dataset.get_entries()[entries[i]].frame, windows.sources[i],
                          estimate.residual_power, 1) == InconclusiveReason::kNone;
        if (is_usable == selects_unusable) continue;
        for (const auto& part : estimate.values)
          std::ranges::copy(part, std::back_inserter(sample.features.values));
        sample.features.labels.push_back(device);
        residual_powers.push_back(estimate.residual_power);
        if (selected_entries[device].size() < std::max(kMaxCovariances, 100 / devices.size()))
          sampled_estimates.push_back(estimate);
        selected_entries[device].push_back(entries[i]);
      }
    }
  }
  const float median_residual_power = get_median(residual_powers);
  const auto get_weight = [&](float residual_power) {
    return std::min(median_residual_power / residual_power, 1.0F);
  };
  std::ranges::transform(residual_powers, std::back_inserter(sample.features.weights), get_weight);
  float total_weight = 0;
  for (const ImpairmentEstimate& estimate : sampled_estimates)
    total_weight += get_weight(estimate.residual_power);
  sample.covariances.noise_covariance.resize(extent(kPreambleFeatures, kPreambleFeatures));
  for (const ImpairmentEstimate& estimate : sampled_estimates)
    add_covariance(estimate, get_weight(estimate.residual_power) / total_weight,
                   sample.covariances.noise_covariance);
  if (model.settings.augment != "none" && model.window.row_basis == RowBasis::kFrame)
    sample.covariances.channel_covariance =
        measure_channel_covariance(backend, dataset, selected_entries, model);
  return sample;
}

/// Rescales the crosstalk variances of `frames` from `old_projections` to `new_projections`.
void rescale_crosstalk(std::span<const FeatureProjection> old_projections,
                       std::span<const FeatureProjection> new_projections, DeviceFrames& frames) {
  for (Fingerprint& frame : frames.fingerprints) {
    const std::vector<float>& variances = old_projections[frame.space].crosstalk_variances;
    for (size_t i = 0; i < variances.size(); ++i) {
      if (variances[i] > 0)
        frame.bias_variances[i % kFingerprintSize] *=
            new_projections[frame.space].crosstalk_variances[i] / variances[i];
    }
  }
}

/// Returns a summary of a device's usable frames, and of their scores against its `templates`.
std::string format_device_summary(Backend& backend, const SubModel& model,
                                  const FrameSelection& selection,
                                  std::span<const DeviceTemplate> templates) {
  std::string text = selection.format_summary();
  const std::vector<Fingerprint>& frames = selection.frames.fingerprints;
  if (get_kind(model) != FingerprintKind::kBurst)
    text += fmt::format(", median SNR {:.0f} dB", get_median(frames, [](const Fingerprint& frame) {
                          return get_fit_snr_db(frame.residual_power);
                        }));
  if (get_gallery(model).layout == FingerprintLayout::kImpairments) {
    const auto chain_count = std::lround(get_median(
        frames, [](const Fingerprint& frame) { return static_cast<float>(frame.chain_count); }));
    text += fmt::format(", {} chain{}", chain_count, chain_count == 1 ? "" : "s");
  }
  if (!selection.is_reliable)
    return text + "; it can be identified, but not verified; enrol it again from usable frames";
  const std::vector<float> ratios =
      score_frames(backend, get_gallery(model), templates, selection.frames);
  const auto passed_count = static_cast<double>(
      std::ranges::count_if(ratios, [](float ratio) { return ratio >= kKnownRatio; }));
  return text + fmt::format("; {:.0f}% verify individually, median LLR {:.1f}",
                            100 * passed_count / static_cast<double>(ratios.size()),
                            get_median(ratios));
}

void add_templates(std::span<const DeviceTemplate> templates, int device, bool is_reliable,
                   Gallery& gallery) {
  for (DeviceTemplate device_template : templates) {
    device_template.device = device;
    if (!is_reliable) device_template.status = TemplateStatus::kUnreliable;
    gallery.templates.push_back(device_template);
  }
}

/// Returns the median of the known carrier frequencies of `entries`, or 0 if there is none.
double find_median_carrier_hz(const Dataset& dataset, std::span<const int> entries) {
  std::vector<double> carriers_hz;
  for (const Frame* frame : dataset.get_frames(sample_entries(entries, get_max_frame_count(1)))) {
    if (frame->carrier_hz > 0) carriers_hz.push_back(frame->carrier_hz);
  }
  std::ranges::sort(carriers_hz);
  return carriers_hz.empty() ? 0 : carriers_hz[carriers_hz.size() / 2];
}

bool has_bursts(const SubModel& model) { return get_kind(model) == FingerprintKind::kBurst; }

/// Returns the accepted template of `device` that `cluster` matches best, with the median ratio.
std::pair<DeviceTemplate*, float> find_match(Backend& backend, const FrameCluster& cluster,
                                             int device, Gallery& gallery) {
  std::pair<DeviceTemplate*, float> best{nullptr, 0};
  for (DeviceTemplate& device_template : gallery.templates) {
    if (device_template.device != device || device_template.status != TemplateStatus::kAccepted)
      continue;
    const std::vector<float> ratios =
        score_frames(backend, gallery, {&device_template, 1}, *cluster.frames);
    const float ratio = get_median(cluster.members, [&](int i) { return ratios[i]; }) -
                        gallery.ratio_scale * device_template.log_weight;
    if (best.first == nullptr || ratio > best.second) best = {&device_template, ratio};
  }
  return best;
}

/// Logs `summary` for the device with index `device`, as a warning unless `is_success`.
void log_device_summary(const SubModel& model, int device, std::string_view summary,
                        bool is_success, const LogCallback& log) {
  (is_success ? log_info : log_warning)(
      log,
      fmt::format("{}: {}: {}", get_family_name(model.family), model.devices[device], summary));
}

class GalleryEnroller final : public Enroller {
 public:
  GalleryEnroller(Backend& backend, SubModel& model)
      : backend_(&backend),
        model_(&model),
        extractor_(make_extractor(backend, model, kBatchSize)) {}

  bool enrol_device(const Dataset& dataset, std::span<const int> entries, int device,
                    bool adds_template, const LogCallback& log) override {
    Gallery& gallery = get_gallery(*model_);
    const FrameSelection selection =
        select_frames(extractor_, dataset, entries, get_max_frame_count(1), *model_);
    const DeviceFingerprints fitted =
        fit_device(*backend_, gallery, selection.frames, has_bursts(*model_));
    // Logs the outcome, and returns `is_enrolled`.
    const auto report_outcome = [&](bool is_enrolled, const char* outcome) {
      log_device_summary(
          *model_, device,
          format_device_summary(*backend_, *model_, selection, fitted.templates) + outcome,
          is_enrolled && selection.is_reliable, log);
      return is_enrolled;
    };
    if (std::ranges::count(gallery.templates, device, &DeviceTemplate::device) == 0) {
      add_templates(fitted.templates, device, selection.is_reliable, gallery);
      return report_outcome(true, "");
    }
    if (!selection.is_reliable) return report_outcome(false, "");
    if (fitted.templates[0].status != TemplateStatus::kAccepted) {
      return report_outcome(false,
                            "; skipped, because the frames have several fingerprints and none has "
                            "two thirds of them");
    }
    const FrameCluster& cluster = fitted.clusters[0];
    const auto [match, ratio] = find_match(*backend_, cluster, device, gallery);
    const bool is_match = match != nullptr && ratio >= (adds_template ? 0 : kKnownRatio);
    if (is_match && match->space == cluster.space) {
      merge_cluster(gallery, cluster, *match);
      return report_outcome(true, "; added to its fingerprint");
    }
    if (!is_match && !adds_template) {
      return report_outcome(false,
                            "; skipped, because the frames do not verify as this device. If they "
                            "are from another of its antennas or bands, enrol them with `name`");
    }
    std::erase_if(gallery.templates, [&](const DeviceTemplate& device_template) {
      return device_template.device == device &&
             device_template.status == TemplateStatus::kUnreliable;
    });
    std::vector<DeviceTemplate> accepted = fitted.templates;
    std::erase_if(accepted, [](const DeviceTemplate& device_template) {
      return device_template.status != TemplateStatus::kAccepted;
    });
    add_templates(accepted, device, true, gallery);
    return report_outcome(true, "; added as another fingerprint");
  }

 private:
  Backend* backend_;
  SubModel* model_;
  FingerprintExtractor extractor_;
};

}  // namespace

void train_gallery(Backend& backend, const Dataset& dataset, const TrainingSet& set,
                   SubModel& model, const LogCallback& log) {
  DeviceEntries devices;
  for (size_t i = 0; i < set.entries.size(); ++i)
    devices[set.groups[i].device_label].push_back(set.entries[i]);
  initialize_gallery(model);
  get_gallery(model).reference_carrier_hz = find_median_carrier_hz(dataset, set.entries);
  model.window.receiver_image = estimate_receiver_image(backend, dataset, set, model);
  const FeatureSample sample =
      (has_bursts(model) ? sample_bursts : sample_preambles)(backend, dataset, devices, model);
  const std::vector<SpacePriors> priors = create_spaces(sample.features, sample.covariances, model);
  Gallery& gallery = get_gallery(model);
  initialize_spaces(priors, gallery);

  const std::vector<FeatureProjection> initial_projections = get_projections(gallery);
  FingerprintExtractor extractor = make_extractor(backend, model, kBatchSize);
  std::vector<FrameSelection> selections;
  for (const auto& [device, entries] : devices)
    selections.push_back(
        select_frames(extractor, dataset, entries, get_max_frame_count(devices.size()), model));
  // The spaces are fitted to unreliable frames only if no device has reliable ones.
  const bool has_reliable = std::ranges::any_of(selections, &FrameSelection::is_reliable);
  std::vector<DeviceFrames*> fitted_frames;
  for (FrameSelection& selection : selections) {
    if (selection.is_reliable == has_reliable) fitted_frames.push_back(&selection.frames);
  }
  remove_session_offsets(fitted_frames);
  fit_spaces(priors, fitted_frames, has_bursts(model), gallery);

  const std::vector<FeatureProjection> projections = get_projections(gallery);
  for (int device = 0; FrameSelection & selection : selections) {
    throw_if_stop_requested();
    rescale_crosstalk(initial_projections, projections, selection.frames);
    const std::vector<DeviceTemplate> templates =
        fit_device(backend, gallery, selection.frames, has_bursts(model)).templates;
    add_templates(templates, device, selection.is_reliable, gallery);
    log_device_summary(model, device++, format_device_summary(backend, model, selection, templates),
                       selection.is_reliable, log);
  }
}

std::unique_ptr<Enroller> make_gallery_enroller(Backend& backend, SubModel& model) {
  return std::make_unique<GalleryEnroller>(backend, model);
}

void log_gallery_warnings(const SubModel& model, const LogCallback& log) {
  const Gallery& gallery = get_gallery(model);
  const std::span templates = gallery.templates;
  std::map<int, std::vector<int>> frame_counts;
  std::set<int> unconfirmed_devices;
  for (size_t i = 0; i < templates.size(); ++i) {
    const DeviceTemplate& current = templates[i];
    frame_counts[current.device].push_back(current.frame_count);
    if (current.status == TemplateStatus::kUnconfirmed) unconfirmed_devices.insert(current.device);
    const auto duplicate =
        std::ranges::find_if(templates.first(i), [&](const DeviceTemplate& other) {
          return other.device != current.device && are_indistinguishable(gallery, other, current);
        });
    if (duplicate == templates.first(i).end()) continue;
    log_warning(
        log,
        fmt::format("{} and {} share one fingerprint: they may be one radio with several addresses",
                    model.devices[duplicate->device], model.devices[current.device]));
  }
  for (const int device : unconfirmed_devices) {
    const std::vector<int>& counts = frame_counts[device];
    log_warning(
        log,
        fmt::format("{} has {} fingerprints, from {} packets: another radio may have used its "
                    "address. Only a fingerprint with two thirds of the packets can be trusted",
                    model.devices[device], counts.size() == 2 ? "two" : "several",
                    fmt::join(counts, " and ")));
  }
}

void make_random_gallery(SubModel& model) {
  constexpr int kFrameCount = 1000;
  Random random(0, RandomStream::kSelfTest);
  initialize_gallery(model);
  LabeledFeatures features{kPreambleFeatures,
                           std::vector<float>(extent(kFrameCount, kPreambleFeatures)),
                           std::vector<int>(kFrameCount), std::vector<float>(kFrameCount, 1)};
  for (float& value : features.values) value = 0.01F * random.next_normal();
  const std::vector<SpacePriors> priors =
      create_spaces(features, {get_feature_deviations(model), {}, {}}, model);
  initialize_spaces(priors, get_gallery(model));
  estimate_population(priors, {}, get_gallery(model));
  get_gallery(model).population_cfo = {0, 1e8F, 1e8F};
  for (int device = 0; device < std::ssize(model.devices); ++device) {
    DeviceTemplate device_template{.device = device,
                                   .space = device % 2,
                                   .frame_count = kFrameCount,
                                   .cfo = {1e4F * random.next_normal(), 1e4F, 1e6F}};
    const FingerprintVector& variances =
        get_gallery(model).spaces[device_template.space].population_variances;
    for (int i = 0; i < kFingerprintSize; ++i)
      device_template.posterior.mean[i] = std::sqrt(variances[i]) * random.next_normal();
    get_gallery(model).templates.push_back(device_template);
  }
}

}  // namespace rfprint::robust
