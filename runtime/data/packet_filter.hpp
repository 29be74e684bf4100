// Selection of packets by conditions on their columns.
#pragma once

#include "runtime/data/packet_columns.hpp"

namespace rfprint {

/// A conjunction of conditions in the syntax of ColumnOptions::conditions.
class PacketFilter {
 public:
  /// `option_name` is the option that the conditions came from, for messages. Throws Error if a
  /// condition is malformed.
  PacketFilter(std::string option_name, std::span<const std::string> conditions);

  /// Returns whether `packet` satisfies every condition. A packet without a value satisfies none.
  /// Throws Error if the recording is a stream, whose columns are constant, and lacks a column.
  bool select_packet(const Recording& recording, const Packet& packet);

  /// Throws Error, with the cause, if select_packet() was called for a file and never returned
  /// true.
  void require_selection() const;

 private:
  struct Condition {
    bool is_satisfied_by(const ColumnValue& value) const;

    std::string text;
    std::string column{};
    std::string comparison{};
    std::vector<std::pair<std::string, ColumnValue>> operands{};  ///< Each as written, and parsed.
    std::set<ColumnValue> example_values{};  ///< The first distinct values that were tested.
  };

  Condition parse_condition(const std::string& text) const;

  std::string option_name_;
  std::vector<Condition> conditions_;
  ColumnNames metadata_names_;
  int64_t tested_count_ = 0;  ///< Excludes the packets of streams.
  bool has_selection_ = false;
};

}  // namespace rfprint
