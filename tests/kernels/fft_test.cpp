#include "kernels/base/fft.hpp"

#include <complex>
#include <numbers>

#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using Sequence = std::vector<std::complex<double>>;

Sequence compute_dft(std::span<const Complex> input, Fft::Direction direction) {
  const size_t size = input.size();
  const double sign = direction == Fft::Direction::kForward ? -1 : 1;
  Sequence roots(size);
  for (size_t n = 0; n < size; ++n)
    roots[n] = std::polar(
        1.0, sign * 2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(size));
  Sequence output(size);
  for (size_t k = 0; k < size; ++k) {
    for (size_t n = 0; n < size; ++n)
      output[k] += std::complex<double>(input[n].re, input[n].im) * roots[k * n % size];
  }
  return output;
}

TEST(Fft, MatchesFloat64DftWithEveryRadixOnEverySimdTarget) {
  for (const int size : {64, 84, 96, 128, 160, 256, 280, 500, 512, 784, 1024, 1536}) {
    for (const auto direction : {Fft::Direction::kForward, Fft::Direction::kInverse}) {
      // The offset of one sample tests arrays that are not aligned to a vector.
      const std::vector<Complex> noise = make_noise(size + 1, 1, size);
      const std::span input = std::span(noise).subspan(1);
      const Sequence expected = compute_dft(input, direction);
      const Fft fft(size, direction);
      for_each_simd_target([&] {
        std::vector<Complex> output(size + 2);
        fft(input.data(), &output[1]);
        double error_energy = 0;
        double signal_energy = 0;
        for (int k = 0; k < size; ++k) {
          error_energy +=
              std::norm(std::complex<double>(output[k + 1].re, output[k + 1].im) - expected[k]);
          signal_energy += std::norm(expected[k]);
        }
        // The tolerance is about 3 times the unit roundoff of float32.
        EXPECT_LT(std::sqrt(error_energy / signal_energy), 2e-7) << "size " << size;
        EXPECT_TRUE(output.front() == Complex{} && output.back() == Complex{});
      });
    }
  }
}

TEST(Fft, RejectsUnsupportedSizes) {
  for (const int size : {32, 66, 88, 32768}) {
    EXPECT_THAT(([size] { return Fft(size, Fft::Direction::kForward); }),
                throws_error_with("FFT size is " + std::to_string(size)));
  }
}

}  // namespace
}  // namespace rfprint::test
