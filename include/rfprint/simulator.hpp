// The simulator of Wi-Fi transmitters, multipath channels and receivers. docs/simulator.md lists
// the distributions behind each parameter.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "rfprint/backend.hpp"
#include "rfprint/export.hpp"
#include "rfprint/frame.hpp"

namespace rfprint {

class PacketSink;

/// The transmitters' positions, named as in the TripletDANN paper.
enum class Placement : uint8_t {
  kSingleLocation,  ///< SL: all transmitters have one position, and share a channel realization.
  kMultiLocation,   ///< ML: each transmitter has its own position and channel realization.
};

/// The type of the simulated frames.
enum class Traffic : uint8_t {
  kOfdm,   ///< 802.11a/g data frames.
  kDsss,   ///< 802.11b beacons.
  kMixed,  ///< Each transmitter alternates between the two.
};

/// The distribution of PSDU lengths in OFDM when `Scenario::body_bytes` is 0.
enum class FrameLengths : uint8_t {
  kShort,   ///< 36 to 99 bytes.
  kOffice,  ///< 35% 28 to 100 bytes, 30% 100 to 600, and 35% 1,000 to 1,536.
};

/// The parameters of a simulation. Every fraction is from 0 to 1.
struct Scenario {
  uint64_t seed = 1;  ///< Determines the transmitters, receivers and channel realizations.
  int devices = 15;   ///< The number of transmitters.
  /// The first this many transmitters have two chains, regardless of `chain_count`.
  int two_antenna_devices = 0;
  /// The last this many transmitters copy the MAC addresses and clock offsets of the first ones.
  int impostors = 0;
  Placement placement = Placement::kSingleLocation;  ///< Whether channel realizations are shared.
  char tgn_model = 'C';                              ///< The TGn multipath model, 'A' to 'F'.
  bool line_of_sight = true;   ///< Whether the first path has a line-of-sight component.
  float snr_db = 30;           ///< Nominal SNR in dB, over 20 MHz.
  int day = 0;                 ///< Selects the day-to-day drift of all impairments.
  int receiver = 0;            ///< Selects the receiver's impairments.
  float headroom_db = 18;      ///< ADC clipping level, in dB above a nominal frame's rms amplitude.
  double rate_hz = 20e6;       ///< Output sample rate in Hz, from 20e6 to 500e6.
  double carrier_hz = 2437e6;  ///< Center frequency of the capture in Hz.
  Traffic traffic = Traffic::kOfdm;  ///< The type of the frames.
  bool short_preamble = false;       ///< Whether 802.11b uses the short preamble.
  /// Data rate in Mb/s. With 0, or a rate of the other PHY, each OFDM frame has a random one of the
  /// eight rates and 802.11b uses 1 Mb/s, or 2 with the short preamble. In HT and VHT, the eight
  /// rates select MCS 0 to 7.
  float rate_mbps = 0;
  /// Body length of data frames in bytes. 0 selects `frame_lengths` in OFDM and beacons in 802.11b.
  int body_bytes = 0;
  FrameLengths frame_lengths = FrameLengths::kShort;  ///< Used if `body_bytes` is 0.
  /// Transmit chains per transmitter. 0 draws 1, 2 or 3 with probabilities 30%, 55% and 15%.
  int chain_count = 1;
  float chain_spread_db = 0;     ///< Standard deviation of each antenna's received power in dB.
  float switching_fraction = 0;  ///< Fraction of transmitters that switch antennas between frames.
  float snr_spread_db = 0;  ///< Standard deviation of the SNR over transmitters and locations, dB.
  /// Fraction of OFDM frames that are 20 MHz HT. Wide frames take precedence.
  float ht_fraction = 0;
  float wideband_fraction = 0;  ///< Fraction of transmitters that support 40 or 80 MHz.
  /// Fraction of a wideband transmitter's OFDM frames that use 40 or 80 MHz.
  float wide_frame_fraction = 0.15F;
  /// Fraction of wide frames that are non-HT duplicates. The others are HT40 or VHT80.
  float duplicate_fraction = 0.5F;
  float agc_fraction = 0;  ///< Fraction of frames with a step of the receiver's gain in the L-STF.
  /// Front-end saturation level, in dB above a nominal frame's rms amplitude. 0 makes it linear.
  float saturation_db = 0;
  float warm_up_fraction = 0;    ///< Fraction of transmitters with warm-up drift in a capture.
  float collision_fraction = 0;  ///< Fraction of frames that another transmitter's frame overlaps.
  /// Wi-Fi channels in the band of `carrier_hz`, which carry traffic at the same time. Transmitter
  /// i uses element i modulo their count. If empty, all transmitters are at `carrier_hz`.
  std::vector<int> wifi_channels{};
  /// Power of the first of `wifi_channels` relative to `snr_db` and to the others, in dB.
  float first_channel_gain_db = 0;
  /// Mean frames per second on each Wi-Fi channel. With 0, frames are 16 to 32 us apart.
  double frames_per_second = 0;
  /// The first this many transmitters send each later run of 10 frames from a new random address.
  int rotating_devices = 0;
};

/// Returns the `office` preset: several chains, wide frames, a spread of SNR, AGC and collisions.
RFPRINT_API Scenario make_office_scenario();

/// Checks a scenario without simulating it.
/// @param scenario The parameters to check.
/// @throws Error naming the option, if a member is out of range or two members conflict.
RFPRINT_API void validate_scenario(const Scenario& scenario);

/// The ground truth of one simulated frame.
struct SimulatedFrame {
  int64_t sample;        ///< Index of the preamble's start in the capture.
  int64_t sample_count;  ///< Duration in samples.
  MacAddress mac;        ///< The transmitter's true address, even if the frame spoofs another.
  /// Center frequency of the frame's Wi-Fi channel minus that of the capture, in Hz.
  double center_offset_hz = 0;
};

/// One location's capture in memory.
struct SimulatedCapture {
  std::vector<Complex> samples;        ///< I and Q are each from -1 to 1.
  double rate_hz;                      ///< Sample rate in Hz.
  double carrier_hz;                   ///< Center frequency in Hz.
  std::vector<SimulatedFrame> frames;  ///< In order of start.
};

/// Simulates one location's capture into memory. The transmitters send in round-robin order.
/// @param scenario The simulation parameters.
/// @param location The index of the receiver's location, from 0. It selects channel realizations.
/// @param frames_per_device The number of frames from each transmitter, at least 1.
/// @throws Error if an argument is out of range.
RFPRINT_API SimulatedCapture simulate_capture(const Scenario& scenario, int location,
                                              int frames_per_device);

/// Writes one SigMF recording for each location, with every frame annotated with its transmitter's
/// true address. Returns the paths of the metadata files.
/// @param scenario The simulation parameters.
/// @param first_location The index of the first location, from 0.
/// @param location_count The number of consecutive locations.
/// @param frames_per_device The number of frames from each transmitter per location, at least 1.
/// @param output_directory Receives the recordings. It is created if it does not exist.
/// @throws Error if an argument is out of range or a file cannot be written.
RFPRINT_API std::vector<std::filesystem::path> simulate_locations(
    const Scenario& scenario, int first_location, int location_count, int frames_per_device,
    const std::filesystem::path& output_directory);

/// Streams one location's capture through the receiver, without storing the samples.
/// @param backend Runs the receiver.
/// @param scenario The simulation parameters.
/// @param location The index of the receiver's location, from 0.
/// @param frames_per_device The number of frames from each transmitter, at least 1.
/// @param sink Receives one recording, with each packet labeled with its true address.
/// @throws Error if an argument is out of range.
RFPRINT_API void receive_location(Backend& backend, const Scenario& scenario, int location,
                                  int frames_per_device, PacketSink& sink);

}  // namespace rfprint
