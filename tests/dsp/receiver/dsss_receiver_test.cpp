#include "dsp/resampler.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/mac.hpp"
#include "io/capture.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

void expect_dsss_decoded(const std::vector<Frame>& frames, const BurstCapture& capture,
                         double rate_hz) {
  ASSERT_EQ(frames.size(), capture.bursts.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    const Burst& burst = capture.bursts[i];
    EXPECT_TRUE(frames[i].psdu == burst.psdu) << i;
    EXPECT_EQ(frames[i].mac, burst.mac);
    EXPECT_EQ(frames[i].rate_mbps, burst.rate_mbps);
    EXPECT_EQ(frames[i].phy, burst.phy);
    EXPECT_NEAR(frames[i].sample, burst.start, 0.3e-6 * rate_hz);
    EXPECT_NEAR(frames[i].cfo_hz, burst.cfo_hz, 3000);
  }
}

/// Returns `length` pseudorandom bytes with a valid FCS.
std::vector<uint8_t> make_psdu(int length) {
  Random random(length, RandomStream::kSelfTest);
  std::vector<uint8_t> psdu(length - 4);
  for (uint8_t& byte : psdu) byte = random.next_index(256);
  append_fcs(psdu);
  return psdu;
}

/// Adds `oversampled`, which is at 80 MS/s, to `samples` from index `first`, and extends them.
void add_waveform(std::vector<Complex>& samples, size_t first,
                  std::span<const Complex> oversampled) {
  samples.resize(std::max(samples.size(), first + oversampled.size() / 4));
  for (size_t n = 0; n < oversampled.size() / 4; ++n) samples[first + n] += oversampled[4 * n];
}

void add_dsss_frame(std::vector<Complex>& samples, size_t first, std::span<const uint8_t> psdu,
                    float rate_mbps, const dsss::PreambleFormat& preamble = dsss::kShortPreamble) {
  add_waveform(samples, first, dsss::modulate(dsss::encode_frame(psdu, rate_mbps, preamble), 0));
}

std::vector<Complex> add_noise_floor(std::span<const Complex> samples) {
  std::vector<Complex> noisy = make_noise(samples.size(), 0.01F);
  for (size_t n = 0; n < samples.size(); ++n) noisy[n] += samples[n];
  return noisy;
}

std::vector<Complex> shift_samples(std::span<const Complex> samples, double offset_hz) {
  std::vector<Complex> shifted(samples.size());
  add_tone(shifted, offset_hz / 20e6, 1);
  for (size_t n = 0; n < samples.size(); ++n) shifted[n] = shifted[n] * samples[n];
  return shifted;
}

TEST(Dsss, HeaderCrcMatchesStandardExample) {
  // In time order, 01010000 00000000 00000011 00000000 gives 01011011 01010111.
  EXPECT_EQ(dsss::compute_header_crc(0x00C0000A), 0xEADAU);
}

using DsssReception = BackendTest;
ON_BOTH_BACKENDS(DsssReception);

TEST_P(DsssReception, DecodesMixedTraffic) {
  for (const float mbps : {2.0F, 11.0F}) {
    const BurstCapture capture(
        {.devices = 2, .traffic = Traffic::kMixed, .short_preamble = true, .rate_mbps = mbps}, 6);
    expect_dsss_decoded(receive_frames(get_backend(), capture.samples, 20e6, 7000), capture, 20e6);
  }
}

TEST(Dsss, DecodesBothPreamblesAndAllRatesAtEverySampleRate) {
  for (const double rate_hz : {20e6, 40e6, 80e6, 160e6}) {
    for (const auto& [short_preamble, mbps] :
         {std::pair(false, 1.0F), {false, 2}, {true, 2}, {false, 5.5F}, {true, 11}}) {
      const BurstCapture capture({.placement = Placement::kMultiLocation,
                                  .line_of_sight = false,
                                  .rate_hz = rate_hz,
                                  .traffic = Traffic::kDsss,
                                  .short_preamble = short_preamble,
                                  .rate_mbps = mbps},
                                 10);
      const std::vector<Frame> frames = receive_frames(capture.samples, rate_hz);
      expect_dsss_decoded(frames, capture, rate_hz);
      for (const Frame& frame : frames) {
        EXPECT_EQ(frame.short_preamble, short_preamble);
        EXPECT_NEAR(frame.snr_db, 30, 4);
        EXPECT_NEAR(frame.onset.value_or(0), frame.sample, 0.7e-6 * rate_hz);
      }
    }
  }
}

