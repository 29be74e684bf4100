#pragma once

#include "kernels/ops/complex_batch_norm.hpp"
#include "kernels/ops/tensor/batch_norm.hpp"

namespace rfprint {
namespace batch_norm_detail {

/// Calls f(offset, step, count) for runs of at most `max_count` elements that cover the slice of
/// team `index`. If rows are short, a run crosses the batch instead of following a row.
template <class F>
RF_HD void for_each_run(const TensorBatchNorm& layer, int index, int max_count, F f) {
  constexpr int kMinContiguousLength = 8;
  const int slice = index / layer.channel_count;
  const int first_row = slice / layer.get_slices_per_row() * layer.get_rows_per_slice();
  const int first_column = slice % layer.get_slices_per_row() * TensorBatchNorm::kSliceSize;
  const int row_count = min_value(layer.batch_size - first_row, layer.get_rows_per_slice());
  const int column_count = min_value(layer.length - first_column, TensorBatchNorm::kSliceSize);
  const int row_pitch = layer.channel_count * layer.length;
  const int origin =
      first_row * row_pitch + index % layer.channel_count * layer.length + first_column;
  if (layer.length >= kMinContiguousLength) {
    for (int row = 0; row < row_count; ++row) {
      for (int column = 0; column < column_count; column += max_count)
        f(origin + row * row_pitch + column, 1, min_value(column_count - column, max_count));
    }
    return;
  }
  for (int column = 0; column < column_count; ++column) {
    for (int row = 0; row < row_count; row += max_count)
      f(origin + row * row_pitch + column, row_pitch, min_value(row_count - row, max_count));
  }
}

/// One channel's statistics and scale.
struct ChannelWhitening {
  RF_HD ChannelWhitening(const TensorBatchNorm& layer, int channel)
      : statistics{layer.statistics + channel, layer.channel_count},
        mean(statistics.get_complex(0)),
        root(statistics.get_matrix(2, true)),
        scale(ChannelValues<const float>{layer.scale + channel, layer.channel_count}.get_matrix(
            0, true)) {}

  RF_HD Matrix2 get_gain() const { return scale * root.inverse; }

  ChannelValues<const float> statistics;
  Complex mean;
  ComplexBatchNorm::InverseSqrt root;
  Matrix2 scale;
};

/// The totals of one channel's slices.
struct ChannelTotals {
  template <class Team>
  RF_HD ChannelTotals(const TensorBatchNorm& layer, const float* sums, int channel, Team team)
      : inverse_count(1 / static_cast<float>(layer.batch_size * layer.length)) {
    const auto sum_slices = [&](int index) {
      return team.sum(layer.get_slice_count(), [&](int slice) {
        const size_t offset = extent(slice, TensorBatchNorm::kSumCount, layer.channel_count);
        return ChannelValues<const float>{sums + offset + channel, layer.channel_count}.get_complex(
            index);
      });
    };
    vector = sum_slices(0);
    const Complex diagonal = sum_slices(2);
    const Complex cross = sum_slices(4);
    products = {diagonal.re, cross.re, cross.im, diagonal.im};
  }

