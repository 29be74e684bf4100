#include "dsp/receiver/detected_frame.hpp"

#include <bit>

#include "dsp/receiver/sample_stream.hpp"

namespace rfprint {

DetectedFrame::DetectedFrame(const SampleStream& stream, int row_index, double position,
                             const FrameMeasurements& measurements)
    : row(row_index),
      exact_start(position),
      start(std::llround(position)),
      order_position(start),
      idle_dc{measurements.idle_dc, measurements.idle_dc_variance},
      removed_dc(measurements.receiver_dc) {
  frame.sample = std::max<int64_t>(stream.to_input_index(position), 0);
  if (measurements.rise_offset != FrameMeasurements::kNoRise) {
    frame.onset = std::max<int64_t>(
        stream.to_input_index(static_cast<double>(start + measurements.rise_offset)), 0);
  }
  frame.carrier_hz = stream.get_carrier_hz(row);
  frame.center_offset_hz = stream.get_offset_hz(row);
  // Simultaneous frames on different channels share their input samples.
  frame.digest = measurements.digest ^ std::bit_cast<uint64_t>(frame.center_offset_hz + 0.0);
}

}  // namespace rfprint
