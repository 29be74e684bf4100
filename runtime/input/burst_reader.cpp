#include "runtime/input/burst_reader.hpp"

#include <algorithm>

#include "dsp/receiver/frame.hpp"
#include "kernels/base/cancellation.hpp"
#include "runtime/input/capture_reader.hpp"
#include "runtime/input/forwarding_sink.hpp"
#include "runtime/input/receiver_options.hpp"

namespace rfprint {
namespace {

Columns get_row_columns(const BurstArray& bursts, size_t row) {
  return bursts.columns.get_row(row % bursts.iq.get_rows_per_antenna());
}

/// Gives each frame that is detected in concatenated rows the metadata of its row.
class RowColumnSink final : public ForwardingSink {
 public:
  /// `row_starts` has the index of the first sample of each row from `first_row` on.
  RowColumnSink(const BurstArray& bursts, size_t first_row, std::vector<int64_t> row_starts,
                PacketSink& sink)
      : ForwardingSink(sink),
        bursts_(&bursts),
        first_row_(first_row),
        row_starts_(std::move(row_starts)) {}

  void take(std::span<const Packet> packets) override {
    if (bursts_->columns.empty()) return ForwardingSink::take(packets);
    std::vector<Packet> extended(packets.begin(), packets.end());
    for (Packet& packet : extended) {
      // As for labels, the end of the L-STF decides, because a row may begin inside the preamble.
      const int64_t sample = packet.frame.sample + std::llround(bursts_->rate_hz * 8e-6);
      const auto next_row = std::upper_bound(row_starts_.begin() + 1, row_starts_.end(), sample);
      packet.columns = get_row_columns(*bursts_, first_row_ + (next_row - row_starts_.begin() - 1));
    }
    ForwardingSink::take(extended);
  }

 private:
  const BurstArray* bursts_;
  size_t first_row_;
  std::vector<int64_t> row_starts_;
};

class BurstReader {
 public:
  BurstReader(const BurstArray& bursts, const std::string& source)
      : bursts_(&bursts), source_(source) {}

  static std::string get_row_label(const std::vector<std::string>& labels, size_t row) {
    return labels.empty() ? "" : labels[row % labels.size()];
  }

  std::vector<Complex> read_row(size_t row) const {
    std::vector<Complex> burst(bursts_->iq.get_row_length(row));
    try {
      bursts_->iq.read(row, 0, burst);
    } catch (const Error& error) {
      throw Error(source_ + ": " + error.what());
    }
    return burst;
  }

  /// Reads a row without its leading and trailing zero padding.
  std::pmr::vector<Complex> read_trimmed_row(size_t row) const {
    std::vector<Complex> burst = read_row(row);
    const auto is_nonzero = [](Complex x) { return norm(x) > 1e-34F; };
    burst.erase(std::find_if(burst.rbegin(), burst.rend(), is_nonzero).base(), burst.end());
    burst.erase(burst.begin(), std::ranges::find_if(burst, is_nonzero));
    return {burst.begin(), burst.end()};
  }

  /// Estimates the receiver's DC offset as the mean of the samples. Returns 0 unless there are
  /// enough bursts, with random carrier phases, for the signals to cancel.
  Complex estimate_receiver_dc() const {
    constexpr size_t kMinRowCount = 30;
    const size_t row_count = bursts_->iq.get_row_count();
    if (row_count < kMinRowCount) return {};
    const size_t row_step = row_count / 2000 + 1;
    std::vector<Complex> coherent_sum(bursts_->iq.get_row_length());
    Complex sample_sum{};
    double energy = 0;
    size_t sample_count = 0;
    for (size_t row = 0; row < row_count; row += row_step) {
      for (size_t n = 0; const Complex x : read_trimmed_row(row)) {
        coherent_sum[n++] += x;
        sample_sum += x;
        energy += norm(x);
        ++sample_count;
      }
    }
    double coherent_energy = 0;
    for (const Complex x : coherent_sum) coherent_energy += norm(x);
    const double sampled_row_count = static_cast<double>(row_count) / static_cast<double>(row_step);
    return coherent_energy < (4 + sampled_row_count / 10) * energy
               ? sample_sum * (1 / static_cast<float>(sample_count))
               : Complex{};
  }

