#include "dsp/receiver/sample_stream.hpp"

#include <algorithm>

#include "dsp/wifi/channels.hpp"

namespace rfprint {
namespace {

/// No block of the channelizer is longer than this at 20 MS/s.
constexpr int kMaxBlockPositions = 512;

/// Returns the requested offsets, followed by their mirror images that are other Wi-Fi channels.
std::vector<double> add_mirror_offsets(const ReceiverSettings& settings) {
  std::vector<double> offsets_hz = settings.channel_offsets_hz;
  for (const double offset_hz : settings.channel_offsets_hz) {
    const auto is_mirror = [&](double other_hz) { return std::abs(other_hz + offset_hz) < 2.5e6; };
    if (find_wifi_channel(settings.center_frequency_hz - offset_hz) &&
        std::ranges::none_of(offsets_hz, is_mirror))
      offsets_hz.push_back(-offset_hz);
  }
  return offsets_hz;
}

/// Returns the number of positions in a chunk. It is smaller for many rows or a high rate, so that
/// a chunk's memory has a bound.
int compute_chunk_size(const Backend& backend, double rate_ratio, size_t row_count) {
  constexpr double kFullChunkWidth = 8;
  const double width = std::max({rate_ratio, static_cast<double>(row_count), kFullChunkWidth});
  return static_cast<int>(Receiver::get_chunk_size(backend) * kFullChunkWidth / width);
}

}  // namespace

SampleStream::SampleStream(Backend& backend, const ReceiverSettings& settings,
                           int max_retained_samples)
    : backend_(&backend),
      rate_hz_(settings.rate_hz),
      rate_ratio_(get_channelizer_ratio(settings.rate_hz)),
      center_hz_(settings.center_frequency_hz),
      swap_iq_(settings.swap_iq),
      offsets_hz_(add_mirror_offsets(settings)),
      requested_row_count_(static_cast<int>(settings.channel_offsets_hz.size())),
      chunk_size_(compute_chunk_size(backend, rate_ratio_, offsets_hz_.size())),
      max_retained_samples_(max_retained_samples + kLeadingZeros),
      rows_(backend, {get_row_count(), sizeof(Complex), max_retained_samples_, get_max_advance()}) {
  if (rate_ratio_ != 1 || offsets_hz_ != std::vector{0.0})
    channelizer_.emplace(backend, rate_hz_, offsets_hz_, chunk_size_ + kMaxBlockPositions);
  reset();
}

void SampleStream::reset() {
  input_count_ = 0;
  input_end_.reset();
  first_retained_ = -kLeadingZeros;
  if (input_) input_->reset(0);
  rows_.reset(-kLeadingZeros);
  rows_.write_zeros(-kLeadingZeros, kLeadingZeros, first_retained_);
}

SampleRows SampleStream::get_rows() const {
  const int64_t first = get_first_position();
  return {.samples = static_cast<const Complex*>(rows_.get_address(first)),
          .row_count = get_row_count(),
          .row_stride = rows_.get_pitch(),
          .first_valid = static_cast<int>(std::max<int64_t>(-first, 0)),
          .end = static_cast<int>(get_end_position() - first),
          .input_end = input_end_ ? static_cast<int>(*input_end_ - first) : INT32_MAX,
          .first_position = first,
          .input = get_input_view()};
}

InputView SampleStream::get_input_view() const {
  if (channelizer_) return channelizer_->make_input_view(get_stored_input());
  const int64_t first = std::max<int64_t>(get_first_position(), 0);
  const EncodedSamples row{rows_.get_address(first), first, input_count_, SampleEncoding::kFloat32,
                           false};
  return {row, 1, nullptr, nullptr, 1};
}

EncodedSamples SampleStream::get_stored_input() const {
  if (!input_) return {};
  const int64_t first = input_->get_first_index();
  return {input_->get_address(first), first, input_->get_end_index(), input_encoding_, swap_iq_};
}

void SampleStream::append(const InputChunk& chunk) {
  input_count_ += static_cast<int64_t>(chunk.count);
  if (channelizer_) {
    store_input(chunk);
    channelize_until(channelizer_->count_complete_blocks(input_count_));
  } else {
    convert_chunk(chunk, swap_iq_, rows_.extend(static_cast<int>(chunk.count), first_retained_));
  }
}

void SampleStream::convert_chunk(const InputChunk& chunk, bool swap_iq, void* output) {
  const std::span bytes(static_cast<const std::byte*>(chunk.data),
                        chunk.count * get_bytes_per_sample(chunk.encoding));
  if (!chunk_buffer_) chunk_buffer_.emplace(*backend_, get_max_input_count() * sizeof(Complex));
  const EncodedSamples samples{chunk_buffer_->upload(bytes), 0, static_cast<int64_t>(chunk.count),
                               chunk.encoding, swap_iq};
  backend_->run(ConvertSamples{samples, static_cast<Complex*>(output)});
}

void SampleStream::store_input(const InputChunk& chunk) {
  const bool is_empty = !input_ || input_->get_end_index() == 0;
  // A stream that mixes encodings is stored as float32.
  const SampleEncoding encoding =
      is_empty || chunk.encoding == input_encoding_ ? chunk.encoding : SampleEncoding::kFloat32;
  if (!input_ || encoding != input_encoding_) set_input_encoding(encoding);
  void* destination =
      input_->extend(static_cast<int>(chunk.count),
                     to_input_index(static_cast<double>(first_retained_ - kMaxBlockPositions)));
  if (chunk.encoding != encoding) return convert_chunk(chunk, false, destination);
  backend_->upload(destination, chunk.data, chunk.count * get_bytes_per_sample(encoding));
}

void SampleStream::set_input_encoding(SampleEncoding encoding) {
  const auto max_retained_count =
      static_cast<int>(to_input_index(max_retained_samples_ + 2 * kMaxBlockPositions));
  SlidingBuffer buffer(*backend_, {1, get_bytes_per_sample(encoding), max_retained_count,
                                   static_cast<int>(get_max_input_count())});
  EncodedSamples stored = get_stored_input();
  stored.swap_iq = false;
  buffer.reset(stored.first);
  void* destination = buffer.extend(static_cast<int>(stored.end - stored.first), stored.first);
  backend_->run(ConvertSamples{stored, static_cast<Complex*>(destination)});
  input_ = std::move(buffer);
  input_encoding_ = encoding;
}

void SampleStream::channelize_until(int64_t end_block) {
  const int hop = channelizer_->get_layout().output_hop;
  const int64_t first_block = get_end_position() / hop;
  const auto block_count = static_cast<int>(end_block - first_block);
  if (block_count <= 0) return;
  void* output = rows_.extend(block_count * hop, first_retained_);
  channelizer_->channelize(get_stored_input(), first_block, block_count,
                           static_cast<Complex*>(output), rows_.get_pitch());
}

void SampleStream::finish() {
  const auto end = static_cast<int64_t>(std::ceil(static_cast<double>(input_count_) / rate_ratio_));
  if (channelizer_) channelize_until(ceil_div<int64_t>(end, channelizer_->get_layout().output_hop));
  rows_.write_zeros(end, kTrailingZeros, first_retained_);
  input_end_ = end;
}

}  // namespace rfprint
