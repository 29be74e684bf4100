// Times the live pipeline on simulated traffic, from 16-bit samples to verdicts.
#pragma once

#include "rfprint/inputs.hpp"
#include "rfprint/settings.hpp"
#include "runtime/input/latency_histogram.hpp"

namespace rfprint {

struct PipelineTiming {
  LatencyHistogram fingerprint;  ///< From a preamble's last sample to its classification.
  LatencyHistogram verdict;      ///< From a frame's last sample to its verdict.
  double samples_per_second = 0;
  double real_time_factor = 0;  ///< `samples_per_second` over the sample rate.
  double frames_per_second = 0;
  int64_t lost_samples = 0;
};

/// The first three are one Wi-Fi channel at 20 MS/s.
enum class PipelineLoad : uint8_t {
  kRealTime,  ///< 2,000 short frames per second, in real time. Only this load yields latencies.
  kMaxThroughput,  ///< The same samples, as fast as the pipeline consumes them.
  kNoiseOnly,      ///< Noise, as fast as the pipeline consumes it.
  kThreeChannels,  ///< Channels 1, 6 and 11 at 80 MS/s, each with 2,000 frames per second; unpaced.
  kEightChannels,  ///< Eight 5 GHz channels at 200 MS/s, each with back-to-back frames; unpaced.
};

/// Runs the pipeline with a random model of `settings` for `options.seconds`, after a warm-up.
PipelineTiming time_pipeline(Backend& backend, const TrainingSettings& settings, PipelineLoad load,
                             const IngestOptions& options);

}  // namespace rfprint
