#include <fmt/format.h>
#include "runtime/data/json.hpp"
#include "runtime/evaluation/evaluation_json.hpp"
#include "runtime/evaluation/evaluation_warnings.hpp"
#include "tools/cli/evaluation_text.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/report/figures.hpp"

namespace rfprint::cli {
namespace {

class EvalCommand final : public Command {
 public:
  EvalCommand()
      : Command("eval", "Evaluate a model against the inputs' labels",
                {"rfprint eval home.model hall.sigmf-meta --report report.html",
                 "rfprint eval lab.model days.npz --where day=3 --group-by receiver"}) {
    add_model_argument(*this, model_path_);
    begin_group("Output");
    add_option("--json", &is_json_, "Print one JSON object");
    add_option("--report", &report_path_,
               "Write an HTML report, and its numbers as FILE.json and FILE.csv")
        .set_value_name("FILE.html");
    add_option("--group-by", &group_by_,
               "Also give the accuracy for each value of a column, or for bins such as cfo_hz:1000")
        .set_value_name("COLUMN")
        .set_repeatable();
    overwrite_.add_option(*this);
    inputs_.add_options(*this);
  }

  void run(const ComputeOptions& compute) override {
    const Model model = load_model(model_path_);
    const InputFiles inputs = inputs_.resolve_files();
    if (!report_path_.empty()) {
      for (const Path& path : report::get_report_paths(report_path_))
        overwrite_.check_output(path, inputs, {model_path_});
    }
    inputs_.configure_for_model(model);
    const std::unique_ptr<Backend> backend =
        compute.make_backend(inputs_.estimate_cpu_seconds(inputs));
    report::EvaluationReporter reporter(*backend, model, group_by_);
    read_packets(inputs.files, inputs_.options, *backend, reporter);
    const Evaluation& result = reporter.get_result();
    if (!report_path_.empty()) report::write_report(reporter.make_report(), report_path_);
    log_evaluation_warnings(result, log_message);
    if (is_json_) return write_stdout(serialize_json(to_json(result)) + '\n');
    if (!result.unread.empty()) log_message(result.unread);
    write_stdout(format_column_tables(result) + format_channel_table(result) +
                 format_open_set_metrics(result) + report::format_unscored_counts(result) +
                 fmt::format("\nAccuracy: {:.1f}% of {} packets\n", 100 * result.overall.accuracy(),
                             result.overall.count));
  }

 private:
  std::string model_path_;
  std::string report_path_;
  std::vector<std::string> group_by_;
  InputArguments inputs_;
  OverwritePolicy overwrite_;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace rfprint::cli
