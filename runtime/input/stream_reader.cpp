#include "runtime/input/stream_reader.hpp"

#include <deque>

#include "io/sample_file.hpp"
#include "io/stream/utc_timeline.hpp"
#include "runtime/input/capture_reader.hpp"
#include "runtime/input/diagnosis.hpp"
#include "runtime/input/receiver_options.hpp"

namespace rfprint {
namespace {

/// Smaller batches run on one thread. Waking the workers would cost more than it saves, and would
/// take cores from the ingest thread and the consumer of the output. The size is the number of
/// input samples or of samples in all Wi-Fi channels, whichever is greater.
constexpr size_t kMinParallelSamples = 100'000;

size_t get_min_parallel_count(const CaptureMetadata& metadata, const InputOptions& options) {
  const auto channel_count =
      static_cast<double>(make_receiver_settings(metadata, options).channel_offsets_hz.size());
  return static_cast<size_t>(kMinParallelSamples /
                             std::max(channel_count * 20e6 / metadata.rate_hz, 1.0));
}

/// Runs the receiver on the batches from the ring, and sets each packet's timestamps.
class ReceiverStreamSink final : public StreamSink {
 public:
  ReceiverStreamSink(const InputStream& stream, const std::string& source,
                     const InputOptions& options, Backend& backend, PacketSink& sink)
      : stream_(&stream),
        sink_(&sink),
        format_(SampleFormat::from_name(stream.metadata.datatype)),
        chunk_samples_(options.chunk_samples),
        min_parallel_count_(get_min_parallel_count(stream.metadata, options)),
        timeline_(stream),
        diagnosis_sample_(stream.metadata),
        reader_(backend, stream.metadata, source,
                options.get_channel_label(is_radio(source) ? "usrp" : Path(source).stem()), options,
                sink, [this](Packet& packet) { set_timestamps(packet); }) {}
  ReceiverStreamSink(const ReceiverStreamSink&) = delete;
  ReceiverStreamSink& operator=(const ReceiverStreamSink&) = delete;
  ~ReceiverStreamSink() override { set_threads(thread_count_); }

  void on_samples(std::span<const std::byte> bytes, Clock::time_point time) override {
    const size_t count = bytes.size() / format_.bytes_per_sample;
    set_threads(count < min_parallel_count_ ? 1 : thread_count_);
    timeline_.add(count, time);
    if (!reader_.get_statistics().confirms_all_settings()) diagnosis_sample_.append_bytes(bytes);
    const int64_t first_sample = reader_.get_position();
    // Keep arrival times for 100 ms, which exceeds the receiver's maximum delay of a frame.
    while (!blocks_.empty() && samples_to_duration(first_sample - blocks_.front().end_sample) >
                                   std::chrono::milliseconds(100))
      blocks_.pop_front();
    blocks_.push_back({first_sample + static_cast<int64_t>(count), time});
    if (CaptureReader::accepts_integers(format_)) return reader_.push_integers(format_, bytes);
    for (size_t converted_count = 0; converted_count < count;
         converted_count += converted_.size()) {
      converted_.resize(std::min(chunk_samples_, count - converted_count));
      convert_samples(format_, &bytes[converted_count * format_.bytes_per_sample], converted_,
                      get_display_name(stream_->metadata.data_path), reader_.get_position());
      reader_.push(converted_);
    }
  }

  void on_gap(const Gap& gap) override {
    reader_.handle_gap(gap);
    timeline_.add(gap);
  }

  void on_progress(const StreamStatistics& statistics) override { sink_->progress(statistics); }
  void on_end() override { reader_.finish(); }

  /// Logs a warning if the start of the stream decodes better with other options.
  void report_diagnosis(const std::string& source, const InputOptions& options) const {
    log_diagnosis(diagnosis_sample_, stream_->metadata, source, reader_.get_statistics(), options);
  }

 private:
  struct Block {
    int64_t end_sample;
    Clock::time_point time;
  };

  Clock::duration samples_to_duration(int64_t sample_count) const {
    return seconds_to_duration(static_cast<double>(sample_count) / stream_->metadata.rate_hz);
  }

  void set_timestamps(Packet& packet) const {
    const Frame& frame = packet.frame;
    packet.utc = timeline_.get_time_at(frame.sample);
    if (stream_->pacing == InputStream::Pacing::kBlocking) return;
    const int64_t end_sample =
        frame.sample + std::llround(frame.seconds * stream_->metadata.rate_hz);
    const auto block = std::ranges::lower_bound(blocks_, end_sample, {}, &Block::end_sample);
    // A frame that is truncated by a gap or the end of the stream has no arrival time.
    if (block != blocks_.end())
      packet.ended = block->time - samples_to_duration(block->end_sample - end_sample);
  }

  const InputStream* stream_;
  PacketSink* sink_;
  SampleFormat format_;
  size_t chunk_samples_;
  size_t min_parallel_count_;  // In input samples.
  int thread_count_ = get_thread_count();
  UtcTimeline timeline_;
  DiagnosisSample diagnosis_sample_;
  std::deque<Block> blocks_;
  std::vector<Complex> converted_;
  CaptureReader reader_;
};

}  // namespace

void read_stream(InputStream& stream, const std::string& source, const InputOptions& options,
                 Backend& backend, PacketSink& sink) {
  ReceiverStreamSink receiver_sink(stream, source, options, backend, sink);
  StreamIngestor ingestor(backend, stream, options.ingest);
  const auto max_batch_samples = static_cast<size_t>(
      Receiver::get_chunk_size(backend) * std::clamp(stream.metadata.rate_hz / 20e6, 1.0, 4.0));
  ingestor.run(receiver_sink, max_batch_samples, options.note);
  ingestor.rethrow_if_failed();
  receiver_sink.report_diagnosis(source, options);
}

}  // namespace rfprint
