// Trained models: storage, the roster of addresses, and enrolment.
#pragma once

#include <any>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "rfprint/frame.hpp"
#include "rfprint/log.hpp"
#include "rfprint/settings.hpp"

namespace rfprint {

class Backend;
class Corpus;

/// Maps device names to MAC addresses and a trust flag. Each address belongs to one device.
class RFPRINT_API Roster {
 public:
  struct Device {
    std::set<MacAddress> addresses;
    bool trusted = false;
    /// Whether its fingerprint alone verifies it under an address that no other device owns.
    bool allows_any_address = false;
    std::set<std::string> ssids{};  ///< The networks that it announces, each 1 to 32 bytes.
  };

  /// Reads a roster. Every device is trusted, unless the file has a `trusted` column.
  /// @param path A CSV file with a name and any number of addresses in each row.
  /// @throws Error if the file lists no device, a malformed address, or an address for two names.
  static Roster read(const std::filesystem::path& path);

  /// Returns the devices by name.
  const std::map<std::string, Device>& devices() const { return devices_; }
  /// Returns whether a device is listed and trusted.
  /// @param name The device's name.
  bool trusts(const std::string& name) const;
  /// Returns the name of the device that owns an address, or null if there is none.
  /// @param address A MAC address.
  const std::string* owner(const MacAddress& address) const;
  /// Returns the owner's name if `label` is a listed address, and otherwise `label` itself.
  /// @param label A device name, or a MAC address as text.
  std::string name_for(const std::string& label) const;

  /// Sets a device's trust flag, and adds the device if it is not listed.
  /// @param name The device's name.
  /// @param trusted The new flag.
  void trust(const std::string& name, bool trusted = true) { devices_[name].trusted = trusted; }
  /// Assigns an address to a device, and removes it from its previous owner.
  /// @param address A MAC address.
  /// @param name The new owner, which is added if it is not listed.
  void assign(const MacAddress& address, const std::string& name);
  /// Adds or replaces a device. Its addresses are removed from their previous owners.
  /// @param name The device's name.
  /// @param device All of its properties.
  void set_device(const std::string& name, Device device);
  /// Renames a device.
  /// @param from Its current name.
  /// @param to Its new name. If that is listed, the two are merged, and trusted if either was.
  void rename(const std::string& from, const std::string& to);
  /// Removes a device and its addresses.
  /// @param name The device's name. An unlisted name is ignored.
  void remove(const std::string& name);

 private:
  std::map<std::string, Device> devices_;
  std::map<MacAddress, std::string> owners_;
};

/// The metrics of one epoch. A recipe without epochs has one record, with only the accuracy set.
struct EpochRecord {
  EpochScores training;
  float lambda;                              ///< The gradient reversal coefficient.
  std::optional<float> validation_accuracy;  ///< From 0 to 1; empty if no packet was held out.
};

/// The classifier of one packet family. A copy is independent of the original.
struct SubModel {
  Family family = Family::kOfdm;
  TrainingSettings settings{};
  WindowShape window{};                ///< The samples of each packet that are its input.
  std::vector<std::string> devices{};  ///< Device names, indexed by class label.
  int channel_label_count = 0;         ///< Including those of stored augmentation channels.
  /// Weights, reference vectors or templates, of a type that is private to the recipe.
  std::any trained_state{};
  std::vector<uint64_t> training_digests{};  ///< Sorted Frame::digest of each training packet.
  std::vector<EpochRecord> history{};
};

/// One sub-model for each packet family that it was trained on, and a roster. docs/files.md
/// specifies the file format.
struct RFPRINT_API Model {
  std::vector<SubModel> parts;  ///< At least one, and at most one for each family.
  Roster roster{};              ///< Listed and learned addresses, and the trusted devices.
  /// The version of rfprint that trained it, such as "0.4.0"; empty for format versions 1 and 2.
  std::string version{};

