#include "dsp/receiver/sliding_buffer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/ops/channelize.hpp"

namespace rfprint {
namespace {

/// Fewer elements are not worth a copy, which is a launch on a GPU.
constexpr int kMinDiscardedCount = 1 << 15;

int compute_pitch(const SlidingBuffer::Shape& shape) {
  const int capacity = 2 * (shape.max_retained_count + SlidingBuffer::kAlignment) +
                       kMinDiscardedCount + shape.max_extension;
  // With a pitch that is a multiple of 4 KiB, the rows would compete for the same cache sets.
  return round_up(capacity, 512) + 5 * SlidingBuffer::kAlignment;
}

}  // namespace

SlidingBuffer::SlidingBuffer(Backend& backend, const Shape& shape)
    : backend_(&backend),
      shape_(shape),
      pitch_(compute_pitch(shape)),
      memory_(backend, extent(shape.row_count, pitch_, shape.element_bytes)) {}

void* SlidingBuffer::extend(int count, int64_t first_retained) {
  first_retained = std::min(first_retained, end_index_) & -kAlignment;
  const int64_t retained_count = end_index_ - first_retained;
  if (first_retained - first_index_ >= std::max<int64_t>(retained_count, kMinDiscardedCount)) {
    copy_rows(get_address(first_retained), retained_count, memory_.data());
    first_index_ = first_retained;
  }
  if (end_index_ + count - first_index_ > pitch_) {
    throw Error(fmt::format("the receiver retains {} samples; expected at most {}", retained_count,
                            shape_.max_retained_count));
  }
  end_index_ += count;
  return get_address(end_index_ - count);
}

void SlidingBuffer::write_zeros(int64_t index, int count, int64_t first_retained) {
  end_index_ = index;
  copy_rows(nullptr, count, extend(count, first_retained));
}

void SlidingBuffer::copy_rows(const void* source, int64_t count, void* destination) const {
  const auto to_words = [&](int64_t element_count) {
    return ceil_div(element_count * shape_.element_bytes, sizeof(Complex));
  };
  backend_->run(CopyRows{shape_.row_count, static_cast<int>(to_words(count)), to_words(pitch_),
                         static_cast<const Complex*>(source), static_cast<Complex*>(destination)});
}

}  // namespace rfprint
