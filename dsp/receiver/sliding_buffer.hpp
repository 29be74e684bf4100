#pragma once

#include "kernels/buffer.hpp"

namespace rfprint {

/// Rows in device memory that each hold the same range of indices of a stream. The retained
/// elements move to the start of the rows only when at least as many can be discarded, so each
/// element is copied at most once on average.
class SlidingBuffer {
 public:
  /// The first index and the pitch are multiples of this.
  static constexpr int kAlignment = 16;

  struct Shape {
    int row_count;
    size_t element_bytes;
    int max_retained_count;  ///< The maximum number of retained elements before an extend().
    int max_extension;       ///< The maximum `count` of extend().
  };

  SlidingBuffer(Backend& backend, const Shape& shape);

  /// Returns the device address of the element at `index` in row 0.
  void* get_address(int64_t index) const {
    return memory_.data() + (index - first_index_) * static_cast<ptrdiff_t>(shape_.element_bytes);
  }
  /// Returns the number of elements from the start of one row to the start of the next.
  int get_pitch() const { return pitch_; }
  int64_t get_first_index() const { return first_index_; }
  int64_t get_end_index() const { return end_index_; }

  /// Discards all elements, and continues at `first_index`, a multiple of kAlignment.
  void reset(int64_t first_index) { first_index_ = end_index_ = first_index; }
  /// Appends `count` uninitialized elements to each row, and returns their address in row 0. It may
  /// discard the elements before `first_retained`, which moves the others.
  void* extend(int count, int64_t first_retained);
  /// Replaces the elements from `index` on by `count` zeros, as extend() would append them. It
  /// requires elements of 8 bytes, and an `index` of at most get_end_index().
  void write_zeros(int64_t index, int count, int64_t first_retained);

 private:
  /// `count` is in elements. A null `source` writes zeros.
  void copy_rows(const void* source, int64_t count, void* destination) const;

  Backend* backend_;
  Shape shape_;
  int pitch_;
  Buffer<std::byte> memory_;
  int64_t first_index_ = 0;
  int64_t end_index_ = 0;
};

}  // namespace rfprint
