#include "runtime/training/enrolment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/base/log.hpp"
#include "rfprint/error.hpp"
#include "runtime/inference/skip_reason.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

/// Throws Error, naming `operation`, unless the recipe of `model` supports enrolment.
void require_enrolment_support(const Model& model, const char* operation) {
  const RecipeTraits& traits = get_recipe(model.parts[0]).get_traits();
  if (traits.supports_enrolment) return;
  std::vector<std::string_view> names;
  for (const Recipe* recipe : get_recipes()) {
    if (recipe->get_traits().supports_enrolment) names.push_back(recipe->get_traits().name);
  }
  throw Error(fmt::format("a {} model cannot {} without retraining; only {} supports enrolment",
                          traits.name, operation, fmt::join(names, " or ")));
}

/// Returns the name of the device that has `label` as its name or address. Throws Error if none
/// has.
std::string resolve_device_name(const Model& model, const std::string& label) {
  std::string name = model.roster.name_for(label);
  const std::vector<std::string> devices = model.devices();
  if (std::ranges::binary_search(devices, name)) return name;
  constexpr size_t kMaxListedCount = 10;
  throw Error(fmt::format(
      "the model has no device '{}'; expected one of {}{}", label,
      fmt::join(std::span(devices).first(std::min(devices.size(), kMaxListedCount)), ", "),
      devices.size() > kMaxListedCount ? ", ..." : ""));
}

const std::string& get_device_name(const Dataset& dataset, int entry_index) {
  return dataset.get_devices().get_names()[dataset.get_entries()[entry_index].device];
}

/// Sorts `part.devices` after names have changed, merges devices with equal names, and removes
/// those with empty names.
void reindex_devices(SubModel& part) {
  const std::vector<std::string> old_names = part.devices;
  std::set<std::string> sorted_names(old_names.begin(), old_names.end());
  sorted_names.erase("");
  part.devices.assign(sorted_names.begin(), sorted_names.end());
  std::vector<int> new_indices;
  new_indices.reserve(old_names.size());
  for (const std::string& name : old_names) {
    const auto index = std::ranges::lower_bound(part.devices, name) - part.devices.begin();
    new_indices.push_back(name.empty() ? -1 : static_cast<int>(index));
  }
  get_recipe(part).remap_devices(new_indices, part);
}

/// If any of `entries` carries an address of device `name`, removes those that do not, because they
/// may be from the transmitters that it communicates with.
void remove_foreign_entries(const Dataset& dataset, const Roster& roster, const std::string& name,
                            std::vector<int>& entries) {
  const auto is_foreign = [&](int index) {
    const std::optional<MacAddress>& address = dataset.get_entries()[index].frame->mac;
    const std::string* owner = address ? roster.owner(*address) : nullptr;
    return owner == nullptr || *owner != name;
  };
  if (!std::ranges::all_of(entries, is_foreign)) std::erase_if(entries, is_foreign);
}

/// Returns, by device name, the usable entries that `part` was not trained or enrolled on.
std::map<std::string, std::vector<int>> select_new_entries(const Dataset& dataset,
                                                           const SubModel& part,
                                                           const LogCallback& log) {
  std::vector<int> entries;
  for (int index = 0; index < std::ssize(dataset.get_entries()); ++index) {
    const uint64_t digest = dataset.get_entries()[index].frame->digest;
    if (!std::ranges::binary_search(part.training_digests, digest) ||
        !std::ranges::binary_search(part.devices, get_device_name(dataset, index)))
      entries.push_back(index);
  }
  if (const size_t duplicate_count = dataset.get_entries().size() - entries.size();
      duplicate_count > 0) {
    log_warning(log, fmt::format("{}: skipped {} packets that are already in the model",
                                 get_family_name(part.family), duplicate_count));
  }
  remove_unusable_entries(dataset, part, {&entries}, log);
  std::map<std::string, std::vector<int>> entries_by_device;
  for (const int index : entries)
    entries_by_device[get_device_name(dataset, index)].push_back(index);
  return entries_by_device;
}

