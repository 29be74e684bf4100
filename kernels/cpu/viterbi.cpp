// DecodeConvolutionalCode, with all 64 path metrics in vector registers as 16-bit integers.
#include <bit>
#include <cstring>
#include <span>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/ops/ofdm/receiver.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/viterbi.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
// A step is limited by its latency, which 512-bit shuffles would increase.
using D = hn::CappedTag<int16_t, 16>;
using V = hn::Vec<D>;
constexpr size_t kLanes = hn::MaxLanes(D{});
constexpr size_t kVectorCount = ofdm::kButterflyCount / kLanes;
/// The bytes of one step's decisions. Bit s is set if the surviving path into state s comes from
/// the upper half of the states.
constexpr size_t kDecisionBytes = ofdm::kStateCount / 8;

/// Sets `first` and `second` to the lanes of `even` and `odd` in alternation.
HWY_INLINE void interleave(V even, V odd, V& first, V& second) {
  const D d;
  const V lower = hn::InterleaveLower(d, even, odd);
  const V upper = hn::InterleaveUpper(d, even, odd);
  first = kLanes > 8 ? hn::ConcatLowerLower(d, upper, lower) : lower;
  second = kLanes > 8 ? hn::ConcatUpperUpper(d, upper, lower) : upper;
}

/// Returns the soft bit at `pointer` in every lane. A byte broadcast reads memory directly.
HWY_INLINE V broadcast_soft_bit(const int8_t* pointer) {
  return hn::ShiftRight<8>(hn::BitCast(D{}, hn::Set(hn::Repartition<int8_t, D>(), *pointer)));
}

// A butterfly's highest bit flips only generator A, and the next one flips neither generator.
static_assert(kLanes >= 8 && (ofdm::kGeneratorA >> 4 & 3) == 2 &&
              (ofdm::kGeneratorB >> 4 & 3) == 0);

void add_compare_select(const ofdm::ReceiverTables& tables, const ofdm::RateTable& rate,
                        const int8_t* soft_bits, int step_count, uint8_t* decisions) {
  // A step changes a metric by at most 254, and metrics differ by at most 7,048.
  constexpr int kMaxStepsPerNormalization = 96;
  const D d;
  const hn::Repartition<int8_t, D> d8;
  const V signs_a = hn::LoadU(d, tables.branch_signs[0]);
  const V signs_b = hn::LoadU(d, tables.branch_signs[1]);
  V metrics[2 * kVectorCount];
  for (V& metric : metrics) metric = hn::Set(d, ofdm::kUnreachableMetric);
  metrics[0] = hn::IfThenZeroElse(hn::FirstN(d, 1), metrics[0]);

  const int symbol_steps = rate.data_bits_per_symbol;
  for (int step = 0; step < step_count;) {
    const int symbol = step / symbol_steps;
    const int first = step % symbol_steps;
    const int count =
        min_value(min_value(symbol_steps - first, step_count - step), kMaxStepsPerNormalization);
    const int8_t* soft = soft_bits + extent(symbol / ofdm::kTileSymbols, ofdm::kSoftTileBytes) +
                         symbol % ofdm::kTileSymbols;
    for (const auto& offsets : std::span(rate.soft_offsets + first, count)) {
      const V a = broadcast_soft_bit(soft + offsets[0]) * signs_a;
      const V b = broadcast_soft_bit(soft + offsets[1]) * signs_b;
      V next_metrics[2 * kVectorCount];
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectorCount; ++v) {
        const V branch = v < kVectorCount / 2 ? b + a : b - a;
        const V low = metrics[v];
        const V high = metrics[kVectorCount + v];
        interleave(hn::Max(low + branch, high - branch), hn::Max(low - branch, high + branch),
                   next_metrics[2 * v], next_metrics[2 * v + 1]);
        const auto even = hn::BitCast(d8, hn::VecFromMask(d, high - branch > low + branch));
        const auto odd = hn::BitCast(d8, hn::VecFromMask(d, high + branch > low - branch));
        hn::StoreMaskBits(d8, hn::MaskFromVec(hn::OddEven(odd, even)), decisions + v * kLanes / 4);
      }
#pragma GCC unroll 8
      for (size_t v = 0; v < 2 * kVectorCount; ++v) metrics[v] = next_metrics[v];
      decisions += kDecisionBytes;
    }
    const V baseline = hn::Set(d, hn::GetLane(metrics[0]));
    for (V& metric : metrics) metric -= baseline;
    step += count;
  }
}

/// Follows the surviving path back from state 0, and writes its input bits.
void trace_back(const uint8_t* decisions, int step_count, uint8_t* bits) {
  uint64_t state = 0;
  const auto trace_byte = [&](int index, int bit_count) {
    uint64_t byte = 0;
#pragma GCC unroll 8
    for (int bit = bit_count - 1; bit >= 0; --bit) {
      uint64_t word = 0;
      std::memcpy(&word, decisions + (extent(8, index) + bit) * kDecisionBytes, sizeof(word));
      byte = 2 * byte + (state & 1);
      // The rotations put the decision in the state's highest bit, and only one depends on `state`.
      state = state >> 1 |
              (std::rotr(std::rotl(word, 5), static_cast<int>(state)) & ofdm::kButterflyCount);
    }
    bits[index] = static_cast<uint8_t>(byte);
  };
  trace_byte(step_count / 8, step_count % 8);
  for (int index = step_count / 8 - 1; index >= 0; --index) trace_byte(index, 8);
}

void decode_job(const ofdm::Workspace& work, const ofdm::PayloadJob& job) {
  const int step_count = ofdm::count_data_bits(job.header.data.length);
  // StoreMaskBits requires 8 bytes of padding.
  auto* decisions = reinterpret_cast<uint8_t*>(
      get_thread_scratch((step_count + 1) * kDecisionBytes / sizeof(float)));
  add_compare_select(*work.tables, work.tables->rates[job.header.data.rate_index],
                     work.get_soft_bits(job.first_tile), step_count, decisions);
  trace_back(decisions, step_count, work.get_data_bits(job));
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(decode_job);

void run(const DecodeConvolutionalCode& op) {
  parallel_for(op.work.counts->job_count,
               [&](int index) { HWY_DYNAMIC_DISPATCH(decode_job)(op.work, op.work.jobs[index]); });
}

}  // namespace rfprint::cpu
#endif
