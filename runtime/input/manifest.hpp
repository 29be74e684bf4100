// The manifest: a table that assigns a device label, and optionally a channel label and metadata
// columns, to each file.
#pragma once

#include <map>

#include "io/file.hpp"

namespace rfprint {

/// The labels and columns of a whole file. An empty label means that the file's own labels apply.
struct FileMetadata {
  std::string device;
  std::string channel;
  Columns columns{};
};

class Manifest {
 public:
  /// Throws Error, with the row, if the file is ambiguous or malformed.
  explicit Manifest(const Path& path);

  /// Throws Error if `input` has no row, or its row has no device label.
  FileMetadata get_labels(const Path& input) const;

 private:
  std::string name_;
  std::map<Path, FileMetadata> labels_;  ///< Keyed by absolute path and by the path as written.
};

}  // namespace rfprint
