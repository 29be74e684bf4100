#pragma once

#include "dsp/features/known_payload.hpp"
#include "dsp/receiver/dc_tracker.hpp"
#include "kernels/ops/frame_measurements.hpp"
#include "rfprint/frame.hpp"

namespace rfprint {

class SampleStream;

/// A frame with the receiver-internal data that its post-processing needs.
struct DetectedFrame {
  /// Sets the row, the three start positions, `idle_dc` and `removed_dc`, and the frame's `sample`,
  /// `onset`, `digest` and frequencies. `position` is the fractional stream position of the
  /// preamble's start.
  DetectedFrame(const SampleStream& stream, int row_index, double position,
                const FrameMeasurements& measurements);

  int row;             ///< The stream's row, which is the frame's Wi-Fi channel.
  double exact_start;  ///< Stream position of the preamble's start.
  int64_t start;       ///< `exact_start`, rounded.
  int64_t end = 0;     ///< Estimated stream position of the frame's end.
  /// The position by which frames are ordered. It is later than `start` only if the beginning of
  /// the preamble could not be detected.
  int64_t order_position;
  float match = 0;  ///< The fraction of the preamble's power that fits the standard's waveform.
  float power = 0;  ///< The preamble's mean power per sample.
  Frame frame;
  DcEstimate idle_dc;  ///< From the idle samples before this frame.
  Complex removed_dc;  ///< The offset that is subtracted from `frame.cut`.
  /// The receiver's DC offset over many frames and its error variance, which FrameMerger sets.
  Complex tracked_dc{};
  float dc_variance = 0;
  KnownPayload payload{};
  /// Whether a CRC protects the PHY header. Inside such a frame, a frame with an unprotected header
  /// is reported only if its FCS is valid.
  bool has_header_crc = false;
};

}  // namespace rfprint
