// Each common mistake is diagnosed, and the options that the diagnosis names correct it.
#include "runtime/input/diagnosis.hpp"

#include <fmt/format.h>

#include <fstream>

#include "dsp/resampler.hpp"
#include "io/formats/registry.hpp"
#include "runtime/input/inputs.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CaptureDiagnosis : public testing::Test {
 protected:
  static constexpr int kFrameCount = 12;

  CaptureDiagnosis() {
    options_.note = [this](const LogMessage& message) {
      if (message.severity == Severity::kWarning) warnings_.push_back(message);
    };
  }

  static std::vector<Complex> simulate_samples(double rate_hz = 20e6,
                                               Traffic traffic = Traffic::kOfdm,
                                               double offset_hz = 0) {
    std::vector<Complex> samples =
        BurstCapture({.devices = 3,
                      .rate_hz = rate_hz,
                      .traffic = traffic,
                      .rate_mbps = traffic == Traffic::kDsss ? 1.0F : 12.0F},
                     kFrameCount)
            .samples;
    std::vector<Complex> carrier(samples.size());
    add_tone(carrier, offset_hz / rate_hz, 1);
    for (size_t n = 0; n < samples.size(); ++n) samples[n] = samples[n] * carrier[n];
    return samples;
  }

  static std::vector<Complex> swap_components(std::vector<Complex> samples) {
    for (Complex& sample : samples) sample = {sample.im, sample.re};
    return samples;
  }

  template <class T>
  static std::vector<T> quantize_samples(std::span<const Complex> samples, float scale,
                                         float midpoint = 0) {
    std::vector<T> values;
    for (const Complex sample : samples) {
      for (const float component : {sample.re, sample.im})
        values.push_back(static_cast<T>(std::round(component * scale + midpoint)));
    }
    return values;
  }

  /// Writes a raw file, which is then read as `format` at `rate_hz`.
  template <class T>
  void write_raw(const std::vector<T>& values, const std::string& format = "cf32_le",
                 double rate_hz = 20e6) {
    path_ = directory_ / "capture.bin";
    std::ofstream(path_, std::ios::binary) << view_as_text(values);
    options_.raw = {format, rate_hz};
    options_.swap_iq = false;
    options_.frequency_offset_hz = 0;
  }

  void write_sigmf(const std::vector<Complex>& samples, double rate_hz, double carrier_hz) {
    path_ = directory_ / "capture.sigmf-meta";
    std::ofstream(directory_ / "capture.sigmf-data", std::ios::binary) << view_as_text(samples);
    std::ofstream(path_) << fmt::format(
        R"({{"global": {{"core:datatype": "cf32_le", "core:sample_rate": {}, "core:version": "1.0.0"}},
            "captures": [{{"core:sample_start": 0, "core:frequency": {}}}], "annotations": []}})",
        rate_hz, carrier_hz);
  }

  Diagnosis diagnose_file() {
    return diagnose_capture(probe_input_file(path_, options_.raw).captures.at(0), options_);
  }

  int64_t count_valid_frames() {
    warnings_.clear();
    packets_ = {};
    read_packets({&path_, 1}, options_, *make_cpu_backend(), packets_);
    return std::ranges::count_if(packets_.packets,
                                 [](const Packet& packet) { return packet.frame.fcs_ok; });
  }

  /// Expects that reading logs `option` as the remedy.
  void expect_warning_with(const std::string& option) {
    count_valid_frames();
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("decode with `" + option + "`")));
  }

  void expect_all_frames(int stream_count = 1) {
    EXPECT_EQ(count_valid_frames(), stream_count * kFrameCount);
    EXPECT_THAT(warnings_, IsEmpty());
    EXPECT_THAT(diagnose_file().remedy, IsEmpty());
  }

  TemporaryDirectory directory_;
  Path path_;
  InputOptions options_;
  std::vector<std::string> warnings_;
  PacketList packets_;
};

