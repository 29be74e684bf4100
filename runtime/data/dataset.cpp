#include "runtime/data/dataset.hpp"

#include <algorithm>

#include "dsp/simulator/impairments.hpp"
#include "kernels/base/cancellation.hpp"
#include "kernels/base/parallel.hpp"
#include "kernels/base/random.hpp"
#include "runtime/data/packet_columns.hpp"

namespace rfprint {

WindowBuffer make_windows(std::span<const Frame* const> frames, const WindowShape& shape,
                          int margin) {
  for (const Frame* frame : frames) shape.validate_rate(get_family(frame->phy), frame->cut.rate_hz);
  const size_t pitch = shape.get_length() + 2 * margin;
  constexpr size_t kFramesPerTask = 32;
  WindowBuffer windows{std::vector<Complex>(frames.size() * pitch),
                       std::vector<WindowSource>(frames.size())};
  parallel_for(static_cast<int>(ceil_div(frames.size(), kFramesPerTask)), [&](int task) {
    for (size_t i = task * kFramesPerTask; i < std::min(frames.size(), (task + 1) * kFramesPerTask);
         ++i) {
      windows.sources[i] = make_window(*frames[i], shape, &windows.samples[i * pitch], margin);
    }
  });
  return windows;
}

WindowStore::WindowStore(size_t sample_count)
    : samples_(static_cast<Complex*>(arena_->allocate(sample_count * sizeof(Complex), 64)),
               sample_count) {}

void WindowStore::write(size_t offset, std::span<const Complex> windows) {
  std::ranges::copy(windows, samples_.subspan(offset).begin());
  arena_->flush();
}

void for_each_chunk(std::span<const int> indices,
                    const std::function<void(std::span<const int>)>& callback) {
  constexpr size_t kChunkSize = 4096;
  for (size_t first = 0; first < indices.size(); first += kChunkSize) {
    throw_if_stop_requested();
    callback(indices.subspan(first, std::min(kChunkSize, indices.size() - first)));
  }
}

void Dataset::add_packet(const Recording& recording, const Packet& packet,
                         const std::string& device) {
  columns_.append_row(entries_.size(), packet.columns);
  entries_.push_back(
      {devices_.encode_label(device), channel_labels_.encode_label(recording.channel),
       sources_.encode_label(recording.source), copy_frame_to_arena(*frames_, packet.frame)});
}

std::map<ColumnValue, std::vector<int>> Dataset::group_entries(std::string_view column_name,
                                                               std::string_view option_name) const {
  const BuiltinColumn* builtin = find_builtin_column(column_name);
  std::map<ColumnValue, std::vector<int>> groups;
  for (int index = 0; index < std::ssize(entries_); ++index) {
    std::optional<ColumnValue> value;
    if (!is_label_column(column_name)) value = columns_.find_value(column_name, index);
    if (!value && builtin != nullptr) {
      const Entry& entry = entries_[index];
      const Recording recording{sources_.get_names()[entry.source],
                                channel_labels_.get_names()[entry.channel_label], "",
                                entry.frame->cut.rate_hz};
      value = builtin->get_value({recording, *entry.frame, devices_.get_names()[entry.device]});
    }
    if (value) groups[normalize_column_value(*value)].push_back(index);
  }
  if (groups.empty()) throw_missing_column(option_name, column_name, get_column_names(columns_));
  return groups;
}

Dataset Dataset::copy_with_noise(float snr_db) const {
  Dataset noisy = *this;
  noisy.added_snr_db_ = snr_db;
  return noisy;
}

std::vector<const Frame*> Dataset::get_frames(std::span<const int> indices) const {
  std::vector<const Frame*> selected_frames(indices.size());
  std::ranges::transform(indices, selected_frames.begin(),
                         [&](int index) { return entries_[index].frame; });
  return selected_frames;
}

WindowBuffer Dataset::compute_windows(std::span<const int> indices, const WindowShape& shape,
                                      int margin) const {
  WindowBuffer result = make_windows(get_frames(indices), shape, margin);
  if (!added_snr_db_) return result;
  const float rms = db_to_amplitude(-*added_snr_db_);
  const float gain = 1 / std::sqrt(1 + rms * rms);
  const size_t pitch = shape.get_length() + 2 * margin;
  parallel_for(static_cast<int>(indices.size()), [&](int i) {
    Random random(entries_[indices[i]].frame->digest, RandomStream::kNoise);
    result.sources[i].payload = nullptr;  // The payload statistics lack the added noise.
    const std::span window = std::span(result.samples).subspan(i * pitch, pitch - shape.padding);
    add_noise(window, rms, random);
    for (Complex& x : window) x = x * gain;
  });
  return result;
}

WindowStore Dataset::store_windows(std::span<const int> indices, const WindowShape& shape,
                                   int margin) const {
  const size_t pitch = shape.get_length() + 2 * margin;
  WindowStore store(indices.size() * pitch);
  for_each_chunk(indices, [&](std::span<const int> chunk) {
    store.write((chunk.data() - indices.data()) * pitch,
                compute_windows(chunk, shape, margin).samples);
  });
  return store;
}

}  // namespace rfprint
