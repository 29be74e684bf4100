// The format and contents of each simulated frame.
#pragma once

#include <functional>

#include "dsp/simulator/scenario.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/base/random.hpp"

namespace rfprint {

/// Samples at kOversampledRateHz from the amplifier's turn-on to the preamble (0.6 us).
inline constexpr int kTurnOnLead = 12 * ofdm::kOversampling;

/// A baseband frame at the input of the transmit chains.
struct Transmission {
  Phy phy;
  int subchannel_count;       ///< The bandwidth in units of 20 MHz.
  std::vector<uint8_t> psdu;  ///< Empty in HT40 and VHT, whose payload is random points.
  float rate_mbps;            ///< In HT and VHT, the legacy rate whose index is the MCS.
  int sample_count;           ///< Duration at 20 MS/s.
  /// Returns one chain's waveform at `subchannel_count` times kOversampledRateHz, from the
  /// amplifier's turn-on. `cyclic_shift` is in samples at 20 MS/s.
  std::function<std::vector<Complex>(int cyclic_shift)> modulate;
};

/// Composes frame number `sequence` of a transmitter that uses `address` and supports
/// `max_subchannel_count` subchannels. `format_random` selects the PHY and the bandwidth, and
/// `random` the rate and the contents.
Transmission compose_frame(const Scenario& scenario, const MacAddress& address, int sequence,
                           int max_subchannel_count, Random& random, Random& format_random);

}  // namespace rfprint
