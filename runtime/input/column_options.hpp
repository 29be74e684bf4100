// Applies ColumnOptions to the packets of any input.
#pragma once

#include <functional>

#include "rfprint/inputs.hpp"

namespace rfprint {

/// Parses "NAME=VALUE" arguments of the `column` option. Throws Error if one is malformed.
Columns parse_column_assignments(std::span<const std::string> assignments);

/// Calls `read_inputs` with `options` less their `columns`, and with a sink that applies those and
/// then forwards to `sink`. Throws Error if they are invalid or select no packet.
void read_with_column_options(
    const InputOptions& options, PacketSink& sink,
    const std::function<void(const InputOptions&, PacketSink&)>& read_inputs);

}  // namespace rfprint
