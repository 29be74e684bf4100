#pragma once

#include "kernels/ops/tensor/reduction.hpp"

namespace rfprint {

template <class Team>
RF_HD void SumChannelSlices::apply(int sum_index, Team team) const {
  const int slice = sum_index / channel_count;
  const int first_outer = slice / get_inner_slice_count() * outer_slice_size;
  const int first_inner = slice % get_inner_slice_count() * inner_slice_size;
  const int outer_count = min_value(outer_size - first_outer, outer_slice_size);
  const int inner_count = min_value(inner_size - first_inner, inner_slice_size);
  const size_t outer_stride = extent(channel_count, inner_size);
  const size_t origin =
      first_outer * outer_stride + extent(sum_index % channel_count, inner_size) + first_inner;
  const auto sum_slice = [&](auto load_element) {
    constexpr int kMinContiguousLanes = 8;
    decltype(load_element(origin)) total{};
    if (inner_count >= kMinContiguousLanes) {
      for (int outer = 0; outer < outer_count; ++outer) {
        const size_t offset = origin + outer * outer_stride;
        total += team.sum(inner_count, [&](int inner) { return load_element(offset + inner); });
      }
      return total;
    }
    for (size_t offset = origin; offset < origin + inner_count; ++offset) {
      total += team.sum(outer_count,
                        [&](int outer) { return load_element(offset + outer * outer_stride); });
    }
    return total;
  };
  if (is_complex) {
    const Complex total =
        sum_slice([&](size_t i) { return Complex{input[2 * i], input[2 * i + 1]}; });
    team.run_once([&] { reinterpret_cast<Complex*>(sums)[sum_index] = total * scale; });
  } else {
    const float total = sum_slice([&](size_t i) { return input[i]; });
    team.run_once([&] { sums[sum_index] = total * scale; });
  }
}

}  // namespace rfprint
