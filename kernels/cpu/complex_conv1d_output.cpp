#include "kernels/cpu/complex_conv1d_output.hpp"

#include "kernels/base/simd_team.hpp"
#include "kernels/cpu/simd_target.hpp"

namespace rfprint::cpu {

void write_complex_rows(const float* sums, int row_count, int channel_count,
                        const ComplexBatchNorm* batch_norm, void* y, size_t first_row) {
  const ptrdiff_t pitch = channel_count;
  ComplexBf16* const destination = static_cast<ComplexBf16*>(y) + first_row * pitch;
  if (batch_norm == nullptr) {
    return run_on_simd_target([=] {
      for (ptrdiff_t start = 0; start < row_count * pitch; start += pitch) {
        SimdTeam::parallel_for(channel_count, [&](int i) {
          destination[start + i] =
              to_complex_bf16({sums[2 * start + i], sums[2 * start + pitch + i]});
        });
      }
    });
  }
  const ComplexBatchNorm layer = *batch_norm;
  const OptionalInput shortcut(
      layer.shortcut != nullptr ? layer.shortcut + first_row * pitch : nullptr, destination);
  run_on_simd_target([=] {
    for_each_unrolled<SimdTeam::kLoadsInFlight>(row_count, [&](ptrdiff_t first, auto count) {
      SimdTeam::parallel_for(layer.channel_count, [&](int i) {
        const ComplexBatchNorm::ChannelTransform transform(layer, i);
        RF_UNROLL
        for (int row = 0; row < decltype(count)::value; ++row) {
          const ptrdiff_t start = (first + row) * pitch;
          destination[start + i] =
              transform.activate({sums[2 * start + i], sums[2 * start + pitch + i]},
                                 from_complex_bf16(shortcut[start + i]));
        }
      });
    });
  });
}

}  // namespace rfprint::cpu
