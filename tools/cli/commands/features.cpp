#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include "io/formats/numpy.hpp"
#include "runtime/data/event_json.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/settings.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/cli/settings_arguments.hpp"

namespace rfprint::cli {
namespace {

constexpr std::array<std::string_view, 9> kFeatureSettingNames{"transient_samples",
                                                               "preamble_samples",
                                                               "burst_samples",
                                                               "sample_rate_hz",
                                                               "cfo",
                                                               "bins",
                                                               "window",
                                                               "psd_method",
                                                               "integration"};

class FeaturesCommand final : public Command {
 public:
  FeaturesCommand()
      : Command("features",
                "Write per-packet features to a .npy file, and print one JSON line per row",
                {"rfprint features kitchen.sigmf-meta --kind bispectrum --decibels -o features.npy",
                 "rfprint features kitchen.sigmf-meta --kind embedding --model home.model -o "
                 "embeddings.npy"}) {
    begin_group("Output");
    add_option("-o,--output", &output_path_, "NumPy file to write")
        .set_required()
        .set_value_name("FILE");
    overwrite_.add_option(*this);
    begin_group("Features");
    std::vector<std::string> kind_names(kFeatureNames.begin(), kFeatureNames.end());
    kind_names.insert(kind_names.end(),
                      {"window", "impairments", "embedding", "probabilities", "input"});
    add_option(
        "--kind", [this](const std::string& kind_name) { select_kind(kind_name); },
        "Feature to compute; by default psd, or embedding with --model")
        .set_choices(kind_names);
    add_option("--model", &model_path_,
               "Model whose embeddings, probabilities or ONNX inputs are computed")
        .set_value_name("FILE");
    add_option("--phy", &family_name_, "Use only the packets of this family")
        .set_choices({"ofdm", "dsss", "burst"});
    add_option("--decibels", &is_in_decibels_,
               "Write a PSD or bispectrum in dB, as the kNN recipes use it");
    add_option("--find-preamble", &finds_preamble_,
               "Align the window of a burst to the OFDM preamble that it begins with");
    add_option("--chain", &chain_, "Transmit chain whose impairments are written").set_range(0, 2);
    add_setting_options(*this, settings_, [](std::string_view setting) {
      return std::ranges::count(kFeatureSettingNames, setting) > 0;
    });
    inputs_.add_options(*this);
  }

  void run(const ComputeOptions& compute) override {
    check_options();
    const InputFiles inputs = inputs_.resolve_files();
    overwrite_.check_output(output_path_, inputs, {model_path_});
    const std::optional<Model> model =
        model_path_.empty() ? std::nullopt : std::optional(load_model(model_path_));
    const std::unique_ptr<Backend> backend =
        compute.make_backend(inputs_.estimate_cpu_seconds(inputs));
    if (model) inputs_.configure_for_model(*model);
    const PacketView packets = select_family(PacketView::collect_packets(
        [&](PacketSink& sink) { read_packets(inputs.files, inputs_.options, *backend, sink); }));
    const FeatureTable table = compute_table(*backend, packets, model);
    write_npy(output_path_, table.values, table.shape,
              kind_ == FeatureKind::kStft || kind_name_ == "window");
    std::string text;
    Packet packet;
    for (const size_t index : table.packets) {
      const Recording& recording = packets.get_recording(index);
      packets.read_packet(index, packet);
      Json line = make_frame_json(recording, packet);
      line["channel"] = recording.channel;
      text += serialize_json(line) + '\n';
    }
    write_stdout(text);
    if (!table.skipped.counts.empty()) log_message(table.skipped.text());
    log_message(fmt::format("wrote {} to {}", fmt::join(table.shape, " x "), output_path_));
  }

 private:
  bool is_model_kind() const {
    return kind_name_ == "embedding" || kind_name_ == "probabilities" || kind_name_ == "input";
  }

  void select_kind(const std::string& kind_name) {
    kind_name_ = kind_name;
    if (kind_name == "window") settings_ = get_window_settings();
    if (std::ranges::count(kFeatureNames, kind_name) == 0) return;
    kind_ = parse_feature_kind(kind_name);
    settings_ = settings_for(kind_);
  }

  void check_options() const {
    check_settings(settings_);
    if (is_model_kind() && model_path_.empty())
      throw UsageError("--kind " + kind_name_ + " requires --model");
    if (!is_model_kind() && !kind_name_.empty() && !model_path_.empty())
      throw UsageError("--model requires --kind embedding, probabilities or input; got --kind " +
                       kind_name_);
    if (kind_name_ != "window") reject_options({"--find-preamble"}, "without --kind window");
    if (kind_name_ != "impairments") reject_options({"--chain"}, "without --kind impairments");
    if (model_path_.empty() && kind_name_ != "window" && kind_name_ != "impairments")
      return run_usage_check([&] { check_feature_options(given_options, kind_); });
    const std::string reason = model_path_.empty() ? "with --kind " + kind_name_
                                                   : "with --model, which stores its own settings";
    reject_options({"--decibels"}, reason);
    for (const std::string_view setting : kFeatureSettingNames) {
      if (kind_name_ != "window" || !is_window_setting(setting))
        reject_options({make_flag(setting).c_str()}, reason);
    }
  }

  PacketView select_family(const PacketView& packets) const {
    if (family_name_.empty()) return packets;
    std::vector<int64_t> indices;
    Frame buffer;
    for (size_t index = 0; index < packets.size(); ++index) {
      if (get_family_name(get_family(packets.get_frame(index, buffer, false).phy)) == family_name_)
        indices.push_back(static_cast<int64_t>(index));
    }
    return packets.select_packets(indices);
  }

  FeatureTable compute_table(Backend& backend, const PacketView& packets,
                             const std::optional<Model>& model) const {
    if (model) {
      if (kind_name_ == "input")
        return compute_onnx_inputs(backend, packets, model->only_part(family_name_));
      return kind_name_ == "probabilities" ? compute_probabilities(backend, packets, *model)
                                           : compute_embeddings(backend, packets, *model);
    }
    if (kind_name_ == "impairments") return compute_impairments(backend, packets, chain_);
    if (kind_name_ != "window")
      return compute_features(backend, packets, kind_, settings_, is_in_decibels_);
    if (packets.size() == 0) throw Error("the inputs contain no usable packet");
    return compute_windows(
        packets, select_aligned_windows(packets, settings_, finds_preamble_, given_options));
  }

  InputArguments inputs_;
  OverwritePolicy overwrite_;
  std::string output_path_;
  std::string model_path_;
  std::string family_name_;
  std::string kind_name_;
  FeatureKind kind_ = FeatureKind::kPsd;
  bool is_in_decibels_ = false;
  bool finds_preamble_ = false;
  int chain_ = 0;
  TrainingSettings settings_ = settings_for(kind_);
};

}  // namespace

std::unique_ptr<Command> make_features_command() { return std::make_unique<FeaturesCommand>(); }

}  // namespace rfprint::cli
