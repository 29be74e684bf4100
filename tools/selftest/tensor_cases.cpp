// Cases for the layers of rfprint/ops.hpp, and for their layout conversions.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "kernels/ops/tensor/layout.hpp"
#include "tools/selftest/cases.hpp"
#include "tools/selftest/conv_reference.hpp"

namespace rfprint::selftest {
namespace {

using ops::Complex64;

std::span<ComplexDouble> view_as_complex(RealVector& parts) {
  return {reinterpret_cast<ComplexDouble*>(parts.data()), parts.size() / 2};
}

/// Returns the parts of a tensor of `shape`, which are given channels-first, in `layout`.
RealVector convert_layout(RealVector parts, const ops::Shape& shape, ops::TensorLayout layout) {
  if (layout == ops::TensorLayout::kChannelsFirst) return parts;
  RealVector converted(parts.size());
  for (int64_t i = 0; const ComplexDouble value : view_as_complex(parts)) {
    const int64_t row = i / shape[2];
    view_as_complex(
        converted)[(row / shape[1] * shape[2] + i % shape[2]) * shape[1] + row % shape[1]] = value;
    ++i;
  }
  return converted;
}

/// Complex batch normalization with the batch's statistics, for a `shape` of rank 3.
RealVector normalize_batch(const ops::Shape& shape, RealVector x, const RealVector& scale,
                           RealVector bias) {
  const int64_t channel_count = shape[1];
  const auto count = static_cast<double>(shape[0] * shape[2]);
  for (int64_t channel = 0; channel < channel_count; ++channel) {
    const auto for_each_element = [&](auto f) {
      for (int64_t row = channel; row < shape[0] * channel_count; row += channel_count)
        std::ranges::for_each(view_as_complex(x).subspan(row * shape[2], shape[2]), f);
    };
    ComplexDouble mean;
    for_each_element([&](ComplexDouble z) { mean += z / count; });
    double power = 0;
    ComplexDouble pseudo_variance;
    for_each_element([&](ComplexDouble& z) {
      z -= mean;
      power += std::norm(z) / count;
      pseudo_variance += z * z / count;
    });
    // The covariance matrix has its eigenvectors at half the pseudo-variance's angle.
    const ComplexDouble axis = std::polar(1.0, std::arg(pseudo_variance) / 2);
    const double major = std::sqrt((power + std::abs(pseudo_variance)) / 2 + 1e-4);
    const double minor = std::sqrt((power - std::abs(pseudo_variance)) / 2 + 1e-4);
    const double cross_scale = scale[2 * channel_count + channel];
    for_each_element([&](ComplexDouble& z) {
      z /= axis;
      z = ComplexDouble(z.real() / major, z.imag() / minor) * axis;
      z = view_as_complex(bias)[channel] +
          ComplexDouble(scale[channel] * z.real() + cross_scale * z.imag(),
                        cross_scale * z.real() + scale[channel_count + channel] * z.imag());
    });
  }
  return x;
}

/// A complex convolution in float64, with random operands. Each vector holds interleaved parts.
struct Conv1dReference {
  Conv1dReference(OpTestContext& context, const ops::Shape& shape,
                  const ops::ComplexConv1dOptions& conv_options, bool has_bias)
      : options(conv_options),
        x_shape(shape),
        weight_shape{options.out_channels, shape[1], options.kernel_size},
        y_shape{shape[0], options.out_channels,
                (shape[2] + 2 * options.padding - options.kernel_size) / options.stride + 1},
        x(context.draw_normal(2 * shape.get_element_count())),
        weight(context.draw_normal(
            2 * weight_shape.get_element_count(),
            std::sqrt(0.5 / static_cast<double>(shape[1] * options.kernel_size)))),
        bias(has_bias ? context.draw_normal(extent(2, options.out_channels), 0.5)
                      : RealVector(extent(2, options.out_channels))) {}

  int64_t get_out_channel(int64_t y_index) const { return y_index / y_shape[2] % y_shape[1]; }

  /// Calls f(weight_index, x_index) for each term of output element `y_index`.
  template <class F>
  void for_each_term(int64_t y_index, F f) const {
    const int64_t batch_index = y_index / y_shape[2] / y_shape[1];
    for (int64_t channel = 0; channel < x_shape[1]; ++channel) {
      for (int tap = 0; tap < options.kernel_size; ++tap) {
        const int64_t position = y_index % y_shape[2] * options.stride + tap - options.padding;
        if (position < 0 || position >= x_shape[2]) continue;
        f((get_out_channel(y_index) * x_shape[1] + channel) * options.kernel_size + tap,
          (batch_index * x_shape[1] + channel) * x_shape[2] + position);
      }
    }
  }

