#include "runtime/features/row_collector.hpp"

#include <fmt/format.h>

#include <deque>

#include "kernels/base/cancellation.hpp"
#include "rfprint/error.hpp"
#include "rfprint/model.hpp"
#include "runtime/inference/skip_reason.hpp"

namespace rfprint {

WindowShapes select_window_shapes(
    const PacketView& packets,
    const std::function<WindowShape(Family, std::span<const Frame* const>)>& select_shape) {
  constexpr size_t kMaxSampleSize = 4096;
  struct FamilyIndices {
    std::vector<size_t> all;
    std::pair<double, size_t> lowest_rate{1e300, 0};  ///< The rate in Hz, and the packet's index.
  };
  std::map<Family, FamilyIndices> families;
  Frame header;
  for (size_t index = 0; index < packets.size(); ++index) {
    const Frame& frame = packets.get_frame(index, header, false);
    FamilyIndices& indices = families[get_family(frame.phy)];
    indices.all.push_back(index);
    indices.lowest_rate = std::min(indices.lowest_rate, {frame.cut.rate_hz, index});
  }
  WindowShapes shapes;
  for (const auto& [family, indices] : families) {
    const size_t sample_size = std::min(indices.all.size(), kMaxSampleSize);
    std::deque<Frame> buffers(1);
    std::vector<const Frame*> frames;
    const auto add_frame = [&](size_t index) {
      frames.push_back(&packets.get_frame(index, buffers.back()));
      if (frames.back() == &buffers.back()) buffers.emplace_back();
    };
    for (size_t i = 0; i < sample_size; ++i)
      add_frame(indices.all[i * indices.all.size() / sample_size]);
    if (sample_size < indices.all.size()) add_frame(indices.lowest_rate.second);
    shapes[family] = select_shape(family, frames);
  }
  return shapes;
}

WindowShapes get_window_shapes(const Model& model) {
  WindowShapes shapes;
  for (const SubModel& part : model.parts) shapes[part.family] = part.window;
  return shapes;
}

void RowCollector::add_range(size_t first, size_t end) {
  constexpr size_t kChunkSize = 2048;
  for (; first < end; first += kChunkSize) {
    throw_if_stop_requested();
    add_chunk(first, std::min(kChunkSize, end - first));
  }
}

void RowCollector::add_chunk(size_t first, size_t count) {
  struct FamilyRows {
    std::vector<const Frame*> frames;
    std::vector<float> values;
    size_t copied_count = 0;
  };
  if (buffers_.size() < count) buffers_.resize(count);
  std::map<Family, FamilyRows> families;
  std::vector<FamilyRows*> row_sources;
  for (size_t i = 0; i < count; ++i) {
    const Frame& frame = packets_->get_frame(first + i, buffers_[i]);
    const auto shape = shapes_.find(get_family(frame.phy));
    const Skip skip =
        shape == shapes_.end() ? Skip::kNoSubModel : get_skip_reason(frame, shape->second);
    table_.skipped.add(skip);
    if (skip != Skip::kNone) continue;
    row_sources.emplace_back(&families[shape->first])->frames.push_back(&frame);
    table_.packets.push_back(first + i);
  }
  for (auto& [family, rows] : families) {
    rows.values = compute_rows_(family, rows.frames);
    const size_t row_size = rows.values.size() / rows.frames.size();
    if (row_size_ != 0 && row_size != row_size_) {
      throw Error(
          fmt::format("the inputs contain PHYs whose features differ in shape ({} and {} values "
                      "per packet); select one with `phy`",
                      row_size_, row_size));
    }
    row_size_ = row_size;
  }
  table_.values.reserve(packets_->size() * row_size_);
  for (FamilyRows* rows : row_sources) {
    const std::span row =
        std::span(rows->values).subspan(row_size_ * rows->copied_count++, row_size_);
    table_.values.insert(table_.values.end(), row.begin(), row.end());
  }
}

FeatureTable RowCollector::take_table(std::vector<size_t> row_shape) {
  if (table_.packets.empty()) {
    throw Error("the inputs contain no usable packet" +
                (table_.skipped.counts.empty() ? "" : ": " + table_.skipped.text()));
  }
  table_.shape = row_shape.empty() ? std::vector{row_size_} : std::move(row_shape);
  table_.shape.insert(table_.shape.begin(), table_.packets.size());
  return std::move(table_);
}

}  // namespace rfprint