/// Enrols `dataset` into `part` of `model`. Returns the names of the added or refined devices.
std::set<std::string> enrol_family(Backend& backend, const Dataset& dataset, const Model& model,
                                   bool adds_templates, SubModel& part, const LogCallback& log) {
  const std::vector<std::string> known_names = model.devices();
  const std::unique_ptr<Enroller> enroller = get_recipe(part).make_enroller(backend, part);
  std::set<std::string> changed_names;
  size_t added_device_count = 0;
  size_t added_packet_count = 0;
  for (auto& [name, entries] : select_new_entries(dataset, part, log)) {
    const auto device =
        static_cast<int>(std::ranges::find(part.devices, name) - part.devices.begin());
    const bool is_new = device == std::ssize(part.devices);
    if (std::ranges::binary_search(known_names, name))
      remove_foreign_entries(dataset, model.roster, name, entries);
    if (is_new) part.devices.push_back(name);
    if (!enroller->enrol_device(dataset, entries, device, adds_templates, log)) continue;
    changed_names.insert(name);
    added_device_count += is_new ? 1 : 0;
    added_packet_count += is_new ? entries.size() : 0;
    for (const Frame* frame : dataset.get_frames(entries))
      part.training_digests.push_back(frame->digest);
  }
  std::ranges::sort(part.training_digests);
  reindex_devices(part);
  if (added_device_count > 0) {
    log_info(log, fmt::format("{}: added {} devices from {} packets", get_family_name(part.family),
                              added_device_count, added_packet_count));
  }
  return changed_names;
}

/// Returns the name that `roster` gives to the addresses of the model's device `name`.
std::string find_roster_name(const Model& model, const Roster& roster, const std::string& name) {
  const auto device = model.roster.devices().find(name);
  std::string roster_name = roster.name_for(name);
  if (device == model.roster.devices().end()) return roster_name;
  for (const MacAddress& address : device->second.addresses) {
    const std::string* owner = roster.owner(address);
    if (owner != nullptr && *owner == name) return name;
    if (owner != nullptr && roster_name == name) roster_name = *owner;
  }
  return roster_name;
}

void log_learned_device(const std::string& name, const Roster::Device& device,
                        const LogCallback& log) {
  std::vector<std::string> addresses;
  addresses.reserve(device.addresses.size());
  for (const MacAddress& address : device.addresses) addresses.push_back(to_string(address));
  const bool lists_addresses = !addresses.empty() && addresses != std::vector{name};
  log_info(log, fmt::format("learned {}{}, {}", name,
                            lists_addresses ? fmt::format(" at {}", fmt::join(addresses, " ")) : "",
                            device.trusted ? "trusted" : "not trusted"));
}

}  // namespace

void enrol(Backend& backend, const Corpus& corpus, Model& model, const LogCallback& log) {
  require_enrolment_support(model, "add devices");
  corpus.get_largest_dataset();  // Throws, with the cause, if there is no labelled packet.
  std::set<std::string> changed_names;
  for (const auto& [family, dataset] : corpus.get_datasets()) {
    const auto part = std::ranges::find(model.parts, family, &SubModel::family);
    if (part == model.parts.end()) {
      log_warning(log, fmt::format("skipped {} {} packets: the model has no sub-model for them",
                                   dataset.get_entries().size(), get_family_name(family)));
    } else {
      changed_names.merge(enrol_family(backend, dataset, model, corpus.has_name(), *part, log));
    }
  }
  if (changed_names.empty())
    throw Error("the inputs contain no new device, and no new frames that verify as a known one");
  learn_addresses(corpus, changed_names, model, log);
}

void rename_device(Model& model, const std::string& from, const std::string& to) {
  const std::string name = resolve_device_name(model, from);
  if (to.empty()) throw Error(fmt::format("the new name of device '{}' cannot be empty", name));
  if (name == to) return;
  if (std::ranges::binary_search(model.devices(), to))
    require_enrolment_support(model, "merge two devices");
  model.roster.rename(name, to);
  for (SubModel& part : model.parts) {
    std::ranges::replace(part.devices, name, to);
    if (get_recipe(part).get_traits().supports_enrolment) reindex_devices(part);
  }
}

void remove_device(Model& model, const std::string& name) {
  require_enrolment_support(model, "remove a device");
  const std::string resolved_name = resolve_device_name(model, name);
  if (model.devices().size() == 1)
    throw Error(fmt::format("cannot remove '{}': it is the model's last device", resolved_name));
  model.roster.remove(resolved_name);
  for (SubModel& part : model.parts) {
    std::ranges::replace(part.devices, resolved_name, std::string());
    reindex_devices(part);
  }
  std::erase_if(model.parts, [](const SubModel& part) { return part.devices.empty(); });
}