TEST(Dsss, DecodesAtZeroDbSnrAndWithLongDelaySpread) {
  const BurstCapture weak({.snr_db = 0, .traffic = Traffic::kDsss}, 30);
  expect_dsss_decoded(receive_frames(weak.samples), weak, 20e6);
  const BurstCapture multipath({.placement = Placement::kMultiLocation,
                                .tgn_model = 'E',
                                .line_of_sight = false,
                                .traffic = Traffic::kDsss},
                               15);
  expect_dsss_decoded(receive_frames(multipath.samples), multipath, 40e6);
}

TEST(Dsss, CfoEstimateIsIndependentOfPreviousFrame) {
  const BurstCapture capture({.seed = 77,
                              .devices = 115,
                              .placement = Placement::kMultiLocation,
                              .traffic = Traffic::kDsss,
                              .short_preamble = true},
                             115, 11);
  const std::vector<Frame> frames = receive_frames(capture.samples);
  ASSERT_EQ(frames.size(), capture.bursts.size());
  for (size_t i = 0; i < frames.size(); ++i)
    EXPECT_NEAR(frames[i].cfo_hz, capture.bursts[i].cfo_hz, 600) << i;
}

TEST(Dsss, TracksClockOffsetOverLongestFrame) {
  for (const float mbps : {1.0F, 5.5F, 11.0F}) {
    const BurstCapture capture({.traffic = Traffic::kDsss, .rate_mbps = mbps, .body_bytes = 4067},
                               1);
    for (const double ppm : {-80, 80}) {
      SCOPED_TRACE(testing::Message() << mbps << " Mb/s at " << ppm << " ppm");
      std::vector<Complex> received(capture.samples.size() + 100);
      Resampler::get_cached(20e6, 20e6)
          .resample(capture.samples, 0, {0, 1 + ppm * 1e-6}, 0, received);
      expect_dsss_decoded(receive_frames(received, 20e6, 50'000), capture, 20e6);
    }
  }
}

TEST(Dsss, FramesAreIndependentOfChunkSize) {
  const auto get_fields = [](const Frame& frame) {
    return std::tie(frame.sample, frame.onset, frame.phy, frame.psdu, frame.cfo_hz, frame.snr_db,
                    frame.digest, frame.cut.samples, frame.cut.dc, frame.collided);
  };
  for (const auto& [rate_hz, mbps] : {std::pair(20e6, 0.0F), {25e6, 0}, {20e6, 11}}) {
    const BurstCapture capture({.devices = 3,
                                .snr_db = 8,
                                .rate_hz = rate_hz,
                                .traffic = Traffic::kMixed,
                                .rate_mbps = mbps},
                               18);
    const std::vector<Frame> expected = receive_frames(capture.samples, rate_hz);
    EXPECT_EQ(expected.size(), 18U);
    for (const size_t chunk_size : {7, 333, 10'007})
      EXPECT_TRUE(std::ranges::equal(expected, receive_frames(capture.samples, rate_hz, chunk_size),
                                     {}, get_fields, get_fields))
          << chunk_size;
  }
}

TEST(Dsss, LengthFieldMatchesStandardExamples) {
  // Octets, microseconds and the length extension bit at 11 Mb/s.
  for (const auto& [byte_count, microseconds, extension] :
       {std::tuple(1023, 744, 0U), {1024, 745, 0U}, {1025, 746, 0U}, {1026, 747, 1U}}) {
    const dsss::Header header = dsss::Header::make(110, byte_count);
    EXPECT_EQ(header.get_microseconds(), microseconds);
    EXPECT_EQ(header.bits >> 15 & 1, extension);
    EXPECT_EQ(header.get_byte_count(), byte_count);
  }
}

TEST(Dsss, DecodesLengthsAroundBlockAndTileBoundaries) {
  for (const float mbps : {2.0F, 5.5F, 11.0F}) {
    std::vector<Complex> samples;
    std::vector<std::vector<uint8_t>> expected;
    for (const int length : {5, 14, 29, 30, 31, 59, 60, 61, 64, 65, 119, 120, 121, 240, 241}) {
      expected.push_back(make_psdu(length));
      add_dsss_frame(samples, samples.size() + 200, expected.back(), mbps);
    }
    const std::vector<Frame> frames = receive_frames(add_noise_floor(samples));
    EXPECT_TRUE(std::ranges::equal(frames, expected, {}, &Frame::psdu)) << mbps << " Mb/s";
    EXPECT_TRUE(std::ranges::all_of(frames, &Frame::fcs_ok));
  }
}

TEST(Dsss, DecodesCckAtLowSnrAndWithLongDelaySpread) {
  for (const auto& [mbps, snr_db] : {std::pair(5.5F, 4.0F), {11, 8}}) {
    const BurstCapture weak({.tgn_model = 'A',
                             .snr_db = snr_db,
                             .traffic = Traffic::kDsss,
                             .rate_mbps = mbps,
                             .body_bytes = 500},
                            10);
    expect_dsss_decoded(receive_frames(weak.samples), weak, 20e6);
  }
  for (const float snr_db : {18.0F, 45.0F}) {
    const BurstCapture multipath({.placement = Placement::kMultiLocation,
                                  .tgn_model = 'E',
                                  .line_of_sight = false,
                                  .snr_db = snr_db,
                                  .traffic = Traffic::kDsss,
                                  .short_preamble = true,
                                  .rate_mbps = 11,
                                  .body_bytes = 1000},
                                 15);
    expect_dsss_decoded(receive_frames(multipath.samples), multipath, 40e6);
  }
}

TEST(Dsss, CfoEstimateIsIndependentOfGainSteps) {
  const BurstCapture capture({.traffic = Traffic::kDsss, .short_preamble = true, .rate_mbps = 11},
                             1);
  const Burst& burst = capture.bursts[0];
  for (int symbol = 2; symbol < 48; symbol += 3) {
    for (const Complex gain : {Complex{8, 5}, Complex{0.1F, -0.1F}, Complex{0.9F, 0.4F}}) {
      std::vector<Complex> samples = capture.samples;
      for (Complex& sample : std::span(samples).first(std::lround(burst.start) + 20 * symbol + 7))
        sample = sample * gain;
      const std::vector<Frame> frames = receive_frames(samples);
      ASSERT_EQ(frames.size(), 1U);
      EXPECT_TRUE(frames[0].psdu == burst.psdu) << symbol;
      EXPECT_NEAR(frames[0].cfo_hz, burst.cfo_hz, 300) << symbol;
    }
  }
}

TEST(Dsss, ReportsHeaderOfTruncatedFrame) {
  std::vector<Complex> samples;
  add_dsss_frame(samples, 500, make_psdu(1000), 11);
  for (const auto& [sample_count, frame_count] : {std::pair(2300, 0U), {2500, 1U}, {13'000, 1U}}) {
    const std::vector<Frame> frames = receive_frames(std::span(samples).first(sample_count));
    ASSERT_EQ(frames.size(), frame_count);
    for (const Frame& frame : frames)
      EXPECT_EQ(std::pair(frame.length, frame.fcs_ok), std::pair(1000, false));
  }
}

TEST(Dsss, ReturnsFrameSoonAfterItsEnd) {
  std::vector<Complex> samples;
  add_dsss_frame(samples, 500, make_psdu(300), 11);
  samples.resize(samples.size() + 100);
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  EXPECT_EQ(Receiver(*backend, {.rate_hz = 20e6}).push(samples).size(), 1U);
}

TEST(Dsss, DiscardsHeaderInsideValidPayloadOnly) {
  // At 1 Mb/s, these payload bytes are a complete frame with the long preamble.
  std::vector<uint8_t> outer(16, 0xFF);
  const uint64_t delimiter_and_header =
      dsss::kLongPreamble.delimiter | dsss::Header::make(10, 14).bits << dsss::kDelimiterBits;
  for (int i = 0; i < 8; ++i) outer.push_back(delimiter_and_header >> 8 * i);
  std::ranges::copy(make_psdu(14), std::back_inserter(outer));
  outer.resize(outer.size() + 60);
  append_fcs(outer);
  for (const size_t expected_count : {1, 2}) {
    std::vector<Complex> samples;
    add_dsss_frame(samples, 500, outer, 1, dsss::kLongPreamble);
    for (const size_t chunk_size : {1000, 1 << 20}) {
      const std::vector<Frame> frames = receive_frames(add_noise_floor(samples), 20e6, chunk_size);
      ASSERT_EQ(frames.size(), expected_count);
      EXPECT_TRUE(frames.back().fcs_ok);
    }
    outer.back() ^= 1;
  }
}

TEST(Dsss, DecodesStrongerFrameOfCollision) {
  std::vector<Complex> samples;
  add_dsss_frame(samples, 500, make_psdu(1500), 11);
  for (Complex& sample : samples) sample = sample * 0.1F;
  add_dsss_frame(samples, 8000, make_psdu(100), 5.5F);
  const std::vector<Frame> frames = receive_frames(add_noise_floor(samples));
  ASSERT_EQ(frames.size(), 2U);
  EXPECT_TRUE(frames[0].collided);
  EXPECT_TRUE(frames[1].psdu == make_psdu(100));
}

TEST(Dsss, ReportsEveryHeaderBeyondBufferCapacity) {
  // Each header announces the longest 11 Mb/s payload, and is followed by the next preamble.
  constexpr int kHeaderCount = 24;
  const dsss::FrameSymbols frame =
      dsss::encode_frame(make_psdu(dsss::kMaxPsduBytes), 11, dsss::kShortPreamble);
  std::vector<Complex> samples;
  for (int i = 0; i < kHeaderCount; ++i)
    add_waveform(samples, samples.size() + 100, dsss::modulate(frame.barker_symbols, 0));
  samples.resize(samples.size() + frame.count_samples());
  for (const size_t chunk_size : {40'000, 1 << 20}) {
    const std::vector<Frame> frames = receive_frames(add_noise_floor(samples), 20e6, chunk_size);
    EXPECT_EQ(frames.size(), kHeaderCount);
    for (const Frame& received : frames) EXPECT_EQ(received.psdu.size(), dsss::kMaxPsduBytes);
  }
}

TEST(Dsss, IgnoresOverlappingChannelsAndOtherBands) {
  const BurstCapture capture({.traffic = Traffic::kDsss}, 3);
  for (const double offset_hz : {-10e6, -5e6, 5e6})
    EXPECT_EQ(receive_frames(shift_samples(capture.samples, offset_hz)).size(), 0U) << offset_hz;
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  for (const auto& [carrier_hz, frame_count] : {std::pair(2437e6, 3U), {5180e6, 0U}}) {
    Receiver receiver(*backend, {.rate_hz = 20e6, .center_frequency_hz = carrier_hz});
    const size_t pushed_count = receiver.push(capture.samples).size();
    EXPECT_EQ(pushed_count + receiver.finish().size(), frame_count);
  }
}

TEST_P(DsssReception, CckPayloadGivesLeakageAndCfo) {
  constexpr Complex kLeakage{0.012F, -0.016F};
  constexpr double kCfoHz = 31e3;
  for (const auto& [mbps, preamble] :
       {std::pair(5.5F, dsss::kLongPreamble), {11, dsss::kShortPreamble}}) {
    std::vector<Complex> direct;
    add_dsss_frame(direct, 700, make_psdu(static_cast<int>(40 * mbps)), mbps, preamble);
    std::vector<Complex> samples(direct.size());
    for (size_t n = 700; n < samples.size(); ++n)
      samples[n] = direct[n] + kLeakage + (direct[n - 2] + kLeakage) * Complex{0.3F, 0.4F};
    const std::vector<Frame> frames =
        receive_frames(get_backend(), add_noise_floor(shift_samples(samples, kCfoHz)));
    ASSERT_EQ(frames.size(), 1U);
    const PayloadStatistics& payload = frames[0].payload;
    EXPECT_GT(payload.symbol_count, 320);
    EXPECT_NEAR(payload.cfo * 20e6, kCfoHz, 20);
    const Complex response{payload.channel[0][PayloadStatistics::kCenterBin],
                           payload.channel[1][PayloadStatistics::kCenterBin]};
    const Complex error = Complex{payload.leakage[0], payload.leakage[1]} - kLeakage * response;
    EXPECT_LT(norm(error), norm(kLeakage) / 400) << mbps;
    EXPECT_LT(norm(error), 9 * payload.leakage_variance) << mbps;
    EXPECT_LT(payload.leakage_variance, norm(kLeakage) / 400) << mbps;
  }
}

struct RealCckFrame {
  const char* name;
  float rate_mbps;
  bool short_preamble;
  int length;
  int header_start;  ///< In samples.

  std::vector<Complex> read_samples() const {
    return read_all_samples(
        get_public_data_directory() / ("real-frames/espargos-cck-" + std::string(name) + ".ci16"),
        {"ci16_le", 20e6});
  }
};

constexpr RealCckFrame kRealCckFrames[] = {
    {"native-rate2", 5.5F, false, 68, 2889}, {"native-rate3", 11, false, 68, 1171},
    {"55-ant2", 5.5F, false, 45, 1174},      {"11-ant2", 11, false, 45, 1171},
    {"short55-ant2", 5.5F, true, 45, 1441},  {"short11-ant2", 11, true, 45, 1440}};

TEST_P(DsssReception, DecodesRealCckFrames) {
  NEEDS_PUBLIC_DATA();
  std::vector<Frame> frames;
  for (const RealCckFrame& expected : kRealCckFrames) {
    std::vector<Frame> received = receive_frames(get_backend(), expected.read_samples());
    ASSERT_EQ(received.size(), 1U) << expected.name;
    const Frame& frame = frames.emplace_back(std::move(received[0]));
    EXPECT_EQ(std::tuple(frame.fcs_ok, frame.rate_mbps, frame.short_preamble, frame.length),
              std::tuple(true, expected.rate_mbps, expected.short_preamble, expected.length));
  }
  // The first two are from one radio, and the others from a second. Three have AGC steps.
  EXPECT_EQ(frames[0].mac, parse_address("02:45:53:50:49:51"));
  EXPECT_EQ(frames[1].mac, frames[0].mac);
  EXPECT_NEAR(frames[1].cfo_hz, frames[0].cfo_hz, 200);
  for (const Frame& frame : std::span(frames).subspan(3))
    EXPECT_NEAR(frame.cfo_hz, frames[2].cfo_hz, 200);
}

TEST(Dsss, DecodesRealCckFramesWithAddedImpairments) {
  NEEDS_PUBLIC_DATA();
  for (const RealCckFrame& real : kRealCckFrames) {
    std::vector<Complex> original = real.read_samples();
    const std::span settled = std::span(original).subspan(400, 1600);
    Complex dc{};
    float power = 0;
    for (const Complex sample : settled) dc += sample * (1.0F / 1600);
    for (Complex& sample : original) sample = sample - dc;
    for (const Complex sample : settled) power += norm(sample) / 1600;
    const auto expect_decoded = [&](std::span<const Complex> samples, const char* impairment) {
      EXPECT_EQ(std::ranges::count(receive_frames(samples), true, &Frame::fcs_ok), 1)
          << real.name << " with " << impairment;
    };

    std::vector<Complex> samples = make_noise(original.size(), std::sqrt(power / 4));
    for (size_t n = 0; n < samples.size(); ++n) samples[n] += original[n];
    expect_decoded(samples, "an SNR of 6 dB");
    for (const size_t delay : {2, 5}) {
      samples = original;
      for (size_t n = delay; n < samples.size(); ++n)
        samples[n] += original[n - delay] * Complex{-0.6F, 0.7F};
      expect_decoded(samples, "an echo 0.7 dB below the first path");
    }
    for (const double offset_hz : {-200e3, 200e3})
      expect_decoded(shift_samples(original, offset_hz), "a CFO of 200 kHz");
    for (const int step : {real.header_start - 700, real.header_start + 1100}) {
      samples = original;
      for (Complex& sample : std::span(samples).first(step)) sample = sample * 6;
      expect_decoded(samples, "a gain step of 16 dB");
    }
    expect_decoded(std::span(original).subspan(real.header_start - 26 * dsss::kSymbolSamples),
                   "only 10 symbols of the SYNC field");
  }
}

TEST(Dsss, DecodesRealBeacon) {
  NEEDS_PUBLIC_DATA();
  const std::vector<Frame> frames = receive_frames(read_all_samples(
      get_public_data_directory() / "real-frames/sdrmm-dsss-beacon.ci16", {"ci16_le", 20e6}));
  ASSERT_EQ(frames.size(), 1U);
  EXPECT_EQ(frames[0].mac, parse_address("1a:3c:06:54:7a:c8"));
}

TEST(Dsss, DetectsFramesFromIndependentModulator) {
  NEEDS_PUBLIC_DATA();
  const std::vector<Frame> frames = receive_frames(
      read_all_samples(get_public_data_directory() / "dsss/11b.csv", {"", 11e6}), 11e6);
  ASSERT_EQ(frames.size(), 20U);
  for (int64_t index = 0; const Frame& frame : frames) {
    EXPECT_EQ(frame.sample, 9372 * index++);
    EXPECT_EQ(std::tuple(frame.phy, frame.rate_mbps, frame.length), std::tuple(Phy::kDsss, 1, 80));
  }
}

}  // namespace
}  // namespace rfprint::test
