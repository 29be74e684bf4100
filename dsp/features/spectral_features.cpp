#include "dsp/features/spectral_features.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>

#include "kernels/ops/spectra.hpp"
#include "kernels/ops/spectrogram.hpp"
#include "kernels/ops/tensor/bispectrum.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

void require_one_of(const char* name, const std::string& value,
                    std::initializer_list<std::string_view> choices) {
  if (std::ranges::count(choices, value) > 0) return;
  throw Error(fmt::format("invalid {} '{}'; expected one of: {}", name, value,
                          fmt::join(choices.begin(), choices.end(), ", ")));
}

/// Evaluates the periodic form of the window function `name` at `phase`, from 0 to 1.
double evaluate_taper(std::string_view name, double phase) {
  const double angle = 2 * std::numbers::pi * phase;
  if (name == "hann") return 0.5 - 0.5 * std::cos(angle);
  if (name == "hamming") return 0.54 - 0.46 * std::cos(angle);
  if (name == "blackman") return 0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle);
  if (name == "bartlett") return 1 - std::abs(2 * phase - 1);
  return 1;
}

std::vector<float> make_taper(std::string_view name, int bins) {
  std::vector<float> taper(bins);
  for (int i = 0; i < bins; ++i)
    taper[i] = static_cast<float>(evaluate_taper(name, static_cast<double>(i) / bins));
  const double sum_of_squares = std::inner_product(taper.begin(), taper.end(), taper.begin(), 0.0);
  for (float& value : taper) value = static_cast<float>(value / std::sqrt(sum_of_squares));
  return taper;
}

std::vector<float> make_twiddles(int bins) {
  std::vector<float> twiddles;
  for (int span = 1; span < bins; span *= 2) {
    for (const double phase_offset : {0.0, 0.25}) {
      for (int i = 0; i < bins / 2; ++i) {
        twiddles.push_back(static_cast<float>(std::cos(
            2 * std::numbers::pi * (static_cast<double>(i - i % span) / bins + phase_offset))));
      }
    }
  }
  return twiddles;
}

std::vector<int> make_bit_reversal_indices(int bins) {
  std::vector<int> indices(bins);
  for (int i = 1; i < bins; ++i) indices[i] = indices[i / 2] / 2 + i % 2 * bins / 2;
  return indices;
}

IntegrationPaths parse_integration(std::string_view name) {
  if (name == "square") return IntegrationPaths::kSquare;
  if (name == "radial") return IntegrationPaths::kRadial;
  return name == "axial" ? IntegrationPaths::kAxial : IntegrationPaths::kCircular;
}

}  // namespace

void FeatureSettings::validate(FeatureKind kind) const {
  const int max_bins = kind == FeatureKind::kBispectrum ? Bispectrum::kMaxBins : 1024;
  if (bins < 16 || bins > max_bins || !std::has_single_bit(static_cast<unsigned>(bins)))
    throw Error(fmt::format("bins is {}; expected a power of two from 16 to {}", bins, max_bins));
  require_one_of("window", window, {"hann", "hamming", "blackman", "bartlett", "boxcar"});
  require_one_of("psd_method", psd_method, {"welch", "correlogram"});
  require_one_of("integration", integration, {"square", "radial", "axial", "circular"});
}

std::pair<int, int> FeatureSettings::get_length_range(FeatureKind kind) const {
  constexpr int kMaxLength = 16384;
  if (kind == FeatureKind::kPsd) return {bins, kMaxLength};
  if (kind == FeatureKind::kBispectrum) return {bins, Bispectrum::kMaxLength};
  return {Spectrogram::kBins + Spectrogram::kHopLength, kMaxLength};
}

std::vector<size_t> FeatureSettings::get_shape(FeatureKind kind, int length) const {
  const auto frame_count = static_cast<size_t>(Spectrogram::get_frame_count(length));
  if (kind == FeatureKind::kStft) return {frame_count, Spectrogram::kBins, 2};
  if (kind == FeatureKind::kCis) return {frame_count - 1, Spectrogram::kBins};
  return {
      static_cast<size_t>(kind == FeatureKind::kPsd || integration == "axial" ? bins : bins / 2)};
}

