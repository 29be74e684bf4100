// Kernel bodies of the operations in complex_batch_norm.hpp.
#pragma once

#include "kernels/ops/complex_batch_norm.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

template <class Team, class F>
RF_HD inline void ComplexBatchNorm::for_each_channel(int chunk, Team team, F f) const {
  const ptrdiff_t pitch = channel_count;
  for_each_unrolled<Team::kLoadsInFlight>(
      min_value(rows_per_chunk, row_count - chunk * rows_per_chunk), [&](int first, auto count) {
        constexpr int kCount = decltype(count)::value;
        const ptrdiff_t start = pitch * (rows_per_chunk * chunk + first);
        team.parallel_for(channel_count, [&](int channel) {
          f(channel, [&](auto read, auto consume) {
            decltype(read(0)) values[kCount];
            RF_UNROLL
            for (int row = 0; row < kCount; ++row)
              values[row] = read(start + row * pitch + channel);
            RF_UNROLL
            for (int row = 0; row < kCount; ++row)
              consume(start + row * pitch + channel, values[row]);
          });
        });
      });
}

template <class Team>
RF_HD inline void ComplexBatchNorm::clear_sums(int chunk, Team team) const {
  team.parallel_for(kSumCount * channel_count,
                    [&](int i) { sums[extent(chunk, kSumCount, channel_count) + i] = 0; });
}

template <class Team>
RF_HD inline void ComplexBatchNorm::reduce_sums(int channel, Team team, Complex& vector,
                                                Matrix2& products) const {
  const auto sum_chunks = [&](int index) {
    return team.sum(get_partial_sum_count(),
                    [&](int chunk) { return get_partial_sums(chunk, channel).get_complex(index); });
  };
  vector = sum_chunks(kVectorSum);
  const Complex diagonal = sum_chunks(kProductSum);
  const Complex cross = sum_chunks(kProductSum + 2);
  products = {diagonal.re, cross.re, cross.im, diagonal.im};
}

template <class Team>
RF_HD inline void ComplexBatchNormMoments::apply(int chunk, Team team) const {
  layer.clear_sums(chunk, team);
  layer.for_each_channel(chunk, team, [&](int channel, auto for_each_row) {
    const ChannelValues<float> sums = layer.get_partial_sums(chunk, channel);
    Complex total = sums.get_complex(ComplexBatchNorm::kVectorSum);
    Matrix2 products = sums.get_matrix(ComplexBatchNorm::kProductSum, false);
    for_each_row([&](ptrdiff_t i) { return layer.z[i]; },
                 [&](ptrdiff_t /*i*/, ComplexBf16 packed) {
                   const Complex z = from_complex_bf16(packed);
                   total += z;
                   products = products + Matrix2::outer_product(z, z);
                 });
    sums.set(ComplexBatchNorm::kVectorSum, total);
    sums.set(ComplexBatchNorm::kProductSum, products, false);
  });
}

template <class Team>
RF_HD inline void ReducePartialSums::apply(int index, Team team) const {
  const float total = team.sum(layer.get_chunk_count(), [&](int chunk) {
    return layer.sums[extent(chunk, get_team_count()) + index];
  });
  team.parallel_for(1, [&](int /*i*/) { layer.sums[index] = total; });
}

template <class Team>
RF_HD inline void ComplexBatchNormCoefficients::apply(int channel, Team team) const {
  using Layer = ComplexBatchNorm;
  Complex mean{};
  Matrix2 covariance{};
  if (is_training) layer.reduce_sums(channel, team, mean, covariance);
  team.run_once([&] {
    const ChannelValues<float> running = layer.get_channel_values(running_statistics, channel);
    const ChannelValues<float> coefficients = layer.get_channel_values(layer.coefficients, channel);
    if (is_training) {
      const float inverse_count = layer.get_inverse_row_count();
      mean = mean * inverse_count;
      coefficients.set(Layer::kMean, mean);
      coefficients.set(Layer::kCovariance,
                       covariance * inverse_count + Matrix2::outer_product(mean, mean * -1), true);
    }
    for (int i = 0; i < Layer::kStatisticCount; ++i) {
      if (is_training) running[i] += Layer::kMomentum * (coefficients[i] - running[i]);
      if (!is_training) coefficients[i] = running[i];
    }
    const ChannelValues<const float> learned = layer.get_channel_values(layer.parameters, channel);
    const Matrix2 gain =
        learned.get_matrix(Layer::kScale, true) *
        Layer::InverseSqrt(coefficients.get_matrix(Layer::kCovariance, true)).inverse;
    coefficients.set(Layer::kGain, gain, false);
    coefficients.set(Layer::kOffset, learned.get_complex(Layer::kShift) -
                                         gain * coefficients.get_complex(Layer::kMean));
  });
}

template <class Team>
RF_HD inline void ComplexBatchNormActivate::apply(int chunk, Team team) const {
  const OptionalInput shortcut(layer.shortcut, layer.z);
  layer.for_each_channel(chunk, team, [&](int channel, auto for_each_row) {
    const ComplexBatchNorm::ChannelTransform transform(layer, channel);
    for_each_row([&](ptrdiff_t i) { return InputPair{layer.z[i], shortcut[i]}; },
                 [&](ptrdiff_t i, InputPair in) {
                   y[i] = transform.activate(from_complex_bf16(in.first),
                                             from_complex_bf16(in.second));
                 });
  });
}