TEST_F(CaptureDiagnosis, FindsSwappedIqEvenIfBeaconsDecode) {
  for (const Traffic traffic : {Traffic::kOfdm, Traffic::kMixed}) {
    write_raw(swap_components(simulate_samples(20e6, traffic)));
    expect_warning_with("swap_iq");
    options_.swap_iq = true;
    expect_all_frames();
  }
}

TEST_F(CaptureDiagnosis, FindsSwappedIqInAStream) {
  write_raw(quantize_samples<int16_t>(swap_components(simulate_samples()), 30000), "ci16_le");
  options_.ingest.seconds = 10;
  expect_warning_with("swap_iq");
  options_.swap_iq = true;
  expect_all_frames();
}

TEST_F(CaptureDiagnosis, FindsWrongSignednessEvenIfFramesDecode) {
  for (const Traffic traffic : {Traffic::kOfdm, Traffic::kDsss}) {
    const std::vector<Complex> samples = simulate_samples(20e6, traffic);
    write_raw(quantize_samples<uint8_t>(samples, 250, 128), "ci8");
    expect_warning_with("format=cu8");
    write_raw(quantize_samples<int8_t>(samples, 250), "cu8");
    expect_warning_with("format=ci8");
    options_.raw.format = "ci8";
    expect_all_frames();
  }
}

TEST_F(CaptureDiagnosis, FindsWrongSampleFormat) {
  const std::vector<Complex> samples = simulate_samples();
  for (const char* format : {"ci16_le", "ci32_le", "cu8"}) {
    write_raw(samples, format);
    expect_warning_with("format=cf32_le");
  }
  write_raw(quantize_samples<int16_t>(samples, 30000), "ci16_be");
  expect_warning_with("format=ci16_le");
  // As floats, these integers include NaN.
  options_.raw.format = "cf32_le";
  EXPECT_THAT([&] { count_valid_frames(); }, throws_error_with("decode with `format=ci16_le`"));
}

TEST_F(CaptureDiagnosis, DistinguishesInterleavedChannelsFromAHigherRate) {
  for (const Complex second_gain : {Complex{1, 0}, Complex{0, 0.5F}}) {
    std::vector<Complex> interleaved;
    for (const Complex sample : simulate_samples())
      interleaved.insert(interleaved.end(), {sample, sample * second_gain});
    write_raw(interleaved);
    expect_warning_with("interleaved_channels=2");
    options_.raw.interleaved_channels = 2;
    expect_all_frames(2);
  }
  for (const int rate_mhz : {25, 40, 80}) {
    write_raw(simulate_samples(rate_mhz * 1e6));
    expect_warning_with(fmt::format("rate={}e6", rate_mhz));
  }
}

TEST_F(CaptureDiagnosis, FindsOffCenterChannel) {
  for (const Traffic traffic : {Traffic::kOfdm, Traffic::kDsss}) {
    for (const auto& [rate_mhz, offset_mhz] : {std::pair(40.0, 6.0), {80.0, -25.0}, {25.0, 3.5}}) {
      write_raw(simulate_samples(rate_mhz * 1e6, traffic, offset_mhz * 1e6), "cf32_le",
                rate_mhz * 1e6);
      expect_warning_with(fmt::format("frequency_offset={}e6", offset_mhz));
      options_.frequency_offset_hz = offset_mhz * 1e6;
      expect_all_frames();
    }
  }
}

TEST_F(CaptureDiagnosis, ProposesNoRemedyForDsssWithLongDelaySpread) {
  for (int location = 0; location < 8; ++location) {
    write_raw(
        BurstCapture(
            {.devices = 1, .tgn_model = 'F', .line_of_sight = false, .traffic = Traffic::kDsss}, 3,
            location)
            .samples);
    EXPECT_GT(count_valid_frames(), 0);
    EXPECT_THAT(warnings_, IsEmpty()) << "location " << location;
  }
}