FeaturePlan::FeaturePlan(Backend& backend, FeatureKind kind, const FeatureSettings& settings,
                         int length)
    : kind_(kind),
      settings_(settings),
      length_(length),
      taper_(backend, make_taper(settings.window, settings.bins)),
      twiddles_(backend, make_twiddles(settings.bins)),
      bit_reversal_indices_(backend, make_bit_reversal_indices(settings.bins)) {
  const std::vector<size_t> shape = settings.get_shape(kind, length);
  feature_count_ =
      static_cast<int>(std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  if (kind == FeatureKind::kBispectrum) plan_integration_paths(backend);
}

void FeaturePlan::plan_integration_paths(Backend& backend) {
  const int bins = settings_.bins;
  const IntegrationPaths paths = parse_integration(settings_.integration);
  std::vector<Bispectrum::Row> bispectrum_rows;
  std::vector<int> path_offsets;
  std::vector<uint8_t> cells;
  std::vector<float> path_weights(feature_count_);
  for (int index = 0; index < bins; ++index) {
    const int f1 = index < bins / 2 ? index : index - bins;
    Bispectrum::Row& row = bispectrum_rows.emplace_back(Bispectrum::Row{0, 0, 0});
    std::vector<std::vector<uint8_t>> cells_by_path(feature_count_);
    for (int f2 = -bins / 2; f2 < bins / 2; ++f2) {
      const int path = get_integration_path(paths, bins, f1, f2);
      if (path < 0) continue;
      if (row.count == 0) row = {(f2 + bins) % bins, 0, path};
      if (path != row.path) row.path = -1;
      cells_by_path[path].push_back(row.count++);
      ++path_weights[path];
    }
    for (const std::vector<uint8_t>& path_cells : cells_by_path) {
      path_offsets.push_back(static_cast<int>(cells.size()));
      std::ranges::copy(path_cells, std::back_inserter(cells));
    }
    path_offsets.push_back(static_cast<int>(cells.size()));
  }
  for (float& weight : path_weights) weight = 1 / weight;
  bispectrum_rows_ = {backend, bispectrum_rows};
  path_offsets_ = {backend, path_offsets};
  cells_ = {backend, cells};
  path_weights_ = {backend, path_weights};
}

Op FeaturePlan::make_operation(int packet_count, const Complex* samples, float* features,
                               bool in_decibels) const {
  const FeatureRows rows{packet_count, length_, samples, features, in_decibels};
  if (kind_ == FeatureKind::kPsd)
    return PowerSpectrum{rows, get_transform(), settings_.psd_method == "correlogram"};
  if (kind_ == FeatureKind::kBispectrum)
    return Bispectrum{rows,
                      get_transform(),
                      feature_count_,
                      bispectrum_rows_.data(),
                      path_offsets_.data(),
                      cells_.data(),
                      path_weights_.data()};
  const bool is_stft = kind_ == FeatureKind::kStft;
  return Spectrogram{packet_count,
                     length_,
                     Spectrogram::get_frame_count(length_),
                     samples,
                     is_stft ? reinterpret_cast<Complex*>(features) : nullptr,
                     is_stft ? nullptr : features};
}

FeatureExtractor::FeatureExtractor(Backend& backend, FeatureKind kind,
                                   const FeatureSettings& settings, int length, bool in_decibels)
    : backend_(&backend),
      plan_(backend, kind, settings, length),
      length_(length),
      in_decibels_(in_decibels),
      samples_(backend, kBatchSize * length),
      features_(backend, kBatchSize * plan_.get_feature_count()) {}

std::vector<float> FeatureExtractor::extract(std::span<const Complex> packets) const {
  const size_t packet_count = packets.size() / length_;
  const size_t feature_count = plan_.get_feature_count();
  std::vector<float> features(packet_count * feature_count);
  for (size_t first = 0; first < packet_count; first += kBatchSize) {
    const size_t row_count = std::min(kBatchSize, packet_count - first);
    const std::span output =
        std::span(features).subspan(first * feature_count, row_count * feature_count);
    const Complex* samples = samples_.upload(packets.subspan(first * length_, row_count * length_));
    backend_->run(plan_.make_operation(static_cast<int>(row_count), samples,
                                       features_.get_output(output.data()), in_decibels_));
    features_.download(output);
  }
  backend_->wait();
  return features;
}

}  // namespace rfprint
