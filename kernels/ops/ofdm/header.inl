// The body of DecodeOfdmHeaders.
#pragma once

#include "kernels/ops/frame_measurements.inl"
#include "kernels/ops/ofdm/equalizer.inl"
#include "kernels/ops/ofdm/signal_fields.hpp"
#include "kernels/ops/ofdm/synchronizer.inl"

namespace rfprint {
namespace ofdm {

struct SignalScratch {
  ToneTile points;
  PlanarArray<kTileSymbols> rotations;
  int8_t soft_bits[2][kSoftPlaneBytes];  ///< Of BPSK on the I axis, and on the Q axis.
  int16_t metrics[2][kStateCount];
  uint8_t decisions[kHeSignalBits][2][kButterflyCount];
};

struct HeaderScratch {
  union {
    SynchronizerScratch synchronizer;
    TransformScratch transform;
    ChannelScratch estimator;
    SignalScratch signal;
    FrameMeasurementScratch measurement;
  };
  ToneTile spectra;
  ChannelEstimate channel;
  int reserved_index;
};

/// Decodes the signal fields of one frame. All of them lie in one tile, which holds the two long
/// training symbols, L-SIG and up to five more symbols.
template <class Team>
struct HeaderDecoder {
  static constexpr int kSignalSymbol = 2;
  static constexpr int kHtTrainingSymbol = kSignalSymbol + 4;
  /// These samples include the two symbols after L-SIG, which identify the format.
  static constexpr int kMinSamples = count_frame_samples(2);
  /// These samples include RL-SIG and HE-SIG-A, which is at most four symbols.
  static constexpr int kHeHeaderSamples = count_frame_samples(5);
  static_assert(DecodeOfdmHeaders::kHeaderDelay >= kMinSamples);

  Team team;
  const ReceiverTables& tables;
  HeaderScratch& scratch;

  /// Returns the offset in `soft_bits` of the symbol `index` symbols after L-SIG.
  RF_HD_INLINE static int get_bpsk_offset(int index) { return kSignalSymbol + index; }
  RF_HD_INLINE static int get_qbpsk_offset(int index) {
    return kSoftPlaneBytes + get_bpsk_offset(index);
  }

  RF_HD_INLINE void transform(const SampleRows& rows, const Preamble& preamble) const {
    const int available_count =
        (rows.end - preamble.first_path - kPreambleSamples) / kSymbolSamples;
    transform_symbols(
        team, rows, preamble, tables, min_value(kSignalSymbol + available_count, kTileSymbols),
        [](int symbol) {
          return kPreambleSamples + (symbol - kSignalSymbol) * kFftSize +
                 max_value(symbol - kSignalSymbol + 1, 0) * kPrefixSamples;
        },
        [&](int tone, int symbol, Complex value) { scratch.spectra.set(tone, symbol, value); },
        scratch.transform);
  }

  RF_HD_INLINE void load_training(int first_symbol, int second_symbol) const {
    team.parallel_for(kToneCount, [&](int tone) {
      scratch.estimator.training[0].set(tone, scratch.spectra.get(tone, first_symbol));
      scratch.estimator.training[1].set(tone, scratch.spectra.get(tone, second_symbol));
    });
  }

  /// Replaces the four outer tones of both training symbols with their HT-LTF equivalents,
  /// estimated from the known values that HE adds to L-SIG and RL-SIG.
  RF_HD_INLINE void fill_outer_tones() const {
    team.parallel_for(2, [&](int index) {
      PlanarArray<kToneCount>& training = scratch.estimator.training[index];
      Complex pilots{};
      for (int pilot = 0; pilot < kPilotCount; ++pilot) {
        const int tone = kDataToneCount + pilot;
        pilots += scratch.spectra.get(tone, kSignalSymbol + index) * conj(training[tone]) *
                  (get_pilot_value(index, pilot) * tables.training[tone]);
      }
      const Complex derotation = conj(to_unit_magnitude(pilots));
      for (int i = 0; i < 2 * kOuterToneCount; ++i) {
        const int tone = (kDataToneCount - kOuterToneCount + i) % kDataToneCount;
        const float reference = tone == kDataToneCount - 1 ? 1 : -1;
        training.set(tone, scratch.spectra.get(tone, kSignalSymbol + index) * derotation *
                               (reference * tables.training[tone]));
      }
    });
  }

