// The body of the operation in search.hpp.
#pragma once

#include "kernels/ops/atomic.hpp"
#include "kernels/ops/dsss/preamble_estimates.inl"

namespace rfprint {
namespace dsss {

/// The search of one row.
template <class Team>
struct RowSearch {
  using Operation = SearchDsssFrames;

  /// Returns the sample phase of the Barker peak of `segment`, or -1 if it is not active.
  RF_HD_INLINE int find_barker_peak(int segment) const {
    // In noise, about 1 segment in 300 exceeds this ratio of the peak to the mean. In a frame the
    // ratio is from 2, with a long delay spread, to 9.
    constexpr float kMinContrast = 1.8F;
    float* powers = scratch.values;
    team.parallel_for(kSymbolSamples, [&](int phase) {
      float total = 0;
      RF_UNROLL
      for (int i = 0; i < Operation::kSummedProfiles; ++i)
        total += op.ring.get_profile(row, segment - i).powers[phase];
      powers[phase] = total;
    });
    // Each profile sums to 1, or to 0 in zero padding.
    constexpr float kThreshold = kMinContrast * Operation::kSummedProfiles / kSymbolSamples;
    int peak_count = 0;
    for (int phase = 0; phase < kSymbolSamples; ++phase)
      peak_count += powers[phase] > kThreshold ? 1 : 0;
    if (peak_count == 0) return -1;
    return team.argmax(kSymbolSamples, [&](int phase) { return powers[phase]; }).index;
  }

  /// Returns the earliest `order_start` of a frame of `segment`, from the run of active segments
  /// before it.
  RF_HD_INLINE int find_earliest_order_start(int segment) const {
    int first = segment;
    while (first > segment - Operation::kMaxRunSegments && find_barker_peak(first - 1) >= 0)
      --first;
    return op.ring.get_start(first - Operation::kOnsetSegments);
  }

  RF_HD_INLINE void write_horizon() const {
    int segment = op.segment_count;
    while (segment < op.scored_count && find_barker_peak(segment) < 0) ++segment;
    const int horizon = find_earliest_order_start(segment);
    team.run_once([&] { op.horizons[row] = horizon; });
  }

  /// Detects the phase changes of the `count` symbols from `symbols`, and returns their bits.
  RF_HD_INLINE uint64_t detect_bits(const Complex* symbols, int count, Complex rotation,
                                    int bits_per_symbol) const {
    team.parallel_for(count, [&](int m) {
      scratch.changes[m] =
          detect_phase_change(load(symbols[m]), load(symbols[m - 1]), rotation, bits_per_symbol);
    });
    return pack_phase_changes(scratch.changes, count, bits_per_symbol);
  }

  RF_HD_INLINE void search_segment(int segment) const {
    constexpr int kSegmentSymbols = BarkerProfileRing::kSegmentLength / kSymbolSamples;
    // The SFD, the descrambler's state, and the first reference of the differential detector.
    constexpr int kLeadSymbols = kDelimiterBits + Scrambler::kStateBits + 1;
    constexpr int kTrainingSymbols = 16;
    const int phase = find_barker_peak(segment);
    if (phase < 0) return;
    const int segment_start = op.ring.get_start(segment);
    const int first =
        segment_start - Operation::kOverlap + (phase + Operation::kOverlap) % kSymbolSamples;
    const Complex* samples = op.rows.get_row(row) + first;
    const Complex* symbols = scratch.symbols;
    scratch.rake.train(team, samples - kTrainingSymbols * kSymbolSamples, kTrainingSymbols);
    scratch.rake.despread(team, samples - kLeadSymbols * kSymbolSamples,
                          kLeadSymbols + kSegmentSymbols, scratch.symbols);
    // Squaring removes the modulation, and leaves twice the CFO's rotation per symbol.
    const Complex squared_sum = team.sum(kLeadSymbols - 1, [&](int m) {
      const Complex change = load(symbols[m + 1]) * conj(load(symbols[m]));
      return change * normalize_magnitude(change);
    });
    const Complex rotation = normalize_magnitude(normalize_magnitude(squared_sum) + Complex{1, 0});
    const uint64_t scrambled =
        detect_bits(symbols + 1, kLeadSymbols + kSegmentSymbols - 1, rotation, 1);
    const uint64_t bits = Scrambler::descramble(scrambled);

    const int end = segment_start + BarkerProfileRing::kSegmentLength + Operation::kOverlap;
    for (int symbol = 0; first + symbol * kSymbolSamples < end; ++symbol) {
      const auto delimiter = static_cast<unsigned>(bits >> symbol & 0xFFFF);
      const bool is_short = delimiter == get_standard_preamble(true).delimiter;
      if ((is_short || delimiter == get_standard_preamble(false).delimiter) &&
          decode_header(segment, first + symbol * kSymbolSamples, is_short,
                        scrambled >> (symbol + kDelimiterBits) & 0x7F, rotation))
        return;
    }
  }

