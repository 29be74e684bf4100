#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include "io/formats/registry.hpp"
#include "io/pcap_writer.hpp"
#include "io/safetensors.hpp"
#include "io/sigmf_writer.hpp"
#include "rfprint/corpus.hpp"
#include "runtime/data/event_json.hpp"
#include "runtime/data/pcap_record.hpp"
#include "runtime/input/inputs.hpp"
#include "runtime/input/receiver_options.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"

namespace rfprint::cli {
namespace {

class DetectCommand final : public Command, PacketSink {
 public:
  DetectCommand()
      : Command("detect", "Detect and decode frames, and print one JSON line per frame",
                {"rfprint detect kitchen.sigmf-meta --pcap kitchen.pcap",
                 "rfprint detect samples.dat --format ci16_le --rate 20e6 -o kitchen.packets"}) {
    begin_group("Output");
    add_option("-o,--output", &packet_set_path_, "Also store the frames as a packet set")
        .set_value_name("FILE");
    add_option("--pcap", &pcap_path_,
               "Also write the decoded frames as pcap, with radiotap headers")
        .set_value_name("FILE");
    add_option("--sigmf", &sigmf_name_,
               "Also copy one capture to SigMF, with its frames as annotations")
        .set_value_name("NAME");
    add_option("--psdu", &includes_psdu_, "Include each decoded frame's bytes, in hexadecimal");
    overwrite_.add_option(*this);
    inputs_.add_options(*this);
  }

  void run(const ComputeOptions& compute) override {
    if (packet_set_path_.empty())
      reject_options({"--channel", "--channel-pattern", "--channel-column"},
                     "without --output, since only a packet set stores channel labels");
    if (!sigmf_name_.empty() && is_given("--channel-column"))
      throw UsageError("--channel-column divides a capture, so --sigmf cannot copy it; omit one");
    const InputFiles inputs = inputs_.resolve_files();
    inputs_.options.files_in_parallel = true;
    inputs_.options.stop_ends_stream = packet_set_path_.empty() && sigmf_name_.empty();
    std::vector<Path> outputs{packet_set_path_, pcap_path_};
    if (!sigmf_name_.empty())
      std::ranges::copy(get_sigmf_paths(sigmf_name_), std::back_inserter(outputs));
    std::erase(outputs, Path());
    for (const Path& output : outputs) overwrite_.check_output(output, inputs);
    if (!sigmf_name_.empty()) copied_captures_ = get_captures_to_copy(inputs);
    if (!packet_set_path_.empty()) packet_set_writer_.emplace(packet_set_path_);
    if (!pcap_path_.empty()) pcap_writer_.emplace(pcap_path_);
    read_packets(inputs.files, inputs_.options,
                 *compute.make_backend(inputs_.estimate_cpu_seconds(inputs)), *this);
    if (!sigmf_name_.empty()) write_sigmf();
    if (packet_set_writer_) packet_set_writer_->commit();
    if (pcap_writer_) pcap_writer_->commit();
    log_message(fmt::format("found {} frames", frame_count_) +
                (undetected_count_ > 0
                     ? fmt::format("; {} labelled frames were not detected", undetected_count_)
                     : ""));
  }

 private:
  /// Returns the input's capture, or one capture for each frequency of a retuned recording.
  std::vector<Capture> get_captures_to_copy(const InputFiles& inputs) const {
    const Path& path = inputs.files[0];
    if (inputs.files.size() == 1 && !is_radio(path) && is_regular_file(path) &&
        !TensorReader::is_safetensors_file(path)) {
      const InputDescription description =
          probe_input_file(path, inputs.files.get_raw_options(path, inputs_.options.raw));
      const std::vector<Capture>& captures = description.captures;
      const auto is_another_stream = [&](const Capture& capture) {
        const CaptureMetadata& first = captures[0].metadata;
        return !capture.is_binary || capture.metadata.data_path != first.data_path ||
               capture.metadata.data_name != first.data_name ||
               capture.metadata.sigmf_channel != first.sigmf_channel ||
               capture.metadata.rate_hz != first.rate_hz;
      };
      if (!captures.empty() &&
          std::none_of(captures.begin() + 1, captures.end(), is_another_stream))
        return captures;
    }
    throw UsageError(
        "--sigmf requires exactly one input, a capture file with one sample stream and one sample "
        "rate");
  }

