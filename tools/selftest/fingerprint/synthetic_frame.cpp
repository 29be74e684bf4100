#include "tools/selftest/fingerprint/synthetic_frame.hpp"

#include <fmt/format.h>

#include "dsp/features/chain_tables.hpp"
#include "dsp/features/dsss_tables.hpp"
#include "dsp/features/known_payload.hpp"
#include "dsp/features/preamble_model.hpp"
#include "dsp/resampler.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/ops/fingerprint/payload.hpp"

namespace rfprint::selftest {
namespace {

constexpr int kOversampling = ofdm::kOversampling;
/// The index of the preamble's start at 80 MS/s.
constexpr int kOversampledStart = kOversampling * SyntheticFrame::kPreambleStart;
constexpr double kReceiverGain = 0.25;
constexpr ComplexDouble kReceiverDc{0.02, -0.01};

std::vector<uint8_t> draw_bytes(int count, Random& random) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.next_index(256));
  return bytes;
}

/// Maps a chain's cyclic shift to its waveform at 80 MS/s.
using Modulator = std::function<std::vector<Complex>(int)>;

/// The expected spectra are those of the simulator's modulator.
Modulator draw_ofdm_symbols(const FrameShape& shape, Random& random, SyntheticFrame& frame) {
  constexpr int kEarlySamples = 4;
  constexpr unsigned kScramblerState = 93;
  constexpr int kHtHeaderSymbols = 5;
  const bool is_ht = shape.rate_index >= AccumulateOfdmPayload::kFirstHtRate;
  const int mcs = shape.rate_index % AccumulateOfdmPayload::kFirstHtRate;
  const ofdm::Rate& rate = (is_ht ? ofdm::get_ht_rates() : ofdm::get_legacy_rates())[mcs];
  const std::vector<uint8_t> psdu =
      draw_bytes(1 + shape.symbol_count * rate.data_bits_per_symbol / 8, random);
  std::vector<ofdm::Spectrum> symbols = is_ht ? ofdm::encode_ht(psdu, mcs, kScramblerState)
                                              : ofdm::encode_frame(psdu, rate, kScramblerState);
  if (!is_ht) frame.spectra.assign(ofdm::get_l_ltf().begin(), ofdm::get_l_ltf().end());
  for (int m = is_ht ? kHtHeaderSymbols - 1 : 0;
       std::ssize(frame.spectra) < ptrdiff_t{shape.symbol_count} * ofdm::kFftSize; ++m) {
    ofdm::Spectrum known = symbols[m];
    for (int i = 0; !shape.is_data_known && m > 0 && i < ofdm::kDataSubcarrierCount; ++i)
      known[ofdm::get_fft_bin(ofdm::kSubcarriers[i])] = {};
    frame.spectra.insert(frame.spectra.end(), known.begin(), known.end());
  }
  frame.known_bytes.resize(round_up<size_t>(psdu.size() + 10, 4));
  std::ranges::copy(psdu, frame.known_bytes.begin() + ofdm::kServiceBits / 8);
  for (ofdm::Scrambler scrambler(kScramblerState); uint8_t& byte : frame.known_bytes) {
    for (int bit = 0; bit < 8; ++bit) byte ^= scrambler.next_bit() << bit;
  }
  frame.payload.first_byte = shape.is_data_known ? 0 : -1;
  frame.payload.rate_index = shape.rate_index;
  frame.payload.signal_bits = ofdm::LegacySignal{&rate, static_cast<int>(psdu.size())}.pack_bits();
  frame.payload.first_sample = SyntheticFrame::kPreambleStart + ofdm::kPreambleSamples +
                               (is_ht ? kHtHeaderSymbols * ofdm::kSymbolSamples : 0) -
                               ofdm::kFftSize - kEarlySamples;
  frame.payload.symbol_pitch = ofdm::kSymbolSamples;
  frame.payload.delay = kEarlySamples;
  return [symbols](int shift) {
    std::vector<Complex> waveform = ofdm::modulate(symbols, shift);
    waveform.insert(waveform.begin(), kOversampledStart - kOversampling, {});
    return waveform;
  };
}

