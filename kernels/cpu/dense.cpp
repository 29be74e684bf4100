#include <algorithm>
#include <bit>

#include "kernels/base/parallel.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/cpu/gemm.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/cpu/simd_target.hpp"
#include "kernels/ops/losses.hpp"
#include "rfprint/backend.hpp"

namespace rfprint::cpu {
namespace {

/// Returns about 48 rows, rounded to whole register tiles and balanced over the threads. The value
/// changes no result.
int get_rows_per_task(int row_count) {
  return round_up(ceil_div(row_count, round_up(ceil_div(row_count, 48), get_thread_count())), 6);
}

/// Returns the part of `gemm` that starts at `row` and `column`, with at most the given size.
Gemm select_outputs(const Gemm& gemm, int row, int row_count, int column, int column_count) {
  Gemm part = gemm;
  part.row_count = std::min(row_count, gemm.row_count - row);
  part.column_count = std::min(column_count, gemm.column_count - column);
  part.a += row * gemm.a_row_stride;
  part.b += column;
  part.c += row * gemm.c_row_stride + column;
  return part;
}

/// Multiplies by kDepthBlock rows of B at a time, so that the operands stay in the cache.
void multiply_in_blocks(const Gemm& gemm) {
  constexpr int kDepthBlock = 192;
  Gemm block = gemm;
  for (int k = 0; k < gemm.depth; k += kDepthBlock) {
    block.depth = std::min(kDepthBlock, gemm.depth - k);
    block.a = gemm.a + k * gemm.a_depth_stride;
    block.b = gemm.b + k * gemm.b_depth_stride;
    run_gemm(block);
    block.accumulate = true;
  }
}

/// Like multiply_in_blocks(), but rounds each block of both operands to bfloat16. The rows of A
/// must be contiguous, the depth even, and the column count a multiple of 16.
void multiply_in_bf16_blocks(const Gemm& gemm) {
  constexpr int kMaxWordCount = 112;  // An odd number of cache lines, to avoid set conflicts.
  const int b_pitch = gemm.column_count | 16;
  float* const a = get_thread_scratch(extent(gemm.row_count + b_pitch, kMaxWordCount));
  float* const b = a + extent(gemm.row_count, kMaxWordCount);
  for (int k = 0; k < gemm.depth; k += 2 * kMaxWordCount) {
    const int word_count = std::min(kMaxWordCount, (gemm.depth - k) / 2);
    run_on_simd_target([=] {
      const auto pack_pair = [](float low, float high) {
        return std::bit_cast<float>(to_complex_bf16({low, high}));
      };
      for (int row = 0; row < gemm.row_count; ++row) {
        const float* source = gemm.a + row * gemm.a_row_stride + k;
        float* words = a + extent(row, kMaxWordCount);
        SimdTeam::parallel_for(word_count, [&](ptrdiff_t i) {
          words[i] = pack_pair(source[2 * i], source[2 * i + 1]);
        });
      }
      for (int word = 0; word < word_count; ++word) {
        const float* source = gemm.b + (k + 2 * word) * gemm.b_depth_stride;
        float* words = b + extent(word, b_pitch);
        SimdTeam::parallel_for(gemm.column_count, [&](int i) {
          words[i] = pack_pair(source[i], source[gemm.b_depth_stride + i]);
        });
      }
    });
    run_gemm_bf16({gemm.row_count, gemm.column_count, word_count, a, kMaxWordCount, 1, b, b_pitch,
                   gemm.c, gemm.c_row_stride, gemm.accumulate || k > 0});
  }
}

void multiply_in_parallel(const Gemm& gemm) {
  const int rows_per_task = get_rows_per_task(gemm.row_count);
  parallel_for(ceil_div(gemm.row_count, rows_per_task), [&](int task) {
    multiply_in_blocks(
        select_outputs(gemm, task * rows_per_task, rows_per_task, 0, gemm.column_count));
  });
}

/// Multiplies `op.dy` in place by the leaky ReLU's derivative, and writes the bias gradient.
void apply_activation_gradient(const DenseBackward& op) {
  const auto [in_features, out_features, has_relu, negative_slope] = op.shape;
  float* __restrict d_bias = op.gradients + op.shape.get_bias_offset();
  std::fill_n(d_bias, out_features, 0.0F);
  for (int row = 0; row < op.row_count; ++row) {
    float* __restrict dy = op.dy + extent(row, out_features);
    const float* y = op.y + extent(row, out_features);
    if (has_relu) {
      for (int i = 0; i < out_features; ++i) dy[i] *= y[i] > 0 ? 1.0F : negative_slope;
    }
    for (int i = 0; i < out_features; ++i) d_bias[i] += dy[i];
  }
}

}  // namespace

void run(const DenseForward& op) {
  const auto [in_features, out_features, has_relu, negative_slope] = op.shape;
  const Gemm gemm{op.row_count,  out_features, in_features, op.x,         in_features, 1,
                  op.parameters, out_features, op.y,        out_features, true};
  const bool is_bf16 = op.allows_bfloat16 && in_features % 2 == 0 && out_features % 16 == 0;
  const int rows_per_task = get_rows_per_task(op.row_count);
  const int row_task_count = ceil_div(op.row_count, rows_per_task);
  // With few rows, the time is that of reading the weights, so the threads divide the columns.
  constexpr size_t kMinParallelWeightCount = size_t{1} << 17;
  const int columns_per_task =
      row_task_count == 1 && op.shape.get_bias_offset() >= kMinParallelWeightCount
          ? round_up(ceil_div(out_features, get_thread_count()), 64)
          : out_features;
  const int column_task_count = ceil_div(out_features, columns_per_task);
  parallel_for(row_task_count * column_task_count, [&](int task) {
    const int column = task % column_task_count * columns_per_task;
    const Gemm part = select_outputs(gemm, task / column_task_count * rows_per_task, rows_per_task,
                                     column, columns_per_task);
    for (int row = 0; row < part.row_count; ++row) {
      std::copy_n(op.parameters + op.shape.get_bias_offset() + column, part.column_count,
                  part.c + row * part.c_row_stride);
    }
    is_bf16 ? multiply_in_bf16_blocks(part) : multiply_in_blocks(part);
    if (!op.shape.has_relu) return;
    const float slope = op.shape.negative_slope;
    run_on_simd_target([=] {
      for (int row = 0; row < part.row_count; ++row) {
        float* y = part.c + row * part.c_row_stride;
        for (int i = 0; i < part.column_count; ++i) y[i] = max_value(y[i], y[i] * slope);
      }
    });
  });
}

void run(const DenseBackward& op) {
  const auto [in_features, out_features, has_relu, negative_slope] = op.shape;
  run_on_simd_target([&] { apply_activation_gradient(op); });
  multiply_in_parallel({in_features, out_features, op.row_count, op.x, 1, in_features, op.dy,
                        out_features, op.gradients, out_features, false});

  // dx = dy W^T. Each task transposes one panel of the weights.
  constexpr int kPanelWidth = 64;
  parallel_for(ceil_div(in_features, kPanelWidth), [&](int task) {
    const auto [input_count, output_count] = std::pair(op.shape.in_features, op.shape.out_features);
    const int first = task * kPanelWidth;
    const int width = std::min(kPanelWidth, input_count - first);
    float* panel = get_thread_scratch(extent(output_count, kPanelWidth));
    for (int i = 0; i < width; ++i) {
      const float* weights = op.parameters + extent(first + i, output_count);
      for (int o = 0; o < output_count; ++o) panel[o * kPanelWidth + i] = weights[o];
    }
    run_gemm({op.row_count, width, output_count, op.dy, output_count, 1, panel, kPanelWidth,
              op.dx + first, input_count, op.should_accumulate_dx});
  });
}

void run(const DenseClassify& op) {
  for (int i = 0; i < op.layer_count; ++i) run(op.layers[i]);
  run(op.make_argmax());
}

}  // namespace rfprint::cpu
