#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/selftest/cases.hpp"
#include "tools/selftest/conv_reference.hpp"

namespace rfprint::selftest {
namespace {

std::string format_conv_name(const char* pass, const ConvShape& shape, int batch_size) {
  return fmt::format("conv_{}_{}x{}_{}to{}_taps{}{}", pass, batch_size, shape.length,
                     shape.in_channels, shape.out_channels, shape.kernel_size,
                     shape.allows_bfloat16 ? "_bfloat16" : "");
}

void clear_padding(RealVector& values, int channel_count) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (static_cast<int>(i / 2 % get_channel_pitch(channel_count)) >= channel_count) values[i] = 0;
  }
}

/// Rounds a block's input as the back end stores it. With a positive threshold, modReLU amplifies
/// that rounding by threshold / |z|, and a large batch has pre-activations z close to zero.
void round_activations(RealVector& values, NumberFormat format) {
  if (format != NumberFormat::kFloat16) return;
  for (double& value : values) value = static_cast<double>(static_cast<_Float16>(value));
}

/// Random parameters and input, with the operations that pack the parameters and run the forward
/// pass.
struct ConvBlockFixture {
  ConvBlockFixture(OpTestContext& context, const ConvShape& shape, int batch_size)
      : plan(context.get_backend().plan_block(shape, batch_size)),
        parameters(context.draw_normal(shape.get_bias_offset(0),
                                       std::sqrt(0.5 / (shape.in_channels * shape.kernel_size)))),
        x(context.draw_normal(extent(batch_size, shape.length, shape.get_in_pitch(), 2))) {
    std::ranges::copy(context.draw_normal(extent(3, shape.out_channels), 0.5),
                      std::back_inserter(parameters));
    // With a positive threshold, modReLU is discontinuous at 0 and amplifies rounding without
    // bound.
    for (int i = 0; shape.allows_bfloat16 && i < shape.out_channels; ++i) {
      double& threshold = parameters[shape.get_threshold_offset(i)];
      threshold = -std::abs(threshold);
    }
    clear_padding(x, shape.in_channels);
    char* packed = context.allocate_output<char>(plan.packed_bytes);
    context.setup_ops.emplace_back(ConvPack{shape, context.upload_floats(parameters), packed});
    forward = {shape,
               batch_size,
               packed,
               context.upload_as(
                   x, shape.in_channels == 1 ? NumberFormat::kFloat32 : plan.activation_format),
               context.allocate_output<char>(plan.output_bytes),
               nullptr};
  }

  ConvPlan plan;
  RealVector parameters;
  RealVector x;
  ConvForward forward{};
};

}  // namespace

OpTestCase make_conv_forward_case(ConvShape shape, int batch_size) {
  return {format_conv_name("forward", shape, batch_size), [=](OpTestContext& context) {
            const ConvBlockFixture block(context, shape, batch_size);
            context.ops = {block.forward};
            context.verify = [=, &context] {
              const NumberFormat format =
                  shape.outputs_magnitude ? NumberFormat::kFloat32 : block.plan.activation_format;
              context.expect_near(
                  "y", block.forward.y,
                  ConvReference(shape, batch_size, block.parameters, block.x).forward(),
                  get_conv_tolerance(shape.allows_bfloat16 ? NumberFormat::kBfloat16
                                                           : block.plan.activation_format),
                  format);
            };
          }};
}

OpTestCase make_conv_stack_case(int length, const std::vector<int>& widths, int kernel_size,
                                int batch_size, bool is_training) {
  return {fmt::format("conv_stack_{}x{}_{}_taps{}{}", batch_size, length, fmt::join(widths, "_"),
                      kernel_size, is_training ? "_training" : ""),
          [=](OpTestContext& context) {
            std::vector<ConvBlockFixture> blocks;
            ConvStack stack;
            ConvShape shape{length, 1, 1, kernel_size, false};
            for (const int width : widths) {
              shape.out_channels = width;
              shape.outputs_magnitude = blocks.size() + 1 == widths.size();
              ConvBlockFixture& block = blocks.emplace_back(context, shape, batch_size);
              if (stack.block_count > 0) block.forward.x = stack.blocks[stack.block_count - 1].y;
              if (is_training)
                block.forward.saved = context.allocate_output<char>(block.plan.saved_bytes);
              stack.blocks[stack.block_count++] = block.forward;
              shape = {shape.get_pooled_length(), width, width, kernel_size, false};
            }
            context.ops = {stack};
            context.verify = [=, &context] {
              RealVector x = blocks[0].x;
              for (const ConvBlockFixture& block : blocks) {
                const ConvShape& block_shape = block.forward.shape;
                round_activations(x, block.plan.activation_format);
                x = ConvReference(block_shape, batch_size, block.parameters, x).forward();
                if (!is_training && !block_shape.outputs_magnitude) continue;
                context.expect_near("y", block.forward.y, x,
                                    3 * get_conv_tolerance(block.plan.activation_format),
                                    block_shape.outputs_magnitude ? NumberFormat::kFloat32
                                                                  : block.plan.activation_format);
              }
            };
          }};
}

OpTestCase make_conv_backward_case(ConvShape shape, int batch_size) {
  return {format_conv_name("backward", shape, batch_size), [=](OpTestContext& context) {
            ConvBlockFixture block(context, shape, batch_size);
            const ConvPlan& plan = block.plan;
            block.forward.saved = context.allocate_output<char>(plan.saved_bytes);
            context.setup_ops.emplace_back(block.forward);

            const NumberFormat dy_format =
                shape.outputs_magnitude ? NumberFormat::kFloat32 : plan.gradient_format;
            RealVector dy = context.draw_normal(
                extent(batch_size, shape.get_pooled_length(),
                       shape.outputs_magnitude ? shape.out_channels : 2 * shape.get_out_pitch()));
            if (!shape.outputs_magnitude) clear_padding(dy, shape.out_channels);
            const size_t dx_bytes =
                block.x.size() * (plan.gradient_format == NumberFormat::kFloat32 ? 4 : 2);
            const ConvBackward op{shape,
                                  batch_size,
                                  block.forward.packed,
                                  block.forward.x,
                                  block.forward.saved,
                                  context.upload_as(dy, dy_format),
                                  context.allocate_output<char>(dx_bytes),
                                  context.allocate_output<float>(shape.get_parameter_count()),
                                  context.allocate_output<char>(plan.scratch_bytes)};
            context.ops = {op};

            // The reference finds the non-differentiable outputs. The pass then runs again with
            // their gradients set to zero.
            context.verify = [=, &context]() mutable {
              const ConvReference reference(shape, batch_size, block.parameters, block.x);
              const std::vector<bool> is_nondifferentiable =
                  reference.find_nondifferentiable_outputs();
              for (size_t i = 0; i < dy.size(); ++i) dy[i] = is_nondifferentiable[i] ? 0 : dy[i];
              ConvBackward masked_op = op;
              masked_op.dy = context.upload_as(dy, dy_format);
              context.get_backend().run(masked_op);
              const ConvReference::Gradients expected = reference.backward(dy);
              const double tolerance = get_conv_tolerance(block.plan.backward_operand_format);
              context.expect_near("gradients", op.gradients, expected.parameters, tolerance);
              if (shape.in_channels > 1)
                context.expect_near("dx", op.dx, expected.x, tolerance, block.plan.gradient_format);
            };
          }};
}

}  // namespace rfprint::selftest
