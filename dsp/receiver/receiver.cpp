#include "rfprint/receiver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "dsp/features/frame_sample_store.hpp"
#include "dsp/receiver/frame_merger.hpp"
#include "dsp/receiver/phy_receivers.hpp"
#include "dsp/resampler.hpp"
#include "dsp/wifi/channels.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

double get_min_rate_hz() {
  return std::ranges::min(get_phy_registry(), {}, &PhyDescriptor::min_rate_hz).min_rate_hz;
}

void validate_channel_offsets(const ReceiverSettings& settings) {
  constexpr size_t kMaxChannelCount = 64;
  const std::vector<double>& offsets_hz = settings.channel_offsets_hz;
  if (offsets_hz.empty() || offsets_hz.size() > kMaxChannelCount) {
    throw Error(fmt::format("channel_offsets_hz has {} elements; expected 1 to {}",
                            offsets_hz.size(), kMaxChannelCount));
  }
  const double max_offset_hz = get_max_receivable_offset_hz(settings.rate_hz);
  for (const double offset_hz : offsets_hz) {
    if (!(std::abs(offset_hz) <= max_offset_hz)) {
      throw Error(fmt::format(
          "`frequency_offset` is {:g} MHz; expected a magnitude of at most {:g} MHz at {:g} MS/s",
          offset_hz / 1e6, max_offset_hz / 1e6, settings.rate_hz / 1e6));
    }
    const auto is_near = [&](double other_hz) { return std::abs(other_hz - offset_hz) < 1e6; };
    if (std::ranges::count_if(offsets_hz, is_near) > 1) {
      throw Error(fmt::format(
          "channel_offsets_hz has several elements near {:g} MHz; expected at least 1 MHz between "
          "channels",
          offset_hz / 1e6));
    }
  }
}

/// Returns the number of samples in `component_count` interleaved I and Q values.
size_t count_samples(size_t component_count) {
  if (component_count % 2 == 0) return component_count / 2;
  throw Error(
      fmt::format("components has {} elements; expected an even number, with I and Q interleaved",
                  component_count));
}

/// Pushes `bytes` as an array of `Sample`. It is copied if it lacks the alignment of that type.
template <class Sample>
std::vector<Frame> push_bytes(Receiver& receiver, std::span<const std::byte> bytes) {
  const size_t sample_count = bytes.size() / sizeof(Sample);
  if (sample_count == 0 || reinterpret_cast<uintptr_t>(bytes.data()) % alignof(Sample) == 0)
    return receiver.push(std::span(reinterpret_cast<const Sample*>(bytes.data()), sample_count));
  std::vector<Sample> aligned(sample_count);
  std::memcpy(aligned.data(), bytes.data(), bytes.size());
  return receiver.push(aligned);
}

}  // namespace

/// Feeds one SampleStream to the receiver of each registered PHY, and merges their frames.
class [[gnu::visibility("hidden")]] Receiver::Impl {
 public:
  Impl(Backend& backend, const ReceiverSettings& settings)
      : stream_(backend, settings,
                PhyReceivers::get_max_retained_samples() + DuplicateFilter::kRadiusSamples),
        phy_receivers_(backend, stream_, stream_.get_rows().row_stride, settings.rate_hz,
                       settings.false_alarm_rate),
        merger_(stream_.get_row_count(), stream_.get_requested_row_count()),
        sample_store_(backend),
        keeps_samples_resident_(settings.keeps_samples_resident) {}

  std::vector<Frame> push(const InputChunk& input) {
    throw_if_finished();
    sample_store_.clear();
    std::vector<Frame> frames;
    const size_t max_count = stream_.get_max_input_count();
    for (size_t first = 0; first < input.count; first += max_count) {
      stream_.append(
          {static_cast<const std::byte*>(input.data) + first * get_bytes_per_sample(input.encoding),
           std::min(max_count, input.count - first), input.encoding});
      process_stream(frames);
    }
    return frames;
  }

  std::vector<Frame> finish() {
    std::vector<Frame> frames;
    if (stream_.get_input_end()) return frames;
    sample_store_.clear();
    stream_.finish();
    process_stream(frames);
    return frames;
  }

