#include "dsp/wifi/ofdm_modulator.hpp"

#include <algorithm>

#include "dsp/wifi/signal_fields.hpp"
#include "kernels/base/fft.hpp"

namespace rfprint::ofdm {
namespace {

/// Returns two code bits for each of `bits`, with one bit per byte. Each is an XOR of delayed
/// inputs, so the loop vectorizes.
std::vector<uint8_t> encode_convolutional(std::span<const uint8_t> bits) {
  constexpr size_t kMaxDelay = 6;
  std::vector<uint8_t> padded(kMaxDelay + bits.size());
  std::ranges::copy(bits, padded.begin() + kMaxDelay);
  std::vector<uint8_t> code(2 * bits.size());
  const uint8_t* input = padded.data();
  uint8_t* output = code.data();
  const auto apply_generator = [input](unsigned generator, size_t index) {
    uint8_t parity = 0;
#pragma GCC unroll 7
    for (size_t delay = 0; delay <= kMaxDelay; ++delay) {
      if ((generator >> delay & 1) != 0) parity ^= input[index + kMaxDelay - delay];
    }
    return parity;
  };
#pragma GCC ivdep
  for (size_t i = 0; i < bits.size(); ++i) {
    output[2 * i] = apply_generator(kGeneratorA, i);
    output[2 * i + 1] = apply_generator(kGeneratorB, i);
  }
  return code;
}

/// Returns the coordinate of constellation level `level`, counted from the most negative.
float get_coordinate(int level, int axis_bits, float unit) {
  return unit * static_cast<float>(2 * level + 1 - (1 << axis_bits));
}

/// Returns the amplitude that gives a symbol on `Tones` the power of a legacy symbol.
template <class Tones>
float get_tone_amplitude() {
  return std::sqrt(static_cast<float>(kSubcarrierCount) / Tones::kCount);
}

/// Sets the data subcarriers of `spectrum` from one symbol of unpunctured `code`. `positions` is
/// Rate::code_positions, and `coordinates` is indexed by the Gray code of a constellation level.
template <class Tones, int kBitsPerSubcarrier>
void map_subcarriers(const uint8_t* code, const uint16_t* positions, const float* coordinates,
                     Spectrum& spectrum) {
  const auto map_axis = [&] {
    unsigned gray_code = 0;
    for (int i = 0; i < (kBitsPerSubcarrier + 1) / 2; ++i)
      gray_code = 2 * gray_code + code[*positions++];
    return coordinates[gray_code];
  };
  for (int i = 0; i < Tones::kDataCount; ++i) {
    Complex& point = spectrum[Tones::kSubcarriers[i] & (kFftSize - 1)];
    point.re = map_axis();
    if constexpr (kBitsPerSubcarrier > 1) point.im = map_axis();
  }
}

/// Encodes, interleaves and maps `bits`, which must fill whole symbols, and appends the symbols.
template <class Tones>
void append_symbols(std::span<const uint8_t> bits, const Rate& rate,
                    std::vector<Spectrum>& symbols) {
  const std::vector<uint8_t> code = encode_convolutional(bits);
  const float amplitude = get_tone_amplitude<Tones>();
  const float unit = rate.get_unit_amplitude() * amplitude;
  const int axis_bits = rate.get_axis_bits();
  std::array<float, 8> coordinates{};
  for (int level = 0; level < 1 << axis_bits; ++level)
    coordinates[level ^ level >> 1] = get_coordinate(level, axis_bits, unit);
  constexpr std::array kMappers{map_subcarriers<Tones, 1>, map_subcarriers<Tones, 2>,
                                map_subcarriers<Tones, 4>, map_subcarriers<Tones, 6>};
  const auto map_symbol = kMappers[rate.bits_per_subcarrier / 2];
  int symbol_index = 0;
  for (size_t first = 0; first < code.size();
       first += extent(2, rate.data_bits_per_symbol), ++symbol_index) {
    const auto legacy_symbol_index = static_cast<int>(symbols.size());
    Spectrum& spectrum = symbols.emplace_back();
    map_symbol(&code[first], rate.code_positions.data(), coordinates.data(), spectrum);
    for (int pilot = 0; pilot < 4; ++pilot) {
      const float value = std::is_same_v<Tones, HtTones>
                              ? get_ht_pilot_value(symbol_index, pilot)
                              : get_pilot_value(legacy_symbol_index, pilot);
      spectrum[get_fft_bin(Tones::kSubcarriers[Tones::kDataCount + pilot])] = {value * amplitude,
                                                                               0};
    }
  }
}

void append_signal_field(uint64_t field, int bit_count, std::vector<Spectrum>& symbols) {
  std::vector<uint8_t> bits(bit_count);
  for (int i = 0; i < bit_count; ++i) bits[i] = field >> i & 1;
  append_symbols<LegacyTones>(bits, get_legacy_rates()[0], symbols);
}

template <class Tones>
void append_data_field(std::span<const uint8_t> psdu, const Rate& rate, unsigned scrambler_state,
                       std::vector<Spectrum>& symbols) {
  const int symbol_count = rate.count_symbols(static_cast<int>(psdu.size()));
  std::vector<uint8_t> bits(extent(symbol_count, rate.data_bits_per_symbol));
  for (size_t i = 0; i < 8 * psdu.size(); ++i) bits[kServiceBits + i] = psdu[i / 8] >> i % 8 & 1;
  Scrambler scrambler(scrambler_state);
  for (uint8_t& bit : bits) bit ^= scrambler.next_bit();
  std::fill_n(&bits[kServiceBits + 8 * psdu.size()], kTailBits, 0);
  symbols.reserve(symbols.size() + symbol_count);
  append_symbols<Tones>(bits, rate, symbols);
}

/// Returns L-SIG, then HT-SIG or VHT-SIG-A, then the STF, for a frame with `later_symbol_count`
/// more symbols.
std::vector<Spectrum> encode_mixed_header(uint64_t signal_field, bool is_vht,
                                          int later_symbol_count) {
  std::vector<Spectrum> symbols;
  // At 6 Mb/s a symbol holds 3 bytes, and SERVICE and the tail take one symbol.
  const LegacySignal legacy_signal{get_legacy_rates().data(), 3 * (3 + later_symbol_count) - 3};
  append_signal_field(legacy_signal.pack_bits(), kSignalBits, symbols);
  append_signal_field(signal_field, kHtSignalBits, symbols);
  for (Spectrum& symbol : std::span(symbols).last(is_vht ? 1 : 2)) {
    for (const int k : std::span(kSubcarriers).first(kDataSubcarrierCount))
      symbol[get_fft_bin(k)] = symbol[get_fft_bin(k)] * Complex{0, 1};
  }
  symbols.push_back(get_l_stf());
  return symbols;
}

/// Writes consecutive fields of one frame into a waveform. Lengths are in samples at 20 MS/s.
template <int kSubchannelCount>
class FieldWriter {
 public:
  FieldWriter(int sample_count, int cyclic_shift)
      : waveform_(extent(sample_count + 2, kInterpolationFactor)), cyclic_shift_(cyclic_shift) {
    for (int n = 0; n < kTransitionSamples; ++n)
      transition_[n] = (1 - make_phasor(static_cast<float>(n) / (2 * kTransitionSamples)).re) / 2;
  }

