// Complex batch normalization (Trabelsi et al., "Deep Complex Networks"), fused with a residual
// shortcut and modReLU:
//
//   y = modReLU(scale V^(-1/2) (z - mean) + shift + shortcut)
//
// where z is a channel's real and imaginary parts and V their 2 x 2 covariance. Each pass computes
// partial sums over chunks of rows, reduces them to per-channel coefficients, and applies those.
// Per-channel arrays are planar: [value][channel].
#pragma once

#include "kernels/backend_traits.hpp"
#include "kernels/ops/activation.hpp"
#include "kernels/ops/complex_conv1d.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

/// A real 2 x 2 matrix, which multiplies a complex value as the column vector (re, im).
struct Matrix2 {
  float rr, ri, ir, ii;

  RF_HD Matrix2 transpose() const { return {rr, ir, ri, ii}; }
  RF_HD float get_determinant() const { return rr * ii - ri * ir; }
  RF_HD Complex operator*(Complex z) const {
    return {rr * z.re + ri * z.im, ir * z.re + ii * z.im};
  }
  RF_HD Matrix2 operator*(float x) const { return {rr * x, ri * x, ir * x, ii * x}; }
  RF_HD Matrix2 operator+(Matrix2 m) const { return {rr + m.rr, ri + m.ri, ir + m.ir, ii + m.ii}; }
  RF_HD Matrix2 operator*(Matrix2 m) const {
    return {rr * m.rr + ri * m.ir, rr * m.ri + ri * m.ii, ir * m.rr + ii * m.ir,
            ir * m.ri + ii * m.ii};
  }
  RF_HD static Matrix2 outer_product(Complex a, Complex b) {
    return {a.re * b.re, a.re * b.im, a.im * b.re, a.im * b.im};
  }
};

/// View of one channel's values in a [value][channel] array.
template <class Float>
struct ChannelValues {
  Float* first;
  ptrdiff_t channel_count;

  RF_HD Float& operator[](int index) const { return first[index * channel_count]; }
  RF_HD Complex get_complex(int index) const { return {(*this)[index], (*this)[index + 1]}; }
  /// Matrices are stored as rr, ii, ri and, unless `is_symmetric`, ir.
  RF_HD Matrix2 get_matrix(int index, bool is_symmetric) const {
    return {(*this)[index], (*this)[index + 2], (*this)[index + (is_symmetric ? 2 : 3)],
            (*this)[index + 1]};
  }
  RF_HD void set(int index, Complex z) const {
    (*this)[index] = z.re;
    (*this)[index + 1] = z.im;
  }
  RF_HD void set(int index, Matrix2 m, bool is_symmetric) const {
    set(index, Complex{m.rr, m.ii});
    (*this)[index + 2] = m.ri;
    if (!is_symmetric) (*this)[index + 3] = m.ir;
  }
};

/// Dimensions and buffers that all operations of one layer share.
struct ComplexBatchNorm {
  static constexpr float kEpsilon = 1e-4F;
  static constexpr float kMomentum = 0.1F;
  static constexpr int kMaxRowsPerChunk = 64;

  enum Parameter : uint8_t { kScale = 0, kShift = 3, kThreshold = 5, kParameterCount = 6 };
  enum Statistic : uint8_t { kMean = 0, kCovariance = 2, kStatisticCount = 5 };
  /// Offsets in `coefficients`, after the statistics in use. The forward pass is u = kGain z +
  /// kOffset, and the backward pass is dz = kGain^T du + kBackwardGain z + kBackwardOffset.
  enum Coefficient : uint8_t {
    kGain = 5,
    kOffset = 9,
    kBackwardGain = 11,
    kBackwardOffset = 14,
    kCoefficientCount = 16
  };
  enum Sum : uint8_t { kVectorSum = 0, kProductSum = 2, kThresholdSum = 6, kSumCount = 7 };

  int row_count;  ///< Packet count times position count.
  int channel_count;
  const float* parameters;
  const ComplexBf16* z;
  const ComplexBf16* shortcut;  ///< Null if the layer has no shortcut.
  float* coefficients;
  float* sums;  ///< Partial sums, for training: [chunk][kSumCount][channel_count].
  /// If not 0, chunk 0 of `sums` holds the totals of all ranks, over this many rows.
  int global_row_count = 0;
  int rows_per_chunk = kMaxRowsPerChunk;

