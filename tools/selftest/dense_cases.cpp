#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/ops/losses.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

std::string format_dense_name(const char* pass, const DenseShape& shape, int row_count) {
  return fmt::format("dense_{}_{}x{}to{}", pass, row_count, shape.in_features, shape.out_features);
}

/// Calls f(x_index, weight_index, y_index) for each term of the matrix product.
template <class F>
void for_each_dense_term(const DenseShape& shape, int row_count, F f) {
  for (int row = 0; row < row_count; ++row) {
    for (int i = 0; i < shape.in_features; ++i) {
      for (int o = 0; o < shape.out_features; ++o)
        f(row * shape.in_features + i, i * shape.out_features + o, row * shape.out_features + o);
    }
  }
}

RealVector compute_dense_reference(const DenseShape& shape, int row_count,
                                   const RealVector& parameters, const RealVector& x) {
  RealVector y(extent(row_count, shape.out_features));
  for_each_dense_term(shape, row_count, [&](int x_index, int weight_index, int y_index) {
    y[y_index] += x[x_index] * parameters[weight_index];
  });
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] += parameters[shape.get_bias_offset() + i % shape.out_features];
    if (shape.has_relu) y[i] = std::max(y[i], shape.negative_slope * y[i]);
  }
  return y;
}

}  // namespace

