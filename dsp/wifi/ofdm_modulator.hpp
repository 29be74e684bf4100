#pragma once

#include "dsp/wifi/ofdm.hpp"
#include "kernels/base/random.hpp"

namespace rfprint::ofdm {

/// The oversampling factor, which avoids aliasing of the simulated amplifier's spectral regrowth.
inline constexpr int kOversampling = 4;

/// Returns the spectra of L-SIG and of each data symbol. `scrambler_state` is from 1 to 127.
std::vector<Spectrum> encode_frame(std::span<const uint8_t> psdu, const Rate& rate,
                                   unsigned scrambler_state);

/// Returns the spectra of a single-stream 20 MHz HT-mixed frame with the long guard interval:
/// L-SIG, HT-SIG, HT-STF, HT-LTF and the data symbols. `mcs` is from 0 to 7.
std::vector<Spectrum> encode_ht(std::span<const uint8_t> psdu, int mcs, unsigned scrambler_state);

/// The symbols that follow the legacy preamble in a 20, 40 or 80 MHz frame.
struct FrameSymbols {
  int subchannel_count = 1;  ///< The bandwidth in units of 20 MHz: 1, 2 or 4.
  /// Transmitted on every subchannel.
  std::vector<Spectrum> duplicated{};
  /// Transmitted after `duplicated`. Each has unit power and kFftSize * `subchannel_count` tones,
  /// in ascending frequency.
  std::vector<std::vector<Complex>> full_band{};

  /// Returns the frame's duration in samples at 20 MS/s, including the preamble.
  int count_samples() const {
    return kPreambleSamples +
           kSymbolSamples * static_cast<int>(duplicated.size() + full_band.size());
  }
};

/// Returns a single-stream HT frame if `bandwidth_mhz` is 40, or a VHT frame if it is 80. The
/// signal fields and the STF are valid; the later symbols are random constellation points, as many
/// as a PSDU of `length` bytes needs at `mcs`.
FrameSymbols make_wideband_symbols(int bandwidth_mhz, int mcs, int length, Random& random);

/// Returns the preamble followed by `symbols`, at unit power and kOversampling times 20 MS/s.
/// Adjacent symbols cross-fade over 100 ns, so the waveform extends one 20 MS/s sample beyond each
/// end of the frame. `cyclic_shift` is an advance in samples at 20 MS/s.
std::vector<Complex> modulate(std::span<const Spectrum> symbols, int cyclic_shift = 0);

/// Like modulate(), at kOversampling times the frame's bandwidth, with the standard's tone
/// rotation on each subchannel.
std::vector<Complex> modulate_frame(const FrameSymbols& symbols, int cyclic_shift);

/// Decimates a result of modulate() to 20 MS/s, without the extra sample at each end.
std::vector<Complex> decimate_to_base_rate(std::span<const Complex> waveform);

}  // namespace rfprint::ofdm