  /// Returns the `rows_per_chunk` that splits `total_rows` into enough teams for a back end.
  static int choose_rows_per_chunk(const BackendTraits& traits, int total_rows) {
    if (traits.min_team_count == 1) return kMaxRowsPerChunk;
    return min_value(kMaxRowsPerChunk, round_up(ceil_div(total_rows, traits.min_team_count), 16));
  }

  RF_HD int get_chunk_count() const { return ceil_div(row_count, rows_per_chunk); }
  RF_HD int get_partial_sum_count() const { return global_row_count != 0 ? 1 : get_chunk_count(); }
  RF_HD float get_inverse_row_count() const {
    return 1 / static_cast<float>(global_row_count != 0 ? global_row_count : row_count);
  }
  template <class Float>
  RF_HD ChannelValues<Float> get_channel_values(Float* values, int channel) const {
    return {values + channel, channel_count};
  }
  RF_HD ChannelValues<float> get_partial_sums(int chunk, int channel) const {
    return get_channel_values(sums + extent(chunk, kSumCount, channel_count), channel);
  }

  /// Calls f(channel, for_each_row) for each channel and each group of rows in `chunk`.
  /// for_each_row(read, consume) calls consume(index, read(index)) for the channel's element in
  /// each row of the group. It issues all reads first, so that their latencies overlap on a GPU.
  template <class Team, class F>
  RF_HD void for_each_channel(int chunk, Team team, F f) const;

  template <class Team>
  RF_HD void clear_sums(int chunk, Team team) const;

  /// Adds the partial sums of `channel` over all chunks.
  template <class Team>
  RF_HD void reduce_sums(int channel, Team team, Complex& vector, Matrix2& products) const;

  /// V^(-1/2), with the trace and the determinant of V^(1/2).
  struct InverseSqrt {
    RF_HD explicit InverseSqrt(Matrix2 covariance) {
      const Matrix2 v = covariance + Matrix2{kEpsilon, 0, 0, kEpsilon};
      determinant = sqrtf(
          max_value(v.get_determinant(), kEpsilon * max_value(v.rr + v.ii - kEpsilon, kEpsilon)));
      trace = sqrtf(max_value(v.rr + v.ii, 0.0F) + 2 * determinant);
      inverse = Matrix2{v.ii + determinant, -v.ri, -v.ri, v.rr + determinant} *
                (1 / (determinant * trace));
    }

    /// Returns `scale` times twice the gradient of V, given the gradient of `inverse`.
    RF_HD Matrix2 backward(Matrix2 d_inverse, float scale) const {
      // With S = V^(1/2), dV solves S dV + dV S = dS, which for 2 x 2 has a closed form.
      const Matrix2 d_s = inverse * (d_inverse + d_inverse.transpose()) * inverse * -0.5F;
      return (d_s + inverse * d_s * inverse * determinant) * (scale / trace);
    }

    float determinant;
    float trace;
    Matrix2 inverse;
  };

  /// One channel's affine transform, shortcut addition and modReLU.
  struct ChannelTransform {
    RF_HD ChannelTransform(const ComplexBatchNorm& layer, int channel)
        : gain(layer.get_channel_values(layer.coefficients, channel).get_matrix(kGain, false)),
          offset(layer.get_channel_values(layer.coefficients, channel).get_complex(kOffset)),
          threshold(layer.get_channel_values(layer.parameters, channel)[kThreshold]) {}

    RF_HD scalar::ModRelu<float> operator()(Complex z, Complex shortcut) const {
      const Complex u = gain * z + offset + shortcut;
      return {{u.re, u.im}, threshold};
    }

    RF_HD ComplexBf16 activate(Complex z, Complex shortcut) const {
      const scalar::ModRelu<float> mod_relu = (*this)(z, shortcut);
      return to_complex_bf16(Complex{mod_relu.z.re, mod_relu.z.im} * mod_relu.gain);
    }

    Matrix2 gain;
    Complex offset;
    float threshold;
  };
};