OpTestCase make_dense_forward_case(DenseShape shape, int row_count, bool allows_bfloat16) {
  return {format_dense_name(allows_bfloat16 ? "bfloat16" : "forward", shape, row_count),
          [=](OpTestContext& context) {
            const RealVector parameters = context.draw_normal(shape.get_parameter_count());
            const RealVector x = context.draw_normal(extent(row_count, shape.in_features));
            auto* y = context.allocate_output<float>(extent(row_count, shape.out_features));
            context.ops = {DenseForward{shape, row_count, context.upload_floats(parameters),
                                        context.upload_floats(x), y, allows_bfloat16}};
            context.verify = [=, &context] {
              context.expect_near("y", y, compute_dense_reference(shape, row_count, parameters, x),
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_dense_classify_case(const std::vector<int>& widths, int row_count) {
  return {fmt::format("dense_classify_{}x{}", row_count, fmt::join(widths, "_")),
          [=](OpTestContext& context) {
            const RealVector input = context.draw_normal(extent(row_count, widths[0]));
            DenseClassify op{.predictions = context.allocate_output<Prediction>(row_count)};
            std::vector<RealVector> parameters;
            for (const float* x = context.upload_floats(input);
                 op.layer_count + 1 < std::ssize(widths);) {
              const DenseShape shape{widths[op.layer_count], widths[op.layer_count + 1],
                                     op.layer_count == 0, 0.25F};
              parameters.push_back(context.draw_normal(shape.get_parameter_count(),
                                                       1 / std::sqrt(shape.in_features)));
              auto* y = context.allocate_output<float>(extent(row_count, shape.out_features));
              op.layers[op.layer_count++] = {shape, row_count,
                                             context.upload_floats(parameters.back()), x, y};
              x = y;
            }
            context.ops = {op};
            context.verify = [=, &context] {
              RealVector x = input;
              for (int i = 0; i < op.layer_count; ++i) {
                x = compute_dense_reference(op.layers[i].shape, row_count, parameters[i], x);
                context.expect_near("y", op.layers[i].y, x, kFloat32Tolerance);
              }
              const double* logits = x.data();
              for (const Prediction& prediction : context.download(op.predictions, row_count)) {
                const double* max_logit = std::max_element(logits, logits + widths.back());
                double total = 0;
                for (int i = 0; i < widths.back(); ++i) total += std::exp(logits[i] - *max_logit);
                context.expect_true(prediction.label == max_logit - logits &&
                                        std::abs(prediction.confidence * total - 1) < 1e-3,
                                    "label and confidence match the reference");
                logits += widths.back();
              }
            };
          }};
}

OpTestCase make_dense_backward_case(DenseShape shape, int row_count, bool add_to_dx) {
  return {
      format_dense_name("backward", shape, row_count), [=](OpTestContext& context) {
        const RealVector parameters = context.draw_normal(shape.get_parameter_count());
        const RealVector x = context.draw_normal(extent(row_count, shape.in_features));
        const RealVector y = context.draw_normal(extent(row_count, shape.out_features));
        const RealVector dy = context.draw_normal(y.size());
        const RealVector initial_dx =
            add_to_dx ? context.draw_normal(x.size()) : RealVector(x.size());
        float* dx = add_to_dx ? context.upload_floats(initial_dx)
                              : context.allocate_output<float>(x.size());
        auto* gradients = context.allocate_output<float>(shape.get_parameter_count());
        context.ops = {DenseBackward{shape, row_count, context.upload_floats(parameters),
                                     context.upload_floats(x), context.upload_floats(y),
                                     context.upload_floats(dy), dx, add_to_dx, gradients}};
        context.verify = [=, &context] {
          const auto get_pre_activation_gradient = [&](size_t i) {
            return shape.has_relu && y[i] <= 0 ? shape.negative_slope * dy[i] : dy[i];
          };
          RealVector d_input = initial_dx;
          RealVector d_parameters(parameters.size());
          for_each_dense_term(shape, row_count, [&](int x_index, int weight_index, int y_index) {
            d_input[x_index] += get_pre_activation_gradient(y_index) * parameters[weight_index];
            d_parameters[weight_index] += get_pre_activation_gradient(y_index) * x[x_index];
          });
          for (size_t i = 0; i < y.size(); ++i)
            d_parameters[shape.get_bias_offset() + i % shape.out_features] +=
                get_pre_activation_gradient(i);
          context.expect_near("dx", dx, d_input, kFloat32Tolerance);
          context.expect_near("gradients", gradients, d_parameters, kFloat32Tolerance);
        };
      }};
}

OpTestCase make_batch_norm_case(int row_count, int width) {
  return {fmt::format("batch_norm_{}x{}", row_count, width), [=](OpTestContext& context) {
            const size_t size = extent(row_count, width);
            const RealVector parameters = context.draw_normal(extent(2, width));
            const RealVector x = context.draw_normal(size);
            const RealVector dy = context.draw_normal(size);
            const BatchNormForward forward{row_count,
                                           width,
                                           context.upload_floats(parameters),
                                           context.upload_floats(x),
                                           context.allocate_output<float>(size),
                                           context.allocate_output<ColumnStatistics>(width)};
            const BatchNormBackward backward{row_count,
                                             width,
                                             forward.parameters,
                                             forward.x,
                                             forward.statistics,
                                             context.upload_floats(dy),
                                             context.allocate_output<float>(size),
                                             context.allocate_output<float>(parameters.size())};
            context.ops = {forward, backward};
            context.verify = [=, &context] {
              RealVector y(size);
              RealVector dx(size);
              RealVector gradients(parameters.size());
              for (int column = 0; column < width; ++column) {
                double mean = 0;
                double variance = 1e-5;
                for (size_t i = column; i < size; i += width) mean += x[i] / row_count;
                for (size_t i = column; i < size; i += width)
                  variance += std::pow(x[i] - mean, 2) / row_count;
                const double standard_deviation = std::sqrt(variance);
                for (size_t i = column; i < size; i += width) {
                  y[i] = (x[i] - mean) / standard_deviation * parameters[column] +
                         parameters[width + column];
                  gradients[column] += dy[i] * (x[i] - mean) / standard_deviation;
                  gradients[width + column] += dy[i];
                  for (size_t j = column; j < size; j += width) {  // Each entry of the Jacobian.
                    const double entry = (i == j ? 1 : 0) -
                                         (1 + (x[i] - mean) * (x[j] - mean) / variance) / row_count;
                    dx[j] += dy[i] * parameters[column] / standard_deviation * entry;
                  }
                }
              }
              context.expect_near("y", forward.y, y, kFloat32Tolerance);
              context.expect_near("gradients", backward.gradients, gradients, kFloat32Tolerance);
              // With two rows, the terms of dx nearly cancel.
              context.expect_near("dx", backward.dx, dx, row_count == 2 ? 1e-3 : kFloat32Tolerance);
            };
          }};
}

}  // namespace rfprint::selftest