  /// Sets `points` and `soft_bits`. Each symbol's phase is that of its pilots, which L-SIG's own
  /// points then refine.
  RF_HD_INLINE void demodulate() const {
    SignalScratch& signal = scratch.signal;
    const ChannelEstimate& channel = scratch.channel;
    const auto equalize = [&](int tone, int symbol) {
      return scratch.spectra.get(tone, symbol) *
             Complex{channel.inverse_re[tone], channel.inverse_im[tone]};
    };
    team.parallel_for(kTileSymbols, [&](int symbol) {
      Complex pilots{};
      RF_UNROLL
      for (int pilot = 0; pilot < kPilotCount; ++pilot) {
        const int tone = kDataToneCount + pilot;
        pilots +=
            equalize(tone, symbol) * (channel.reliability[tone] *
                                      get_pilot_value(max_value(symbol - kSignalSymbol, 0), pilot));
      }
      signal.rotations.set(symbol, conj(to_unit_magnitude(pilots)));
    });
    const Complex pilot_rotation = signal.rotations[kSignalSymbol];
    const Complex error_and_weight = team.sum(kDataToneCount, [&](int tone) {
      const Complex point = equalize(tone, kSignalSymbol) * pilot_rotation;
      return Complex{clamp_symmetric(point.re < 0 ? -point.im : point.im, 2), 1} *
             channel.reliability[tone];
    });
    team.parallel_for(1, [&](int /*lane*/) {
      signal.rotations.set(
          kSignalSymbol,
          pilot_rotation * make_phasor(-error_and_weight.re / (kTwoPi * error_and_weight.im)));
    });
    // The points are stored clipped and weighted by their reliability.
    team.template parallel_for_2d<kTileSymbols>(kDataToneCount, [&](int tone, int symbol) {
      const Complex point = equalize(tone, symbol) * signal.rotations[symbol];
      signal.points.set(tone, symbol,
                        Complex{clamp_symmetric(point.re, 2), clamp_symmetric(point.im, 2)} *
                            channel.reliability[tone]);
    });
    team.parallel_for(kSoftPlaneBytes, [&](int i) {
      signal.soft_bits[0][i] = to_soft_bit(signal.points.re[i], 1);
      signal.soft_bits[1][i] = to_soft_bit(signal.points.im[i], 1);
    });
  }

  /// Decodes a signal field of `symbol_count` (1 or 2) BPSK symbols at rate 1/2, whose soft bits
  /// start at the given offsets, with the Viterbi algorithm. It returns the field to every lane.
  RF_HD_INLINE uint64_t decode_field(const RateTable& rate, int symbol_count, int first_offset,
                                     int second_offset = 0) const {
    SignalScratch& signal = scratch.signal;
    const int8_t* soft_bits = reinterpret_cast<const int8_t*>(signal.soft_bits);
    const int symbol_steps = rate.data_bits_per_symbol;
    const int step_count = symbol_count * symbol_steps;
    team.for_each_subteam(1, [&](int /*task*/, auto subteam) {
      subteam.parallel_for(kStateCount, [&](int state) {
        signal.metrics[0][state] = state == 0 ? 0 : kUnreachableMetric;
      });
      for (int step = 0; step < step_count; ++step) {
        const bool is_second = step >= symbol_steps;
        const uint16_t* offsets = rate.soft_offsets[is_second ? step - symbol_steps : step];
        const int8_t* symbol = soft_bits + (is_second ? second_offset : first_offset);
        const int16_t a = symbol[offsets[0]];  // NOLINT(bugprone-signed-char-misuse): a number.
        const int16_t b = symbol[offsets[1]];  // NOLINT(bugprone-signed-char-misuse)
        const int16_t* metrics = signal.metrics[step % 2];
        int16_t* next_metrics = signal.metrics[1 - step % 2];
        subteam.parallel_for(kButterflyCount, [&](int i) {
          const auto branch =
              static_cast<int16_t>(a * tables.branch_signs[0][i] + b * tables.branch_signs[1][i]);
          RF_UNROLL
          for (int bit = 0; bit < 2; ++bit) {
            const int sign = 1 - 2 * bit;
            const auto low = static_cast<int16_t>(metrics[i] + sign * branch);
            const auto high = static_cast<int16_t>(metrics[kButterflyCount + i] - sign * branch);
            next_metrics[2 * i + bit] = max_value(low, high);
            signal.decisions[step][bit][i] = high > low ? kButterflyCount : 0;
          }
        });
      }
    });
    uint64_t field = 0;
    unsigned state = 0;
    for (int step = step_count - 1; step >= 0; --step) {
      field = field << 1 | (state & 1);
      state = state >> 1 | signal.decisions[step][state & 1][state >> 1];
    }
    return field;
  }

