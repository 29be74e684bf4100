// Spectral features of packets.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "dsp/features/spectral_features.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/settings.hpp"

namespace rfprint {

FeatureKind parse_feature_kind(std::string_view name) {
  const auto* entry = std::ranges::find(kFeatureNames, name);
  if (entry == kFeatureNames.end())
    throw Error(
        fmt::format("invalid kind '{}'; expected one of {}", name, fmt::join(kFeatureNames, ", ")));
  return static_cast<FeatureKind>(entry - kFeatureNames.begin());
}

TrainingSettings settings_for(FeatureKind kind) {
  if (kind == FeatureKind::kPsd) return TrainingSettings::of("psd-knn");
  if (kind == FeatureKind::kBispectrum) return TrainingSettings::of("bispectrum-knn");
  TrainingSettings settings = TrainingSettings::of("cis-cnn2d");
  settings.transient_samples = 0;  // That recipe's network ignores the transient.
  return settings;
}

FeatureTable compute_features(Backend& backend, const PacketView& packets, FeatureKind kind,
                              const TrainingSettings& settings, bool in_decibels) {
  const WindowShapes shapes =
      select_window_shapes(packets, [&](Family family, std::span<const Frame* const> frames) {
        WindowShape window = select_window(settings, family, frames);
        window.padding = std::max(
            settings.features.get_length_range(kind).first - window.transient - window.preamble, 0);
        return window;
      });
  std::map<Family, FeatureExtractor> extractors;
  std::vector<size_t> row_shape;
  RowCollector collector(packets, shapes, [&](Family family, std::span<const Frame* const> frames) {
    const WindowShape& window = shapes.at(family);
    row_shape = settings.features.get_shape(kind, window.get_length());
    if (kind == FeatureKind::kStft) row_shape.pop_back();
    return extractors
        .try_emplace(family, backend, kind, settings.features, window.get_length(), in_decibels)
        .first->second.extract(make_windows(frames, window).samples);
  });
  collector.add_range(0, packets.size());
  return collector.take_table(std::move(row_shape));
}

FeatureTable compute_features(Backend& backend, std::span<const Packet> packets, FeatureKind kind,
                              const TrainingSettings& settings, bool in_decibels) {
  return compute_features(backend, PacketView::borrow_packets(packets), kind, settings,
                          in_decibels);
}

}  // namespace rfprint
