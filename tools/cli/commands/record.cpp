#include <fmt/format.h>
#include "io/sample_format.hpp"
#include "io/sigmf_writer.hpp"
#include "io/stream/sigmf_recorder.hpp"
#include "io/stream/utc_timeline.hpp"
#include "runtime/input/inputs.hpp"
#include "runtime/input/stream_ingestor.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"

namespace rfprint::cli {
namespace {

/// Writes a stream to a SigMF recording, and shows the ring buffer's occupancy as a progress bar.
class RecordingSink final : public StreamSink {
 public:
  RecordingSink(const InputStream& stream, const std::string& recording_name)
      : bytes_per_sample_(SampleFormat::from_name(stream.metadata.datatype).bytes_per_sample),
        rate_hz_(stream.metadata.rate_hz),
        timeline_(stream),
        recorder_(recording_name, stream.metadata) {}

  void on_samples(std::span<const std::byte> bytes, Clock::time_point time) override {
    recorder_.append(bytes, timeline_.add(bytes.size() / bytes_per_sample_, time));
  }

  void on_gap(const Gap& gap) override {
    timeline_.add(gap);
    recorder_.add_gap(gap);
  }

  void on_progress(const StreamStatistics& statistics) override {
    if (Clock::now() < next_redraw_time_) return;
    next_redraw_time_ = Clock::now() + seconds_to_duration(0.25);
    show_progress(statistics.ring_fill,
                  fmt::format("ring buffer occupancy; {:.1f} s recorded, {} gaps",
                              static_cast<double>(statistics.processed_count) / rate_hz_,
                              statistics.get_total_loss().gap_count));
  }

  void on_end() override { recorder_.finish(); }

 private:
  size_t bytes_per_sample_;
  double rate_hz_;
  UtcTimeline timeline_;
  SigmfRecorder recorder_;
  Clock::time_point next_redraw_time_;
};

class RecordCommand final : public Command {
 public:
  RecordCommand()
      : Command("record", "Record a radio or a pipe to SigMF, until Ctrl-C or --duration",
                {"rfprint record usrp: --wifi-channel 6 --gain 40 --duration 30 -o kitchen"}) {
    add_option("input", &inputs_.names.emplace_back(),
               "usrp:ARGS, - for standard input, or a capture file")
        .set_required()
        .set_value_name("INPUT");
    begin_group("Output");
    add_option("-o,--output", &recording_name_,
               "Name of the recording, without the .sigmf-meta suffix")
        .set_required()
        .set_value_name("NAME");
    overwrite_.add_option(*this);
    begin_group("Input format");
    add_raw_format_options(*this, inputs_.options.raw);
    inputs_.add_stream_options(*this);
    hide_options({"--backend", "--threads"});
  }

  void run(const ComputeOptions& /*compute*/) override {
    const InputFiles inputs = inputs_.resolve_files();
    if (inputs.files.size() != 1)
      throw UsageError(
          fmt::format("{} contains {} inputs; record requires exactly one radio, pipe or capture",
                      inputs_.names[0], inputs.files.size()));
    const std::array<Path, 2> output_paths = get_sigmf_paths(recording_name_);
    for (const Path& path : output_paths) overwrite_.check_output(path, inputs);
    InputOptions input_options = inputs_.options;
    input_options.raw = inputs.files.get_raw_options(inputs.files[0], input_options.raw);
    const std::unique_ptr<InputStream> stream = open_input_stream(inputs.files[0], input_options);
    stream->log_messages.clear();  // Already logged by open_input_stream().
    const std::unique_ptr<Backend> backend = make_cpu_backend();
    RecordingSink sink(*stream, recording_name_);
    StreamIngestor ingestor(*backend, *stream, inputs_.options.ingest);
    ingestor.run(sink, size_t{1} << 20, log_message);
    for (const LogMessage& message : stream->log_messages) input_options.note(message);
    const bool has_samples = ingestor.get_statistics().processed_count > 0;
    if (has_samples) log_message("wrote " + output_paths[1].string());
    ingestor.rethrow_if_failed();
    if (!has_samples) throw Error("no samples were received, so no file was written");
  }

 private:
  InputArguments inputs_;
  OverwritePolicy overwrite_;
  std::string recording_name_;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace rfprint::cli