  /// Returns whether the symbol `index` symbols after L-SIG lies more on the Q axis than on the I
  /// axis.
  RF_HD_INLINE bool is_qbpsk(int index) const {
    return team.sum(kDataToneCount, [&](int tone) {
      const Complex point = scratch.signal.points.get(tone, kSignalSymbol + index);
      return fabsf(point.im) - fabsf(point.re);
    }) > 0;
  }

  /// Returns whether half the subcarriers have a full-scale point on the Q axis. Unlike is_qbpsk(),
  /// it is false for noise and for another frame's L-STF, which follow L-SIG in a truncated frame.
  RF_HD_INLINE bool is_clean_qbpsk(int index) const {
    return 2 * team.sum(kDataToneCount, [&](int tone) {
      const Complex point = scratch.signal.points.get(tone, kSignalSymbol + index);
      const float threshold = max_value(scratch.channel.reliability[tone] / 2, fabsf(point.re));
      return fabsf(point.im) > threshold ? 1.0F : 0.0F;
    }) >= kDataSubcarrierCount;
  }

  /// HT and later formats all signal 6 Mb/s in L-SIG, and differ in the modulation of the next two
  /// symbols. For HT and VHT it sets `field` to HT-SIG or VHT-SIG-A.
  RF_HD_INLINE Format detect_format(const Header& header, uint64_t& field) const {
    if (header.rate_index != 0) return Format::kLegacy;
    const auto has_signal_field = [&](int first_offset, int qbpsk_index) {
      if (!is_qbpsk(qbpsk_index)) return false;
      field = decode_field(tables.rates[0], 2, first_offset, get_qbpsk_offset(2));
      return HtSignalLayout::Crc::is_valid(field) || is_clean_qbpsk(qbpsk_index);
    };
    if (has_signal_field(get_qbpsk_offset(1), 1)) return Format::kHt;
    if (decode_field(tables.rates[0], 1, get_bpsk_offset(1)) == header.signal_bits) {
      // L-SIG's LENGTH is a multiple of 3 in EHT, and never in HE.
      return header.length % 3 == 0 ? Format::kEht : Format::kHe;
    }
    return has_signal_field(get_bpsk_offset(1), 2) ? Format::kVht : Format::kLegacy;
  }

  /// Returns whether L-SIG is valid, and sets the members of `header` that it states.
  RF_HD_INLINE bool read_legacy_signal(Header& header) const {
    header.signal_bits =
        static_cast<uint32_t>(decode_field(tables.rates[0], 1, get_bpsk_offset(0)));
    const unsigned rate_code = header.signal_bits & 15;
    header.rate_index = tables.rate_indices[rate_code];
    header.length = static_cast<int>(header.signal_bits >> 5 & kMaxPsduBytes);
    if (header.rate_index < 0 || header.length == 0 ||
        pack_legacy_signal(rate_code, header.length) != header.signal_bits)
      return false;
    header.frame_samples =
        count_frame_samples(tables.rates[header.rate_index].count_symbols(header.length));
    return true;
  }