  void emit_bursts(size_t first_row, size_t end_row, Complex dc, PacketSink& sink) const {
    constexpr size_t kChunkSize = 512;
    for (size_t row = first_row; row < end_row;) {
      throw_if_stop_requested();
      std::vector<Packet> packets;
      for (; row < end_row && packets.size() < kChunkSize; ++row) {
        packets.emplace_back().device = get_row_label(bursts_->device_labels, row);
        packets.back().columns = get_row_columns(*bursts_, row);
        Frame& frame = packets.back().frame;
        frame.sample = static_cast<int64_t>(row);
        frame.phy = Phy::kBurst;
        frame.cut = {read_trimmed_row(row), bursts_->rate_hz, 0, dc};
        frame.digest = compute_sample_digest(frame.cut.samples);
      }
      sink.take(packets);
    }
  }

  /// Runs the receiver on the concatenation of rows [`first_row`, `end_row`), each annotated with
  /// its device label.
  void detect_frames(size_t first_row, size_t end_row, const std::string& channel_label,
                     const InputOptions& options, Backend& backend, PacketSink& sink) const {
    CaptureMetadata metadata{.rate_hz = bursts_->rate_hz};
    require_known_rate(metadata.rate_hz, source_);
    int64_t position = 0;
    std::vector<int64_t> row_starts(end_row - first_row);
    for (size_t row = first_row; row < end_row; ++row) {
      row_starts[row - first_row] = position;
      const auto length = static_cast<int64_t>(bursts_->iq.get_row_length(row));
      if (std::string device_label = get_row_label(bursts_->device_labels, row);
          !device_label.empty())
        metadata.annotations.push_back({position, length, std::move(device_label)});
      position += length;
    }
    RowColumnSink column_sink(*bursts_, first_row, std::move(row_starts), sink);
    CaptureReader reader(backend, metadata, source_, channel_label, options, column_sink);
    for (size_t row = first_row; row < end_row; ++row) {
      throw_if_stop_requested();
      reader.push(read_row(row));
    }
    reader.finish();
  }

 private:
  const BurstArray* bursts_;
  std::string source_;
};

}  // namespace

void read_bursts(const BurstArray& bursts, const std::string& source, const InputOptions& options,
                 Backend& backend, PacketSink& sink) {
  const BurstReader reader(bursts, source);
  const bool should_detect_frames =
      options.receive_bursts == InputOptions::Receive::kAlways ||
      (options.receive_bursts == InputOptions::Receive::kAtWifiRates &&
       Receiver::is_rate_supported(bursts.rate_hz));
  if (!should_detect_frames)
    reject_receiver_options(source, options, "rows that are used as bursts");
  const Complex dc = should_detect_frames ? Complex{} : reader.estimate_receiver_dc();
  const auto get_channel_label = [&](size_t row) {
    const std::string row_label = BurstReader::get_row_label(bursts.channel_labels, row);
    return options.get_channel_label(row_label.empty() ? Path(source).stem().string() : row_label);
  };
  for (size_t first_row = 0, end_row = 0; first_row < bursts.iq.get_row_count();
       first_row = end_row) {
    const std::string channel_label = get_channel_label(first_row);
    while (end_row < bursts.iq.get_row_count() && get_channel_label(end_row) == channel_label)
      ++end_row;
    if (should_detect_frames) {
      reader.detect_frames(first_row, end_row, channel_label, options, backend, sink);
      continue;
    }
    sink.begin({source, channel_label, "", bursts.rate_hz});
    reader.emit_bursts(first_row, end_row, dc, sink);
    sink.end(0);
  }
}

}  // namespace rfprint
