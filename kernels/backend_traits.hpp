#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace rfprint {

/// A back end's capabilities and preferred work sizes. Layers above kernels/ read these instead of
/// testing which back end they have.
struct BackendTraits {
  std::string_view name;  ///< "cpu" or "cuda".
  /// Whether operations access any host memory at full speed, so that no copy is needed.
  bool has_unified_memory;
  /// Whether ConvShape::allows_bfloat16 and DenseForward::allows_bfloat16 make inference faster.
  bool has_fast_bfloat16 = false;
  int multiprocessor_count;  ///< Streaming multiprocessors of the GPU; 1 on the CPU.
  /// Number of teams that an operation needs to occupy the hardware; 1 if it has no minimum.
  int min_team_count;
  /// Whether KnnSearch stores its dot products in caller-provided scratch memory.
  bool needs_knn_scratch;
  /// Whether TensorConv1dForward and TensorConv1dBackward unfold their operands into Conv1dScratch.
  bool needs_conv1d_scratch;

  int inference_batch_size;    ///< Preferred number of packets in a network's forward pass.
  int fingerprint_batch_size;  ///< Preferred number of frames in an impairment fit.
  int stream_chunk_size;       ///< Preferred number of samples in one detection pass.
  /// Maximum number of threads that may load training data while a step runs.
  int max_loader_thread_count;
  /// Ring buffer size for a source that blocks when the ring is full, if a small ring that stays in
  /// cache is faster than the configured one.
  std::optional<size_t> blocking_ring_bytes;
};

}  // namespace rfprint