  void add_duplicated(const Spectrum& spectrum, int prefix_length, int length) {
    const float scale = 1 / std::sqrt(static_cast<float>(kSubcarrierCount * kSubchannelCount));
    for (int subchannel = 0; subchannel < kSubchannelCount; ++subchannel) {
      const Complex gain = get_tone_rotation(subchannel) * scale;
      const int center = kFftSize * subchannel + kFftSize / 2 - kToneCount / 2;
      for (int k = -kFftSize / 2; k < kFftSize / 2; ++k)
        get_bin(center + k) = spectrum[get_fft_bin(k)] * gain;
    }
    add_field(prefix_length, length);
  }

  void add_full_band(std::span<const Complex> tones) {
    for (int i = 0; i < kToneCount; ++i)
      get_bin(i - kToneCount / 2) = tones[i] * get_tone_rotation(i / kFftSize);
    add_field(kPrefixSamples, kSymbolSamples);
  }

  std::vector<Complex> release_waveform() { return std::move(waveform_); }

 private:
  static constexpr int kToneCount = kFftSize * kSubchannelCount;
  static constexpr int kInterpolationFactor = kOversampling * kSubchannelCount;
  static constexpr int kIfftSize = kFftSize * kInterpolationFactor;
  static constexpr int kTransitionSamples = 2 * kInterpolationFactor;

  /// (1, j) in 40 MHz and (1, -1, -1, -1) in 80 MHz, from the lowest subchannel.
  static Complex get_tone_rotation(int subchannel) {
    if (subchannel == 0) return {1, 0};
    return kSubchannelCount == 2 ? Complex{0, 1} : Complex{-1, 0};
  }

  Complex& get_bin(int tone) { return bins_[tone & (kIfftSize - 1)]; }

  /// Adds `length` samples of the periodic field in `bins_`, with a raised-cosine transition at
  /// each end. The field's period starts after `prefix_length` samples.
  void add_field(int prefix_length, int length) {
    static const Fft inverse(kIfftSize, Fft::Direction::kInverse);
    alignas(64) std::array<Complex, kIfftSize> period;
    inverse(bins_.data(), period.data());
    const auto get_index = [&](int n) {
      return (n - kTransitionSamples / 2 - (prefix_length - cyclic_shift_) * kInterpolationFactor) &
             (kIfftSize - 1);
    };
    Complex* output = &waveform_[position_];
    const int end = length * kInterpolationFactor;
    for (int n = 0; n < kTransitionSamples; ++n) output[n] += period[get_index(n)] * transition_[n];
    for (int n = kTransitionSamples; n <= end;) {
      const int count = std::min(end + 1 - n, kIfftSize - get_index(n));
      std::copy_n(&period[get_index(n)], count, output + n);
      n += count;
    }
    for (int n = 1; n < kTransitionSamples; ++n)
      output[end + n] = period[get_index(end + n)] * transition_[kTransitionSamples - n];
    position_ += end;
  }

