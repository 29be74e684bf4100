// DecodeConvolutionalCode, with one warp for each segment of about 256 bits.
//
// A lane holds one butterfly's two states. Each is a word with the path metric in its upper bits
// and the path's latest decisions in the lower ones, so one maximum selects both. After a step, a
// lane exchanges one state with a partner instead of restoring the order of the states. The
// butterfly's index is therefore the lane's, rotated left by the step modulo 5.
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/ofdm/receiver.hpp"

namespace rfprint::cuda {
namespace {

/// The steps whose decisions a word holds. It is a multiple of the rotation's period.
constexpr int kGroupSteps = 10;
constexpr int kDecisionMask = (1 << kGroupSteps) - 1;
constexpr int kLaneBits = 5;
/// A step's decision is the input bit of this many steps before.
constexpr int kDecisionDelay = 6;

constexpr int kSegmentsPerTile = 8;
constexpr int kMaxSegmentBytes = ceil_div(ofdm::RateTable::kMaxDataBitsPerSymbol, kSegmentsPerTile);
/// Steps that are decoded before and after a segment. At the highest code rate, 5/6, surviving
/// paths merge within about 90.
constexpr int kOverlapSteps = 120;
constexpr int kMaxGroups = ceil_div(8 * kMaxSegmentBytes + 2 * kOverlapSteps, kGroupSteps);

__device__ __forceinline__ int reverse_state(int state) {
  int reversed = 0;
#pragma unroll
  for (int bit = 0; bit < 6; ++bit) reversed |= (state >> bit & 1) << (5 - bit);
  return reversed;
}

struct DecodeSegments {
  ofdm::Workspace work;

  struct Local {
    int2 soft_bits[kMaxGroups * kGroupSteps];  ///< Scaled to the metric's bits.
    /// Each group's decisions on the path into each state. States are bit-reversed, so the first
    /// six decisions of a group are the index of its initial state.
    uint16_t paths[kMaxGroups][ofdm::kStateCount];
    uint16_t decisions[kMaxGroups + 2];  ///< Those of the best path, followed by zeros.
  };

  int get_max_team_count() const { return work.tile_capacity * kSegmentsPerTile; }
  __device__ int get_team_count() const { return work.get_tile_count() * kSegmentsPerTile; }

  /// Steps before the field's first are certain zeros, which keep the best path in state 0.
  __device__ __forceinline__ void load_soft_bits(const ofdm::PayloadJob& job, int first_step,
                                                 int step_count, WarpTeam team,
                                                 Local& local) const {
    const ofdm::RateTable& rate = work.tables->rates[job.header.data.rate_index];
    const int symbol_steps = rate.data_bits_per_symbol;
    const int8_t* soft_bits = work.get_soft_bits(job.first_tile);
#pragma unroll 8
    for (int i = team.lane; i < step_count; i += kWarpSize) {
      const int step = max_value(first_step + i, 0);
      const int symbol = step / symbol_steps;
      const uint16_t* offsets = rate.soft_offsets[step - symbol * symbol_steps];
      const int8_t* soft = soft_bits + extent(symbol / ofdm::kTileSymbols, ofdm::kSoftTileBytes) +
                           symbol % ofdm::kTileSymbols;
      const auto load_soft_bit = [&](int offset) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): a soft bit is a signed number.
        const int value = __ldg(soft + offset);
        return (first_step + i < 0 ? ofdm::kUnreachableMetric : value) * (kDecisionMask + 1);
      };
      local.soft_bits[i] = {load_soft_bit(__ldg(offsets)), load_soft_bit(__ldg(offsets + 1))};
    }
    __syncwarp();
  }