  void write_sigmf() {
    SigmfWriter writer(sigmf_name_, !copied_captures_[0].metadata.datatype.starts_with("ci16"));
    for (size_t index = 0; index < copied_captures_.size(); ++index) {
      const std::unique_ptr<SampleSource> source = copied_captures_[index].open();
      int64_t sample_count = 0;
      for (std::span<const Complex> chunk; !(chunk = source->read(1 << 16)).empty();
           sample_count += std::ssize(chunk))
        writer.append(chunk);
      CaptureMetadata metadata = copied_captures_[index].metadata;
      metadata.carrier_hz = get_center_frequency_hz(metadata, inputs_.options);
      metadata.annotations = std::move(annotations_.at(index));
      std::ranges::stable_sort(metadata.annotations, {}, &Annotation::first);
      for (Annotation& annotation : metadata.annotations)
        annotation.count = std::min(annotation.count.value_or(0), sample_count - annotation.first);
      if (index + 1 < copied_captures_.size()) {
        writer.end_capture(std::move(metadata));
      } else {
        writer.commit(std::move(metadata));
      }
    }
  }

  void add_annotation(const Packet& packet) {
    const Frame& frame = packet.frame;
    annotations_.back().push_back(
        {frame.sample, std::llround(frame.seconds * recording_.rate_hz), packet.device,
         frame.phy == Phy::kBurst
             ? "slice"
             : fmt::format("{}, {} Mb/s, {} bytes, FCS {}, SNR {:.1f} dB",
                           kPhyNames[static_cast<size_t>(frame.phy)], frame.rate_mbps, frame.length,
                           frame.fcs_ok ? "valid" : "not valid", frame.snr_db)});
    if (frame.carrier_hz != 0 || frame.center_offset_hz != 0)
      annotations_.back().back().band = get_wifi_channel_band(frame.center_offset_hz);
  }

  void begin(const Recording& recording) override {
    recording_ = recording;
    annotations_.emplace_back();
    if (packet_set_writer_) packet_set_writer_->begin(recording);
  }

  void take(std::span<const Packet> packets) override {
    std::string text;
    for (const Packet& packet : packets) {
      const std::vector<uint8_t>& psdu = packet.frame.psdu;
      if (!sigmf_name_.empty()) add_annotation(packet);
      if (pcap_writer_ && !psdu.empty())
        pcap_writer_->add_record(make_pcap_record(recording_, packet));
      Json line = make_frame_json(recording_, packet);
      if (includes_psdu_)
        line["psdu"] = psdu.empty() ? Json() : Json(fmt::format("{:02x}", fmt::join(psdu, "")));
      text += serialize_json(line) + '\n';
    }
    write_stdout(text);
    frame_count_ += std::ssize(packets);
    if (packet_set_writer_) packet_set_writer_->take(packets);
  }

  void gap(const GapEvent& event) override {
    write_stdout(serialize_json(make_gap_json(recording_, event)) + '\n');
  }

  void end(int64_t undetected) override {
    undetected_count_ += undetected;
    if (packet_set_writer_) packet_set_writer_->end(undetected);
  }

  InputArguments inputs_;
  OverwritePolicy overwrite_;
  std::string packet_set_path_;
  std::string pcap_path_;
  std::string sigmf_name_;
  bool includes_psdu_ = false;
  std::optional<PacketSetWriter> packet_set_writer_;
  std::optional<PcapWriter> pcap_writer_;
  std::vector<Capture> copied_captures_;
  std::vector<std::vector<Annotation>> annotations_;  // For each recording.
  Recording recording_;
  int64_t frame_count_ = 0;
  int64_t undetected_count_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_detect_command() { return std::make_unique<DetectCommand>(); }

}  // namespace rfprint::cli
