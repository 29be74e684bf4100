// Aligned windows of samples, which are the input of the networks.
#include <fmt/format.h>

#include "dsp/features/packet_window.hpp"
#include "kernels/base/cancellation.hpp"
#include "kernels/base/math.hpp"
#include "kernels/base/parallel.hpp"
#include "runtime/features/features.hpp"
#include "runtime/input/option_checks.hpp"
#include "runtime/model/settings.hpp"

namespace rfprint {
namespace {

WindowShape select_aligned_burst_window(const TrainingSettings& settings,
                                        std::span<const Frame* const> frames) {
  TrainingSettings robust_settings = TrainingSettings::of("robust");
  robust_settings.transient_samples = settings.transient_samples;
  robust_settings.preamble_samples = settings.preamble_samples;
  robust_settings.dc = settings.dc;
  return select_burst_preamble_window(robust_settings, frames);
}

/// Throws Error if `window` is shorter than a setting in `given_names` requires.
void require_requested_extent(const WindowShape& window, Family family,
                              const TrainingSettings& settings, const OptionNames& given_names) {
  const auto require_value = [&](const char* name, double requested, double actual) {
    if (requested == actual || !given_names.contains(name)) return;
    throw Error(fmt::format("`{}` is {:g}; expected at most {:g} for these {} packets", name,
                            requested, actual, get_family_name(family)));
  };
  require_value("sample_rate_hz", settings.sample_rate_hz, window.rate_hz);
  require_value("transient_samples", settings.transient_samples, window.transient);
  require_value("preamble_samples", settings.preamble_samples, window.preamble);
}

}  // namespace

WindowShape select_burst_preamble_window(const TrainingSettings& robust_settings,
                                         std::span<const Frame* const> frames) {
  const WindowShape window = select_window(robust_settings, Family::kBurst, frames);
  if (window.find_preamble) return window;
  throw Error(
      "fewer than 10% of the bursts begin with an OFDM preamble; if they do, check their `rate`");
}

TrainingSettings get_window_settings() { return TrainingSettings::of("cvcnn"); }

WindowShapes select_aligned_windows(const PacketView& packets, const TrainingSettings& settings,
                                    bool finds_preamble, const OptionNames& given_names) {
  settings.validate();
  WindowShapes shapes =
      select_window_shapes(packets, [&](Family family, std::span<const Frame* const> frames) {
        const bool is_burst = family == Family::kBurst;
        const WindowShape window = is_burst && finds_preamble
                                       ? select_aligned_burst_window(settings, frames)
                                       : select_window(settings, family, frames);
        if (!is_burst || finds_preamble)
          require_requested_extent(window, family, settings, given_names);
        return window;
      });
  if (shapes.empty()) return {{Family::kOfdm, select_window(settings, Family::kOfdm)}};
  if (!shapes.contains(Family::kBurst)) {
    reject_options(given_names, {"burst_samples", "find_preamble"},
                   "on Wi-Fi frames, which the receiver has aligned");
  } else if (finds_preamble) {
    reject_options(given_names, {"burst_samples", "cfo"}, "with `find_preamble`");
  } else if (shapes.size() == 1) {
    reject_options(given_names, {"transient_samples", "preamble_samples", "sample_rate_hz", "cfo"},
                   "on bursts; set `burst_samples`, or `find_preamble` if they begin with an OFDM "
                   "preamble");
  }
  return shapes;
}

FeatureTable compute_windows(const PacketView& packets, const WindowShapes& shapes) {
  constexpr size_t kChunkSize = 512;
  constexpr size_t kFramesPerTask = 32;
  FeatureTable table;
  auto length = static_cast<size_t>(shapes.begin()->second.get_length());
  std::vector<Frame> buffers(std::min(kChunkSize, packets.size()));
  std::vector<std::pair<const Frame*, const WindowShape*>> chunk;
  for (size_t first = 0; first < packets.size(); first += kChunkSize) {
    throw_if_stop_requested();
    chunk.clear();
    for (size_t i = first; i < std::min(first + kChunkSize, packets.size()); ++i) {
      const Frame& frame = packets.get_frame(i, buffers[i - first]);
      const Family family = get_family(frame.phy);
      const auto entry = shapes.find(family);
      if (entry == shapes.end())
        throw Error(fmt::format("packet {} is {}, for which the model has no sub-model", i,
                                get_family_name(family)));
      const WindowShape& shape = entry->second;
      if (i == 0) length = shape.get_length();
      if (std::cmp_not_equal(shape.get_length(), length)) {
        throw Error(fmt::format(
            "the packets' windows differ in length ({} and {} samples); select those of one `phy`",
            length, shape.get_length()));
      }
      shape.validate_rate(family, frame.cut.rate_hz);
      chunk.emplace_back(&frame, &shape);
      table.packets.push_back(i);
    }
    table.values.reserve(2 * packets.size() * length);
    table.values.resize(2 * table.packets.size() * length);
    Complex* windows = reinterpret_cast<Complex*>(table.values.data()) + first * length;
    parallel_for(static_cast<int>(ceil_div(chunk.size(), kFramesPerTask)), [&](int task) {
      const size_t end = std::min(chunk.size(), (task + 1) * kFramesPerTask);
      for (size_t i = task * kFramesPerTask; i < end; ++i) {
        const auto [frame, shape] = chunk[i];
        if (!frame->cut.samples.empty()) make_window(*frame, *shape, windows + i * length);
      }
    });
  }
  table.shape = {packets.size(), length};
  return table;
}

FeatureTable compute_windows(std::span<const Packet> packets, const TrainingSettings& settings,
                             bool finds_preamble) {
  const PacketView view = PacketView::borrow_packets(packets);
  return compute_windows(view, select_aligned_windows(view, settings, finds_preamble));
}

}  // namespace rfprint
