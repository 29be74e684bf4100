#pragma once

#include <optional>

#include "io/file.hpp"
#include "rfprint/inputs.hpp"
#include "runtime/input/forwarding_sink.hpp"
#include "runtime/input/manifest.hpp"

namespace rfprint {

/// Derives labels for whole files from their paths or from a manifest.
class FileLabels {
 public:
  explicit FileLabels(LabelOptions options);

  /// Throws Error if `input` does not match a pattern or is not in the manifest.
  FileMetadata get_labels(const Path& input) const;

 private:
  LabelOptions options_;
  std::optional<Manifest> manifest_;
};

/// Gives every packet the columns of its file, and its device label unless that is empty.
class RelabelingSink final : public ForwardingSink {
 public:
  RelabelingSink(PacketSink& sink, FileMetadata metadata)
      : ForwardingSink(sink), metadata_(std::move(metadata)) {}

  void take(std::span<const Packet> packets) override;

 private:
  FileMetadata metadata_;
};

}  // namespace rfprint
