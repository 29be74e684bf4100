#pragma once

#include <functional>
#include <memory>

#include "dsp/features/packet_window.hpp"
#include "io/column_table.hpp"
#include "io/spill_arena.hpp"
#include "rfprint/corpus.hpp"
#include "runtime/data/label_encoder.hpp"

namespace rfprint {

/// Returns the concatenated input windows of `frames`, each extended by `margin` samples at both
/// ends. Throws Error if a frame's sample rate is incompatible with `shape`.
WindowBuffer make_windows(std::span<const Frame* const> frames, const WindowShape& shape,
                          int margin = 0);

/// Concatenated windows, stored in memory up to get_memory_budget() and otherwise in a temporary
/// file. Sizes and offsets are in samples.
class WindowStore {
 public:
  explicit WindowStore(size_t sample_count);
  explicit WindowStore(std::span<const Complex> windows) : WindowStore(windows.size()) {
    write(0, windows);
  }

  void write(size_t offset, std::span<const Complex> windows);
  std::span<const Complex> get_samples() const { return samples_; }

 private:
  std::unique_ptr<SpillArena> arena_ = std::make_unique<SpillArena>(get_memory_budget());
  std::span<Complex> samples_;
};

/// Calls `callback` with consecutive chunks of at most 4096 `indices`. Throws Stopped if
/// `stop_requested` is set.
void for_each_chunk(std::span<const int> indices,
                    const std::function<void(std::span<const int>)>& callback);

/// The labelled packets of one family. Frames beyond get_memory_budget() are stored in a temporary
/// file.
class Dataset {
 public:
  struct Entry {
    int device;
    int channel_label;
    int source;
    const Frame* frame;
  };

  explicit Dataset(Family family) : family_(family) {}

  /// Adds `packet` with the device label `device`, which replaces its own.
  void add_packet(const Recording& recording, const Packet& packet, const std::string& device);
  /// Returns a dataset with the same frames, whose windows have white noise added at `snr_db`.
  Dataset copy_with_noise(float snr_db) const;

  Family get_family() const { return family_; }
  /// Returns the entries in order of insertion.
  const std::vector<Entry>& get_entries() const { return entries_; }
  std::vector<const Frame*> get_frames(std::span<const int> indices) const;
  WindowBuffer compute_windows(std::span<const int> indices, const WindowShape& shape,
                               int margin = 0) const;
  /// Like compute_windows(), but the result may exceed the memory budget.
  WindowStore store_windows(std::span<const int> indices, const WindowShape& shape,
                            int margin = 0) const;

  const LabelEncoder& get_devices() const { return devices_; }
  const LabelEncoder& get_channel_labels() const { return channel_labels_; }
  /// Returns the ascending indices of the entries that have each value of a metadata or built-in
  /// column. Entries without a value are in no group. Throws Error, which names the option
  /// `option_name`, if no entry has a value.
  std::map<ColumnValue, std::vector<int>> group_entries(std::string_view column_name,
                                                        std::string_view option_name) const;

 private:
  Family family_;
  std::vector<Entry> entries_;
  std::shared_ptr<SpillArena> frames_ = std::make_shared<SpillArena>(get_memory_budget());
  LabelEncoder devices_;
  LabelEncoder channel_labels_;
  LabelEncoder sources_;
  ColumnTable columns_;
  std::optional<float> added_snr_db_;
};

}  // namespace rfprint