  /// Returns the sub-model for a family, or null if there is none.
  /// @param family The packet family.
  const SubModel* part(Family family) const;
  /// Returns the sub-model for a family.
  /// @param family "ofdm", "dsss" or "burst". If empty, there must be exactly one sub-model.
  /// @throws Error listing the model's families, if `family` does not select one.
  const SubModel& only_part(std::string_view family) const;
  /// Returns the sorted names of the devices of all sub-models.
  std::vector<std::string> devices() const;
};

/// One parameter tensor of a network. docs/files.md lists the names and shapes.
struct WeightTensor {
  std::string name;           ///< Such as "conv1.weight", without the family.
  std::vector<size_t> shape;  ///< A complex tensor has a last dimension of 2.
  std::vector<float> values;  ///< Row-major.
};

/// Returns a copy of all of a network's tensors, including its running statistics.
/// @param model A trained sub-model.
/// @throws Error if its recipe is not a neural network.
RFPRINT_API std::vector<WeightTensor> get_weights(const SubModel& model);

/// Replaces tensors of a network, and keeps the others. On failure, `model` does not change.
/// @param model A trained sub-model.
/// @param weights The new tensors.
/// @param devices If not empty, the names that the device head's outputs now have, in order.
/// @throws Error if the recipe is not a neural network, if a tensor is unknown, has another shape
/// or is not finite, or if the number of devices changes and `weights` lacks the device head.
RFPRINT_API void set_weights(SubModel& model, std::span<const WeightTensor> weights,
                             const std::vector<std::string>& devices = {});

/// Returns a model with one network that was trained elsewhere.
/// @param settings A neural network recipe and its layer sizes.
/// @param family The family of the packets that it classifies.
/// @param window The samples of each packet that are its input.
/// @param devices The names of the device head's outputs, in order.
/// @param weights Every tensor. Those of an adversary may all be omitted.
/// @throws Error if a setting or the window is invalid, if a tensor is missing, and as
/// set_weights() does.
RFPRINT_API Model make_network_model(const TrainingSettings& settings, Family family,
                                     const WindowShape& window,
                                     const std::vector<std::string>& devices,
                                     std::span<const WeightTensor> weights);

/// Writes a model atomically, as a safetensors file.
/// @param model A trained model.
/// @param path The file to create or replace.
/// @throws Error if the file cannot be written.
RFPRINT_API void save_model(const Model& model, const std::filesystem::path& path);

/// Reads a model of the current or any earlier format version.
/// @param path A file that save_model() wrote.
/// @throws Error if the file is unreadable, corrupt, not a model, or of a newer format version.
RFPRINT_API Model load_model(const std::filesystem::path& path);

/// Adds new devices to a model without training it again, and refines the templates of known
/// devices with the frames that verify against them.
/// @param backend The back end that computes the fingerprints.
/// @param corpus Labelled packets. If it was constructed with a name, frames that do not verify
/// become an additional template of that device.
/// @param model The model to update.
/// @param log Receives a summary for each device, and warnings. It may be empty.
/// @throws Error if the recipe does not support enrolment, or if no device was added or refined.
RFPRINT_API void enrol(Backend& backend, const Corpus& corpus, Model& model,
                       const LogCallback& log);

/// Renames a device, or merges it into another.
/// @param model The model to update.
/// @param from The device's name, or one of its addresses.
/// @param to The new name. If another device has it, the two are merged.
/// @throws Error if `from` is unknown, if `to` is empty, or on a merge if the recipe does not
/// support enrolment.
RFPRINT_API void rename_device(Model& model, const std::string& from, const std::string& to);

/// Removes a device, and any sub-model that then has no device.
/// @param model The model to update.
/// @param name The device's name, or one of its addresses.
/// @throws Error if `name` is unknown or the last device, or if the recipe does not support
/// enrolment.
RFPRINT_API void remove_device(Model& model, const std::string& name);

/// Replaces the set of trusted devices, and renames devices to match the owners of their addresses.
/// @param model The model to update.
/// @param roster The devices to trust. One that is listed with addresses keeps only those.
/// @throws Error if that would merge two devices and the recipe does not support enrolment.
RFPRINT_API void apply_roster(Model& model, const Roster& roster);

}  // namespace rfprint