  RealVector forward() {
    RealVector y(2 * y_shape.get_element_count());
    for (int64_t y_index = 0; ComplexDouble & sum : view_as_complex(y)) {
      sum = view_as_complex(bias)[get_out_channel(y_index)];
      for_each_term(y_index++, [&](int64_t weight_index, int64_t x_index) {
        sum += view_as_complex(weight)[weight_index] * view_as_complex(x)[x_index];
      });
    }
    return y;
  }

  /// Sets `dx`, `d_weight` and `d_bias`.
  void backward(RealVector dy) {
    dx = RealVector(x.size());
    d_weight = RealVector(weight.size());
    d_bias = RealVector(bias.size());
    for (int64_t y_index = 0; const ComplexDouble gradient : view_as_complex(dy)) {
      view_as_complex(d_bias)[get_out_channel(y_index)] += gradient;
      for_each_term(y_index++, [&](int64_t weight_index, int64_t x_index) {
        view_as_complex(dx)[x_index] += gradient * std::conj(view_as_complex(weight)[weight_index]);
        view_as_complex(d_weight)[weight_index] +=
            gradient * std::conj(view_as_complex(x)[x_index]);
      });
    }
  }

  ops::ComplexConv1dOptions options;
  ops::Shape x_shape;
  ops::Shape weight_shape;
  ops::Shape y_shape;
  RealVector x;
  RealVector weight;
  RealVector bias;
  RealVector dx;
  RealVector d_weight;
  RealVector d_bias;
};

/// The operands of a Conv1dReference and buffers for their gradients, in back-end memory.
struct Conv1dTensors {
  Conv1dTensors(OpTestContext& context, const Conv1dReference& reference, bool has_bias)
      : x(context.upload_tensor<Complex64>(reference.x, reference.x_shape)),
        weight(context.upload_tensor<Complex64>(reference.weight, reference.weight_shape)),
        dx(context.allocate_tensor<Complex64>(x.shape)),
        d_weight(context.allocate_tensor<Complex64>(weight.shape)) {
    if (!has_bias) return;
    bias = context.upload_tensor<Complex64>(reference.bias, {weight.shape[0]});
    d_bias = context.allocate_tensor<Complex64>(bias.shape);
  }