/// An array that may be null, in which case it reads as zeros without a branch. `fallback` is any
/// readable array of the same size.
struct OptionalInput {
  RF_HD OptionalInput(const ComplexBf16* optional, const ComplexBf16* fallback)
      : values(optional != nullptr ? optional : fallback), mask(optional != nullptr ? ~0U : 0U) {}
  RF_HD ComplexBf16 operator[](ptrdiff_t i) const { return values[i] & mask; }

  const ComplexBf16* values;
  ComplexBf16 mask;
};

struct InputPair {
  ComplexBf16 first;
  ComplexBf16 second;
};

/// Writes each chunk's first and second moments of `z` to `layer.sums`.
struct ComplexBatchNormMoments {
  static constexpr int kTeamsPerTask = 32;
  ComplexBatchNorm layer;

  RF_HD int get_team_count() const { return layer.get_chunk_count(); }

  template <class Team>
  RF_HD void apply(int chunk, Team team) const;
};

/// Adds all chunks' partial sums into chunk 0, in preparation for an all-reduce.
struct ReducePartialSums {
  ComplexBatchNorm layer;

  RF_HD int get_team_count() const { return ComplexBatchNorm::kSumCount * layer.channel_count; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

/// Computes the forward coefficients. In training it uses the sums from ComplexBatchNormMoments and
/// updates `running_statistics` with momentum kMomentum; otherwise it uses `running_statistics`.
struct ComplexBatchNormCoefficients {
  ComplexBatchNorm layer;
  bool is_training;
  float* running_statistics;

  RF_HD int get_team_count() const { return layer.channel_count; }

  template <class Team>
  RF_HD void apply(int channel, Team team) const;
};

/// Applies the forward coefficients, the shortcut and modReLU to `layer.z`, and writes `y`.
struct ComplexBatchNormActivate {
  static constexpr int kTeamsPerTask = 16;
  ComplexBatchNorm layer;
  ComplexBf16* y;

  RF_HD int get_team_count() const { return layer.get_chunk_count(); }

  template <class Team>
  RF_HD void apply(int chunk, Team team) const;
};

/// Inference only: the convolution fused with ComplexBatchNormActivate, so that `z` is never
/// stored.
struct ComplexConv1dActivate {
  ComplexConv1dForward convolution;  ///< Its `y` receives the activations.
  ComplexBatchNorm layer;
};

/// Computes `du`, the gradient at modReLU's input (and of the shortcut), and its partial sums.
struct ComplexBatchNormActivateBackward {
  static constexpr int kTeamsPerTask = 8;
  ComplexBatchNorm layer;
  const ComplexBf16* dy;
  const ComplexBf16* second_dy;  ///< Gradient from a second consumer of y, or null.
  ComplexBf16* du;

  RF_HD int get_team_count() const { return layer.get_chunk_count(); }

  template <class Team>
  RF_HD void apply(int chunk, Team team) const;
};

/// Computes the parameter gradients, and the coefficients that propagate `du` through the batch
/// statistics.
struct ComplexBatchNormParameterBackward {
  ComplexBatchNorm layer;
  float* gradients;

  RF_HD int get_team_count() const { return layer.channel_count; }

  template <class Team>
  RF_HD void apply(int channel, Team team) const;
};

/// Applies the backward coefficients to `du` and `layer.z`, and writes the input gradient `dz`.
struct ComplexBatchNormInputBackward {
  static constexpr int kTeamsPerTask = 16;
  ComplexBatchNorm layer;
  const ComplexBf16* du;
  ComplexBf16* dz;

  RF_HD int get_team_count() const { return layer.get_chunk_count(); }

  template <class Team>
  RF_HD void apply(int chunk, Team team) const;
};

/// Global average pooling of magnitudes over a packet's positions. If `dx` is not null, it runs the
/// backward pass instead.
struct PoolMagnitude {
  int packet_count;
  int position_count;
  int channel_count;
  const ComplexBf16* x;
  float* y;  ///< [packet_count][channel_count]: the output, or its gradient in the backward pass.
  ComplexBf16* dx;

  RF_HD int get_team_count() const { return packet_count; }

  template <class Team>
  RF_HD void apply(int packet, Team team) const;
};

}  // namespace rfprint
