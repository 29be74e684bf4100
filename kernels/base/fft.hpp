#pragma once

#include <vector>

#include "kernels/base/math.hpp"

namespace rfprint {

/// An unnormalized complex FFT of one size and direction on the host. One object may be used by
/// many threads.
class Fft {
 public:
  enum class Direction : uint8_t { kForward, kInverse };

  static constexpr int kMinSize = 64;
  static constexpr int kMaxSize = 16384;

  /// One pass over the data, which splits transforms of `radix` * `group_count` points.
  struct Pass {
    int radix;
    int group_count;
    std::vector<Complex> twiddles;
  };

  /// Returns whether `size` is a multiple of 4 from kMinSize to kMaxSize with no prime factor
  /// above 7.
  static bool is_size_supported(int size);
  /// Returns the shared instance for a size and a direction, which is built on first use.
  static const Fft& get_cached(int size, Direction direction);

  /// Throws Error unless is_size_supported(size).
  Fft(int size, Direction direction);

  /// Transforms `size` samples. `input` and `output` must be equal or must not overlap. Any
  /// alignment is valid, and 32 bytes is fastest.
  void operator()(const Complex* input, Complex* output) const;

 private:
  float sign_;  // 1 forward, -1 inverse.
  std::vector<Pass> passes_;
};

}  // namespace rfprint
