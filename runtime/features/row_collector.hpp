// The loop that all per-packet features share: selecting windows, and filling a table in chunks.
#pragma once

#include "rfprint/features.hpp"
#include "runtime/data/packet_view.hpp"

namespace rfprint {

/// The input window of each packet family.
using WindowShapes = std::map<Family, WindowShape>;

/// Returns the result of `select_shape` for each family in `packets`. It receives all the family's
/// frames or, of a large set, an evenly spaced sample and one with the lowest sample rate.
WindowShapes select_window_shapes(
    const PacketView& packets,
    const std::function<WindowShape(Family, std::span<const Frame* const>)>& select_shape);

WindowShapes get_window_shapes(const Model& model);

/// Builds a FeatureTable from the packets that can fill their family's window.
class RowCollector {
 public:
  /// Returns the concatenated rows of one or more frames of one family.
  using RowFunction = std::function<std::vector<float>(Family, std::span<const Frame* const>)>;

  /// `packets` must outlive this object.
  RowCollector(const PacketView& packets, WindowShapes shapes, RowFunction compute_rows)
      : packets_(&packets), shapes_(std::move(shapes)), compute_rows_(std::move(compute_rows)) {}

  /// Appends the rows of the packets with indices in [`first`, `end`). Throws Error if the
  /// families' rows differ in size.
  void add_range(size_t first, size_t end);

  /// Returns the table, whose rows have `row_shape`, or are vectors if that is empty. Throws Error
  /// if it has no row.
  FeatureTable take_table(std::vector<size_t> row_shape = {});

 private:
  void add_chunk(size_t first, size_t count);

  const PacketView* packets_;
  WindowShapes shapes_;
  RowFunction compute_rows_;
  std::vector<Frame> buffers_;
  size_t row_size_ = 0;
  FeatureTable table_;
};

}  // namespace rfprint