  void restart(int64_t next_sample) {
    stream_.reset();
    phy_receivers_.reset();
    merger_.restart(next_sample);
  }

 private:
  void throw_if_finished() const {
    if (stream_.get_input_end())
      throw Error("Receiver::push() was called after finish(); call restart() first");
  }

  /// Appends to `frames` those before which no PHY can still detect another frame.
  void process_stream(std::vector<Frame>& frames) {
    phy_receivers_.receive_frames(merger_.get_queue());
    released_frames_.clear();
    merger_.release_frames(
        stream_.get_input_end() ? stream_.get_end_position() : phy_receivers_.get_horizon(),
        released_frames_);
    sample_store_.add_frames(released_frames_, stream_, phy_receivers_.get_bit_ring().bytes);
    if (!keeps_samples_resident_) {
      std::vector<Frame*> pointers(released_frames_.size());
      std::ranges::transform(released_frames_, pointers.begin(),
                             [](DetectedFrame& detected) { return &detected.frame; });
      fetch_samples(pointers);
      sample_store_.clear();
    }
    if (frames.empty()) frames.reserve(released_frames_.size());
    for (DetectedFrame& detected : released_frames_) frames.push_back(std::move(detected.frame));
    if (!stream_.get_input_end())
      stream_.drop_before(phy_receivers_.get_first_needed_position() - merger_.get_delay());
  }

  SampleStream stream_;
  PhyReceivers phy_receivers_;
  FrameMerger merger_;
  std::vector<DetectedFrame> released_frames_;
  FrameSampleStore sample_store_;
  bool keeps_samples_resident_;
};

bool Receiver::is_rate_supported(double rate_hz) {
  return is_rate_at_least(rate_hz, get_min_rate_hz()) && rate_hz <= kMaxRateHz;
}

int Receiver::get_chunk_size(const Backend& backend) {
  return backend.get_traits().stream_chunk_size;
}

Receiver::Receiver(Backend& backend, const ReceiverSettings& settings) {
  if (!is_rate_supported(settings.rate_hz)) {
    throw Error(fmt::format(
        "the sample rate is {} Hz; expected {:g}e6 to {:g}e6, and at least 20e6 for OFDM",
        settings.rate_hz, get_min_rate_hz() / 1e6, kMaxRateHz / 1e6));
  }
  if (!(settings.false_alarm_rate > 0 && settings.false_alarm_rate < 1)) {
    throw Error(fmt::format("`false_alarm_rate` is {}; expected more than 0 and less than 1",
                            settings.false_alarm_rate));
  }
  validate_channel_offsets(settings);
  impl_ = std::make_unique<Impl>(backend, settings);
}

Receiver::Receiver(Receiver&&) noexcept = default;
Receiver& Receiver::operator=(Receiver&&) noexcept = default;
Receiver::~Receiver() = default;

std::vector<Frame> Receiver::push(std::span<const Complex> samples) {
  return impl_->push({samples.data(), samples.size(), SampleEncoding::kFloat32});
}

std::vector<Frame> Receiver::push(std::span<const std::complex<float>> samples) {
  return push_bytes<Complex>(*this, std::as_bytes(samples));
}

std::vector<Frame> Receiver::push(std::span<const ComplexInt16> samples) {
  return impl_->push({samples.data(), samples.size(), SampleEncoding::kInt16});
}

std::vector<Frame> Receiver::push(std::span<const int16_t> components) {
  return push_bytes<ComplexInt16>(
      *this, std::as_bytes(components.first(2 * count_samples(components.size()))));
}

std::vector<Frame> Receiver::push(std::span<const int8_t> components) {
  return impl_->push({components.data(), count_samples(components.size()), SampleEncoding::kInt8});
}

std::vector<Frame> Receiver::push(std::span<const uint8_t> components) {
  return impl_->push({components.data(), count_samples(components.size()), SampleEncoding::kUint8});
}

std::vector<Frame> Receiver::finish() { return impl_->finish(); }

void Receiver::restart(int64_t next_sample) { impl_->restart(next_sample); }

}  // namespace rfprint
