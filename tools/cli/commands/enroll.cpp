#include <fmt/format.h>
#include "runtime/monitor/evidence_store.hpp"
#include "runtime/training/model_edit.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"

namespace rfprint::cli {
namespace {

/// Locks `path`, and waits for as long as another process holds the lock.
OutputLock wait_for_output_lock(const Path& path) {
  try {
    return {path, std::chrono::seconds(0)};
  } catch (const OutputLockedError&) {
    log_message("waiting for another process to finish writing " + path.string());
    return {path, std::chrono::years(1)};
  }
}

/// Throws UsageError if a directory search found an alert's evidence, which holds two radios.
void reject_evidence_directories(const InputFiles& inputs) {
  for (const Path& path : inputs.files.directory_entries) {
    if (exists(path.parent_path() / kAlertFileName) && path.filename() == kSuspectPacketsFileName) {
      throw UsageError(fmt::format(
          "{} holds the evidence of an alert; to enrol its suspect frames, pass it as --accept",
          path.parent_path().string()));
    }
  }
}

class EnrollCommand final : public Command {
 public:
  EnrollCommand()
      : Command("enroll", "Add, rename, remove or trust devices without training again",
                {"rfprint enroll home.model printer.sigmf-meta --name printer -o new.model",
                 "rfprint enroll home.model --remove phone --rename tv=television -o new.model",
                 "rfprint enroll home.model --accept site/evidence/000007-3fa85f64 -o new.model"}) {
    add_model_argument(*this, model_path_);
    begin_group("Changes");
    add_option("--name", &edit_.enrolment_name,
               "Enrol all inputs as this device; a known device may gain a second fingerprint")
        .set_value_name("NAME");
    add_option("--accept", &evidence_directory_,
               "Enrol the suspect frames of a false alert; an unknown transmitter needs --name")
        .set_value_name("EVIDENCE");
    add_option("--devices", &edit_.roster_path,
               "Roster CSV of the names and addresses to trust, which replaces the model's")
        .set_value_name("FILE");
    add_option("--remove", &edit_.removals, "Remove devices, by name or address")
        .set_value_name("DEVICE");
    add_option("--rename", &renamings_, "Rename devices; if NEW exists, the two are merged")
        .set_value_name("OLD=NEW");
    begin_group("Output");
    add_option("-o,--output", &output_path_,
               "Model file to write; with --overwrite, it may be MODEL")
        .set_required()
        .set_value_name("FILE");
    overwrite_.add_option(*this);
    inputs_.add_options(*this, /*is_required=*/false);
  }

  void run(const ComputeOptions& compute) override {
    if (!evidence_directory_.empty()) select_suspect_frames();
    if (inputs_.names.empty() && edit_.roster_path.empty() && edit_.removals.empty() &&
        renamings_.empty())
      throw UsageError(
          "nothing to do; pass captures to enrol, or --accept, --devices, --rename or --remove");
    if (inputs_.names.empty() && !edit_.enrolment_name.empty())
      throw UsageError("--name requires captures to enrol");
    if (!edit_.enrolment_name.empty())
      reject_options({"--labels", "--label-pattern", "--label-variable"}, "with --name");
    for (const std::string& renaming : renamings_) {
      const size_t equals = renaming.find('=');
      if (equals == std::string::npos)
        throw UsageError("invalid --rename '" + renaming + "'; expected OLD=NEW");
      edit_.renamings.emplace_back(renaming.substr(0, equals), renaming.substr(equals + 1));
    }
    // The model is read under the lock, so that concurrent in-place edits are applied in sequence.
    const OutputLock lock = wait_for_output_lock(output_path_);
    Model model = load_model(model_path_);
    const InputFiles inputs = inputs_.resolve_files();
    reject_evidence_directories(inputs);
    overwrite_.check_output(output_path_, inputs, {edit_.roster_path});
    inputs_.configure_for_model(model);
    if (!evidence_directory_.empty() && !is_given("--name") &&
        !model.roster.devices().contains(edit_.enrolment_name)) {
      throw Error(fmt::format("the alert is about '{}', which the model no longer has; pass --name",
                              edit_.enrolment_name));
    }

    std::unique_ptr<Backend> backend;
    if (!inputs.files.empty()) {
      backend = compute.make_backend(inputs_.estimate_cpu_seconds(inputs));
      edit_.backend = backend.get();
      edit_.read_packets = [&](PacketSink& sink) {
        read_packets(inputs.files, inputs_.options, *backend, sink);
      };
    }
    edit_model(model, edit_, log_message);
    save_model(model, output_path_);
    log_message(fmt::format("wrote {}, with {} devices", output_path_, model.devices().size()));
  }

 private:
  /// Makes the suspect frames of --accept the input, as frames of the device that they claimed.
  void select_suspect_frames() {
    if (!inputs_.names.empty())
      throw UsageError("--accept cannot be combined with captures; enrol those separately");
    const Alert alert = read_evidence_alert(evidence_directory_);
    if (edit_.enrolment_name.empty()) {
      if (alert.kind == AlertKind::kUnknownTransmitter)
        throw UsageError("the alert is about an unknown transmitter; name its device with --name");
      edit_.enrolment_name = alert.device;
    }
    inputs_.names = {(alert.evidence_directory / kSuspectPacketsFileName).string()};
  }

  std::string evidence_directory_;
  std::string model_path_;
  InputArguments inputs_;
  OverwritePolicy overwrite_;
  std::string output_path_;
  ModelEdit edit_;
  std::vector<std::string> renamings_;
};

}  // namespace

std::unique_ptr<Command> make_enroll_command() { return std::make_unique<EnrollCommand>(); }

}  // namespace rfprint::cli
