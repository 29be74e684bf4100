// Internal entry points of the input layer. The public ones are in rfprint/inputs.hpp.
#pragma once

#include "io/formats/registry.hpp"
#include "rfprint/inputs.hpp"
#include "runtime/input/file_labels.hpp"
#include "runtime/input/stream_ingestor.hpp"

namespace rfprint {

/// Opens a radio, a pipe, or a file that contains one capture of binary samples.
std::unique_ptr<InputStream> open_input_stream(const Path& input, const InputOptions& options);

/// Returns `options.raw`, with `row_labels` loaded if `options.labels` names a label array.
RawOptions resolve_raw_options(const InputOptions& options);

/// Reads a capture or bursts from a strided array in host memory. This implements the in-memory
/// overloads of read_packets and Python's `detect`. The layout and the sample rate come from
/// `options.raw`. Each label list has one label per burst, one for all, or none. `columns` have one
/// value per burst.
void read_array_packets(const Array& samples, const std::vector<std::string>& device_labels,
                        const std::vector<std::string>& channel_labels, const InputOptions& options,
                        Backend& backend, PacketSink& sink, const ColumnTable& columns = {});

}  // namespace rfprint