template <class Team>
RF_HD inline void ComplexBatchNormActivateBackward::apply(int chunk, Team team) const {
  const OptionalInput shortcut(layer.shortcut, layer.z);
  const OptionalInput second(second_dy, dy);
  layer.clear_sums(chunk, team);
  layer.for_each_channel(chunk, team, [&](int channel, auto for_each_row) {
    const ComplexBatchNorm::ChannelTransform transform(layer, channel);
    const ChannelValues<float> sums = layer.get_partial_sums(chunk, channel);
    Complex total = sums.get_complex(ComplexBatchNorm::kVectorSum);
    Matrix2 products = sums.get_matrix(ComplexBatchNorm::kProductSum, false);
    float d_threshold = sums[ComplexBatchNorm::kThresholdSum];
    struct Inputs {
      ComplexBf16 z, shortcut, dy, second;
    };
    const auto read = [&](ptrdiff_t i) {
      return Inputs{layer.z[i], shortcut[i], dy[i], second[i]};
    };
    for_each_row(read, [&](ptrdiff_t i, Inputs in) {
      const Complex z = from_complex_bf16(in.z);
      const Complex upstream = from_complex_bf16(in.dy) + from_complex_bf16(in.second);
      const auto [re, im] = transform(z, from_complex_bf16(in.shortcut))
                                .backward({upstream.re, upstream.im}, d_threshold);
      du[i] = to_complex_bf16({re, im});
      total += {re, im};
      products = products + Matrix2::outer_product({re, im}, z);
    });
    sums.set(ComplexBatchNorm::kVectorSum, total);
    sums.set(ComplexBatchNorm::kProductSum, products, false);
    sums[ComplexBatchNorm::kThresholdSum] = d_threshold;
  });
}

template <class Team>
RF_HD inline void ComplexBatchNormParameterBackward::apply(int channel, Team team) const {
  using Layer = ComplexBatchNorm;
  Complex d_shift{};
  Matrix2 products{};
  layer.reduce_sums(channel, team, d_shift, products);
  const float d_threshold = team.sum(layer.get_partial_sum_count(), [&](int chunk) {
    return layer.get_partial_sums(chunk, channel)[Layer::kThresholdSum];
  });
  team.run_once([&] {
    const ChannelValues<float> coefficients = layer.get_channel_values(layer.coefficients, channel);
    const Complex mean = coefficients.get_complex(Layer::kMean);
    const Layer::InverseSqrt root(coefficients.get_matrix(Layer::kCovariance, true));
    const Matrix2 w = root.inverse;
    const Matrix2 d_gain = products + Matrix2::outer_product(d_shift, mean * -1);
    const Matrix2 d_scale = d_gain * w;
    const ChannelValues<float> out = layer.get_channel_values(gradients, channel);
    out.set(Layer::kScale, {d_scale.rr, d_scale.ri + d_scale.ir, 0, d_scale.ii}, true);
    out.set(Layer::kShift, d_shift);
    out[Layer::kThreshold] = d_threshold;

    const Matrix2 d_w =
        layer.get_channel_values(layer.parameters, channel).get_matrix(Layer::kScale, true) *
        d_gain;
    const float inverse_count = layer.get_inverse_row_count();
    const Matrix2 backward_gain = root.backward(d_w, inverse_count);
    coefficients.set(Layer::kBackwardGain, backward_gain, true);
    coefficients.set(
        Layer::kBackwardOffset,
        coefficients.get_matrix(Layer::kGain, false).transpose() * d_shift * -inverse_count -
            backward_gain * mean);
  });
}

template <class Team>
RF_HD inline void ComplexBatchNormInputBackward::apply(int chunk, Team team) const {
  layer.for_each_channel(chunk, team, [&](int channel, auto for_each_row) {
    const ChannelValues<float> coefficients = layer.get_channel_values(layer.coefficients, channel);
    const Matrix2 transposed_gain =
        coefficients.get_matrix(ComplexBatchNorm::kGain, false).transpose();
    const Matrix2 backward_gain = coefficients.get_matrix(ComplexBatchNorm::kBackwardGain, true);
    const Complex backward_offset = coefficients.get_complex(ComplexBatchNorm::kBackwardOffset);
    for_each_row([&](ptrdiff_t i) { return InputPair{du[i], layer.z[i]}; },
                 [&](ptrdiff_t i, InputPair in) {
                   dz[i] = to_complex_bf16(transposed_gain * from_complex_bf16(in.first) +
                                           backward_gain * from_complex_bf16(in.second) +
                                           backward_offset);
                 });
  });
}

template <class Team>
RF_HD inline void PoolMagnitude::apply(int packet, Team team) const {
  const float inverse_count = 1 / static_cast<float>(position_count);
  float* pooled = y + extent(packet, channel_count);
  if (dx == nullptr) team.parallel_for(channel_count, [&](int channel) { pooled[channel] = 0; });
  for (int position = 0; position < position_count; ++position) {
    const size_t row = (extent(packet, position_count) + position) * channel_count;
    const auto get_squared_magnitude = [&](int channel) {
      return norm(from_complex_bf16(x[row + channel])) + scalar::kMagnitudeFloor;
    };
    if (dx == nullptr) {
      team.parallel_for(channel_count, [&](int channel) {
        pooled[channel] += inverse_count * sqrtf(get_squared_magnitude(channel));
      });
    } else {
      team.parallel_for(channel_count, [&](int channel) {
        dx[row + channel] = to_complex_bf16(
            from_complex_bf16(x[row + channel]) *
            (inverse_count * pooled[channel] * scalar::rsqrt_fast(get_squared_magnitude(channel))));
      });
    }
  }
}

}  // namespace rfprint
