// The body of GatherCuts.
#pragma once

#include "kernels/ops/fingerprint/cuts.hpp"

namespace rfprint {

template <class Team>
RF_HD_INLINE void GatherCuts::apply(int index, Team team, Local& local) const {
  const CutFrame frame = frames[index];
  const EncodedSamples samples = input.samples;
  const int64_t first = samples.first + frame.first_sample;
  const int size = frame.sample_count;
  const int begin = min_value(max_value(-frame.first_sample, 0), size);
  const auto count = static_cast<int>(
      max_value<int64_t>(min_value<int64_t>(samples.end - first, size) - begin, 0));
  Complex* cut = cuts + frame.destination;
  Complex* valid = cut + begin;
  const ShiftedInput shifted = input.select_row(
      frame.row, static_cast<int64_t>(static_cast<double>(first) / input.rate_ratio));
  const bool is_shifted = shifted.step != 0;

  const Complex dc = is_shifted ? Complex{} : frame.dc;
  const auto decode = [&](auto encoding) {
    team.parallel_for(count, [&](int n) {
      const Complex x = samples.decode<decltype(encoding)::value>(frame.first_sample + begin + n);
      store(valid[n], Complex{samples.swap_iq ? x.im : x.re, samples.swap_iq ? x.re : x.im} - dc);
    });
  };
  using Encoding = SampleEncoding;
  if (samples.encoding == Encoding::kFloat32) {
    decode(std::integral_constant<Encoding, Encoding::kFloat32>());
  } else if (samples.encoding == Encoding::kInt16) {
    decode(std::integral_constant<Encoding, Encoding::kInt16>());
  } else if (samples.encoding == Encoding::kInt8) {
    decode(std::integral_constant<Encoding, Encoding::kInt8>());
  } else {
    decode(std::integral_constant<Encoding, Encoding::kUint8>());
  }
  team.parallel_for(size - count, [&](int n) { store(cut[n < begin ? n : n + count], {}); });

  const bool is_clipped =
      is_shifted && detect_clipping(team, count, [&](int n) { return load(valid[n]); }, local);
  team.run_once([&] { store(cut[size], {is_clipped ? 1.0F : 0.0F, 0}); });
  if (!is_shifted) return;
  team.parallel_for(count, [&](int n) {
    store(valid[n],
          (load(valid[n]) - shifted.dc) * make_carrier(shifted.step, first + begin + n) - frame.dc);
  });
}

}  // namespace rfprint
