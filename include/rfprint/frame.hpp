// A received frame, and the window of its samples that a model reads.
#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rfprint/complex.hpp"
#include "rfprint/export.hpp"
#include "rfprint/payload_statistics.hpp"

namespace rfprint {

class Backend;

/// An IEEE 802 MAC address, in transmission order.
using MacAddress = std::array<uint8_t, 6>;

/// Formats a MAC address in lower case with colons, such as "02:ab:03:04:05:06".
/// @param address The address to format.
RFPRINT_API std::string to_string(const MacAddress& address);

/// Parses a MAC address. Returns nullopt if `text` is not one.
/// @param text 12 hexadecimal digits in either case. Colons, hyphens and dots are ignored.
RFPRINT_API std::optional<MacAddress> parse_address(std::string_view text);

/// The physical-layer format of a frame. Packet sets store these numbers.
enum class Phy : uint8_t {
  kOfdm = 0,   ///< 802.11a/g.
  kHt = 1,     ///< 802.11n.
  kVht = 2,    ///< 802.11ac.
  kHe = 3,     ///< 802.11ax.
  kDsss = 4,   ///< 802.11b.
  kBurst = 5,  ///< Pre-segmented samples of any protocol, which the receiver did not detect.
  kEht = 6,    ///< 802.11be and later.
};

/// The name of each Phy in JSON output, indexed by its value.
inline constexpr std::array<std::string_view, 7> kPhyNames{"ofdm", "ht",    "vht", "he",
                                                           "dsss", "burst", "eht"};

/// A group of PHYs that have the same preamble, and therefore share a sub-model.
enum class Family : uint8_t { kOfdm, kDsss, kBurst };

/// Every Family, in order of value.
inline constexpr std::array kFamilies{Family::kOfdm, Family::kDsss, Family::kBurst};

/// Returns the family of a PHY.
/// @param phy Any PHY. HT, VHT, HE and EHT belong to Family::kOfdm.
constexpr Family get_family(Phy phy) {
  return phy == Phy::kBurst ? Family::kBurst : phy == Phy::kDsss ? Family::kDsss : Family::kOfdm;
}

/// Returns "ofdm", "dsss" or "burst".
/// @param family The family to name.
constexpr std::string_view get_family_name(Family family) {
  return std::array{"ofdm", "dsss", "burst"}[static_cast<size_t>(family)];
}

/// The samples around a frame's preamble at the input's sample rate, with the receiver's DC offset
/// subtracted. For Phy::kBurst they are the unmodified input samples.
struct RFPRINT_API Cut {
  static constexpr int kSamplesBefore = 96;  ///< Before the preamble's start, at 20 MS/s.
  static constexpr int kSamplesAfter = 544;  ///< From an OFDM preamble's start, at 20 MS/s.
  /// From an 802.11b preamble's start, at 20 MS/s. It covers a whole short preamble.
  static constexpr int kDsssSamplesAfter = 1504;

  /// Returns the number of samples kept from the preamble's start, at 20 MS/s.
  /// @param phy The frame's PHY.
  static constexpr int get_samples_after(Phy phy) {
    return phy == Phy::kDsss ? kDsssSamplesAfter : kSamplesAfter;
  }

  std::pmr::vector<Complex> samples;  ///< I/Q samples at `rate_hz`.
  double rate_hz = 0;                 ///< Sample rate in Hz, or 0 for a burst of unknown rate.
  float preamble_at = 0;              ///< Fractional index of the preamble's start in `samples`.
  /// The receiver's DC offset that remains in `samples`, as estimated over many frames.
  Complex dc{};
  /// Whether the input was clipped, if `samples` were then shifted in frequency, which hides that.
  bool was_clipped_before_shift = false;

  /// Returns whether many samples equal the extreme I or Q values, which indicates ADC clipping.
  bool is_clipped() const;
};

/// The samples and payload statistics of a frame that the receiver left in a back end's memory, for
/// a sink whose PacketSink::needs_host_samples() is false. They are valid until its `take` returns.
struct ResidentSamples {
  Backend* backend = nullptr;                  ///< Null if the frame's data is in host memory.
  const Complex* samples = nullptr;            ///< The elements of `Cut::samples`.
  const PayloadStatistics* payload = nullptr;  ///< Null if the frame has none.
  int sample_count = 0;                        ///< The number of `samples`.
  /// For 802.11b, the scrambler's initial state, plus 128 for the short preamble.
  int dsss_variant = 0;
};

/// One detected frame, or one pre-segmented burst.
struct RFPRINT_API Frame {
  /// Sets `psdu`, and derives `fcs_ok` and `mac` from it.
  /// @param bytes The PSDU, including its 4-byte FCS.
  void set_psdu(std::vector<uint8_t> bytes);

  /// Sets `snr_db`, to no less than -20 dB.
  /// @param power Mean power per sample, including the noise.
  /// @param noise Noise power per sample, in the same unit.
  void set_snr(float power, float noise);

  /// Returns whether the frame is a row of an array, in which case `sample` is its row index.
  bool is_row() const { return phy == Phy::kBurst && !onset; }

  /// Returns the number of samples in `cut`, whether they are in host memory or `resident`.
  size_t get_cut_size() const {
    return resident.backend != nullptr ? static_cast<size_t>(resident.sample_count)
                                       : cut.samples.size();
  }

  /// Returns the number of the Wi-Fi channel at `carrier_hz`, or nullopt if there is none.
  std::optional<int> get_wifi_channel() const;

