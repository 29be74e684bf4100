#include "dsp/features/packet_window.hpp"
#include "dsp/resampler.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

constexpr float kFrameRms = 0.126F;  // Of a simulated frame, at 18 dB of headroom.

auto get_compared_fields(const Frame& frame) {
  return std::tie(frame.sample, frame.onset, frame.phy, frame.rate_mbps, frame.length, frame.psdu,
                  frame.cfo_hz, frame.snr_db, frame.digest, frame.cut.samples,
                  frame.cut.preamble_at, frame.cut.dc, frame.collided);
}

void expect_decoded(const std::vector<Frame>& frames, const BurstCapture& capture,
                    double sample_tolerance = 6) {
  ASSERT_EQ(frames.size(), capture.bursts.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    const Burst& burst = capture.bursts[i];
    EXPECT_TRUE(frames[i].fcs_ok && frames[i].psdu == burst.psdu)
        << "frame " << i << " at " << burst.rate_mbps << " Mb/s";
    EXPECT_EQ(frames[i].mac, burst.mac);
    EXPECT_EQ(frames[i].rate_mbps, burst.rate_mbps);
    EXPECT_NEAR(frames[i].sample, burst.start, sample_tolerance);
  }
}

/// Returns the unimpaired frame of `spectra` after `idle_samples` samples, at 40 dB SNR.
std::vector<Complex> make_clean_frame(std::span<const ofdm::Spectrum> spectra, size_t idle_samples,
                                      double cfo_hz = 0) {
  const std::vector<Complex> frame = ofdm::decimate_to_base_rate(ofdm::modulate(spectra));
  std::vector<Complex> samples = make_noise(idle_samples + frame.size(), 0.01F);
  for (size_t n = 0; n < frame.size(); ++n) {
    samples[idle_samples + n] +=
        frame[n] * make_phasor(static_cast<float>(cfo_hz / 20e6 * static_cast<double>(n)));
  }
  return samples;
}

constexpr MacAddress kStation{2, 0xAB, 3, 4, 5, 6};

std::vector<ofdm::Spectrum> make_data_spectra(int rate_index = 0,
                                              const MacAddress& station = kStation) {
  return ofdm::encode_frame(make_data_frame(station, {}, 1, std::vector<uint8_t>(40, 7)),
                            ofdm::get_legacy_rates()[rate_index], 93);
}

using Reception = BackendTest;
ON_BOTH_BACKENDS(Reception);

TEST_P(Reception, DecodesSimulatedFrames) {
  const BurstCapture capture({.snr_db = 35}, 12);
  const std::vector<Frame> frames = receive_frames(get_backend(), capture.samples, 20e6, 5000);
  expect_decoded(frames, capture);
  for (size_t i = 0; i < frames.size(); ++i)
    EXPECT_NEAR(frames[i].cfo_hz, capture.bursts[i].cfo_hz, 3000);
}

TEST(Receiver, DecodesAllEightRatesOnEverySimdTarget) {
  for_each_simd_target([] {
    for (const ofdm::Rate& rate : ofdm::get_legacy_rates()) {
      const BurstCapture capture({.rate_mbps = static_cast<float>(rate.mbps), .body_bytes = 300},
                                 15, rate.mbps);
      expect_decoded(receive_frames(capture.samples), capture);
    }
  });
}

