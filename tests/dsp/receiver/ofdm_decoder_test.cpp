// The batched OFDM decoder: its buffers, its parity between back ends, and its FCS search.
#include "dsp/resampler.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/ops/ofdm/mpdu.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

auto get_decoded_fields(const Frame& frame) {
  return std::tuple(frame.sample, frame.onset, frame.phy, frame.length, frame.ht_mcs, frame.fcs_ok,
                    frame.collided, frame.digest,
                    frame.fcs_ok ? frame.psdu : std::vector<uint8_t>());
}

std::vector<uint8_t> make_random_mpdu(size_t body_length, Random& random) {
  std::vector<uint8_t> mpdu(body_length);
  for (uint8_t& byte : mpdu) byte = static_cast<uint8_t>(random.next_index(256));
  append_fcs(mpdu);
  return mpdu;
}

std::vector<Complex> modulate_legacy_frame(std::span<const uint8_t> psdu, int rate_index) {
  return ofdm::decimate_to_base_rate(
      ofdm::modulate(ofdm::encode_frame(psdu, ofdm::get_legacy_rates()[rate_index], 5)));
}

using OfdmDecoding = BackendTest;
ON_BOTH_BACKENDS(OfdmDecoding);

TEST_P(OfdmDecoding, MarginalFramesMatchTheCpuAtAnyChunkSize) {
  const BurstCapture capture({.snr_db = 15, .body_bytes = 20, .ht_fraction = 0.5F}, 12);
  const std::vector<Frame> expected = receive_frames(capture.samples);
  EXPECT_THAT(expected, testing::Contains(testing::Field(&Frame::fcs_ok, true)));
  EXPECT_THAT(expected, testing::Contains(testing::Field(&Frame::fcs_ok, false)));
  EXPECT_TRUE(std::ranges::equal(expected,
                                 receive_frames(get_backend(), capture.samples, 20e6, 3001), {},
                                 get_decoded_fields, get_decoded_fields));
}

/// Each header states the longest duration, so the frames need several times the decoder's buffers.
TEST(OfdmDecoder, LosesNoFrameWhenOverlappingFramesExceedItsBuffers) {
  constexpr size_t kHeaderCount = 30;
  constexpr ptrdiff_t kHeaderSamples = 800;
  Random random(1, RandomStream::kSelfTest);
  const std::vector<Complex> longest = modulate_legacy_frame(make_random_mpdu(4091, random), 0);
  std::vector<Complex> samples;
  for (size_t i = 0; i < kHeaderCount; ++i)
    samples.insert(samples.end(), longest.begin(), longest.begin() + kHeaderSamples);
  samples.insert(samples.end(), longest.begin(), longest.end());
  for (size_t n = 0; const Complex noise : make_noise(samples.size(), 0.01F)) samples[n++] += noise;

  const std::vector<Frame> frames = receive_frames(samples);
  ASSERT_EQ(frames.size(), kHeaderCount + 1);
  for (size_t i = 0; i < frames.size(); ++i) {
    EXPECT_EQ(frames[i].sample, static_cast<int64_t>(i) * kHeaderSamples);
    EXPECT_EQ(frames[i].psdu.size(), 4095U);
    EXPECT_EQ(frames[i].fcs_ok, i == kHeaderCount);
  }
}

/// The drift at the end exceeds the range in which the pilots alone determine it.
TEST(OfdmDecoder, ResolvesLargeClockDriftInNoise) {
  Random random(2, RandomStream::kSelfTest);
  for (const auto& [rate_index, snr_db, ppm] :
       {std::tuple(0, 8.0F, 35.0), {0, 8.0F, -35.0}, {4, 20.0F, -90.0}, {7, 28.0F, 90.0}}) {
    const std::vector<uint8_t> psdu = make_random_mpdu(4091, random);
    const std::vector<Complex> transmitted = modulate_legacy_frame(psdu, rate_index);
    std::vector<Complex> received(transmitted.size() + 200);
    Resampler::get_cached(20e6, 20e6).resample(transmitted, 0, {0, 1 + ppm * 1e-6}, -100, received);
    for (size_t n = 0; const Complex noise : make_noise(received.size(), db_to_amplitude(-snr_db)))
      received[n++] += noise;
    const std::vector<Frame> frames = receive_frames(received);
    ASSERT_EQ(frames.size(), 1U);
    EXPECT_TRUE(frames[0].psdu == psdu) << ppm << " ppm at " << frames[0].rate_mbps << " Mb/s";
  }
}