/// The frame is at 2 Mb/s, so that symbols after the header have neighbors in quadrature.
Modulator draw_dsss_symbols(const FrameShape& shape, Random& random, SyntheticFrame& frame) {
  const int symbol_count = shape.symbol_count;
  const std::vector<int16_t> phases = dsss::encode_phases(
      dsss::kLongPreamble, random.next_bits() >> 16, draw_bytes(1 + symbol_count / 4, random), 2);
  const bool has_cck = shape.barker_symbol_count > 0;
  const int barker_end = kSyncSymbols + (has_cck ? shape.barker_symbol_count : symbol_count + 2);
  frame.phases.assign(&phases[kSyncSymbols - 1], &phases[barker_end - (has_cck ? 0 : 1)]);
  dsss::FrameSymbols symbols{std::vector<Complex>(barker_end)};
  for (int m = 0; m < barker_end; ++m) symbols.barker_symbols[m] = dsss::get_symbol(phases[m]);
  while (symbols.count_samples() < (kSyncSymbols + symbol_count + 2) * dsss::kSymbolSamples) {
    const int symbol = frame.phases.emplace_back(static_cast<int16_t>(random.next_index(256)));
    for (int k = 0; k < dsss::kCckChips; ++k)
      symbols.cck_chips.push_back(dsss::get_symbol(dsss::get_cck_chip_phase(symbol, k)));
  }
  if (has_cck) {
    frame.payload.cck = {.barker_symbol_count = static_cast<uint8_t>(shape.barker_symbol_count),
                         .window_block_count = 2,
                         .clock_offset = static_cast<int16_t>(-SyntheticFrame::kClockDrift /
                                                              CckLayout::kClockOffsetUnit)};
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(frame.phases.data());
  frame.known_bytes.assign(bytes, bytes + std::span(frame.phases).size_bytes());
  frame.payload.first_sample =
      SyntheticFrame::kPreambleStart + kSyncSymbols * dsss::kSymbolSamples - 1;
  frame.payload.symbol_pitch = dsss::kSymbolSamples;
  frame.payload.delay = 1;
  return [symbols](int shift) {
    return dsss::modulate(symbols, kOversampledStart - kOversampling * shift);
  };
}

ComplexVector apply_impairments(const std::vector<Complex>& waveform,
                                const std::array<ComplexDouble, kPayloadTermCount>& impairments) {
  const auto& [leakage, image, image_slope, cubic] = impairments;
  return make_vector(std::ssize(waveform) - 1, [&](int i) {
    const ComplexDouble x = to_complex_double(waveform[i]);
    const ComplexDouble central_difference =
        to_complex_double(waveform[i + 1] - waveform[std::max(i - 1, 0)]);
    const double turn_on =
        std::clamp((i - kOversampledStart) / (8.0 * kOversampling) + 0.5, 0.0, 1.0);
    return x + leakage * turn_on + image * std::conj(x) +
           image_slope * std::conj(central_difference) + cubic * x * (std::norm(x) - 1.3);
  });
}

}  // namespace

std::vector<int> list_chains(int chain_count) {
  std::vector<int> chains{0, kMaxChains - 1, 1};
  chains.resize(chain_count);
  return chains;
}

SyntheticFrame::SyntheticFrame(const FrameShape& shape, Random& random)
    : cfo(random.next_uniform(1e-3F, 3e-3F)) {
  const Modulator modulate =
      (shape.is_dsss ? draw_dsss_symbols : draw_ofdm_symbols)(shape, random, *this);
  const auto draw_phasor = [&](double magnitude) {
    return magnitude * compute_phasor(random.next_uniform());
  };
  std::vector<Complex> oversampled;
  for (const int chain : list_chains(shape.chain_count)) {
    const double image_scale = shape.is_dsss ? 0 : 1;  // The fit of 802.11b has no I/Q image.
    impairments[chain] = {draw_phasor(0.03), draw_phasor(0.02 * image_scale),
                          draw_phasor(0.012 * image_scale), draw_phasor(0.02)};
    const ComplexVector transmitted =
        apply_impairments(modulate(get_cyclic_shift(chain)), impairments[chain]);
    oversampled.resize(std::max(oversampled.size(), transmitted.size() + kOversampling));
    const ComplexDouble direct = draw_phasor(1 / std::sqrt(shape.chain_count));
    const ComplexDouble echo = direct * draw_phasor(shape.has_echo ? 0.2 : 0);
    for (size_t i = 0; i < transmitted.size(); ++i) {
      oversampled[i] += to_complex(direct * transmitted[i]);
      oversampled[i + kOversampling / 2] += to_complex(echo * transmitted[i]);
    }
  }
  std::vector<Complex> resampled(oversampled.size() / kOversampling);
  Resampler::get_cached(kOversampling * ofdm::kSampleRateHz, ofdm::kSampleRateHz)
      .resample(oversampled, 0, {0, kOversampling * (1 + kClockDrift)}, 0, resampled);
  samples = make_vector(std::ssize(resampled), [&](int n) {
    return to_complex_double(resampled[n]) * compute_phasor(cfo * n);
  });
  const double scale = std::sqrt(static_cast<double>(samples.size()) / compute_energy(samples));
  for (ComplexDouble& sample : samples)
    sample =
        sample * scale + to_complex_double(random.next_complex_normal()) * std::sqrt(kNoisePower);

  constexpr double kDcError = 2e-3;
  payload.symbol_count = static_cast<int16_t>(shape.symbol_count);
  payload.cfo = static_cast<float>(cfo + 2e-5);
  payload.gain = 1 / kReceiverGain;
  payload.dc = to_complex(kReceiverDc + draw_phasor(kDcError));
  payload.dc_variance = kDcError * kDcError;
}

