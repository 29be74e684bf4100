// Kernel bodies of the portable operations in channelize.hpp.
#pragma once

#include "kernels/ops/channelize.hpp"

namespace rfprint {

/// Sets output[i] to samples[`first_index` + i] for i in [0, `count`), in a loop that vectorizes.
template <class Team>
RF_HD inline void decode_samples(Team team, const EncodedSamples& samples, int64_t first_index,
                                 int count, Complex* output) {
  if (first_index < samples.first || first_index + count > samples.end)
    return team.parallel_for(count, [&](int i) { store(output[i], samples[first_index + i]); });
  const auto decode_range = [&, source = samples](auto encoding) {
    constexpr SampleEncoding kEncoding = decltype(encoding)::value;
    const ptrdiff_t offset = first_index - source.first;
    if (!source.swap_iq) {
      return team.parallel_for(
          count, [&](int i) { store(output[i], source.template decode<kEncoding>(offset + i)); });
    }
    team.parallel_for(count, [&](int i) {
      const Complex x = source.template decode<kEncoding>(offset + i);
      store(output[i], {x.im, x.re});
    });
  };
  switch (samples.encoding) {
    case SampleEncoding::kFloat32:
      return decode_range(std::integral_constant<SampleEncoding, SampleEncoding::kFloat32>());
    case SampleEncoding::kInt16:
      return decode_range(std::integral_constant<SampleEncoding, SampleEncoding::kInt16>());
    case SampleEncoding::kInt8:
      return decode_range(std::integral_constant<SampleEncoding, SampleEncoding::kInt8>());
    case SampleEncoding::kUint8:
      return decode_range(std::integral_constant<SampleEncoding, SampleEncoding::kUint8>());
  }
}

template <class Team>
RF_HD inline void ConvertSamples::apply(int tile, Team team) const {
  const int64_t first_index = input.first + int64_t{tile} * kTileSize;
  const auto count = static_cast<int>(min_value<int64_t>(kTileSize, input.end - first_index));
  decode_samples(team, input, first_index, count, output + extent(tile, kTileSize));
}

template <class Team>
RF_HD inline void CopyRows::apply(int index, Team team) const {
  const int first = index % get_tile_count() * kTileSize;
  const int count = min_value(kTileSize, word_count - first);
  const size_t offset = index / get_tile_count() * pitch + first;
  if (source == nullptr)
    return team.parallel_for(count, [&](int i) { store(destination[offset + i], {}); });
  team.parallel_for(count,
                    [&](int i) { store(destination[offset + i], load(source[offset + i])); });
}

template <class Team>
RF_HD inline void MeasureDcOffset::apply(int index, Team team) const {
  const Complex* spectrum = spectra + extent(index, forward_size);
  const float scale = 1 / static_cast<float>(forward_size);
  const float neighbor_power = team.sum(kNeighborBins, [&](int k) {
    return norm(load(spectrum[1 + k]) * scale) +
           norm(load(spectrum[forward_size - kNeighborBins + k]) * scale);
  });
  team.run_once([&] {
    const Complex mean = load(spectrum[0]) * scale;
    // The last two terms keep the products finite for input without noise.
    const float weight = 1 / (neighbor_power / (2 * kNeighborBins) + 1e-9F * norm(mean) + 1e-30F);
    for (int64_t entry = (blocks.first + index) & (InputView::kDcRingSize - 1);
         entry < DcMeasurements::kSize; entry += InputView::kDcRingSize) {
      measurements.weights[entry] = weight;
      measurements.weighted_means.set(entry, mean * weight);
    }
  });
}

template <class Team>
RF_HD inline void AverageDcOffset::apply(int index, Team team) const {
  constexpr int64_t kMask = InputView::kDcRingSize - 1;
  const int64_t block = blocks.first + index;
  const auto count = static_cast<int>(min_value<int64_t>(block + 1, DcMeasurements::kWindowBlocks));
  const int64_t first = (block + 1 - count) & kMask;
  const float weight = team.sum(count, [&](int i) { return measurements.weights[first + i]; });
  const Complex mean =
      team.sum(count, [&](int i) { return measurements.weighted_means[first + i]; }) * (1 / weight);
  const float significance = norm(mean) * weight / (kMinSignificance * kMinSignificance);
  team.run_once([&] {
    store(dc_offsets[block & kMask], significance > 1 ? mean * (1 - 1 / significance) : Complex{});
  });
}

}  // namespace rfprint
