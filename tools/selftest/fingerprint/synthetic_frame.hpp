// Received frames with injected impairments. They are simulated at 80 MS/s, without the basis
// functions or the tables of the operations under test.
#pragma once

#include "dsp/wifi/ofdm.hpp"
#include "kernels/base/random.hpp"
#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "kernels/ops/fingerprint/payload.hpp"
#include "tools/selftest/cases.hpp"
#include "tools/selftest/fingerprint/linear_algebra.hpp"

namespace rfprint::selftest {

inline constexpr int kCenterBin = PayloadStatistics::kCenterBin;

struct SyntheticFrame {
  static constexpr int kPreambleStart = 32;  ///< An index of `samples`.
  static constexpr double kNoisePower = 3e-4;
  static constexpr double kClockDrift = 4e-5;
  static constexpr Complex kReceiverImage{0.01F, -0.02F};

  /// Draws the channels, the impairments and the symbols from `random`.
  SyntheticFrame(const FrameShape& shape, Random& random);

  /// Returns `samples` as a receiver with I/Q imbalance, a gain and a DC offset records them.
  std::vector<Complex> record_stream() const;
  /// Returns a window at unit power, with `removed_cfo` turns per sample removed.
  std::vector<Complex> extract_window(const WindowShape& window, double removed_cfo) const;

  ComplexVector samples;  ///< At 20 MS/s, and at unit power before the noise.
  double cfo;             ///< In turns per sample.
  /// [chain][PayloadTerm]. A chain that does not transmit has zeros.
  std::array<std::array<ComplexDouble, kPayloadTermCount>, kMaxChains> impairments{};
  /// Describes record_stream(), with errors in `cfo` and `dc`.
  PayloadFrame payload{};
  std::vector<Complex> spectra;      ///< OFDM only: [symbol][FFT bin].
  std::vector<uint8_t> known_bytes;  ///< The input of the payload operation.
  std::vector<int16_t> phases;       ///< 802.11b only, with one more symbol on each side.
};

/// Benchmarks repeat this many frames.
inline constexpr int kMaxDistinctFrames = 3;

/// Returns the minimum of `frame_count` and kMaxDistinctFrames frames.
std::vector<SyntheticFrame> make_synthetic_frames(const FrameShape& shape, int frame_count,
                                                  Random& random);

/// Returns the chain numbers of a transmitter with `chain_count` chains.
std::vector<int> list_chains(int chain_count);

/// Returns the operation that writes `statistics` for `frame_count` frames, which repeat `frames`.
Op make_payload_operation(OpTestContext& context, std::span<const SyntheticFrame> frames,
                          int frame_count, PayloadStatistics* statistics);

/// Records a failure unless `cfo` is within 4 standard deviations of the injected value, and
/// `initial_cfo` is not.
void expect_cfo_recovered(OpTestContext& context, const SyntheticFrame& frame, double initial_cfo,
                          double cfo, double variance);

}  // namespace rfprint::selftest
