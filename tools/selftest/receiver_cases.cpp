#include <fmt/format.h>

#include "dsp/cfar.hpp"
#include "kernels/ops/detect.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

/// Returns the CFAR flags of consecutive signals of `length` samples. `x` holds interleaved parts.
std::vector<uint8_t> compute_cfar_flags(const RealVector& x, int length, double threshold) {
  const auto sum_power = [&](int last, int count) {
    double total = 0;
    for (int i = 2 * (last + 1 - count); i < 2 * (last + 1); ++i) total += x[i] * x[i];
    return total;
  };
  std::vector<uint8_t> flags(x.size() / 2);
  for (int n = 0; n < std::ssize(flags); ++n)
    flags[n] = n % length >= 39 && sum_power(n, 4) > threshold * sum_power(n - 8, 32) ? 1 : 0;
  return flags;
}

}  // namespace

OpTestCase make_cfar_case(int size) {
  return {fmt::format("cfar_{}", size), [=](OpTestContext& context) {
            constexpr double kThreshold = 0.20001;
            const RealVector x = context.draw_normal(extent(2, size));
            auto* flags = context.allocate_output<uint8_t>(size);
            context.ops = {Cfar{size, kThreshold, context.upload_complex(x), flags}};
            context.verify = [=, &context] {
              context.expect_true(
                  context.download(flags, size) == compute_cfar_flags(x, size, kThreshold),
                  "flags match the reference");
            };
          }};
}

OpTestCase make_cfar_call_case(int batch_size, int length) {
  return {fmt::format("call_cfar_{}x{}", batch_size, length), [=](OpTestContext& context) {
            constexpr double kFalseAlarmRate = 0.1;
            const RealVector samples = context.draw_normal(extent(2, batch_size, length));
            const auto x = context.upload_tensor<ops::Complex64>(samples, {batch_size, length});
            const auto detections = context.allocate_tensor<uint8_t>(x.shape);
            context.public_calls = [=, &context] {
              ops::detect_cfar(context.get_backend(), x, kFalseAlarmRate, detections);
            };
            context.verify = [=, &context] {
              context.expect_true(
                  context.download(detections.data, extent(batch_size, length)) ==
                      compute_cfar_flags(samples, length, compute_cfar_threshold(kFalseAlarmRate)),
                  "detections match the reference");
            };
          }};
}

}  // namespace rfprint::selftest