  /// Fills `local.paths`, and returns the bit-reversed state with the best final metric.
  __device__ __forceinline__ int add_compare_select(int group_count, bool starts_in_state_0,
                                                    int lane, Local& local) const {
    int signs_a[kLaneBits];
    int signs_b[kLaneBits];
#pragma unroll
    for (int phase = 0; phase < kLaneBits; ++phase) {
      const int butterfly = (lane << phase | lane >> (kLaneBits - phase)) % kWarpSize;
      signs_a[phase] = work.tables->branch_signs[0][butterfly];
      signs_b[phase] = work.tables->branch_signs[1][butterfly];
    }
    const int low_index = reverse_state(lane);
    int high = starts_in_state_0 ? ofdm::kUnreachableMetric * (kDecisionMask + 1) : 0;
    int low = lane == 0 ? 0 : high;
    for (int group = 0; group < group_count; ++group) {
#pragma unroll
      for (int step = 0; step < kGroupSteps; ++step) {
        const int phase = step % kLaneBits;
        const int2 soft = local.soft_bits[group * kGroupSteps + step];
        const int branch = soft.x * signs_a[phase] + soft.y * signs_b[phase];
        // The decisions are stored inverted, so that the lower state wins a tie, as on the CPU.
        const int even = max_value(low + ((1 << step) + branch), high - branch);
        const int odd = max_value(low + ((1 << step) - branch), high + branch);
        const int partner_bit = 1 << (kLaneBits - 1 - phase);
        const bool keeps_odd = (lane & partner_bit) != 0;
        const int received = __shfl_xor_sync(kFullWarpMask, keeps_odd ? even : odd, partner_bit);
        low = keeps_odd ? received : even;
        high = keeps_odd ? odd : received;
      }
      local.paths[group][low_index] = static_cast<uint16_t>(~low & kDecisionMask);
      local.paths[group][low_index + 1] = static_cast<uint16_t>(~high & kDecisionMask);
      low &= ~kDecisionMask;
      high &= ~kDecisionMask;
    }
    __syncwarp();
    return argmax_lanes(
               {static_cast<float>(max_value(low, high)), low_index + (high > low ? 1 : 0)})
        .index;
  }

  __device__ __forceinline__ void apply(int index, WarpTeam team, Local& local) const {
    const int tile = index / kSegmentsPerTile;
    if (work.tile_jobs[tile] < 0) return;
    const ofdm::PayloadJob& job = work.jobs[work.tile_jobs[tile]];
    const int field_steps = ofdm::count_data_bits(job.header.data.length);
    const int tile_bytes = work.tables->rates[job.header.data.rate_index].data_bits_per_symbol *
                           ofdm::kTileSymbols / 8;
    const int segment_bytes = ceil_div(tile_bytes, ceil_div(tile_bytes, kMaxSegmentBytes));
    const int tile_offset = (tile - job.first_tile) * tile_bytes;
    const int first_byte = tile_offset + index % kSegmentsPerTile * segment_bytes;
    const int end_byte = min_value(min_value(first_byte + segment_bytes, tile_offset + tile_bytes),
                                   ceil_div(field_steps, 8));
    if (first_byte >= end_byte) return;

    const int end_step = min_value(8 * end_byte + kOverlapSteps, field_steps);
    const int group_count =
        ceil_div(end_step - max_value(8 * first_byte - kOverlapSteps, 0), kGroupSteps);
    const int first_step = end_step - group_count * kGroupSteps;
    load_soft_bits(job, first_step, end_step - first_step, team, local);
    const int best_state = add_compare_select(group_count, first_step <= 0, team.lane, local);
    team.run_once([&] {
      int state = end_step == field_steps ? 0 : best_state;
      local.decisions[group_count] = local.decisions[group_count + 1] = 0;
      for (int group = group_count - 1; group >= 0; --group) {
        const uint16_t decisions = local.paths[group][state];
        local.decisions[group] = decisions;
        state = decisions % ofdm::kStateCount;
      }
    });
    uint8_t* bytes = work.get_data_bits(job) + first_byte;
    team.parallel_for(end_byte - first_byte, [&](int i) {
      const int step = 8 * (first_byte + i) + kDecisionDelay - first_step;
      const uint16_t* groups = local.decisions + step / kGroupSteps;
      bytes[i] = static_cast<uint8_t>((groups[0] | groups[1] << kGroupSteps) >> step % kGroupSteps);
    });
  }
};

}  // namespace

void run(const LaunchContext& context, const DecodeConvolutionalCode& op) {
  launch_teams(context, DecodeSegments{op.work});
}

}  // namespace rfprint::cuda
