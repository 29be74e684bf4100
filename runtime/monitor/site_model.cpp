#include "runtime/monitor/site_model.hpp"

#include <zlib.h>

#include <algorithm>
#include <numeric>

#include "rfprint/error.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {

SiteModel::SiteModel(Model model) : model_(std::move(model)), devices_(model_.devices()) {
  galleries_.reserve(kFamilies.size());
  for (const Family family : kFamilies) {
    const SubModel* part = model_.part(family);
    galleries_.push_back(part != nullptr ? get_recipe(*part).find_gallery(*part) : nullptr);
  }
  for (const auto& [name, device] : model_.roster.devices()) {
    if (device.trusted) protected_ssids_.insert(device.ssids.begin(), device.ssids.end());
  }
}

bool SiteModel::is_open_set() const {
  return std::ranges::any_of(galleries_, [](const Gallery* gallery) { return gallery != nullptr; });
}

uint32_t SiteModel::get_projection_checksum() const {
  uLong checksum = sizeof(FrameAverage);
  for (const Gallery* gallery : galleries_) {
    if (gallery == nullptr) continue;
    for (const FingerprintSpace& space : gallery->spaces) {
      checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(space.projection.data()),
                         space.projection.size() * sizeof(float));
    }
  }
  return static_cast<uint32_t>(checksum);
}

bool SiteModel::may_announce(int device, const std::string& ssid) const {
  const auto listed = model_.roster.devices().find(devices_[device]);
  return listed != model_.roster.devices().end() && listed->second.trusted &&
         listed->second.ssids.contains(ssid);
}

std::optional<ImpairmentDeviations> SiteModel::compare_with_device(
    Family family, const std::string& device_name, const Fingerprint& fingerprint) const {
  const Gallery* gallery = galleries_[static_cast<size_t>(family)];
  if (gallery == nullptr) return std::nullopt;
  const std::vector<std::string>& names = model_.part(family)->devices;
  const auto label = static_cast<int>(std::ranges::find(names, device_name) - names.begin());
  return measure_deviations(*gallery, label, fingerprint);
}

std::optional<ImpairmentDeviations> SiteModel::compare_with_device(
    Family family, const std::string& device_name, const FrameAverage& average) const {
  const Gallery& gallery = *galleries_[static_cast<size_t>(family)];
  return compare_with_device(family, device_name,
                             average.get_fingerprint(gallery.spaces[average.get_raw_mean().space]));
}

FrameAverage SiteModel::average_fingerprints(Family family,
                                             std::span<const Fingerprint> fingerprints) const {
  const Gallery& gallery = *galleries_[static_cast<size_t>(family)];
  std::vector<FrameAverage> averages(gallery.spaces.size());
  for (const Fingerprint& fingerprint : fingerprints) {
    if (fingerprint.is_wide == 0)
      averages[fingerprint.space].add(gallery.spaces[fingerprint.space], fingerprint);
  }
  return *std::ranges::max_element(averages, {}, &FrameAverage::get_frame_count);
}

void add_deviations(const ImpairmentDeviations& deviations, Alert& alert) {
  std::array<size_t, kImpairmentGroupNames.size()> order{};
  std::iota(order.begin(), order.end(), 0);
  for (const size_t i : order)
    alert.deviations.emplace_back(kImpairmentGroupNames[i], deviations[i]);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return deviations[i]; });
  for (const size_t i : order) {
    if (deviations[i] >= kSignificantDeviation || alert.differences.empty())
      alert.differences.emplace_back(kImpairmentGroupNames[i]);
  }
}

std::optional<FrameAverage> MonitorSnapshot::find_average(const SiteModel& site, size_t family,
                                                          size_t index) const {
  const Gallery* gallery = site.get_galleries().at(family);
  if (gallery == nullptr || index >= averages.size()) return std::nullopt;
  const FrameAverage& average = averages[index];
  const bool is_valid = average.get_frame_count() > 0 &&
                        static_cast<size_t>(average.get_raw_mean().space) < gallery->spaces.size();
  return is_valid ? std::optional(average) : std::nullopt;
}

MacAddress parse_stored_address(const Json& text) {
  const std::optional<MacAddress> address = parse_address(text.get<std::string>());
  if (!address) throw Error(serialize_json(text) + " is not a MAC address");
  return *address;
}

}  // namespace rfprint