TEST_F(CaptureDiagnosis, FindsSwappedIqCombinedWithAnotherMistake) {
  write_raw(swap_components(simulate_samples(40e6, Traffic::kOfdm, 6e6)), "cf32_le", 40e6);
  EXPECT_THAT(diagnose_file().remedy, ElementsAre("frequency_offset=6e6", "swap_iq"));
  options_.swap_iq = true;
  options_.frequency_offset_hz = 6e6;
  expect_all_frames();
  write_raw(swap_components(simulate_samples()), "ci16_le");
  EXPECT_THAT(diagnose_file().remedy, ElementsAre("format=cf32_le", "swap_iq"));
}

TEST_F(CaptureDiagnosis, NamesWifiChannelIfCenterFrequencyIsKnown) {
  for (const Traffic traffic : {Traffic::kDsss, Traffic::kMixed, Traffic::kOfdm}) {
    write_sigmf(simulate_samples(61.44e6, traffic, 6e6), 61.44e6, 2431e6);
    options_.wifi_channels = {};
    expect_all_frames();
    options_.wifi_channels = {{5}};
    expect_warning_with("wifi_channel=6");
  }
  options_.wifi_channels = {{6}};
  expect_all_frames();
  EXPECT_EQ(packets_.recording_of(0).carrier_hz, 2437e6);
  options_.frequency_offset_hz = 5e6;
  EXPECT_THAT([&] { count_valid_frames(); }, throws_error_with("specify only one"));
  options_.frequency_offset_hz = 0;
  options_.wifi_channels = {{11}};
  EXPECT_THAT([&] { count_valid_frames(); },
              throws_error_with("covers only 2400.28 to 2461.72 MHz"));
}

TEST_F(CaptureDiagnosis, FindsOfdmAtTooLowARate) {
  const std::vector<Complex> samples = simulate_samples();
  std::vector<Complex> undersampled(samples.size() * 3 / 4);
  Resampler::get_cached(20e6, 15.36e6).resample(samples, 0, {0, 20 / 15.36}, 0, undersampled);
  write_raw(undersampled, "cf32_le", 15.36e6);
  EXPECT_EQ(count_valid_frames(), 0);
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr("only 802.11b"), HasSubstr("15.36 MS/s is too low")));
}

TEST_F(CaptureDiagnosis, SamplesTheWholeOfALargeFile) {
  // The frames are in the second half of a file that is twice the size of the sample.
  const std::vector<int16_t> idle = quantize_samples<int16_t>(make_noise(1 << 18, 0.004F), 30000);
  const std::vector<int16_t> frames =
      quantize_samples<int16_t>(swap_components(simulate_samples()), 30000);
  std::vector<int16_t> values;
  for (int mib = 0; mib < 64; ++mib) {
    values.insert(values.end(), idle.begin(), idle.end());
    if (mib > 40) std::ranges::copy(frames, values.end() - std::ssize(frames));
  }
  write_raw(values, "ci16_le");
  EXPECT_THAT(diagnose_file().remedy, ElementsAre("swap_iq"));
}

TEST_F(CaptureDiagnosis, ProposesNoRemedyForNoiseOrOtherSignals) {
  std::vector<Complex> samples = make_noise(200'000, 0.01F);
  write_raw(samples);
  EXPECT_EQ(count_valid_frames(), 0);
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(diagnose_file().message, HasSubstr("no signal above the noise floor"));
  add_tone(std::span(samples).subspan(50'000, 20'000), 0.1, 0.3F);
  write_raw(samples);
  EXPECT_EQ(count_valid_frames(), 0);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("contains signal above the noise floor")));
  EXPECT_THAT(diagnose_file().remedy, IsEmpty());
}

TEST_F(CaptureDiagnosis, ReceiverOptionsAreRejectedForSlices) {
  write_raw(simulate_samples());
  options_.slice_samples = 256;
  options_.swap_iq = true;
  EXPECT_THAT([&] { count_valid_frames(); },
              throws_error_with("`swap_iq` applies to the Wi-Fi receiver"));
}

}  // namespace
}  // namespace rfprint::test
