#pragma once

#include <array>

#include "kernels/base/math.hpp"
#include "kernels/cpu/gemm.hpp"

namespace rfprint::cpu {

/// Prefetches up to four arrays into L2, an equal part in each of `step_count` steps. It uses the
/// memory bus while a GEMM leaves it idle; otherwise the adjacent FFTs stall for a third of their
/// time.
class Prefetcher {
 public:
  explicit Prefetcher(size_t step_count) : step_count_(step_count) {}

  /// Adds the floats [`first`, `last`) of `array`, or one cache line of every `stride` of them.
  void add_range(const void* array, size_t first, size_t last, size_t stride = kCacheLineFloats) {
    const size_t size = last - first;
    ranges_[count_++] = {static_cast<const float*>(array) + first, size,
                         round_up(ceil_div(size, step_count_), stride), stride};
  }

  /// Must be inlined: otherwise GCC infers that it has no side effects and removes the call.
  [[gnu::always_inline]] void prefetch_step(size_t index) const {
    for (size_t i = 0; i < count_; ++i) {
      const Range range = ranges_[i];
      const size_t end = min_value(range.size, (index + 1) * range.step_size);
      for (size_t offset = index * range.step_size; offset < end; offset += range.stride)
        __builtin_prefetch(range.data + offset, 0, 2);
    }
  }

  /// Runs `batch`, whose size must be `step_count`, with one step before each product.
  void run_batch(const Gemm& batch) const {
    for (int index = 0; index < batch.batch_size; ++index) {
      prefetch_step(index);
      run_gemm(batch.get_product(index));
    }
  }

 private:
  static constexpr size_t kCacheLineFloats = 16;

  struct Range {
    const float* data;
    size_t size;
    size_t step_size;
    size_t stride;
  };

  size_t step_count_;
  std::array<Range, 4> ranges_{};
  size_t count_ = 0;
};

}  // namespace rfprint::cpu
