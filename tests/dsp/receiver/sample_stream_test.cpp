#include "dsp/receiver/sample_stream.hpp"

#include "tests/support/recording_backend.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using StreamRows = std::vector<std::vector<Complex>>;

/// Collects the rows of a stream that retains only its last samples.
class RowCollector {
 public:
  RowCollector(Backend& backend, const ReceiverSettings& settings)
      : backend_(&backend), stream_(backend, settings, kRetained), rows_(stream_.get_row_count()) {}

  template <class Sample>
  void append(std::span<const Sample> samples, size_t chunk_size) {
    const SampleEncoding encoding =
        std::is_same_v<Sample, Complex> ? SampleEncoding::kFloat32 : SampleEncoding::kInt16;
    for (size_t first = 0; first < samples.size(); first += chunk_size) {
      stream_.append({&samples[first], std::min(chunk_size, samples.size() - first), encoding});
      download_until(stream_.get_end_position() - kRetained);
    }
  }

  StreamRows finish() {
    stream_.finish();
    download_until(stream_.get_input_end().value_or(0));
    return rows_;
  }

 private:
  static constexpr int kRetained = 100;

  void download_until(int64_t end) {
    const int64_t first = std::ssize(rows_[0]);
    for (int row = 0; end > first && row < stream_.get_row_count(); ++row) {
      rows_[row].resize(end);
      backend_->download(&rows_[row][first],
                         stream_.get_rows().get_row(row) + (first - stream_.get_first_position()),
                         (end - first) * sizeof(Complex));
    }
    backend_->wait();
    stream_.drop_before(end);
  }

  Backend* backend_;
  SampleStream stream_;
  StreamRows rows_;
};

StreamRows channelize_samples(Backend& backend, const ReceiverSettings& settings,
                              std::span<const Complex> samples, size_t chunk_size = 1 << 16) {
  RowCollector collector(backend, settings);
  collector.append(samples, chunk_size);
  return collector.finish();
}

/// Returns the mean power in dB, without the filter's transients at both ends.
double compute_power_db(std::span<const Complex> row, size_t first = 50) {
  double energy = 0;
  row = row.subspan(first, row.size() - first - 50);
  for (const Complex x : row) energy += norm(x);
  return 10 * std::log10(energy / static_cast<double>(row.size()));
}

class SampleStreamTest : public BackendTest {};
ON_BOTH_BACKENDS(SampleStreamTest);

TEST_P(SampleStreamTest, RowsDoNotDependOnChunkSizeOrEncoding) {
  // The first rate has enough samples to make both sliding buffers move.
  for (const auto& [rate_hz, count] : {std::pair(25e6, 45'000), {33'333'331.0, 3000}}) {
    const ReceiverSettings settings{.rate_hz = rate_hz, .channel_offsets_hz = {-4e6, 3.21e6}};
    std::vector<Complex> samples = make_noise(count, 0.1F);
    std::vector<ComplexInt16> integers;
    for (Complex& x : samples) {
      integers.push_back({static_cast<int16_t>(x.re * 32768), static_cast<int16_t>(x.im * 32768)});
      x = Complex{static_cast<float>(integers.back().re), static_cast<float>(integers.back().im)} *
          0x1p-15F;
    }
    const StreamRows expected = channelize_samples(get_backend(), settings, samples);
    EXPECT_EQ(expected[1].size(), std::ceil(count * 20e6 / rate_hz));
    RowCollector collector(get_backend(), settings);
    collector.append<ComplexInt16>(std::span(integers).first(300), 7);
    collector.append<Complex>(std::span(samples).subspan(300, 1000), 333);
    collector.append<ComplexInt16>(std::span(integers).subspan(1300), 3001);
    EXPECT_TRUE(collector.finish() == expected) << rate_hz;
  }
}

TEST(SampleStream, PassesItsOwnChannelAndRejectsOthersAtAnyRate) {
  const auto backend = make_cpu_backend();
  for (const double rate_mhz :
       {40.0, 56.0, 61.44, 77.7, 80.0, 100.0, 122.88, 200.0, 245.76, 333.3333, 491.52, 500.0}) {
    const double rate_hz = rate_mhz * 1e6;
    const double offset_hz = 0.5 * rate_hz - 9.03e6;
    std::vector<Complex> samples(static_cast<size_t>(rate_hz * 100e-6));
    add_tone(samples, (offset_hz - 8.1e6) / rate_hz, 1);
    const StreamRows rows = channelize_samples(
        *backend, {.rate_hz = rate_hz, .channel_offsets_hz = {offset_hz, offset_hz - 20e6}},
        samples);
    std::vector<Complex> error = rows[0];
    add_tone(error, -8.1 / 20, -1);
    EXPECT_LT(compute_power_db(error), -53) << rate_mhz;
    EXPECT_LT(compute_power_db(rows[1]), -60) << rate_mhz;
  }
}

TEST(SampleStream, RemovesDcOffsetOnlyFromOffCenterRows) {
  const auto backend = make_cpu_backend();
  const ReceiverSettings settings{.rate_hz = 40e6, .channel_offsets_hz = {0, 5e6}};
  std::vector<Complex> samples = make_noise(40'000, 0.01F);
  // A strong frame that covers the center must not disturb the estimate.
  const std::vector<Complex> frame = make_noise(10'000, 1, 1);
  for (size_t n = 0; n < frame.size(); ++n) samples[10'000 + n] += frame[n];
  const StreamRows without_dc = channelize_samples(*backend, settings, samples);
  add_tone(samples, 0, 0.1F);
  const StreamRows rows = channelize_samples(*backend, settings, samples);
  EXPECT_NEAR(compute_power_db(rows[0], 11'000), -20, 0.1);
  EXPECT_NEAR(compute_power_db(rows[1], 11'000), compute_power_db(without_dc[1], 11'000), 0.02);
  EXPECT_NEAR(compute_power_db(rows[1], 11'000), compute_power_db(without_dc[0], 11'000), 0.3);
}

TEST(SampleStream, OperationCountDoesNotDependOnChannelCount) {
  const auto record_append = [](const std::vector<double>& offsets_hz) {
    const auto cpu = make_cpu_backend();
    RecordingBackend backend(*cpu);
    SampleStream stream(backend, {.rate_hz = 80e6, .channel_offsets_hz = offsets_hz}, 100);
    const std::vector<ComplexInt16> samples(5000);
    stream.append({samples.data(), samples.size(), SampleEncoding::kInt16});
    backend.record = {};
    stream.append({samples.data(), samples.size(), SampleEncoding::kInt16});
    EXPECT_EQ(backend.record.host_interaction_count, 1) << "only the upload";
    return backend.record.op_names;
  };
  EXPECT_EQ(record_append({0}), record_append({-25e6, -5e6, 0, 5e6, 25e6}));
}

}  // namespace
}  // namespace rfprint::test