  /// Sets the members of `header` that HT-SIG states. The DATA field must end within L-SIG's
  /// duration.
  RF_HD_INLINE void apply_ht_signal(const HtSignal& signal, Header& header) const {
    set_parameters(signal.get_parameters(), header);
    header.ht_mcs = signal.mcs;
    if (signal.uses_short_guard_interval) header.prefix_length = kPrefixSamples / 2;
    if (header.bandwidth_mhz != 20 || header.stream_count != 1 || signal.mcs > 7 ||
        signal.uses_ldpc || signal.extension_stream_count != 0 || signal.length == 0)
      return;
    const int rate_index = ReceiverTables::kFirstHtRate + signal.mcs;
    const int symbol_count = tables.rates[rate_index].count_symbols(signal.length);
    if (kHtDataOffset + symbol_count * (header.prefix_length + kFftSize) <= header.frame_samples)
      header.data = {rate_index, signal.length, symbol_count, signal.is_aggregate};
  }

  RF_HD_INLINE SignalParameters read_he_signal(int legacy_length) const {
    // L-SIG's LENGTH modulo 3 is 1 in SU and TB PPDUs, and 2 in MU and ER SU PPDUs.
    HeFormat format = HeFormat::kSingleUserOrTriggerBased;
    if (legacy_length % 3 == 2)
      format = is_qbpsk(3) ? HeFormat::kExtendedRange : HeFormat::kMultiUser;
    // In extended range each half of the field is followed by its repetition, which is not used.
    return parse_he_signal(
        decode_field(tables.rates[ReceiverTables::kFirstHtRate], 2, get_bpsk_offset(2),
                     get_bpsk_offset(format == HeFormat::kExtendedRange ? 4 : 3)),
        format);
  }

  RF_HD_INLINE static void set_parameters(SignalParameters parameters, Header& header) {
    header.bandwidth_mhz = parameters.bandwidth_mhz;
    header.stream_count = parameters.stream_count;
  }