  /// Returns the scrambler's state at the start of the SYNC field. `last_bits` are the last 7
  /// scrambled bits of the SFD.
  RF_HD_INLINE static unsigned rewind_scrambler(const PreambleFormat& preamble,
                                                uint64_t last_bits) {
    unsigned state = 0;
    for (int i = 0; i < Scrambler::kStateBits; ++i) state = state << 1 | (last_bits >> i & 1);
    Scrambler scrambler(state);
    for (int bit = kDelimiterBits; bit-- > 0;) scrambler.rewind(preamble.delimiter >> bit);
    for (int i = 0; i < preamble.sync_symbols; ++i) scrambler.rewind(preamble.sync_bit);
    return scrambler.get_state();
  }

  /// Decodes the header whose first symbol is at index `header_index`, and reports its frame.
  /// Returns whether the header is valid.
  RF_HD_INLINE bool decode_header(int segment, int header_index, bool is_short, uint64_t last_bits,
                                  Complex rotation) const {
    // The transmitter's oscillator and the receiver's AGC settle during these symbols.
    constexpr int kSettlingSymbols = 8;
    // The variance of a despread symbol relative to that of a sample, with a margin for multipath.
    constexpr float kDespreadNoiseRatio = 0.08F;
    const PreambleFormat preamble = get_standard_preamble(is_short);
    const int preamble_count = preamble.get_symbol_count();
    const int header_count = preamble.get_header_symbol_count();
    const Complex* header = op.rows.get_row(row) + header_index;
    const Complex* header_symbols = scratch.symbols + preamble_count;
    scratch.rake.train(team, header - Rake::kMaxTrainingSymbols * kSymbolSamples,
                       Rake::kMaxTrainingSymbols);
    scratch.rake.despread(team, header - preamble_count * kSymbolSamples,
                          preamble_count + header_count, scratch.symbols);
    const uint64_t scrambled =
        detect_bits(header_symbols, header_count, rotation, preamble.header_bits_per_symbol);
    DsssFrame frame{};
    frame.header.bits = Scrambler::descramble(scrambled << Scrambler::kStateBits | last_bits) &
                        ((uint64_t{1} << kHeaderBits) - 1);
    if (!frame.header.is_valid()) return false;

    const float timing = estimate_timing(team, scratch);
    frame.row = row;
    frame.segment_start = op.ring.get_start(segment);
    frame.header_start = header_index + static_cast<int>(floorf(timing + 0.5F));
    frame.timing = timing - floorf(timing + 0.5F);
    frame.has_short_preamble = is_short;
    frame.scrambler_state = rewind_scrambler(preamble, last_bits);
    frame.last_header_byte = scrambled >> (kHeaderBits - 8);
    // The input can start inside the SYNC field, but it must contain the SFD and the header.
    const int received_count = (frame.header_start - op.rows.first_valid) / kSymbolSamples;
    if (received_count < kDelimiterBits ||
        frame.get_payload_start() - kSymbolSamples / 2 > op.rows.input_end)
      return false;

    team.parallel_for(
        1, [&](int /*lane*/) { encode_plcp(frame.get_preamble(), frame.header, scratch.phases); });
    estimate_dc_and_snr(team, op.rows.get_row(row) + frame.header_start,
                        scratch.phases + preamble_count,
                        min_value(received_count, Rake::kMaxTrainingSymbols), scratch, frame);
    frame.match = estimate_match(team, header - kDelimiterBits * kSymbolSamples,
                                 header_symbols - kDelimiterBits, frame, scratch);
    if (!(frame.match > 0)) return true;
    const float noise_ratio = kDespreadNoiseRatio * frame.noise /
                              max_value(frame.power - frame.noise, 0.1F * frame.power);
    frame.cfo = estimate_cfo(team, max_value(kSettlingSymbols, preamble_count - received_count),
                             preamble_count + header_count, noise_ratio, scratch) /
                kSymbolSamples;
    frame.order_start = max_value(frame.get_start(), find_earliest_order_start(segment));
    team.run_once([&] { op.frames[fetch_add(op.frame_count, 1)] = frame; });
    return true;
  }

  const Operation& op;
  int row;
  Team team;
  SearchScratch& scratch;
};

}  // namespace dsss

template <class Team>
RF_HD_INLINE void SearchDsssFrames::apply(int index, Team team, Local& local) const {
  const dsss::RowSearch<Team> search{*this, index / (segment_count + 1), team, local};
  const int segment = index % (segment_count + 1);
  if (segment < segment_count) {
    search.search_segment(segment);
  } else {
    search.write_horizon();
  }
}

}  // namespace rfprint