  int64_t sample = 0;            ///< Index of the preamble's start, in input samples.
  std::optional<int64_t> onset;  ///< Input sample at which CFAR detected a power rise, if any.
  /// The number of earlier samples that are missing from the recording. `sample` excludes them.
  int64_t unrecorded = 0;
  double seconds = 0;           ///< Air time in seconds. Packet sets do not store it.
  Phy phy = Phy::kOfdm;         ///< The physical-layer format.
  bool short_preamble = false;  ///< Whether an 802.11b frame has the short preamble.
  /// Data rate in Mb/s, from the PHY header. In HT and later, this and `length` are L-SIG's
  /// values, which only encode the air time.
  float rate_mbps = 0;
  int length = 0;  ///< PSDU length in bytes, from the PHY header.
  /// Bandwidth in MHz, from HT-SIG, VHT-SIG-A or HE-SIG-A; 0 if the PHY header does not state it.
  int bandwidth_mhz = 0;
  int stream_count = 0;    ///< Space-time streams, from the same fields; 0 if not stated.
  bool fcs_ok = false;     ///< Whether the payload was decoded and has a valid FCS.
  bool collided = false;   ///< Whether the FCS failed and the power rose after the preamble.
  bool after_gap = false;  ///< Whether the input lacks samples that precede or begin the frame.
  /// The transmitter address, if the FCS is valid and the frame type has one.
  std::optional<MacAddress> mac;
  float cfo_hz = 0;  ///< Carrier frequency offset in Hz.
  float snr_db = 0;  ///< Signal-to-noise ratio in dB, over the preamble.
  /// A hash of raw samples of the frame. The same packet has the same digest in any file.
  uint64_t digest = 0;
  std::vector<uint8_t> psdu;  ///< The decoded bytes, with the FCS. Packet sets do not store them.
  Cut cut;                    ///< The samples around the preamble.
  /// Computed from the whole frame if the FCS is valid. Otherwise from the pilots of a decodable
  /// OFDM frame, or from the preamble and header of an 802.11b frame.
  PayloadStatistics payload{};
  /// The MCS index from a valid HT-SIG. Packet sets store neither it nor `short_guard_interval`.
  std::optional<int> ht_mcs{};
  bool short_guard_interval = false;  ///< Whether HT-SIG specifies the 400 ns guard interval.
  double carrier_hz = 0;  ///< Center frequency of the frame's Wi-Fi channel; 0 if unknown.
  /// Center frequency of the frame's Wi-Fi channel minus that of the capture, in Hz.
  double center_offset_hz = 0;
  /// If it has a back end, `cut.samples` and `payload` are empty until fetch_samples().
  ResidentSamples resident{};
};

/// Copies the resident samples and payload statistics of frames to their `cut.samples` and
/// `payload`, and clears their `resident`. It synchronizes each back end at most once.
/// @param frames Copies of frames that were passed to the current call of PacketSink::take(). Those
///   that are already in host memory are not changed.
RFPRINT_API void fetch_samples(std::span<Frame* const> frames);

/// The basis functions that are fitted to pre-segmented preambles that end inside the L-LTF.
/// Models store these numbers.
enum class RowBasis : uint8_t {
  kFrame = 0,  ///< The same basis as for a received frame.
  /// Excludes the starts of the L-STF and L-LTF, which a second transmit chain distorts.
  kUnequalized = 1,
  /// Fits no multipath channel, and excludes the block edges of the equalizer that removed it.
  kEqualized = 2,
};

/// The range of a frame's samples that a model reads, and their preprocessing. The range ends
/// before the MAC header, so a model's input cannot depend on a MAC address.
struct RFPRINT_API WindowShape {
  int transient = 16;  ///< Samples before the preamble's start.
  int preamble = 320;  ///< Samples from the start of the preamble or burst.
  int padding = 0;     ///< Zeros appended to those samples.
  /// Sample rate of the window in Hz. Bursts are not resampled; for them it is 0 if unknown.
  double rate_hz = 20e6;
  bool remove_cfo = true;  ///< Whether the carrier frequency offset is removed.
  int shortest = 0;        ///< Minimum number of samples in a usable burst.

  /// Whether to subtract the DC offset tracked over many frames instead of the frame's estimate.
  bool track_dc = false;
  /// Whether bursts contain OFDM preambles, which are located and then processed like frames.
  bool find_preamble = false;

  /// The receiver's I/Q imbalance: each sample x is replaced by x - `receiver_image` * conj(x).
  Complex receiver_image{};
  RowBasis row_basis = RowBasis::kFrame;  ///< Other values require `find_preamble`.

  /// Returns the number of samples in a window.
  int get_length() const { return transient + preamble + padding; }

  /// Returns whether a frame has at least `shortest` samples.
  /// @param frame The frame to test.
  bool is_long_enough(const Frame& frame) const {
    return static_cast<int64_t>(frame.get_cut_size()) >= shortest;
  }

  /// Returns the maximum values of `transient` and `preamble`, in samples.
  /// @param family The family of the frames.
  /// @param rate_hz The window's sample rate in Hz.
  static std::pair<int, int> get_max_extent(Family family, double rate_hz);

  /// Checks that every member is in range.
  /// @param family The family of the frames.
  /// @throws Error naming the member that is out of range.
  void validate(Family family) const;

  /// Checks that windows can be made from input at a given sample rate.
  /// @param family The family of the frames.
  /// @param cut_rate_hz The input's sample rate in Hz, or 0 if unknown.
  /// @throws Error if the rate is too low or, for bursts, differs from `rate_hz`.
  void validate_rate(Family family, double cut_rate_hz) const;
};

}  // namespace rfprint
