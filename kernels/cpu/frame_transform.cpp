// FrameTransform on the CPU: 8 frames at a time, with planar rows.
#include "kernels/ops/tensor/frame_transform.inl"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {
namespace {

/// [row][re or im][lane]. Two rows of four lanes are the transpose of two samples of four frames.
struct PlanarRows {
  static constexpr int kLaneCount = 8;
  static constexpr ptrdiff_t kRowSize = 16;
  using Quad [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;

  Complex get(int row, int lane) const {
    return {data[row * kRowSize + lane], data[row * kRowSize + kLaneCount + lane]};
  }
  void set(int row, int lane, Complex value) const {
    data[row * kRowSize + lane] = value.re;
    data[row * kRowSize + kLaneCount + lane] = value.im;
  }

  PlanarRows skip_rows(int count) const { return {data + count * kRowSize}; }

  template <class F>
  static void for_each_butterfly(SimdTeam /*team*/, int count, int stride, F f) {
    SimdTeam::parallel_for_2d<kLaneCount>(
        stride, [&](int i, int lane) { f(i, std::integral_constant<int, 0>(), lane); });
    for (int base = stride; base < count; base += stride)
      SimdTeam::parallel_for_2d<kLaneCount>(stride,
                                            [&](int i, int lane) { f(base + i, base, lane); });
  }

  /// Transposes a 4 x 4 matrix, given functions that return the addresses of the rows.
  template <class Source, class Destination>
  static void transpose_quads(Source get_source, Destination get_destination) {
    const auto load_quad = [&](int i) -> Quad {
      return *reinterpret_cast<const Quad*>(get_source(i));
    };
    const Quad low_01 = __builtin_shufflevector(load_quad(0), load_quad(1), 0, 4, 1, 5);
    const Quad low_23 = __builtin_shufflevector(load_quad(2), load_quad(3), 0, 4, 1, 5);
    const Quad high_01 = __builtin_shufflevector(load_quad(0), load_quad(1), 2, 6, 3, 7);
    const Quad high_23 = __builtin_shufflevector(load_quad(2), load_quad(3), 2, 6, 3, 7);
    *reinterpret_cast<Quad*>(get_destination(0)) =
        __builtin_shufflevector(low_01, low_23, 0, 1, 4, 5);
    *reinterpret_cast<Quad*>(get_destination(1)) =
        __builtin_shufflevector(low_01, low_23, 2, 3, 6, 7);
    *reinterpret_cast<Quad*>(get_destination(2)) =
        __builtin_shufflevector(high_01, high_23, 0, 1, 4, 5);
    *reinterpret_cast<Quad*>(get_destination(3)) =
        __builtin_shufflevector(high_01, high_23, 2, 3, 6, 7);
  }

  template <class F>
  void gather(SimdTeam team, const Complex* source, const int* offsets, int count, F f) const {
    const PlanarRows rows = *this;
    for (int first = 0; first < kLaneCount; first += 4) {
      const Complex* frames[] = {source + offsets[first], source + offsets[first + 1],
                                 source + offsets[first + 2], source + offsets[first + 3]};
      for (ptrdiff_t row = 0; row + 1 < count; row += 2) {
        transpose_quads(
            [&](int i) { return frames[i] + row; },
            [&](ptrdiff_t i) { return rows.data + row * kRowSize + i * kLaneCount + first; });
      }
      for (int i = 0; i < 4; ++i) rows.set(count - 1, first + i, frames[i][count - 1]);
    }
    frame_detail::map_rows(team, rows, count,
                           [&](int row, int /*lane*/, Complex z) { return f(row, load(z)); });
  }

  template <class F>
  void scatter(SimdTeam team, Complex* destination, int lane_count, int count, F f) const {
    const PlanarRows rows = *this;
    frame_detail::map_rows(team, rows, count,
                           [&](int row, int /*lane*/, Complex z) { return f(row, load(z)); });
    for (int first = 0; first < lane_count; first += 4) {
      // Lanes from `lane_count` on hold copies of the last frame.
      Complex* frames[4];
      for (int i = 0; i < 4; ++i)
        frames[i] = destination + extent(min_value(first + i, lane_count - 1), count);
      for (ptrdiff_t row = 0; row + 1 < count; row += 2) {
        // Prefetches the next group's output, a cache line at a time.
        __builtin_prefetch(destination + extent(kLaneCount + first, count) + 4 * row, 1, 2);
        transpose_quads(
            [&](ptrdiff_t i) { return rows.data + row * kRowSize + i * kLaneCount + first; },
            [&](int i) { return frames[i] + row; });
      }
      for (int i = 0; i < 4; ++i) frames[i][count - 1] = rows.get(count - 1, first + i);
    }
  }

  float* data;
};

struct FrameGroups {
  FrameTransform op;

  int get_team_count() const { return count_frame_groups<PlanarRows>(op); }
  int get_scratch_size() const {
    return FrameTransform::get_team_scratch_size(op.tables, PlanarRows::kLaneCount);
  }
  void apply(int group, SimdTeam team, float* scratch) const {
    transform_frame_group<PlanarRows>(op, group, team, scratch);
  }
};

}  // namespace

void run(const FrameTransform& op) {
  constexpr size_t kRowsPerTask = 2048;
  const FrameGroups groups{op};
  run_in_tasks(groups, groups.get_team_count(),
               ceil_div(kRowsPerTask, extent(op.tables.fft_size, op.frames_per_chunk)));
}

}  // namespace rfprint::cpu
