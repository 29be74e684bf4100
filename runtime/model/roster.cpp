#include "rfprint/model.hpp"

namespace rfprint {

bool Roster::trusts(const std::string& name) const {
  const auto entry = devices_.find(name);
  return entry != devices_.end() && entry->second.trusted;
}

const std::string* Roster::owner(const MacAddress& address) const {
  const auto entry = owners_.find(address);
  return entry == owners_.end() ? nullptr : &entry->second;
}

std::string Roster::name_for(const std::string& label) const {
  const std::optional<MacAddress> address =
      devices_.contains(label) ? std::nullopt : parse_address(label);
  const std::string* name = address ? owner(*address) : nullptr;
  return name != nullptr ? *name : label;
}

void Roster::assign(const MacAddress& address, const std::string& name) {
  if (const std::string* previous_owner = owner(address))
    devices_[*previous_owner].addresses.erase(address);
  devices_[name].addresses.insert(address);
  owners_[address] = name;
}

void Roster::set_device(const std::string& name, Device device) {
  remove(name);
  for (const MacAddress& address : device.addresses) assign(address, name);
  devices_[name] = std::move(device);
}

void Roster::rename(const std::string& from, const std::string& to) {
  Device device = devices_[from];
  remove(from);
  Device& merged = devices_[to];
  merged.trusted |= device.trusted;
  merged.allows_any_address |= device.allows_any_address;
  merged.ssids.merge(device.ssids);
  for (const MacAddress& address : device.addresses) assign(address, to);
}

void Roster::remove(const std::string& name) {
  for (const MacAddress& address : devices_[name].addresses) owners_.erase(address);
  devices_.erase(name);
}

}  // namespace rfprint
