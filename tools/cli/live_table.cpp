#include "tools/cli/live_table.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tools/cli/output.hpp"

namespace rfprint::cli {

void LiveTable::add_frame(const Frame& frame, const PacketVerdict& verdict,
                          const std::vector<std::string>& devices) {
  constexpr int64_t kSnrAveragingFrames = 32;
  const VerificationResult& result = verdict.verification;
  const int device = result.verdict == Verdict::kMismatch ? verdict.naming.claimed : result.device;
  Row& row = rows_[result.verdict == Verdict::kUnknown ? "(unknown)"
                   : device < 0                        ? "(unclassified)"
                                                       : devices[device]];
  ++row.verdict_counts[static_cast<size_t>(result.verdict)];
  ++row.frame_count;
  row.snr_db += (frame.snr_db - row.snr_db) /
                static_cast<double>(std::min(row.frame_count, kSnrAveragingFrames));
  if (result.verdict != Verdict::kInconclusive) row.is_trusted = result.trusted;
  if (result.is_in_episode.value_or(false))
    rows_[devices[verdict.naming.claimed]].is_spoofed = true;
}

void LiveTable::add_event(const MonitorEvent& event) {
  if (event.message.empty()) return;
  const std::string prefix =
      event.alert ? fmt::format("{:.3f} s: {} alert {}: ", event.alert->seconds,
                                kAlertSeverityNames[static_cast<size_t>(event.alert->severity)],
                                event.alert->id)
                  : "";
  pending_messages_ += escape_control_characters(prefix + event.message) + '\n';
}

void LiveTable::draw(const StreamStatistics& statistics, const LatencyHistogram& latencies,
                     bool is_final) {
  const double elapsed_seconds = duration_to_seconds(Clock::now() - last_draw_time_);
  if (elapsed_seconds < 0.25 && !is_final) return;
  last_draw_time_ = Clock::now();
  std::vector<const std::pair<const std::string, Row>*> sorted_rows;
  double total_frames_per_second = 0;
  for (auto& entry : rows_) {
    Row& row = entry.second;
    const auto new_frame_count = static_cast<double>(
        row.frame_count - std::exchange(row.frame_count_at_last_draw, row.frame_count));
    if (!is_final || row.frames_per_second == 0)
      row.frames_per_second += (new_frame_count / elapsed_seconds - row.frames_per_second) *
                               (row.frames_per_second == 0 ? 1 : 0.25);
    total_frames_per_second += row.frames_per_second;
    sorted_rows.push_back(&entry);
  }
  std::ranges::stable_sort(sorted_rows, std::greater(),
                           [](const auto* entry) { return entry->second.frame_count; });
  winsize terminal_size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal_size);
  const size_t visible_row_count = std::min<size_t>(
      sorted_rows.size(), terminal_size.ws_row > 6 ? terminal_size.ws_row - 6 : 18);

  constexpr auto kRowFormat = "{:<18.18} {:>7} {:>8} {:>7} {:>8} {:>12} {:>6} {:>6}\n";
  std::string table =
      fmt::format(kRowFormat, "device", "trusted", kVerdictNames[0], kVerdictNames[1],
                  kVerdictNames[2], kVerdictNames[3], "SNR dB", "per s");
  for (const auto* entry : std::span(sorted_rows).first(visible_row_count)) {
    const Row& row = entry->second;
    const auto& counts = row.verdict_counts;
    table += fmt::format(kRowFormat, escape_control_characters(entry->first),
                         row.is_spoofed   ? "SPOOFED"
                         : row.is_trusted ? "yes"
                                          : "no",
                         counts[0], counts[1], counts[2], counts[3],
                         fmt::format("{:.1f}", row.snr_db), std::lround(row.frames_per_second));
  }
  if (visible_row_count < sorted_rows.size())
    table += fmt::format("and {} more\n", sorted_rows.size() - visible_row_count);
  table +=
      fmt::format("{:.0f} frames/s | ring {:.0f}% | lost {} samples in {} gaps",
                  total_frames_per_second, 100 * statistics.ring_fill,
                  statistics.get_total_loss().sample_count, statistics.get_total_loss().gap_count);
  if (latencies.get_count() > 0)
    table += fmt::format(" | latency p99 {:.2f} ms", latencies.get_quantile_us(0.99) / 1e3);
  table += '\n';

  // Erase the previous table. Line wrapping is disabled, so each line occupies one terminal row.
  const std::string erase_sequence =
      drawn_line_count_ > 0 ? fmt::format("\r\033[{}A\033[J", drawn_line_count_) : "";
  std::fputs(
      (erase_sequence + std::exchange(pending_messages_, {}) + "\033[?7l" + table + "\033[?7h")
          .c_str(),
      stderr);
  drawn_line_count_ = static_cast<int>(std::ranges::count(table, '\n'));
}

}  // namespace rfprint::cli