  ops::TensorView<Complex64> x;
  ops::TensorView<Complex64> weight;
  ops::TensorView<Complex64> bias;
  ops::TensorView<Complex64> dx;
  ops::TensorView<Complex64> d_weight;
  ops::TensorView<Complex64> d_bias;
};

}  // namespace

OpTestCase make_conv1d_plan_case(const ops::Shape& input_shape,
                                 const ops::ComplexConv1dOptions& options, bool has_bias) {
  const bool is_float32 = options.precision == ops::Precision::kFloat32;
  return {
      fmt::format("plan_conv1d_{}_{}x{}_{}to{}_taps{}_stride{}_padding{}",
                  is_float32 ? "float32" : "bfloat16", input_shape[0], input_shape[2],
                  input_shape[1], options.out_channels, options.kernel_size, options.stride,
                  options.padding),
      [=](OpTestContext& context) {
        const ops::ComplexConv1dPlan plan(context.get_backend(), input_shape, options);
        Conv1dReference reference(context, input_shape, options, has_bias);
        const RealVector dy_values = context.draw_normal(2 * reference.y_shape.get_element_count());
        const Conv1dTensors tensors(context, reference, has_bias);
        const auto y = context.allocate_tensor<Complex64>(reference.y_shape);
        const auto dy = context.upload_tensor<Complex64>(dy_values, y.shape);
        const auto forward_workspace =
            context.allocate_workspace(plan.get_forward_workspace_size());
        const auto backward_workspace =
            context.allocate_workspace(plan.get_backward_workspace_size());
        context.public_calls = [=] {
          plan.forward(tensors.x, tensors.weight, tensors.bias, y, forward_workspace);
          plan.backward(tensors.x, tensors.weight, dy, tensors.dx, tensors.d_weight, tensors.d_bias,
                        backward_workspace);
        };
        context.verify = [=, &context]() mutable {
          // The operands are exact in bfloat16, so only `y` and `dx` are rounded to it.
          const double tolerance = is_float32 ? kFloat32Tolerance : kBfloat16Tolerance;
          reference.backward(dy_values);
          context.expect_near("y", y.data, reference.forward(), tolerance);
          context.expect_near("dx", tensors.dx.data, reference.dx, tolerance);
          context.expect_near("d_weight", tensors.d_weight.data, reference.d_weight,
                              kFloat32Tolerance);
          if (has_bias)
            context.expect_near("d_bias", tensors.d_bias.data, reference.d_bias, kFloat32Tolerance);
        };
      }};
}

OpTestCase make_conv_block_plan_case(const ops::Shape& input_shape,
                                     const ops::ComplexConvBlockOptions& options, bool has_bias) {
  return {
      fmt::format("plan_conv_block_{}x{}_{}to{}_taps{}", input_shape[0], input_shape[2],
                  input_shape[1], options.out_channels, options.kernel_size),
      [=](OpTestContext& context) {
        const ops::ComplexConvBlockPlan plan(context.get_backend(), input_shape, options);
        Conv1dReference reference(
            context, input_shape,
            {options.out_channels, options.kernel_size, 1, options.kernel_size / 2}, has_bias);
        const ops::Shape y_shape{input_shape[0], options.out_channels, input_shape[2] / 2};
        const RealVector thresholds = context.draw_normal(options.out_channels, 0.5);
        RealVector dy_values = context.draw_normal(2 * y_shape.get_element_count());

        // The reference comes first, because it zeroes `dy` at the non-differentiable outputs.
        RealVector z = reference.forward();
        RealVector dz(z.size());
        RealVector expected_y(dy_values.size());
        RealVector expected_d_threshold(thresholds.size());
        for (int64_t y_index = 0; ComplexDouble & gradient : view_as_complex(dy_values)) {
          const int64_t first = y_index / y_shape[2] * input_shape[2] + y_index % y_shape[2] * 2;
          const int64_t channel = reference.get_out_channel(first);
          for (const ComplexDouble value : view_as_complex(z).subspan(first, 2)) {
            view_as_complex(expected_y)[y_index] +=
                compute_mod_relu(value, thresholds[channel]) / 2.0;
            if (is_near_mod_relu_threshold(value, thresholds[channel])) gradient = 0;
          }
          for (const int64_t i : {first, first + 1}) {
            view_as_complex(dz)[i] =
                compute_mod_relu_gradient(view_as_complex(z)[i], thresholds[channel],
                                          gradient / 2.0, expected_d_threshold[channel]);
          }
          ++y_index;
        }

        Conv1dTensors tensors(context, reference, has_bias);
        tensors.x = context.upload_tensor<Complex64>(
            convert_layout(reference.x, input_shape, options.input_layout), input_shape);
        if (!options.requires_input_gradient) tensors.dx = {};
        expected_y = convert_layout(expected_y, y_shape, options.output_layout);
        const auto threshold = context.upload_tensor<float>(thresholds, {options.out_channels});
        const auto d_threshold = context.allocate_tensor<float>(threshold.shape);
        const auto y = context.allocate_tensor<Complex64>(y_shape);
        const auto inference_y = context.allocate_tensor<Complex64>(y_shape);
        const auto dy = context.upload_tensor<Complex64>(
            convert_layout(dy_values, y_shape, options.output_layout), y_shape);
        const ops::Workspace saved_state{context.allocate_output<char>(plan.get_saved_state_size()),
                                         plan.get_saved_state_size()};
        const auto forward_workspace =
            context.allocate_workspace(plan.get_forward_workspace_size());
        const auto backward_workspace =
            context.allocate_workspace(plan.get_backward_workspace_size());
        context.public_calls = [=] {
          plan.forward(tensors.x, tensors.weight, tensors.bias, threshold, y, saved_state,
                       forward_workspace);
          plan.forward(tensors.x, tensors.weight, tensors.bias, threshold, inference_y, {},
                       forward_workspace);
          plan.backward(tensors.x, tensors.weight, tensors.bias, threshold, saved_state, dy,
                        tensors.dx, tensors.d_weight, tensors.d_bias, d_threshold,
                        backward_workspace);
        };
        context.verify = [=, &context]() mutable {
          // The number formats of a block with several channels, which are the least precise.
          const ConvPlan formats =
              context.get_backend().plan_block(ConvShape{2, 2, 2, 1, false}, 1);
          const double y_tolerance = get_conv_tolerance(formats.activation_format);
          const double tolerance = get_conv_tolerance(formats.backward_operand_format);
          reference.backward(dz);
          context.expect_near("y", y.data, expected_y, y_tolerance);
          context.expect_near("y in inference", inference_y.data, expected_y, y_tolerance);
          context.expect_near("d_weight", tensors.d_weight.data, reference.d_weight, tolerance);
          context.expect_near("d_threshold", d_threshold.data, expected_d_threshold, tolerance);
          if (has_bias)
            context.expect_near("d_bias", tensors.d_bias.data, reference.d_bias, tolerance);
          if (!options.requires_input_gradient) return;
          context.expect_near("dx", tensors.dx.data,
                              convert_layout(reference.dx, input_shape, options.input_layout),
                              tolerance);
        };
      }};
}

OpTestCase make_mod_relu_plan_case(const ops::Shape& shape) {
  const int64_t length = shape.get_element_count() / (shape[0] * shape[1]);
  return {fmt::format("plan_mod_relu_{}x{}x{}", shape[0], shape[1], length),
          [=](OpTestContext& context) {
            const ops::ModReluPlan plan(context.get_backend(), shape);
            RealVector x_values = context.draw_normal(2 * shape.get_element_count());
            RealVector dy_values = context.draw_normal(x_values.size());
            const RealVector thresholds = context.draw_normal(shape[1]);
            RealVector expected_y(x_values.size());
            RealVector expected_dx(x_values.size());
            RealVector expected_d_threshold(thresholds.size());
            for (int64_t i = 0; i < shape.get_element_count(); ++i) {
              const int64_t channel = i / length % shape[1];
              const ComplexDouble z = view_as_complex(x_values)[i];
              ComplexDouble& gradient = view_as_complex(dy_values)[i];
              // At z = 0 the gradient is 10,000 times larger, and would dominate the tolerance.
              if (z == 0.0 || is_near_mod_relu_threshold(z, thresholds[channel])) gradient = 0;
              view_as_complex(expected_y)[i] = compute_mod_relu(z, thresholds[channel]);
              view_as_complex(expected_dx)[i] = compute_mod_relu_gradient(
                  z, thresholds[channel], gradient, expected_d_threshold[channel]);
            }
            const auto x = context.upload_tensor<Complex64>(x_values, shape);
            const auto dy = context.upload_tensor<Complex64>(dy_values, shape);
            const auto threshold = context.upload_tensor<float>(thresholds, {shape[1]});
            const auto y = context.allocate_tensor<Complex64>(shape);
            const auto dx = context.allocate_tensor<Complex64>(shape);
            const auto d_threshold = context.allocate_tensor<float>(threshold.shape);
            const auto workspace = context.allocate_workspace(plan.get_backward_workspace_size());
            context.public_calls = [=] {
              plan.forward(x, threshold, y);
              plan.backward(x, threshold, dy, dx, d_threshold, workspace);
            };
            context.verify = [=, &context] {
              context.expect_near("y", y.data, expected_y, kFloat32Tolerance);
              context.expect_near("dx", dx.data, expected_dx, kFloat32Tolerance);
              context.expect_near("d_threshold", d_threshold.data, expected_d_threshold,
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_magnitude_call_case(int size) {
  return {fmt::format("call_magnitude_{}", size), [=](OpTestContext& context) {
            RealVector x_values = context.draw_normal(extent(2, size));
            const RealVector dy_values = context.draw_normal(size);
            RealVector expected_y(size);
            RealVector expected_dx(x_values.size());
            for (int i = 0; i < size; ++i) {
              const ComplexDouble z = view_as_complex(x_values)[i];
              expected_y[i] = std::sqrt(std::norm(z) + 1e-8);
              view_as_complex(expected_dx)[i] = z * dy_values[i] / expected_y[i];
            }
            const auto x = context.upload_tensor<Complex64>(x_values, {size});
            const auto dy = context.upload_tensor<float>(dy_values, x.shape);
            const auto y = context.allocate_tensor<float>(x.shape);
            const auto dx = context.allocate_tensor<Complex64>(x.shape);
            context.public_calls = [=, &context] {
              ops::magnitude_forward(context.get_backend(), x, y);
              ops::magnitude_backward(context.get_backend(), x, dy, dx);
            };
            context.verify = [=, &context] {
              context.expect_near("y", y.data, expected_y, kFloat32Tolerance);
              context.expect_near("dx", dx.data, expected_dx, kFloat32Tolerance);
            };
          }};
}

OpTestCase make_batch_norm_plan_case(const ops::Shape& shape) {
  return {fmt::format("plan_batch_norm_{}x{}x{}", shape[0], shape[1], shape[2]),
          [=](OpTestContext& context) {
            const ops::ComplexBatchNormPlan plan(context.get_backend(), shape);
            RealVector x_values = context.draw_normal(2 * shape.get_element_count());
            for (ComplexDouble& z : view_as_complex(x_values)) z += ComplexDouble(3, z.real());
            const RealVector dy_values = context.draw_normal(x_values.size());
            const RealVector scale_values = context.draw_normal(3 * shape[1]);
            const RealVector bias_values = context.draw_normal(2 * shape[1]);
            const auto x = context.upload_tensor<Complex64>(x_values, shape);
            const auto dy = context.upload_tensor<Complex64>(dy_values, shape);
            const auto scale = context.upload_tensor<float>(scale_values, {3, shape[1]});
            const auto bias = context.upload_tensor<Complex64>(bias_values, {shape[1]});
            const auto statistics = context.allocate_tensor<float>({5, shape[1]});
            const auto y = context.allocate_tensor<Complex64>(shape);
            const auto dx = context.allocate_tensor<Complex64>(shape);
            const auto d_scale = context.allocate_tensor<float>(scale.shape);
            const auto d_bias = context.allocate_tensor<Complex64>(bias.shape);
            const auto workspace = context.allocate_workspace(plan.get_workspace_size());
            context.public_calls = [=] {
              plan.compute_statistics(x, statistics, workspace);
              plan.forward(x, statistics, scale, bias, y);
              plan.backward(x, statistics, true, scale, dy, dx, d_scale, d_bias, workspace);
            };
            context.verify = [=, &context] {
              using Values = const RealVector&;
              const auto vary_x = [&](Values v) {
                return normalize_batch(shape, v, scale_values, bias_values);
              };
              const auto vary_scale = [&](Values v) {
                return normalize_batch(shape, x_values, v, bias_values);
              };
              const auto vary_bias = [&](Values v) {
                return normalize_batch(shape, x_values, scale_values, v);
              };
              context.expect_near("y", y.data, vary_x(x_values), kFloat32Tolerance);
              context.expect_gradient("dx", dx.data, vary_x, x_values, dy_values);
              context.expect_gradient("d_scale", d_scale.data, vary_scale, scale_values, dy_values);
              context.expect_gradient("d_bias", d_bias.data, vary_bias, bias_values, dy_values);
            };
          }};
}

OpTestCase make_layout_rounding_case(NumberFormat format) {
  constexpr const char* kFormatNames[] = {"float32", "float16", "bfloat16"};
  return {
      fmt::format("layout_rounding_{}", kFormatNames[static_cast<int>(format)]),
      [=](OpTestContext& context) {
        const UnfoldGeometry geometry{2, 19, 35, 35, 32, format};
        const size_t size = extent(geometry.batch_size, geometry.channel_count, geometry.length);
        // The exponents cover underflow, subnormal values and overflow in float16.
        RealVector values(2 * size);
        for (double& value : values)
          value = std::ldexp(context.get_random().next_normal(),
                             context.get_random().next_index(46) - 27);
        void* matrix = context.allocate_output<char>(geometry.get_matrix_bytes());
        auto* tensor = context.allocate_output<Complex>(size);
        context.ops = {UnfoldToChannelsLast{geometry, context.upload_complex(values), matrix},
                       FoldToChannelsFirst{geometry, matrix, nullptr, tensor}};
        context.verify = [=, &context] {
          const auto actual = context.download(reinterpret_cast<float*>(tensor), values.size());
          const auto is_rounded = [&](double result, double value) {
            if (format == NumberFormat::kFloat32) return result == value;
            // The back ends break ties differently in bfloat16, so this allows half an ULP.
            if (format == NumberFormat::kBfloat16)
              return std::abs(result - value) <= std::ldexp(1.0, std::ilogb(value) - 8);
            return result ==
                   static_cast<double>(static_cast<_Float16>(std::clamp(value, -65504.0, 65504.0)));
          };
          context.expect_true(std::ranges::equal(actual, values, is_rounded),
                              "a round trip rounds each value to the nearest in the format");
        };
      }};
}

}  // namespace rfprint::selftest