std::vector<Complex> SyntheticFrame::record_stream() const {
  std::vector<Complex> stream;
  stream.reserve(samples.size());
  for (const ComplexDouble x : samples)
    stream.push_back(to_complex(
        (x + to_complex_double(kReceiverImage) * std::conj(x)) * kReceiverGain + kReceiverDc));
  return stream;
}

std::vector<Complex> SyntheticFrame::extract_window(const WindowShape& window,
                                                    double removed_cfo) const {
  const double scale = std::sqrt(window.preamble / compute_energy(std::span(samples).subspan(
                                                       kPreambleStart, window.preamble)));
  std::vector<Complex> window_samples(window.get_length());
  for (int n = 0; n < window.get_length(); ++n)
    window_samples[n] = to_complex(samples[kPreambleStart - window.transient + n] *
                                   compute_phasor(-removed_cfo * n) * scale);
  return window_samples;
}

std::vector<SyntheticFrame> make_synthetic_frames(const FrameShape& shape, int frame_count,
                                                  Random& random) {
  std::vector<SyntheticFrame> frames;
  while (std::ssize(frames) < std::min(frame_count, kMaxDistinctFrames))
    frames.emplace_back(shape, random);
  return frames;
}

Op make_payload_operation(OpTestContext& context, std::span<const SyntheticFrame> frames,
                          int frame_count, PayloadStatistics* statistics) {
  std::vector<PayloadFrame> descriptions;
  std::vector<Complex> samples;
  std::vector<uint8_t> bytes;
  for (int index = 0; index < frame_count; ++index) {
    const SyntheticFrame& frame = frames[index % frames.size()];
    PayloadFrame& description = descriptions.emplace_back(frame.payload);
    description.first_sample += std::ssize(samples);
    if (description.first_byte == 0) description.first_byte = static_cast<int>(bytes.size());
    std::ranges::copy(frame.record_stream(), std::back_inserter(samples));
    std::ranges::copy(frame.known_bytes, std::back_inserter(bytes));
  }
  if (!frames[0].phases.empty()) {
    return AccumulateDsssPayload{frame_count,
                                 context.upload(descriptions),
                                 context.upload(samples),
                                 context.upload(bytes),
                                 context.upload(std::vector{get_dsss_payload_tables()}),
                                 statistics};
  }
  return AccumulateOfdmPayload{frame_count,
                               context.upload(descriptions),
                               context.upload(samples),
                               context.upload(bytes),
                               context.upload(std::vector{get_ofdm_payload_tables()}),
                               statistics};
}

void expect_cfo_recovered(OpTestContext& context, const SyntheticFrame& frame, double initial_cfo,
                          double cfo, double variance) {
  const double bound = 4 * std::sqrt(variance);
  context.expect_true(
      std::abs(cfo - frame.cfo) < bound && std::abs(initial_cfo - frame.cfo) > bound,
      fmt::format(
          "cfo {:.5g} is within {:.2g} of the injected {:.5g}, and the initial {:.5g} is not", cfo,
          bound, frame.cfo, initial_cfo));
}

}  // namespace rfprint::selftest
