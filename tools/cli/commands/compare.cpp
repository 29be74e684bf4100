#include "runtime/monitor/evidence_store.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/report/alert_report.hpp"

namespace rfprint::cli {
namespace {

class CompareCommand final : public Command {
 public:
  CompareCommand()
      : Command("compare", "Compare the suspect and the genuine frames of an alert in a report",
                {"rfprint compare home.model site/evidence/000007-3fa85f64 -o alert.html"}) {
    add_model_argument(*this, model_path_);
    add_option("evidence", &evidence_directory_, "The directory in the alert's 'evidence' field")
        .set_required();
    begin_group("Output");
    add_option("-o,--output", &report_path_,
               "HTML report to write; its numbers go to FILE.json and FILE.csv")
        .set_required()
        .set_value_name("FILE.html");
    overwrite_.add_option(*this);
  }

  void run(const ComputeOptions& compute) override {
    const Model model = load_model(model_path_);
    const report::Report report =
        report::make_alert_report(*compute.make_backend(0), model, evidence_directory_);
    const InputFiles no_inputs({});
    const std::string alert_path = Path(evidence_directory_) / kAlertFileName;
    for (const Path& path : report::get_report_paths(report_path_))
      overwrite_.check_output(path, no_inputs, {model_path_, alert_path});
    report::write_report(report, report_path_);
    write_stdout(escape_control_characters(report.summary) + '\n');
    log_message("wrote " + report_path_);
  }

 private:
  std::string model_path_;
  std::string evidence_directory_;
  std::string report_path_;
  OverwritePolicy overwrite_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace rfprint::cli
