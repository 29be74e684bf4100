#include <string>
#include <vector>

#include "kernels/base/cancellation.hpp"
#include "kernels/base/log.hpp"
#include "kernels/buffer.hpp"
#include "kernels/ops/channelize.hpp"
#include "kernels/ops/spectrogram.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

TEST(TypeErasedOp, CopyKeepsTheOperationAndItsName) {
  std::vector<Op> ops{ConvertSamples{{nullptr, 0, 7, {}, false}, nullptr}, ConvForward{}};
  const Op copy = ops[0];
  ops[0] = ops[1];
  EXPECT_STREQ(copy.get_name(), "ConvertSamples");
  ASSERT_NE(copy.get_if<ConvertSamples>(), nullptr);
  EXPECT_EQ(copy.get_if<ConvertSamples>()->input.end, 7);
  EXPECT_EQ(copy.get_if<ConvForward>(), nullptr);
  EXPECT_STREQ(ops[0].get_name(), "ConvForward");
}

TEST(LogCallback, ReceivesTextAndSeverity) {
  std::vector<LogMessage> messages;
  const LogCallback callback = [&](const LogMessage& message) { messages.push_back(message); };
  log_info(callback, "first");
  log_warning({}, "discarded");
  log_warning(callback, "second");
  ASSERT_THAT(messages, testing::ElementsAre("first", "second"));
  EXPECT_EQ(messages[0].severity, Severity::kInfo);
  EXPECT_EQ(messages[1].severity, Severity::kWarning);
}

TEST(Cancellation, ProcessFlagAndThreadFlagEachThrowStopped) {
  EXPECT_NO_THROW(throw_if_stop_requested());
  stop_requested = true;
  EXPECT_THROW(throw_if_stop_requested(), Stopped);
  stop_requested = false;

  const std::atomic<bool> worker_flag = true;
  thread_stop_flag = &worker_flag;
  EXPECT_THROW(throw_if_stop_requested(), Stopped);
  thread_stop_flag = nullptr;
}

using BackendMemory = BackendTest;
ON_BOTH_BACKENDS(BackendMemory);

TEST_P(BackendMemory, TransferBufferCopiesOnlyWithoutUnifiedMemory) {
  Backend& backend = get_backend();
  const std::vector<ComplexInt16> input{{16384, -32768}, {0, 8192}};
  std::vector<Complex> output(input.size());
  const TransferBuffer<ComplexInt16> input_buffer(backend, 4);
  const TransferBuffer<Complex> output_buffer(backend, 4);
  const ComplexInt16* source = input_buffer.upload(input);
  backend.run(ConvertSamples{{source, 0, 2, SampleEncoding::kInt16, false},
                             output_buffer.get_output(output.data())});
  output_buffer.download(output);
  backend.wait();
  EXPECT_THAT(output, testing::ElementsAre(Complex{0.5F, -1}, Complex{0, 0.25F}));
  EXPECT_EQ(source == input.data(), backend.get_traits().has_unified_memory);
}

// On a GPU two packets share a warp, so an odd count leaves half of the last warp without work.
TEST_P(BackendMemory, SpectrogramWritesExactlyAnOddPacketCount) {
  constexpr int kPacketCount = 3;
  constexpr int kBinCount = Spectrogram::kBins;
  constexpr Complex kSentinel{-7, -7};
  Backend& backend = get_backend();
  std::vector<Complex> samples;
  for (int packet = 0; packet < kPacketCount; ++packet)
    samples.insert(samples.end(), kBinCount, {static_cast<float>(packet + 1), 0});
  const Buffer<Complex> input(backend, samples);
  const Buffer<Complex> stft(backend,
                             std::vector<Complex>(extent(kPacketCount + 1, kBinCount), kSentinel));
  backend.run(Spectrogram{kPacketCount, kBinCount, 1, input.data(), stft.data(), nullptr});
  const std::vector<Complex> bins = stft.read();
  // The DC bin of a constant is its value times the sum of the Hann window, 32.
  for (int packet = 0; packet < kPacketCount; ++packet)
    EXPECT_NEAR(bins[packet * kBinCount + kBinCount / 2].re, 32 * (packet + 1), 1e-3);
  EXPECT_THAT(std::vector(bins.end() - kBinCount, bins.end()), testing::Each(kSentinel));
}

}  // namespace
}  // namespace rfprint::test
