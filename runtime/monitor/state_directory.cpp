#include "runtime/monitor/state_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <sstream>
#include <utility>

#include "runtime/data/file_format.hpp"
#include "runtime/monitor/alert_json.hpp"

namespace rfprint {
namespace {

constexpr FileFormat kStateFormat{"rfprint-monitor-state", "a monitor's state", 3};
constexpr const char* kStateFileName = "state.safetensors";
constexpr const char* kLogFileName = "alerts.jsonl";
constexpr const char* kAveragesTensor = "averages";
constexpr uint64_t kMaxLogBytes = 16 << 20;

static_assert(std::is_trivially_copyable_v<FrameAverage>);

OutputLock lock_state_directory(const Path& directory) {
  // The evidence contains other people's traffic, so a new directory is not readable by all.
  std::error_code error;
  if (create_directories(directory, error)) {
    permissions(directory, std::filesystem::perms::others_all,
                std::filesystem::perm_options::remove, error);
  }
  if (!is_directory(directory)) {
    throw Error(fmt::format("{}: cannot create the `state` directory: {}", directory.string(),
                            error.message()));
  }
  try {
    return {directory / kStateFileName, std::chrono::seconds(0)};
  } catch (const OutputLockedError&) {
    throw Error(directory.string() +
                ": another process is using this directory; give each monitor its own `state`");
  }
}

uint64_t get_file_size_or_zero(const Path& path) {
  std::error_code error;
  const uint64_t size = file_size(path, error);
  return error ? 0 : size;
}

/// Calls `write`, and appends the message of any exception to `errors`, after `context`.
template <class F>
void collect_write_error(std::string_view context, std::vector<std::string>& errors, F write) {
  try {
    write();
  } catch (const std::exception& error) {
    errors.push_back(fmt::format("{}: {}", context, error.what()));
  }
}

}  // namespace

StateDirectory::StateDirectory(const Path& directory, uint64_t evidence_quota_bytes)
    : directory_(absolute(directory).lexically_normal()),
      lock_(lock_state_directory(directory)),
      evidence_store_(directory_ / "evidence", evidence_quota_bytes) {
  remove_partial_files(directory_, std::array{kStateFileName});
}

void StateDirectory::load_snapshot(const std::function<void(MonitorSnapshot&)>& restore) {
  const Path path = directory_ / kStateFileName;
  if (!exists(path)) return;
  try {
    const TensorReader file = open_tensor_file(path, kStateFormat);
    MonitorSnapshot snapshot{Json::parse(file.get_text(kDescriptionTensor))};
    const std::string_view bytes = file.get_text(kAveragesTensor);
    snapshot.averages.resize(bytes.size() / sizeof(FrameAverage));
    std::copy_n(bytes.begin(), snapshot.averages.size() * sizeof(FrameAverage),
                reinterpret_cast<char*>(snapshot.averages.data()));
    snapshot.description.at("log_lines").get_to(committed_lines_);
    snapshot.description.at("log_bytes").get_to(committed_log_bytes_);
    std::istringstream lines(committed_lines_);
    for (std::string line; std::getline(lines, line);)
      committed_events_.push_back(parse_stored_event(line));
    restore(snapshot);
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "cannot restore the state: {}. To start again, delete {}; episodes that are in progress "
        "then raise new alerts",
        error.what(), path.string()));
  }
}

CommitResult StateDirectory::recover_events() {
  const std::string lines = std::exchange(committed_lines_, {});
  CommitResult result{std::exchange(committed_events_, {})};
  const uint64_t log_bytes = get_file_size_or_zero(directory_ / kLogFileName);
  // A smaller log has been rotated by another program.
  if (log_bytes < committed_log_bytes_ || log_bytes >= committed_log_bytes_ + lines.size())
    return {};
  collect_write_error("the alert log was not written", result.errors, [&] {
    append_to_log(std::string_view(lines).substr(log_bytes - committed_log_bytes_));
  });
  return result;
}

uint64_t StateDirectory::prepare_log() const {
  const Path path = directory_ / kLogFileName;
  if (!exists(path)) return 0;
  UnbufferedFile(path, /*truncate_file=*/false).flush();
  if (file_size(path) < kMaxLogBytes) return file_size(path);
  rename(path, directory_ / fmt::format("{}.1", kLogFileName));
  return 0;
}

void StateDirectory::append_to_log(std::string_view text) const {
  const Path path = directory_ / kLogFileName;
  const uint64_t previous_size = get_file_size_or_zero(path);
  // The log is opened for each write, so that another program may rotate it.
  const int descriptor = open_descriptor(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  while (descriptor >= 0 && !text.empty()) {
    const ssize_t byte_count = write(descriptor, text.data(), text.size());
    if (byte_count < 0 && errno != EINTR) break;
    text.remove_prefix(std::max<ssize_t>(byte_count, 0));
  }
  const int write_errno = errno;
  if (descriptor >= 0) close(descriptor);
  if (text.empty()) return;
  std::error_code ignored;
  resize_file(path, previous_size, ignored);  // No partial line remains.
  throw Error(fmt::format("{}: cannot write: {}", path.string(), std::strerror(write_errno)));
}

CommitResult StateDirectory::commit(CommitRequest request) {
  CommitResult result{std::move(request.events)};
  for (const EvidenceSet& evidence : request.evidence) {
    const auto event = std::ranges::find_if(result.events, [&](const MonitorEvent& candidate) {
      return candidate.alert && candidate.alert->id == evidence.alert_id;
    });
    collect_write_error(fmt::format("the evidence of alert {} was not saved", evidence.alert_id),
                        result.errors, [&] {
                          if (event == result.events.end())
                            return evidence_store_.update_alert(evidence);
                          Alert alert = *event->alert;
                          alert.evidence_directory = evidence_store_.add_alert(alert, evidence);
                          *event = make_alert_event(std::move(alert));
                        });
  }
  std::string lines;
  for (const MonitorEvent& event : result.events) lines.append(event.json).push_back('\n');

  collect_write_error("the state was not saved", result.errors, [&] {
    MonitorSnapshot& snapshot = request.snapshot;
    snapshot.description["log_bytes"] = prepare_log();
    snapshot.description["log_lines"] = lines;
    TensorWriter writer(directory_ / kStateFileName);
    writer.append_text(kAveragesTensor, {reinterpret_cast<const char*>(snapshot.averages.data()),
                                         snapshot.averages.size() * sizeof(FrameAverage)});
    commit_tensor_file(writer, kStateFormat, serialize_json(snapshot.description));
  });
  if (!lines.empty())
    collect_write_error("the alert log was not written", result.errors,
                        [&] { append_to_log(lines); });
  return result;
}

}  // namespace rfprint