/// An echo after 5 samples fades the inner pilots, so the outer ones give ambiguous clock offsets.
TEST(OfdmDecoder, DecodesLongFramesWithFadedPilots) {
  Random random(5, RandomStream::kSelfTest);
  const std::vector<uint8_t> psdu = make_random_mpdu(1500, random);
  const std::vector<Complex> transmitted = modulate_legacy_frame(psdu, 0);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::vector<Complex> received = make_noise(transmitted.size() + 200, 0.4F, seed);
    for (size_t n = 0; n < transmitted.size(); ++n) {
      received[100 + n] += transmitted[n];
      received[105 + n] += transmitted[n] * 0.95F;
    }
    const std::vector<Frame> frames = receive_frames(received);
    ASSERT_EQ(frames.size(), 1U);
    EXPECT_TRUE(frames[0].psdu == psdu) << "seed " << seed;
  }
}

TEST(TeamFcs, AcceptsEveryLengthAndRejectsBitErrors) {
  const FcsTables tables = make_fcs_tables();
  Random random(3, RandomStream::kSelfTest);
  FcsScratch scratch;
  for (int length = 4; length < 600; ++length) {
    std::vector<uint8_t> mpdu = make_random_mpdu(length - 4, random);
    EXPECT_EQ(has_valid_fcs(SimdTeam{}, mpdu.data(), length, tables, scratch), length > 4)
        << length;
    mpdu[random.next_index(length)] ^= 1 << length % 8;
    EXPECT_FALSE(has_valid_fcs(SimdTeam{}, mpdu.data(), length, tables, scratch)) << length;
  }
}

TEST(AggregateMpdu, FirstValidMpduIsFoundAfterCorruptedOnes) {
  const FcsTables tables = make_fcs_tables();
  Random random(4, RandomStream::kSelfTest);
  std::vector<uint8_t> aggregate;
  std::vector<int> offsets;
  for (const int length : {301, 700, 54, 90}) {
    aggregate.resize(round_up<size_t>(aggregate.size(), 4));
    aggregate.insert(aggregate.end(), {static_cast<uint8_t>(length << 4),
                                       static_cast<uint8_t>(length >> 4), 0, 'N'});
    offsets.push_back(static_cast<int>(aggregate.size()));
    std::ranges::copy(make_random_mpdu(length - 4, random), std::back_inserter(aggregate));
  }
  const auto find_mpdu = [&] {
    FcsScratch scratch;
    const ofdm::ByteRange mpdu = ofdm::find_valid_mpdu(
        SimdTeam{}, aggregate.data(), static_cast<int>(aggregate.size()), true, tables, scratch);
    return std::pair(mpdu.offset, mpdu.length);
  };
  EXPECT_EQ(find_mpdu(), std::pair(offsets[0], 301));
  aggregate[offsets[0] + 100] ^= 1;  // In the body.
  aggregate[offsets[1] - 1] ^= 1;    // In the delimiter's signature.
  EXPECT_EQ(find_mpdu(), std::pair(offsets[2], 54));
  aggregate[offsets[2] - 3] = 0xFF;  // The stated length exceeds the PSDU.
  EXPECT_EQ(find_mpdu(), std::pair(offsets[3], 90));
  aggregate.pop_back();
  EXPECT_EQ(find_mpdu().second, 0);
}

}  // namespace
}  // namespace rfprint::test
