#include "nn/classical/cfo_model.hpp"

#include <map>

#include "nn/classical/statistics.hpp"

namespace rfprint {

void remove_session_offsets(std::span<DeviceFrames* const> devices) {
  constexpr size_t kMinDevices = 3;
  std::vector<std::map<int, float>> medians;
  for (const DeviceFrames* device : devices) {
    std::map<int, std::vector<float>> cfos;
    for (size_t i = 0; i < device->sessions.size(); ++i)
      cfos[device->sessions[i]].push_back(device->fingerprints[i].cfo_hz);
    if (cfos.size() < 2) continue;
    std::map<int, float>& device_medians = medians.emplace_back();
    for (auto& [session, values] : cfos) device_medians[session] = get_median(std::move(values));
  }
  // Median polish of the table of devices by sessions.
  std::map<int, float> offsets;
  for (int pass = 0; pass < 4; ++pass) {
    std::map<int, std::vector<float>> errors;
    for (const std::map<int, float>& device_medians : medians) {
      const float center = get_median(
          device_medians, [&](const auto& entry) { return entry.second - offsets[entry.first]; });
      for (const auto& [session, cfo] : device_medians) errors[session].push_back(cfo - center);
    }
    for (auto& [session, values] : errors)
      offsets[session] = values.size() < kMinDevices ? 0 : get_median(std::move(values));
  }
  for (DeviceFrames* device : devices) {
    for (size_t i = 0; i < device->sessions.size(); ++i)
      device->fingerprints[i].cfo_hz -= offsets[device->sessions[i]];
  }
}

}  // namespace rfprint