TEST(Receiver, TracksClockOffsetOverLongestFrames) {
  for (const int rate_index : {0, 7}) {
    std::vector<uint8_t> psdu = make_data_frame(kStation, {}, 0, std::vector<uint8_t>(4067, 1));
    const std::vector<Complex> transmitted =
        make_clean_frame(ofdm::encode_frame(psdu, ofdm::get_legacy_rates()[rate_index], 5), 100);
    for (const double ppm : {-40, 40}) {
      std::vector<Complex> received(transmitted.size() + 100);
      Resampler::get_cached(20e6, 20e6).resample(transmitted, 0, {0, 1 + ppm * 1e-6}, 0, received);
      const std::vector<Frame> frames = receive_frames(received, 20e6, 30'000);
      ASSERT_EQ(frames.size(), 1U);
      EXPECT_TRUE(frames[0].psdu == psdu) << ppm << " ppm at " << frames[0].rate_mbps;
    }
  }
}

TEST(Receiver, ResamplesSupportedRatesAndRejectsOthers) {
  for (const double rate_hz : {25e6, 30.72e6, 40e6}) {
    const BurstCapture capture({.rate_hz = rate_hz}, 30);
    expect_decoded(receive_frames(capture.samples, rate_hz), capture, 6 * rate_hz / 20e6);
  }
  EXPECT_THAT([] { receive_frames({}, 5e6); }, throws_error_with("sample rate"));
}

TEST(Receiver, DecodesWithEveryTgnModelAndTwoChains) {
  for (const char model : std::string_view("ABCDEF")) {
    const BurstCapture capture({.two_antenna_devices = 7,
                                .placement = Placement::kMultiLocation,
                                .tgn_model = model,
                                .line_of_sight = false,
                                .rate_mbps = 12},
                               45);
    SCOPED_TRACE(model);
    expect_decoded(receive_frames(capture.samples), capture, 12);
  }
}

TEST(Receiver, DecodesLowSnrAndClippedFrames) {
  const BurstCapture weak({.tgn_model = 'A', .snr_db = 6, .rate_mbps = 6}, 100);
  expect_decoded(receive_frames(weak.samples), weak);
  const BurstCapture clipped({.headroom_db = 0, .rate_mbps = 12}, 30);
  expect_decoded(receive_frames(clipped.samples), clipped);
}

TEST(Receiver, MeasuresSnr) {
  for (const float snr_db : {5.0F, 15.0F, 25.0F}) {
    const std::vector<Frame> frames =
        receive_frames(BurstCapture({.snr_db = snr_db, .rate_mbps = 6}, 60).samples);
    double total = 0;
    for (const Frame& frame : frames) total += frame.snr_db;
    EXPECT_NEAR(total / static_cast<double>(frames.size()), snr_db, 1);
  }
}

TEST(Receiver, EstimatesSignedCfoAtAnyStartOffset) {
  for (const double cfo_hz : {-600e3, -450e3, -156.25e3, 0.0, 35e3, 312.5e3, 450e3}) {
    for (const size_t idle_samples : {0, 1, 7, 200}) {
      std::vector<Complex> samples = make_clean_frame(make_data_spectra(7), idle_samples, cfo_hz);
      add_tone(samples, 0, 0.5F);
      const std::vector<Frame> frames = receive_frames(samples);
      ASSERT_EQ(frames.size(), 1U) << cfo_hz << " Hz at " << idle_samples;
      EXPECT_EQ(frames[0].sample, static_cast<int64_t>(idle_samples));
      EXPECT_NEAR(frames[0].cfo_hz, cfo_hz, 500);
      EXPECT_EQ(frames[0].mac, kStation) << cfo_hz << " Hz at " << idle_samples;
    }
  }
}

TEST(Receiver, DetectsFrameWithTruncatedStf) {
  for (const ptrdiff_t missing_samples : {20, 50, 80}) {
    const std::vector<Complex> samples = make_clean_frame(make_data_spectra(4), 0, 100e3);
    const std::vector<Frame> frames = receive_frames(std::span(samples).subspan(missing_samples));
    ASSERT_EQ(frames.size(), 1U) << missing_samples;
    EXPECT_EQ(frames[0].sample, 0);
    EXPECT_TRUE(frames[0].fcs_ok);
  }
}

TEST(Receiver, ReportsFrameTruncatedByEndOfStream) {
  const std::vector<Complex> samples = make_clean_frame(make_data_spectra(), 100);
  const std::vector<Frame> frames = receive_frames(std::span(samples).first(700));
  ASSERT_EQ(frames.size(), 1U);
  EXPECT_FALSE(frames[0].fcs_ok || frames[0].mac);
  EXPECT_TRUE(receive_frames(std::span(samples).first(450)).empty());
}

TEST(Receiver, DecodesAtAnyAmplitudeScale) {
  for (const float scale : {1e-9F, 32768.0F, 1e13F}) {
    BurstCapture capture({}, 5);
    for (Complex& x : capture.samples) x = x * scale;
    expect_decoded(receive_frames(capture.samples), capture);
  }
}

TEST(Receiver, DistinguishesHtVhtAndHe) {
  const auto rotate_to_qbpsk = [](ofdm::Spectrum& spectrum) {
    for (int i = 0; i < ofdm::kDataSubcarrierCount; ++i) {
      Complex& point = spectrum[ofdm::get_fft_bin(ofdm::kSubcarriers[i])];
      point = point * Complex{0, 1};
    }
  };
  std::map<Phy, std::vector<ofdm::Spectrum>> formats;
  for (const Phy phy : {Phy::kHt, Phy::kVht, Phy::kHe}) formats[phy] = make_data_spectra();
  rotate_to_qbpsk(formats[Phy::kHt][1]);
  rotate_to_qbpsk(formats[Phy::kHt][2]);
  rotate_to_qbpsk(formats[Phy::kVht][2]);
  formats[Phy::kHe][1] = formats[Phy::kHe][0];
  for (const auto& [phy, spectra] : formats) {
    const std::vector<Frame> frames = receive_frames(make_clean_frame(spectra, 100, 80e3));
    ASSERT_EQ(frames.size(), 1U);
    EXPECT_EQ(frames[0].phy, phy);
    EXPECT_FALSE(frames[0].mac);
  }
}

TEST(Receiver, FrameTruncatedAfterLegacySignalIsNotALaterFormat) {
  const BurstCapture capture({.rate_mbps = 6}, 60);
  for (const size_t idle_samples : {0, 200}) {
    std::vector<Complex> samples;
    for (const Burst& burst : capture.bursts) {
      const auto start = capture.samples.begin() + std::lround(burst.start);
      std::ranges::copy(start - 5, start + 400, std::back_inserter(samples));
      std::ranges::copy(make_noise(idle_samples, 0.004F, samples.size()),
                        std::back_inserter(samples));
    }
    const std::vector<Frame> frames = receive_frames(samples);
    EXPECT_EQ(frames.size(), 60U);
    EXPECT_THAT(frames, testing::Each(testing::Field(&Frame::phy, Phy::kOfdm)));
  }
}

TEST(Receiver, DecodesAtUpTo500MegasamplesPerSecond) {
  const BurstCapture capture({.traffic = Traffic::kMixed, .short_preamble = true}, 18);
  for (const double rate_hz : {245.76e6, 500e6}) {
    const double ratio = rate_hz / 20e6;
    std::vector<Complex> samples(std::lround(static_cast<double>(capture.samples.size()) * ratio));
    Resampler::get_cached(20e6, rate_hz).resample(capture.samples, 0, {0, 1 / ratio}, 0, samples);
    std::vector<Frame> frames = receive_frames(samples, rate_hz);
    for (Frame& frame : frames)
      frame.sample = std::llround(static_cast<double>(frame.sample) / ratio);
    expect_decoded(frames, capture);
  }
  EXPECT_THAT([] { receive_frames({}, 501e6); }, throws_error_with("to 500e6"));
}

TEST_P(Reception, CorrectsSwapAndOffsetIndependentlyOfChunkSize) {
  for (const auto& [rate_hz, offset_hz] : {std::pair(20e6, 1.5e6), {40e6, -7e6}}) {
    const BurstCapture capture({.rate_hz = rate_hz, .rate_mbps = 12}, 3);
    std::vector<Complex> carrier(capture.samples.size());
    add_tone(carrier, offset_hz / rate_hz, 30000);
    std::vector<ComplexInt16> samples(carrier.size());
    for (size_t n = 0; n < samples.size(); ++n) {
      const Complex shifted = capture.samples[n] * carrier[n];
      samples[n] = {static_cast<int16_t>(shifted.im), static_cast<int16_t>(shifted.re)};
    }
    const ReceiverSettings settings{
        .rate_hz = rate_hz, .swap_iq = true, .channel_offsets_hz = {offset_hz}};
    const auto receive_chunks = [&](size_t chunk_size) {
      Receiver receiver(get_backend(), settings);
      std::vector<Frame> frames;
      for (size_t first = 0; first < samples.size(); first += chunk_size) {
        const std::span<const ComplexInt16> chunk =
            std::span(samples).subspan(first, std::min(chunk_size, samples.size() - first));
        std::ranges::move(receiver.push(chunk), std::back_inserter(frames));
      }
      std::ranges::move(receiver.finish(), std::back_inserter(frames));
      return frames;
    };
    const std::vector<Frame> expected = receive_chunks(samples.size());
    expect_decoded(expected, capture, 12);
    EXPECT_NEAR(expected.at(0).cfo_hz, capture.bursts[0].cfo_hz, 3000);
    EXPECT_TRUE(std::ranges::equal(expected, receive_chunks(1001), {}, get_compared_fields,
                                   get_compared_fields));
  }
  EXPECT_THAT(([&] { return Receiver(get_backend(), {.channel_offsets_hz = {6e6}}); }),
              throws_error_with("`frequency_offset` is 6 MHz"));
}

TEST(Receiver, DetectsNoFramesInNoiseDcOrTones) {
  EXPECT_TRUE(receive_frames(make_noise(20'000'000, 1)).empty());
  EXPECT_TRUE(receive_frames(std::vector<Complex>(100'000)).empty());
  for (const double tone : {0.0, 1e-4, 1.0 / 64, 1.0 / 16, 0.0713, -0.25, 0.4}) {
    for (const float rms : {0.0F, 0.01F, 1.0F}) {
      std::vector<Complex> continuous = make_noise(200'000, rms);
      std::vector<Complex> keyed = continuous;
      add_tone(continuous, tone, 1);
      for (size_t offset = 0, length = 50; offset + length < keyed.size();
           offset += 2 * length, length += 3) {
        add_tone(std::span(keyed).subspan(offset, length), tone, 1);
      }
      EXPECT_TRUE(receive_frames(continuous).empty()) << tone << " in " << rms;
      EXPECT_TRUE(receive_frames(keyed).empty()) << tone << " keyed in " << rms;
    }
  }
}

TEST(Receiver, DecodesWithLargeDcOffset) {
  BurstCapture capture({}, 40);
  add_tone(capture.samples, 0, 10 * kFrameRms);
  expect_decoded(receive_frames(capture.samples), capture);
}

TEST(Receiver, DecodesWithToneInterference) {
  // On an L-STF subcarrier, on a pilot, on and between data subcarriers, and near DC.
  for (const double subcarrier : {4.0, 7.0, -10.0, 13.5, -21.3, 0.4}) {
    for (const float attenuation_db : {3.0F, 7.0F, 10.0F, 20.0F}) {
      BurstCapture capture({.rate_mbps = 6}, 45);
      add_tone(capture.samples, subcarrier / 64, kFrameRms * db_to_amplitude(-attenuation_db));
      const std::vector<Frame> frames = receive_frames(capture.samples);
      SCOPED_TRACE(testing::Message()
                   << "subcarrier " << subcarrier << ", " << attenuation_db << " dB attenuation");
      EXPECT_GE(frames.size(), capture.bursts.size() * 4 / 5);
      if (attenuation_db > 3) expect_decoded(frames, capture);
    }
  }
}

TEST(Receiver, FramesAreIndependentOfChunkSize) {
  for (const double rate_hz : {20e6, 25e6}) {
    const BurstCapture capture({.snr_db = 8, .rate_hz = rate_hz}, 130);
    const std::vector<Frame> expected = receive_frames(capture.samples, rate_hz);
    EXPECT_GE(expected.size(), 125U);
    for (const size_t chunk_size : {1, 17, 1000, 65'537}) {
      const std::vector<Frame> actual = receive_frames(capture.samples, rate_hz, chunk_size);
      EXPECT_TRUE(
          std::ranges::equal(expected, actual, {}, get_compared_fields, get_compared_fields))
          << chunk_size << " at " << rate_hz;
    }
  }
}

TEST_P(Reception, StandardSampleTypesGiveIdenticalFramesAtAnyAlignment) {
  const BurstCapture capture({.snr_db = 35}, 3);
  // The arrays start at element 1, so they lack the alignment of Complex and ComplexInt16.
  std::vector<int16_t> integers(1);
  std::vector<float> floats(1);
  std::vector<Complex> quantized;
  for (const Complex sample : capture.samples) {
    for (const float component : {sample.re, sample.im}) {
      integers.push_back(static_cast<int16_t>(component * 32767));
      floats.push_back(static_cast<float>(integers.back()) / 32768);
    }
    quantized.push_back({floats.end()[-2], floats.back()});
  }
  const std::vector<Frame> expected = receive_frames(get_backend(), quantized);
  expect_decoded(expected, capture);
  const auto expect_identical_frames = [&](auto samples) {
    Receiver receiver(get_backend(), {});
    std::vector<Frame> frames = receiver.push(samples);
    std::ranges::move(Receiver(std::move(receiver)).finish(), std::back_inserter(frames));
    EXPECT_TRUE(std::ranges::equal(expected, frames, {}, get_compared_fields, get_compared_fields));
  };
  expect_identical_frames(std::span(integers).subspan(1));
  expect_identical_frames(
      std::span(reinterpret_cast<const std::complex<float>*>(&floats[1]), quantized.size()));
  expect_identical_frames(
      std::span(reinterpret_cast<const std::complex<float>*>(quantized.data()), quantized.size()));
}

TEST(Receiver, RejectsInvalidArgumentsAndPushAfterFinish) {
  const auto backend = make_cpu_backend();
  EXPECT_THAT(([&] { return Receiver(*backend, {.false_alarm_rate = 0}); }),
              throws_error_with("`false_alarm_rate` is 0"));
  Receiver receiver(*backend, {});
  EXPECT_THAT([&] { receiver.push(std::vector<int16_t>(3)); }, throws_error_with("3 elements"));

  const std::vector<Complex> samples = make_clean_frame(make_data_spectra(), 100);
  EXPECT_TRUE(receiver.finish().empty());
  EXPECT_TRUE(receiver.finish().empty());
  EXPECT_THAT([&] { receiver.push(samples); }, throws_error_with("call restart()"));
  receiver.restart(5000);
  std::vector<Frame> frames = receiver.push(samples);
  std::ranges::move(receiver.finish(), std::back_inserter(frames));
  ASSERT_EQ(frames.size(), 1U);
  EXPECT_EQ(frames[0].sample, 5100);
}

TEST(Receiver, CfarLocatesTheOnsetOfEachFrame) {
  const BurstCapture capture({.tgn_model = 'A'}, 45);
  const std::vector<Frame> frames = receive_frames(capture.samples);
  ASSERT_EQ(frames.size(), capture.bursts.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    // The amplifier and the LO leakage turn on 12 samples before the preamble.
    const double lead_samples =
        capture.bursts[i].start - static_cast<double>(frames[i].onset.value_or(0));
    EXPECT_TRUE(lead_samples > -3 && lead_samples < 16) << lead_samples;
  }
}

std::vector<Complex> extract_window(const std::vector<Complex>& samples, double rate_hz = 20e6) {
  std::vector<Complex> window(WindowShape{}.get_length());
  make_window(receive_frames(samples, rate_hz).at(0), {}, window.data());
  return window;
}

TEST(PacketWindow, HasUnitPowerAndNoCfoAtAnyRate) {
  const std::vector<Complex> transmitted = ofdm::decimate_to_base_rate(ofdm::modulate({}));
  for (const int upsampling : {1, 2}) {
    std::vector<Complex> samples(extent(200, upsampling));
    const std::vector<Complex> oversampled = ofdm::modulate(make_data_spectra());
    for (size_t n = 4; n < oversampled.size(); n += 4 / upsampling) {
      samples.push_back(oversampled[n] * make_phasor(static_cast<float>(n) * 200e3F / 80e6F) * 37);
    }
    const std::vector<Complex> window = extract_window(samples, upsampling * 20e6);
    Complex overlap{};
    for (size_t n = 0; n < transmitted.size(); ++n)
      overlap += window[16 + n] * conj(transmitted[n]) * (1.0F / 320);
    EXPECT_NEAR(norm(overlap), 1, 0.02);
  }
}

TEST(PacketWindow, IsIndependentOfMacAddress) {
  const std::vector<Complex> first =
      extract_window(make_clean_frame(make_data_spectra(0, {2, 1, 1, 1, 1, 1}), 200));
  EXPECT_EQ(first, extract_window(make_clean_frame(make_data_spectra(0, {6, 9, 9, 9, 9, 9}), 200)));
  EXPECT_THAT(([] { WindowShape{16, 321}.validate(Family::kOfdm); }),
              throws_error_with("preamble"));
}

}  // namespace
}  // namespace rfprint::test
