#pragma once

#include "dsp/simulator/scenario.hpp"
#include "dsp/simulator/transmitter.hpp"
#include "kernels/base/random.hpp"

namespace rfprint {

/// A step of the receiver's gain down to its final value.
struct AgcStep {
  float excess_gain_db;  ///< Gain above the final value, from the burst's start until the step.
  double seconds;        ///< Time from the preamble's start to the step.
};

/// An interfering frame that starts during a burst's frame.
struct Collision {
  int transmitter_index;
  float relative_power_db;  ///< Power per 20 MHz relative to the burst's frame, -20 to 0.
  double seconds;  ///< Time from the start of the burst's preamble to that of the interferer.
};

/// An idle interval followed by one frame, with its ground truth. The samples are the ADC's, from
/// -1 to 1, unless the scenario has `wifi_channels`. Then they are one channel's part of the
/// antenna's signal, for a WidebandCapture to sum and digitize.
struct Burst {
  std::vector<Complex> samples;
  int transmitter_index;
  MacAddress mac;   ///< The transmitter's true address, even if the frame spoofs another.
  double start;     ///< Fractional index in `samples` of the preamble's first path.
  double duration;  ///< The frame's length in samples.
  float cfo_hz;
  float rate_mbps;            ///< The rate in the legacy header: 6 in HT and VHT.
  std::vector<uint8_t> psdu;  ///< Empty in HT40 and VHT.
  Phy phy;
  int bandwidth_mhz;
  double oscillator_offset_hz;  ///< LO offset from the capture's center: 0, ±10 or ±30 MHz.
  float snr_db;                 ///< SNR of the transmitter's 20 MHz frames with all chains active.
  std::vector<ActiveChain> chains;
  std::optional<AgcStep> agc_step;
  std::optional<Collision> collision;
};

/// Simulates one receiver's input at one location. The transmitters send in round-robin order, and
/// each burst depends only on the scenario, the location and its index.
class Simulator {
 public:
  /// Throws Error if `scenario` is invalid.
  Simulator(const Scenario& scenario, int location);

  /// Returns bursts [`first`, `first` + `count`), which are computed in parallel.
  std::vector<Burst> simulate_bursts(int64_t first, int count) const;
  Burst simulate_burst(int64_t index) const;

  /// Adds thermal noise, times `agc_gain` in the first `agc_sample_count` samples, and applies the
  /// receiver's mixer and output limit.
  void digitize_samples(std::span<Complex> samples, size_t agc_sample_count, float agc_gain,
                        Random& random) const;

 private:
  struct Emission;

  /// Returns the center of a transmitter's Wi-Fi channel minus that of the capture.
  double get_offset_hz(int transmitter_index) const {
    return offsets_hz_.empty() ? 0 : offsets_hz_[transmitter_index % offsets_hz_.size()];
  }
  Emission emit_frame(int transmitter_index, int sequence, Random& random,
                      Random& format_random) const;
  Collision add_collision(Emission& emission, int transmitter_index, int sequence,
                          Random& random) const;
  std::vector<Complex> downconvert(const Emission& emission, const Oscillator& oscillator,
                                   double idle_samples, Random& random) const;

  Scenario scenario_;
  int location_;
  std::vector<double> offsets_hz_;
  ReceiverHardware receiver_;
  std::vector<SimulatedTransmitter> transmitters_;
};

}  // namespace rfprint
