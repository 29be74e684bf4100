// FrameTransform on the GPU: a thread block transforms 8 short frames or one long frame.
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/tensor/frame_transform.inl"

namespace rfprint::cuda {
namespace {

/// Complex values [row][lane].
template <int kLanes>
struct InterleavedRows {
  static constexpr int kLaneCount = kLanes;

  RF_HD Complex get(int row, int lane) const {
    return reinterpret_cast<const Complex*>(data)[row * kLanes + lane];
  }
  RF_HD void set(int row, int lane, Complex value) const {
    reinterpret_cast<Complex*>(data)[row * kLanes + lane] = value;
  }

  RF_HD InterleavedRows skip_rows(int count) const {
    return {data + 2 * kLanes * ptrdiff_t{count}};
  }

  template <class Team, class F>
  RF_HD static void for_each_butterfly(Team team, int count, int stride, F f) {
    // i * reciprocal >> 31 is i / stride, because i * stride is less than 2^31.
    const uint32_t reciprocal = 0x80000000U / stride + 1;
    team.template parallel_for_2d<kLanes>(count, [&](int i, int lane) {
      f(i, static_cast<int>(static_cast<uint64_t>(i) * reciprocal >> 31) * stride, lane);
    });
  }

  template <class Team, class F>
  RF_HD void gather(Team team, const Complex* source, const int* offsets, int count, F f) const {
    team.template parallel_for_2d<kLanes>(
        count, [&](int row, int lane) { set(row, lane, f(row, source[offsets[lane] + row])); });
  }

  template <class Team, class F>
  RF_HD void scatter(Team team, Complex* destination, int lane_count, int count, F f) const {
    team.template parallel_for_2d<kLanes>(count, [&](int row, int lane) {
      if (lane < lane_count) destination[lane * count + row] = f(row, get(row, lane));
    });
  }

  float* data;
};

template <int kLanes>
struct SharedFrameGroups {
  static constexpr int kMinWarpCount = 4;
  static constexpr int kMaxWarpCount = 8;

  FrameTransform op;

  RF_HD int get_team_count() const { return count_frame_groups<InterleavedRows<kLanes>>(op); }
  RF_HD int get_scratch_size() const {
    return FrameTransform::get_team_scratch_size(op.tables, kLanes);
  }

  template <class Team>
  RF_HD void apply(int group, Team team, float* scratch) const {
    transform_frame_group<InterleavedRows<kLanes>>(op, group, team, scratch);
  }
};

/// For frames that exceed shared memory. Each block loops over frames in its own global scratch.
struct OverflowFrameGroups {
  using Rows = InterleavedRows<1>;
  static constexpr int kMinWarpCount = 8;
  static constexpr int kMaxWarpCount = 8;

  FrameTransform op;

  RF_HD int get_team_count() const {
    return min_value(count_frame_groups<Rows>(op),
                     FrameTransform::get_overflow_team_count(op.tables));
  }

  template <class Team>
  RF_HD void apply(int index, Team team) const {
    float* scratch =
        op.overflow_scratch + extent(index, FrameTransform::get_team_scratch_size(op.tables, 1));
    const int team_count = get_team_count();
    for (int group = index; group < count_frame_groups<Rows>(op); group += team_count)
      transform_frame_group<Rows>(op, group, team, scratch);
  }
};

}  // namespace

void run(const LaunchContext& context, const FrameTransform& op) {
  if (const SharedFrameGroups<8> groups{op}; groups.get_scratch_size() <= kMaxScratchFloats) {
    launch_portable(context, groups);
  } else if (FrameTransform::get_overflow_team_count(op.tables) == 0) {
    launch_portable(context, SharedFrameGroups<1>{op});
  } else {
    launch_portable(context, OverflowFrameGroups{op});
  }
}

}  // namespace rfprint::cuda
