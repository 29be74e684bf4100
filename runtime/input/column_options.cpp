#include "runtime/input/column_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "rfprint/error.hpp"
#include "runtime/data/packet_filter.hpp"
#include "runtime/input/forwarding_sink.hpp"

namespace rfprint {
namespace {

/// Adds constant columns, drops packets, and splits each recording into runs of packets with the
/// same channel label.
class ColumnOptionsSink final : public ForwardingSink {
 public:
  ColumnOptionsSink(const ColumnOptions& options, PacketSink& sink)
      : ForwardingSink(sink), options_(&options), filter_("where", options.conditions) {}

  void begin(const Recording& recording) override {
    recording_ = recording;
    has_dropped_packets_ = false;
    if (options_->channel_columns.empty()) begin_run(recording.channel);
  }

  void take(std::span<const Packet> packets) override {
    std::vector<Packet> extended;
    if (!options_->values.empty()) {
      extended.assign(packets.begin(), packets.end());
      for (Packet& packet : extended) {
        for (const auto& [name, value] : options_->values) packet.columns[name] = value;
      }
      packets = extended;
    }
    for (const Packet& packet : packets) {
      if (!filter_.select_packet(recording_, packet)) {
        has_dropped_packets_ = true;
        continue;
      }
      if (!options_->channel_columns.empty()) {
        if (const std::string label = make_channel_label(packet); label != run_label_) {
          flush_selection();
          begin_run(label);
        }
      }
      selection_.push_back(packet);
    }
    flush_selection();
  }

  void gap(const GapEvent& event) override {
    if (!run_label_) begin_run(recording_.channel);
    ForwardingSink::gap(event);
  }

  void progress(const StreamStatistics& statistics) override {
    if (!run_label_) begin_run(recording_.channel);
    ForwardingSink::progress(statistics);
  }

  /// Undetected frames have no columns, so they count only if the whole recording is selected.
  void end(int64_t undetected_count) override {
    if (!run_label_ && !has_dropped_packets_) begin_run(recording_.channel);
    if (run_label_) ForwardingSink::end(has_dropped_packets_ ? 0 : undetected_count);
    run_label_.reset();
  }

  const PacketFilter& get_filter() const { return filter_; }

 private:
  std::string make_channel_label(const Packet& packet) const {
    std::vector<std::string> values;
    values.reserve(options_->channel_columns.size());
    for (const std::string& name : options_->channel_columns) {
      const std::optional<ColumnValue> value = find_column_value(name, recording_, packet);
      if (!value) {
        ColumnNames names;
        collect_column_names(packet.columns, names);
        throw Error(fmt::format(
            "{}: `channel_column` is '{}', but the packet at {} {} has no such value; it has {}",
            recording_.source, name, packet.frame.is_row() ? "row" : "sample", packet.frame.sample,
            names.empty() ? "no metadata" : fmt::format("{}", fmt::join(names, ", "))));
      }
      values.push_back(format_column_value(*value));
    }
    return fmt::format("{}", fmt::join(values, " "));
  }

  void begin_run(const std::string& channel_label) {
    if (run_label_) ForwardingSink::end(0);
    run_label_ = channel_label;
    Recording run = recording_;
    run.channel = channel_label;
    ForwardingSink::begin(run);
  }

  void flush_selection() {
    if (!selection_.empty()) ForwardingSink::take(selection_);
    selection_.clear();
  }

  const ColumnOptions* options_;
  PacketFilter filter_;
  Recording recording_;
  std::optional<std::string> run_label_;  ///< The channel label of the open output recording.
  std::vector<Packet> selection_;
  bool has_dropped_packets_ = false;
};

}  // namespace

Columns parse_column_assignments(std::span<const std::string> assignments) {
  Columns columns;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals >= assignment.size() - 1 || assignment.empty())
      throw Error(fmt::format("invalid `column` '{}'; expected NAME=VALUE", assignment));
    const std::string name = assignment.substr(0, equals);
    if (!columns.emplace(name, parse_column_value(assignment.substr(equals + 1))).second)
      throw Error(fmt::format("`column` sets '{}' twice", name));
  }
  return columns;
}

void read_with_column_options(
    const InputOptions& options, PacketSink& sink,
    const std::function<void(const InputOptions&, PacketSink&)>& read_inputs) {
  for (const auto& [name, value] : options.columns.values) {
    if (is_label_column(name))
      throw Error(fmt::format("'{}' is a label and not a metadata column; set it with `{}`", name,
                              name == "device" ? "labels" : "channel"));
  }
  if (!options.columns.channel_columns.empty() &&
      !(options.channel.empty() && options.labels.channel_pattern.empty()))
    throw Error("`channel` and `channel_pattern` have no effect with `channel_column`");
  ColumnOptionsSink column_sink(options.columns, sink);
  InputOptions remaining_options = options;
  remaining_options.columns = {};
  read_inputs(remaining_options, column_sink);
  column_sink.get_filter().require_selection();
}

}  // namespace rfprint
