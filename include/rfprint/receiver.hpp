// The streaming Wi-Fi receiver: samples in memory to frames.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "rfprint/backend.hpp"
#include "rfprint/export.hpp"
#include "rfprint/frame.hpp"

namespace rfprint {

/// The configuration of a Receiver.
struct ReceiverSettings {
  double rate_hz = 20e6;           ///< Input sample rate in Hz.
  double false_alarm_rate = 1e-3;  ///< Per-sample false-alarm probability of the CFAR detector.
  bool swap_iq = false;            ///< Whether to exchange I and Q, which mirrors the spectrum.
  /// For each Wi-Fi channel to receive, its center frequency minus that of the input, in Hz, after
  /// any exchange of I and Q. There may be 1 to 64, at least 1 MHz apart, and none may exceed
  /// `rate_hz` / 2 - 5 MHz in magnitude.
  std::vector<double> channel_offsets_hz{0};
  /// Center frequency of the input in Hz, for `Frame::carrier_hz`; 0 if unknown.
  double center_frequency_hz = 0;
  /// Whether frames leave their samples in the back end's memory (`Frame::resident`), where they
  /// are valid until the next call of push() or finish().
  bool keeps_samples_resident = false;
};

/// Detects and decodes the 802.11 frames of one or more Wi-Fi channels in a stream of complex
/// baseband samples. Each frame is reported once, on its own channel. It uses constant memory, and
/// its results do not depend on how the stream is split into calls of push(). It is not
/// thread-safe.
class RFPRINT_API Receiver {
 public:
  /// The maximum input sample rate in Hz.
  static constexpr double kMaxRateHz = 500e6;

  /// Returns whether at least one PHY can be received at a sample rate. 802.11b needs 11 MS/s and
  /// OFDM 20 MS/s.
  /// @param rate_hz Input sample rate in Hz.
  static bool is_rate_supported(double rate_hz);

  /// Returns the maximum number of samples, at 20 MS/s, that are processed at a time. Smaller calls
  /// of push() have a lower latency and a lower throughput.
  /// @param backend The back end that the receiver would use.
  static int get_chunk_size(const Backend& backend);

  /// @param backend Runs detection and synchronization. It must outlive the receiver.
  /// @param settings Describes the input, and sets the CFAR false-alarm rate.
  /// @throws Error if a member of `settings` is out of range.
  Receiver(Backend& backend, const ReceiverSettings& settings);
  Receiver(Receiver&&) noexcept;
  Receiver& operator=(Receiver&&) noexcept;
  ~Receiver();

  /// Appends samples to the stream, and returns the frames that they complete, in order of start.
  /// Only an 802.11b frame whose first 32 us or more could not be detected may come later.
  /// @param samples Any number of I/Q samples in host memory, at any scale. They are not accessed
  ///   after the call returns.
  /// @throws Error if finish() has been called without a subsequent restart().
  std::vector<Frame> push(std::span<const Complex> samples);
  /// @copydoc push(std::span<const Complex>)
  std::vector<Frame> push(std::span<const std::complex<float>> samples);

  /// Appends 16-bit samples, which are scaled by 1/32768. Otherwise like the overloads above.
  /// @param samples Any number of I/Q samples in host memory.
  std::vector<Frame> push(std::span<const ComplexInt16> samples);
  /// Appends interleaved 16-bit samples, which are scaled by 1/32768.
  /// @param components Shape (sample count, 2), with I before Q, in host memory.
  /// @throws Error if the number of components is odd.
  std::vector<Frame> push(std::span<const int16_t> components);
  /// Appends interleaved 8-bit samples, which are scaled by 1/128.
  /// @param components Shape (sample count, 2), with I before Q, in host memory.
  /// @throws Error if the number of components is odd.
  std::vector<Frame> push(std::span<const int8_t> components);
  /// Appends interleaved unsigned 8-bit samples, with zero at 128 and a scale of 1/128.
  /// @param components Shape (sample count, 2), with I before Q, in host memory.
  /// @throws Error if the number of components is odd.
  std::vector<Frame> push(std::span<const uint8_t> components);

  /// Ends the stream, and returns the remaining frames. A truncated frame is returned if its PHY
  /// header is complete. A repeated call returns no frames.
  std::vector<Frame> finish();

  /// Continues after a gap in the input. Call finish() first, or pending frames are discarded.
  /// Only the estimate of the DC offset is kept.
  /// @param next_sample The index of the next pushed sample, to which `Frame::sample` refers.
  void restart(int64_t next_sample);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rfprint