  /// Sets `header`, and returns the number of samples from the first path that the frame needs, or
  /// 0 if L-SIG is invalid. If the rows contain that many, `header` is complete and
  /// `scratch.channel` is the estimate for the DATA field.
  RF_HD_INLINE int decode(const SampleRows& rows, const Preamble& preamble, Header& header) const {
    transform(rows, preamble);
    load_training(0, 1);
    estimate_channel(team, tables, false, scratch.estimator, scratch.channel);
    demodulate();
    if (!read_legacy_signal(header)) return 0;
    header.prefix_length = kPrefixSamples;
    header.ht_mcs = -1;
    uint64_t field = 0;
    header.format = detect_format(header, field);
    if (header.format == Format::kLegacy) {
      header.data = {header.rate_index, header.length,
                     tables.rates[header.rate_index].count_symbols(header.length), false};
      return header.frame_samples;
    }
    if (header.format == Format::kVht) set_parameters(parse_vht_signal(field), header);
    if (header.format == Format::kHt) {
      if (const std::optional<HtSignal> signal = parse_ht_signal(field))
        apply_ht_signal(*signal, header);
    }
    const bool has_he_signal =
        header.format == Format::kHe && header.frame_samples >= kHeHeaderSamples;
    if (!has_he_signal && header.data.symbol_count == 0) return kMinSamples;

    const int required_samples = has_he_signal ? kHeHeaderSamples : header.frame_samples;
    if (preamble.first_path + required_samples > rows.end) return required_samples;
    load_training(has_he_signal ? 0 : kHtTrainingSymbol, has_he_signal ? 1 : kHtTrainingSymbol);
    if (has_he_signal) fill_outer_tones();
    estimate_channel(team, tables, true, scratch.estimator, scratch.channel);
    if (has_he_signal) {
      demodulate();
      set_parameters(read_he_signal(header.length), header);
    }
    return required_samples;
  }
};

/// Adds `amount` to `*counter` once, and returns its previous value to every lane.
template <class Team>
RF_HD_INLINE int reserve_indices(Team team, int* counter, int amount, HeaderScratch& scratch) {
  team.parallel_for(1, [&](int /*lane*/) { scratch.reserved_index = fetch_add(counter, amount); });
  return scratch.reserved_index;
}

/// Adds a job for the DATA field of `record`. Returns false if the workspace is full.
template <class Team>
RF_HD_INLINE bool add_payload_job(Team team, const Workspace& work, const FrameRecord& record,
                                  int record_index, HeaderScratch& scratch) {
  const int tile_count = record.header.data.get_tile_count();
  const int first_tile = reserve_indices(team, &work.counts->tile_count, tile_count, scratch);
  const bool has_space = first_tile + tile_count <= work.tile_capacity;
  const int job_index = has_space ? reserve_indices(team, &work.counts->job_count, 1, scratch) : -1;
  team.parallel_for(min_value(tile_count, work.tile_capacity - first_tile),
                    [&](int i) { work.tile_jobs[first_tile + i] = job_index; });
  if (!has_space) return false;
  PayloadJob& job = work.jobs[job_index];
  team.run_once([&] {
    job.preamble = record.preamble;
    job.header = record.header;
    job.record_index = record_index;
    job.first_tile = first_tile;
  });
  team.parallel_for(kToneCount, [&](int tone) {
    job.channel.inverse_re[tone] = scratch.channel.inverse_re[tone];
    job.channel.inverse_im[tone] = scratch.channel.inverse_im[tone];
    job.channel.reliability[tone] = scratch.channel.reliability[tone];
  });
  return true;
}

/// Returns whether the power rose during a legacy frame, whose FCS is known to be invalid.
template <class Team>
RF_HD_INLINE bool detect_collision(Team team, const SampleRows& rows, const Preamble& preamble,
                                   const Header& header) {
  return header.format == Format::kLegacy &&
         has_power_rise(team, rows.get_row(preamble.row), preamble.start + kPreambleSamples,
                        min_value(preamble.start + header.frame_samples - 8, rows.end));
}

/// Decodes as much of the frame at `record.preamble` as the rows contain, and returns its status.
template <class Team>
RF_HD_INLINE FrameRecord::Status decode_record(Team team, const DecodeOfdmHeaders& op,
                                               FrameRecord& record, int record_index,
                                               HeaderScratch& scratch) {
  using Status = FrameRecord::Status;
  const SampleRows& rows = op.rows;
  const Preamble& preamble = record.preamble;
  if (preamble.start + count_frame_samples(0) > rows.input_end) return Status::kInvalid;
  record.required_end = preamble.start + DecodeOfdmHeaders::kHeaderDelay;
  if (record.required_end > rows.end) return Status::kPending;
  const int required_samples =
      HeaderDecoder<Team>{team, *op.work.tables, scratch}.decode(rows, preamble, record.header);
  if (required_samples == 0) return Status::kInvalid;
  record.required_end = preamble.first_path + required_samples;
  const bool is_truncated = record.required_end > rows.end;
  if (is_truncated && !rows.has_input_ended()) return Status::kPending;
  const bool has_payload = record.header.data.symbol_count > 0 && !is_truncated;
  if (has_payload && !add_payload_job(team, op.work, record, record_index, scratch))
    return Status::kPending;
  record.measurements = measure_frame(team, rows,
                                      {preamble.row, preamble.start, preamble.start + kFieldSamples,
                                       preamble.dc, preamble.power, op.cfar_threshold},
                                      scratch.measurement);
  if (is_truncated)
    record.payload.is_collided = detect_collision(team, rows, preamble, record.header);
  return has_payload ? Status::kDecoded : Status::kHeaderOnly;
}

}  // namespace ofdm

template <class Team>
RF_HD_INLINE void DecodeOfdmHeaders::apply(int index, Team team, Local& local) const {
  ofdm::FrameRecord record{};
  if (index < resubmitted_count) {
    record.preamble = resubmitted[index];
  } else {
    const PreambleCandidate candidate = candidates[index - resubmitted_count];
    const ofdm::Synchronizer<Team> synchronizer{team, rows.get_row(candidate.row), *work.tables,
                                                local.synchronizer};
    if (!synchronizer.synchronize(candidate, record.preamble)) return;
    index =
        resubmitted_count + ofdm::reserve_indices(team, &work.counts->new_record_count, 1, local);
  }
  record.status = ofdm::decode_record(team, *this, record, index, local);
  team.run_once([&] { records[index] = record; });
}

}  // namespace rfprint
