#include "io/iq_array.hpp"

#include <algorithm>
#include <utility>

#include "io/array_layout.hpp"
#include "io/sample_format.hpp"
#include "kernels/base/cancellation.hpp"

namespace rfprint {
namespace {

constexpr size_t kMaxAntennaCount = 64;

class IqArraySampleSource final : public SampleSource {
 public:
  IqArraySampleSource(IqArray iq, std::string name) : iq_(std::move(iq)), name_(std::move(name)) {}

  std::optional<int64_t> get_sample_count() const override { return iq_.get_row_length(0); }

  std::span<const Complex> read(size_t max_samples) override {
    throw_if_stop_requested();
    chunk_.resize(std::min(max_samples, iq_.get_row_length(0) - position_));
    try {
      iq_.read(0, position_, chunk_);
    } catch (const Error& error) {
      throw Error(name_ + ": " + error.what());
    }
    position_ += chunk_.size();
    return chunk_;
  }

 private:
  IqArray iq_;
  std::string name_;
  size_t position_ = 0;
  std::vector<Complex> chunk_;
};

/// Removes axes of length 1. MATLAB stores vectors as matrices, and Keras adds a feature axis.
void drop_unit_axes(Array& array) {
  for (size_t axis = array.shape.size(); axis-- > 0;) {
    if (array.shape[axis] != 1) continue;
    array.shape.erase(array.shape.begin() + static_cast<ptrdiff_t>(axis));
    array.strides.erase(array.strides.begin() + static_cast<ptrdiff_t>(axis));
  }
}

}  // namespace

IqArray::IqArray(Array array, std::string_view layout, std::optional<size_t> label_count)
    : array_(std::move(array)), interpretation_(array_.describe()) {
  if (array_.is_text()) throw Error("the sample array contains text; expected numbers");
  // Accept zero-length bursts, which are counted and reported later like other short bursts.
  const bool has_empty_rows = array_.kind != Array::Kind::kCell && array_.shape.size() == 2 &&
                              array_.shape[0] > 1 && array_.shape[0] < 1'000'000;
  if (array_.get_element_count() == 0 && !has_empty_rows)
    throw Error(fmt::format("the sample array is empty: {}", interpretation_));
  if (array_.kind == Array::Kind::kCell) {
    parse_cells(layout);
  } else {
    parse_axes(layout, label_count);
  }
}

void IqArray::parse_cells(std::string_view layout) {
  const auto cells = std::make_shared<CellList>();
  for (Array& cell : std::exchange(array_.cells, {})) {
    const size_t cell_number = cells->size() + 1;
    // MATLAB code often leaves [] or 0 in the cells that it did not fill.
    if (!cell.is_text() && cell.get_element_count() <= 1) {
      cells->emplace_back();
      continue;
    }
    try {
      const IqArray& burst = *cells->emplace_back(IqArray(std::move(cell), layout, std::nullopt));
      if (!burst.is_capture_ || (row_length_ > 0 && burst.antenna_count_ != antenna_count_))
        throw Error(fmt::format(
            "{} is not one burst with the same antennas as the previous cells; check `layout`",
            burst.interpretation_));
      antenna_count_ = burst.antenna_count_;
      row_length_ = std::max(row_length_, burst.row_length_);
    } catch (const Error& error) {
      throw Error(fmt::format("cell {}: {}", cell_number, error.what()));
    }
  }
  is_capture_ = false;
  rows_per_antenna_ = cells->size();
  interpretation_ += " as one burst per cell";
  cells_ = cells;
}

void IqArray::parse_axes(std::string_view layout, std::optional<size_t> label_count) {
  const bool is_packed = layout == "halves" || layout == "interleaved";
  if (is_packed || layout.size() != array_.shape.size()) drop_unit_axes(array_);
  const std::vector<size_t>& shape = array_.shape;
  const std::string axes = is_packed        ? (shape.size() == 1 ? "L" : "NL")
                           : layout.empty() ? infer_layout(array_, label_count)
                                            : std::string(layout);
  const size_t sample_axis = axes.find('L');
  const size_t burst_axis = axes.find('N');
  const size_t antenna_axis = axes.find('A');
  const size_t iq_axis = axes.find('2');
  is_capture_ = burst_axis == std::string::npos;
  const bool has_antenna_axis = antenna_axis != std::string::npos;
  const bool has_iq_axis = iq_axis != std::string::npos;
  if (axes.size() != shape.size() || sample_axis == std::string::npos ||
      axes.size() !=
          1U + (is_capture_ ? 0 : 1) + (has_antenna_axis ? 1 : 0) + (has_iq_axis ? 1 : 0) ||
      array_.is_complex == (has_iq_axis || is_packed) || (has_iq_axis && shape[iq_axis] != 2) ||
      (has_antenna_axis && (shape[antenna_axis] == 0 || shape[antenna_axis] > kMaxAntennaCount)) ||
      (is_packed && shape[sample_axis] % 2 != 0)) {
    throw Error(fmt::format(
        "`layout={}` does not match {}; expected one character per axis (N for bursts, "
        "L for samples, A for up to {} antennas, 2 for I and Q), 'halves' or 'interleaved'",
        layout, interpretation_, kMaxAntennaCount));
  }
  interpretation_ += " as " + (is_packed ? std::string(layout) : axes);
  row_length_ = shape[sample_axis] / (is_packed ? 2 : 1);
  sample_stride_ = array_.strides[sample_axis];
  if (has_iq_axis) array_.imaginary = array_.data + array_.strides[iq_axis];
  if (layout == "halves")
    array_.imaginary = array_.data + sample_stride_ * static_cast<ptrdiff_t>(row_length_);
  if (layout == "interleaved")
    array_.imaginary = array_.data + std::exchange(sample_stride_, 2 * sample_stride_);
  if (is_capture_ && row_length_ == 0) throw Error("the sample array is empty: " + interpretation_);
  if (has_antenna_axis) {
    antenna_count_ = shape[antenna_axis];
    antenna_stride_ = array_.strides[antenna_axis];
  }
  if (!is_capture_) {
    rows_per_antenna_ = shape[burst_axis];
    row_stride_ = array_.strides[burst_axis];
  }
}

size_t IqArray::get_row_length(size_t row) const {
  if (!cells_) return row_length_;
  const std::optional<IqArray>& cell = (*cells_)[row % rows_per_antenna_];
  return cell ? cell->row_length_ : 0;
}

IqArray IqArray::select_antenna(size_t antenna_index) const {
  IqArray selected = *this;
  selected.first_antenna_ += antenna_index;
  selected.antenna_count_ = 1;
  return selected;
}

void IqArray::convert_row(size_t row, size_t first_sample, std::span<Complex> destination) const {
  const size_t antenna_index = first_antenna_ + row / rows_per_antenna_;
  const size_t burst_index = row % rows_per_antenna_;
  if (cells_) {
    if (const std::optional<IqArray>& cell = (*cells_)[burst_index])
      cell->convert_row(antenna_index, first_sample, destination);
    return;
  }
  const ptrdiff_t byte_offset = static_cast<ptrdiff_t>(antenna_index) * antenna_stride_ +
                                static_cast<ptrdiff_t>(burst_index) * row_stride_ +
                                static_cast<ptrdiff_t>(first_sample) * sample_stride_;
  auto* components = reinterpret_cast<float*>(destination.data());
  array_.read_components(array_.data + byte_offset, sample_stride_, destination.size(), components);
  array_.read_components(array_.imaginary + byte_offset, sample_stride_, destination.size(),
                         components + 1);
}

void IqArray::read(size_t row, size_t first_sample, std::span<Complex> destination) const {
  if (destination.empty()) return;
  convert_row(row, first_sample, destination);
  const auto invalid_sample = std::ranges::find_if_not(destination, SampleFormat::is_valid_sample);
  if (invalid_sample == destination.end()) return;
  throw Error(fmt::format("sample {}{} is NaN, infinite or greater than 1e15 in magnitude{}",
                          first_sample + (invalid_sample - destination.begin()),
                          is_capture_ ? "" : fmt::format(" of burst {}", row),
                          is_capture_ ? "" : "; pad short bursts with zeros"));
}

std::span<const std::byte> IqArray::get_int16_bytes() const {
  if (cells_ || array_.kind != Array::Kind::kSigned || array_.scalar_bytes != sizeof(int16_t) ||
      array_.is_byte_swapped || sample_stride_ != sizeof(ComplexInt16) ||
      array_.imaginary - array_.data != sizeof(int16_t))
    return {};
  const std::byte* first = array_.data + static_cast<ptrdiff_t>(first_antenna_) * antenna_stride_;
  if (reinterpret_cast<uintptr_t>(first) % alignof(ComplexInt16) != 0) return {};
  return {first, row_length_ * sizeof(ComplexInt16)};
}

std::unique_ptr<SampleSource> IqArray::open(const std::string& name) const {
  return std::make_unique<IqArraySampleSource>(*this, name);
}

}  // namespace rfprint