  alignas(64) std::array<Complex, kIfftSize> bins_{};
  std::array<float, kTransitionSamples> transition_{};
  std::vector<Complex> waveform_;
  size_t position_ = 0;
  int cyclic_shift_;
};

template <int kSubchannelCount>
std::vector<Complex> write_fields(const FrameSymbols& symbols, int cyclic_shift) {
  FieldWriter<kSubchannelCount> writer(symbols.count_samples(), cyclic_shift);
  writer.add_duplicated(get_l_stf(), 0, kPreambleSamples / 2);
  writer.add_duplicated(get_l_ltf(), 2 * kPrefixSamples, kPreambleSamples / 2);
  for (const Spectrum& symbol : symbols.duplicated)
    writer.add_duplicated(symbol, kPrefixSamples, kSymbolSamples);
  for (const std::vector<Complex>& symbol : symbols.full_band) writer.add_full_band(symbol);
  return writer.release_waveform();
}

}  // namespace

std::vector<Spectrum> encode_frame(std::span<const uint8_t> psdu, const Rate& rate,
                                   unsigned scrambler_state) {
  std::vector<Spectrum> symbols;
  append_signal_field(LegacySignal{&rate, static_cast<int>(psdu.size())}.pack_bits(), kSignalBits,
                      symbols);
  append_data_field<LegacyTones>(psdu, rate, scrambler_state, symbols);
  return symbols;
}

std::vector<Spectrum> encode_ht(std::span<const uint8_t> psdu, int mcs, unsigned scrambler_state) {
  const Rate& rate = get_ht_rates()[mcs];
  const auto length = static_cast<int>(psdu.size());
  std::vector<Spectrum> symbols =
      encode_mixed_header(pack_ht_signal({.mcs = mcs, .length = length}), /*is_vht=*/false,
                          1 + rate.count_symbols(length));
  for (Complex& tone : symbols.emplace_back(get_ht_ltf()))
    tone = tone * get_tone_amplitude<HtTones>();
  append_data_field<HtTones>(psdu, rate, scrambler_state, symbols);
  return symbols;
}

FrameSymbols make_wideband_symbols(int bandwidth_mhz, int mcs, int length, Random& random) {
  const bool is_vht = bandwidth_mhz == 80;
  const int edge_tone = is_vht ? 122 : 58;  // Tones 2 to `edge_tone` are used on each side.
  const int data_tone_count = is_vht ? 234 : 108;
  const int training_symbol_count = is_vht ? 2 : 1;  // The LTF, and VHT-SIG-B.
  const Rate& data_rate = get_ht_rates()[mcs];
  const int symbol_count =
      training_symbol_count +
      ceil_div(kServiceBits + 8 * length + kTailBits,
               data_rate.data_bits_per_symbol * data_tone_count / HtTones::kDataCount);
  const uint64_t signal_field =
      is_vht ? pack_vht_signal({bandwidth_mhz, 1}, mcs)
             : pack_ht_signal({.mcs = mcs, .bandwidth_mhz = bandwidth_mhz, .length = length});
  FrameSymbols symbols{bandwidth_mhz / 20, encode_mixed_header(signal_field, is_vht, symbol_count)};
  const int center = kFftSize * symbols.subchannel_count / 2;
  for (int i = 0; i < symbol_count; ++i) {
    const Rate& rate = i < training_symbol_count ? get_ht_rates()[0] : data_rate;
    const float unit =
        rate.get_unit_amplitude() / std::sqrt(static_cast<float>(2 * (edge_tone - 1)));
    const auto draw_axis = [&] {
      return get_coordinate(random.next_index(1 << rate.get_axis_bits()), rate.get_axis_bits(),
                            unit);
    };
    std::vector<Complex>& tones = symbols.full_band.emplace_back(2 * center);
    for (int k = -edge_tone; k <= edge_tone; ++k) {
      if (std::abs(k) > 1)
        tones[center + k] = {draw_axis(), rate.bits_per_subcarrier > 1 ? draw_axis() : 0};
    }
  }
  return symbols;
}

std::vector<Complex> modulate(std::span<const Spectrum> symbols, int cyclic_shift) {
  return modulate_frame({.duplicated = {symbols.begin(), symbols.end()}}, cyclic_shift);
}

std::vector<Complex> modulate_frame(const FrameSymbols& symbols, int cyclic_shift) {
  if (symbols.subchannel_count == 1) return write_fields<1>(symbols, cyclic_shift);
  return symbols.subchannel_count == 2 ? write_fields<2>(symbols, cyclic_shift)
                                       : write_fields<4>(symbols, cyclic_shift);
}

std::vector<Complex> decimate_to_base_rate(std::span<const Complex> waveform) {
  std::vector<Complex> samples(waveform.size() / kOversampling - 2);
  for (size_t n = 0; n < samples.size(); ++n) samples[n] = waveform[(n + 1) * kOversampling];
  return samples;
}

}  // namespace rfprint::ofdm
