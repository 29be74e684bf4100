#include <fmt/format.h>

#include "io/file.hpp"
#include "runtime/survey/survey_output.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/report/site_tables.hpp"

namespace rfprint::cli {
namespace {

std::string format_survey_table(const SurveyResult& result) {
  const report::Table table = report::make_survey_table(result);
  std::vector<std::vector<report::Table::Cell>> rows{{table.columns.begin(), table.columns.end()}};
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  constexpr std::array kColumnWidths{10, 23, 13, 9, 7, 6, 8, 9, 0};
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:<{}} ", std::get<std::string>(row[i]), kColumnWidths.at(i));
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

class SurveyCommand final : public Command {
 public:
  SurveyCommand()
      : Command("survey", "List the physical radios in unlabelled captures, and draft a roster",
                {"rfprint survey office.sigmf-meta -o roster.csv",
                 "rfprint survey usrp: --wifi-channel 6 --duration 600 --json"}) {
    begin_group("Output");
    add_option("-o,--output", &roster_path_, "Draft roster to write, in which no radio is trusted")
        .set_value_name("FILE");
    add_option("--json", &is_json_, "Print one JSON object instead of a table");
    overwrite_.add_option(*this);
    inputs_.add_options(*this);
    hide_options({"--label-pattern"});
  }

  void run(const ComputeOptions& compute) override {
    const InputFiles inputs = inputs_.resolve_files();
    inputs_.options.files_in_parallel = true;
    inputs_.options.stop_ends_stream = true;
    if (!roster_path_.empty()) overwrite_.check_output(roster_path_, inputs);
    const std::unique_ptr<Backend> backend =
        compute.make_backend(inputs_.estimate_cpu_seconds(inputs));
    Surveyor surveyor;
    read_packets(inputs.files, inputs_.options, *backend, surveyor);
    stop_requested = false;  // A signal that ended a stream must not also cancel the clustering.
    const SurveyResult result = surveyor.find_radios(*backend);
    if (!roster_path_.empty()) write_file(roster_path_, format_draft_roster(result));
    write_stdout(is_json_ ? serialize_json(make_survey_json(result)) + '\n'
                          : format_survey_table(result));
    log_message(
        fmt::format("found {} radios in {} frames", result.radios.size(), result.frame_count));
    if (!roster_path_.empty())
      log_message(fmt::format("wrote {}; set 'trusted' to yes for each radio that you recognise",
                              roster_path_));
  }

 private:
  std::string roster_path_;
  bool is_json_ = false;
  OverwritePolicy overwrite_;
  InputArguments inputs_;
};

}  // namespace

std::unique_ptr<Command> make_survey_command() { return std::make_unique<SurveyCommand>(); }

}  // namespace rfprint::cli