  float inverse_count;
  Complex vector{};
  Matrix2 products{};
};

}  // namespace batch_norm_detail

template <class Team>
RF_HD void TensorBatchNormSums::apply(int index, Team team, Local& local) const {
  constexpr int kSumCount = TensorBatchNorm::kSumCount;
  const int channel = index % layer.channel_count;
  const Complex center = dy == nullptr ? layer.x[extent(channel, layer.length)]
                                       : Complex{layer.statistics[channel],
                                                 layer.statistics[layer.channel_count + channel]};
  const Complex left_center = dy == nullptr ? center : Complex{};
  const Complex* left = dy == nullptr ? layer.x : dy;
  team.parallel_for(kSumCount * kLaneCount, [&](int i) { local.sums[i] = 0; });
  batch_norm_detail::for_each_run(
      layer, index, kLaneCount, [&](int offset, ptrdiff_t step, int count) {
        team.parallel_for(count, [&](int i) {
          const Complex a = load(left[offset + i * step]) - load(left_center);
          const Complex b = load(layer.x[offset + i * step]) - load(center);
          const ChannelValues<float> lane{local.sums + i, kLaneCount};
          lane.set(0, lane.get_complex(0) + a);
          lane.set(2, lane.get_matrix(2, false) + Matrix2::outer_product(a, b), false);
        });
      });
  for (int k = 0; k < kSumCount; ++k) {
    const float total = team.sum(kLaneCount, [&](int i) { return local.sums[k * kLaneCount + i]; });
    const int row = index / layer.channel_count * kSumCount + k;
    team.run_once([&] { sums[extent(row, layer.channel_count) + channel] = total; });
  }
}

template <class Team>
RF_HD void TensorBatchNormStatistics::apply(int channel, Team team) const {
  const batch_norm_detail::ChannelTotals totals(layer, sums, channel, team);
  team.run_once([&] {
    const Complex offset = totals.vector * totals.inverse_count;
    const ChannelValues<float> output{statistics + channel, layer.channel_count};
    output.set(0, layer.x[extent(channel, layer.length)] + offset);
    output.set(2,
               totals.products * totals.inverse_count + Matrix2::outer_product(offset, offset * -1),
               true);
  });
}

template <class Team>
RF_HD void TensorBatchNormForward::apply(int index, Team team) const {
  const int channel = index % layer.channel_count;
  const batch_norm_detail::ChannelWhitening whitening(layer, channel);
  const Matrix2 gain = whitening.get_gain();
  const Complex shift = bias[channel];
  batch_norm_detail::for_each_run(
      layer, index, TensorBatchNorm::kSliceSize, [&](int offset, ptrdiff_t step, int count) {
        team.parallel_for(count, [&](int i) {
          const Complex centered = load(layer.x[offset + i * step]) - load(whitening.mean);
          store(y[offset + i * step], gain * centered + load(shift));
        });
      });
}

template <class Team>
RF_HD void TensorBatchNormParameterBackward::apply(int channel, Team team) const {
  const batch_norm_detail::ChannelTotals totals(layer, sums, channel, team);
  team.run_once([&] {
    const batch_norm_detail::ChannelWhitening whitening(layer, channel);
    const Matrix2 d_matrix = totals.products * whitening.root.inverse;
    if (d_scale != nullptr) {
      ChannelValues<float>{d_scale + channel, layer.channel_count}.set(
          0, {d_matrix.rr, d_matrix.ri + d_matrix.ir, 0, d_matrix.ii}, true);
    }
    if (d_bias != nullptr) d_bias[channel] = totals.vector;
    const float weight = has_batch_statistics ? totals.inverse_count : 0;
    const ChannelValues<float> output{coefficients + channel, layer.channel_count};
    output.set(0, whitening.get_gain().transpose() * totals.vector * -weight);
    output.set(2, whitening.root.backward(whitening.scale * totals.products, weight), true);
  });
}

template <class Team>
RF_HD void TensorBatchNormInputBackward::apply(int index, Team team) const {
  const int channel = index % layer.channel_count;
  const batch_norm_detail::ChannelWhitening whitening(layer, channel);
  const Matrix2 transposed_gain = whitening.get_gain().transpose();
  const ChannelValues<const float> values{coefficients + channel, layer.channel_count};
  const Complex shift = values.get_complex(0);
  const Matrix2 input_gain = values.get_matrix(2, true);
  batch_norm_detail::for_each_run(
      layer, index, TensorBatchNorm::kSliceSize, [&](int offset, ptrdiff_t step, int count) {
        team.parallel_for(count, [&](int i) {
          const Complex centered = load(layer.x[offset + i * step]) - load(whitening.mean);
          store(dx[offset + i * step], transposed_gain * load(dy[offset + i * step]) +
                                           input_gain * centered + load(shift));
        });
      });
}

}  // namespace rfprint
