#include "tools/selftest/op_test_context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace rfprint::selftest {
namespace {

constexpr size_t kGuardBytes = 256;
constexpr uint8_t kPoison = 0xFF;

uint16_t encode_16_bit(double value, NumberFormat format) {
  if (format == NumberFormat::kFloat16)
    return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
}

double decode_16_bit(uint16_t bits, NumberFormat format) {
  if (format == NumberFormat::kFloat16) return static_cast<double>(std::bit_cast<_Float16>(bits));
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace

RealVector OpTestContext::draw_normal(size_t count, double standard_deviation) {
  // Multiples of this step have at most 8 significant bits.
  const double step = std::exp2(std::floor(std::log2(standard_deviation))) / 16;
  RealVector values(count);
  for (double& value : values)
    value = step * std::round(random_.next_normal() * standard_deviation / step);
  return values;
}

void* OpTestContext::allocate(size_t byte_count) {
  const std::vector<uint8_t> poison(byte_count + 2 * kGuardBytes, kPoison);
  return buffers_.emplace_back(*backend_, poison).data() + kGuardBytes;
}

void* OpTestContext::upload_as(const RealVector& values, NumberFormat format) {
  if (format == NumberFormat::kFloat32) return upload_floats(values);
  std::vector<uint16_t> encoded_values(values.size());
  std::ranges::transform(values, encoded_values.begin(),
                         [&](double value) { return encode_16_bit(value, format); });
  return upload(encoded_values);
}

void OpTestContext::expect_near(const std::string& name, const void* actual,
                                const RealVector& expected, double tolerance, NumberFormat format) {
  RealVector values(expected.size());
  if (format == NumberFormat::kFloat32) {
    std::ranges::copy(download(static_cast<const float*>(actual), values.size()), values.begin());
  } else {
    std::ranges::transform(download(static_cast<const uint16_t*>(actual), values.size()),
                           values.begin(),
                           [&](uint16_t bits) { return decode_16_bit(bits, format); });
  }
  double max_magnitude = 0;
  for (const double value : expected) max_magnitude = std::max(max_magnitude, std::abs(value));
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - expected[i]) <= tolerance * max_magnitude) continue;  // False for NaN.
    failures_.push_back(fmt::format("{}[{}] is {:.7g}; expected {:.7g} within {:.2g}", name, i,
                                    values[i], expected[i], tolerance * max_magnitude));
    return;
  }
}

void OpTestContext::expect_gradient(const std::string& name, const void* actual,
                                    const std::function<RealVector(const RealVector&)>& function,
                                    RealVector x, const RealVector& dy) {
  constexpr size_t kCheckCount = 40;
  constexpr double kStep = 1e-6;
  const std::vector<float> values = download(static_cast<const float*>(actual), x.size());
  expect_true(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
              name + " is finite");
  RealVector expected(values.begin(), values.end());
  // An odd stride alternates between real and imaginary parts.
  for (size_t i = 0; i < x.size(); i += x.size() / kCheckCount | 1) {
    const double original = x[i];
    expected[i] = 0;
    for (const double step : {kStep, -kStep}) {
      x[i] = original + step;
      expected[i] +=
          std::inner_product(dy.begin(), dy.end(), function(x).begin(), 0.0) / (2 * step);
    }
    x[i] = original;
  }
  expect_near(name, actual, expected, kFloat32Tolerance);
}

void OpTestContext::expect_true(bool condition, const std::string& description) {
  if (!condition) failures_.push_back("failed check: " + description);
}

void OpTestContext::enqueue() const {
  for (const Op& op : setup_ops) backend_->run(op);
  for (const Op& op : ops) backend_->run(op);
  if (public_calls) public_calls();
}

std::vector<std::string> OpTestContext::collect_failures() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    for (const size_t offset : {size_t{0}, buffers_[i].size() - kGuardBytes}) {
      expect_true(std::ranges::count(download(buffers_[i].data() + offset, kGuardBytes), kPoison) ==
                      kGuardBytes,
                  fmt::format("the guard bytes of buffer {} are intact", i));
    }
  }
  return failures_;
}

}  // namespace rfprint::selftest