void apply_roster(Model& model, const Roster& roster) {
  std::vector<std::pair<std::string, std::string>> renames;
  for (const std::string& name : model.devices()) {
    if (std::string roster_name = find_roster_name(model, roster, name); roster_name != name)
      renames.emplace_back(name, std::move(roster_name));
  }
  // Two devices may swap names, so each first gets a temporary name that starts with NUL.
  for (const auto& [from, to] : renames) rename_device(model, from, '\0' + from);
  for (const auto& [from, to] : renames) rename_device(model, '\0' + from, to);
  // Of the previous roster, only addresses remain.
  Roster updated;
  for (const auto& [name, device] : model.roster.devices())
    updated.set_device(name, {device.addresses});
  for (const auto& [name, listed_device] : roster.devices()) {
    Roster::Device device = listed_device;
    const auto previous = updated.devices().find(name);
    if (device.addresses.empty() && previous != updated.devices().end())
      device.addresses = previous->second.addresses;
    updated.set_device(name, std::move(device));
  }
  model.roster = std::move(updated);
}

void learn_addresses(const Corpus& corpus, const std::set<std::string>& devices, Model& model,
                     const LogCallback& log) {
  constexpr int kMinAddressFrameCount = 3;
  // The initial count of a device whose name is an address, so that it owns that address.
  constexpr int kNamedAddressCount = 1 << 30;
  std::map<MacAddress, std::map<std::string, int>> frame_counts;
  for (const std::string& name : devices) {
    if (const std::optional<MacAddress> address = parse_address(name))
      frame_counts[*address][name] = kNamedAddressCount;
  }
  for (const auto& [family, dataset] : corpus.get_datasets()) {
    for (const Dataset::Entry& entry : dataset.get_entries()) {
      const std::string& name = dataset.get_devices().get_names()[entry.device];
      if (entry.frame->mac && devices.contains(name)) ++frame_counts[*entry.frame->mac][name];
    }
  }
  for (const auto& [address, counts] : frame_counts) {
    const auto& [most_frequent_name, max_count] =
        *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    if (model.roster.owner(address) == nullptr && max_count >= kMinAddressFrameCount)
      model.roster.assign(address, most_frequent_name);
    const std::string* owner = model.roster.owner(address);
    for (const auto& [name, count] : counts) {
      if (owner == nullptr || name == *owner) continue;
      log_warning(log, fmt::format("address {} belongs to {}, but {} also used it",
                                   to_string(address), *owner, name));
    }
  }
  for (const auto& [name, device] : model.roster.devices()) {
    if (devices.contains(name)) log_learned_device(name, device, log);
  }
}

void log_model_warnings(const Model& model, const LogCallback& log) {
  const std::vector<std::string> devices = model.devices();
  for (const auto& [name, device] : model.roster.devices()) {
    if (!std::ranges::binary_search(devices, name))
      log_warning(log, fmt::format("{} is on the roster, but has no fingerprint yet", name));
  }
  const auto is_trusted = [&](const std::string& name) { return model.roster.trusts(name); };
  if (get_recipe(model.parts[0]).get_traits().is_open_set &&
      std::ranges::none_of(devices, is_trusted))
    log_info(log, "no device is trusted; list yours in a CSV file, and pass it as `devices`");
  for (const SubModel& part : model.parts) get_recipe(part).log_warnings(part, log);
}

void remove_unusable_entries(const Dataset& dataset, const SubModel& model,
                             std::initializer_list<std::vector<int>*> entry_lists,
                             const LogCallback& log) {
  Skipped skipped;
  for (std::vector<int>* entries : entry_lists) {
    std::erase_if(*entries, [&](int index) {
      const Skip reason = get_skip_reason(*dataset.get_entries()[index].frame, model.window);
      skipped.add(reason);
      return reason != Skip::kNone;
    });
  }
  if (!skipped.counts.empty()) log_warning(log, skipped.text());

  const int min_count = get_recipe(model).get_traits().min_packets_per_device;
  std::map<int, int> packet_counts;
  for (const int index : **entry_lists.begin())
    ++packet_counts[dataset.get_entries()[index].device];
  const auto sparse_device_count = std::ranges::count_if(
      packet_counts, [&](const auto& entry) { return entry.second < min_count; });
  if (sparse_device_count == 0) return;
  log_warning(log, fmt::format("skipped {} devices that have fewer than {} packets",
                               sparse_device_count, min_count));
  for (std::vector<int>* entries : entry_lists) {
    std::erase_if(*entries, [&](int index) {
      return packet_counts[dataset.get_entries()[index].device] < min_count;
    });
  }
}

}  // namespace rfprint
