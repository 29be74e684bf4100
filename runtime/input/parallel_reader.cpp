#include "runtime/input/parallel_reader.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "dsp/receiver/frame.hpp"
#include "io/column_table.hpp"
#include "io/spill_arena.hpp"
#include "kernels/base/cancellation.hpp"

namespace rfprint {
namespace {

/// A packet whose data, other than its columns, is stored in a SpillArena.
struct SpilledPacket {
  const Frame* frame;
  std::span<const uint8_t> psdu;
  std::span<const char> device_label;
  std::optional<std::chrono::system_clock::time_point> utc;
};

/// Queues the sink calls that a worker thread makes for one input, for replay on the calling
/// thread.
class SinkEventQueue final : public PacketSink {
 public:
  using Event = std::function<void(PacketSink&)>;

  void begin(const Recording& recording) override {
    push_event([recording](PacketSink& sink) { sink.begin(recording); });
  }
  void gap(const GapEvent& event) override {
    push_event([event](PacketSink& sink) { sink.gap(event); });
  }
  void end(int64_t undetected_count) override {
    push_event([undetected_count](PacketSink& sink) { sink.end(undetected_count); });
  }

  void take(std::span<const Packet> packets) override {
    size_t bytes = 0;
    for (const Packet& packet : packets) {
      bytes += sizeof(packet) + packet.frame.psdu.size() +
               std::span(packet.frame.cut.samples).size_bytes();
    }
    if (buffered_bytes_ + bytes > max_buffered_bytes_) return spill_packets(packets);
    buffered_bytes_ += bytes;
    push_event(
        [this, bytes, buffered = std::vector(packets.begin(), packets.end())](PacketSink& sink) {
          sink.take(buffered);
          buffered_bytes_ -= bytes;
        });
  }

  /// An empty `event` marks the end of the input.
  void push_event(Event event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
    event_added_.notify_one();
  }

  void replay(PacketSink& sink) {
    while (const Event event = pop_event()) {
      throw_if_stop_requested();
      event(sink);
    }
  }

 private:
  Event pop_event() {
    std::unique_lock lock(mutex_);
    event_added_.wait(lock, [&] { return !events_.empty(); });
    Event event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  template <class T>
  std::span<const T> copy_to_arena(std::span<const T> values) {
    T* destination = std::pmr::polymorphic_allocator<T>(&spill_arena_).allocate(values.size());
    std::ranges::uninitialized_copy(values, std::span(destination, values.size()));
    return {destination, values.size()};
  }

  void spill_packets(std::span<const Packet> packets) {
    std::vector<SpilledPacket> spilled_packets;
    ColumnTable columns;
    for (const Packet& packet : packets) {
      columns.append_row(spilled_packets.size(), packet.columns);
      spilled_packets.push_back({copy_frame_to_arena(spill_arena_, packet.frame),
                                 copy_to_arena<uint8_t>(packet.frame.psdu),
                                 copy_to_arena<char>(packet.device), packet.utc});
    }
    push_event([buffered = copy_to_arena<SpilledPacket>(spilled_packets),
                columns = std::move(columns)](PacketSink& sink) {
      std::vector<Packet> restored;
      for (const auto& [frame, psdu, device_label, utc] : buffered) {
        restored.push_back({.frame = *frame,
                            .device = {device_label.begin(), device_label.end()},
                            .utc = utc,
                            .columns = columns.get_row(restored.size())});
        restored.back().frame.psdu.assign(psdu.begin(), psdu.end());
      }
      sink.take(restored);
    });
  }

  size_t max_buffered_bytes_ = std::min(get_memory_budget(), size_t{32} << 20);
  std::atomic<size_t> buffered_bytes_ = 0;
  SpillArena spill_arena_{0};
  std::mutex mutex_;
  std::condition_variable event_added_;
  std::deque<Event> events_;
};

/// Reads one input on a worker thread. Destruction cancels and joins the thread.
class ReaderThread {
 public:
  ReaderThread(size_t index, const ReadInputFunction& read_input, Backend& backend,
               const LogCallback& log)
      : thread_(
            [this, index, &read_input, &backend, &log] { run(index, read_input, backend, log); }) {}
  ReaderThread(const ReaderThread&) = delete;
  ReaderThread& operator=(const ReaderThread&) = delete;
  ~ReaderThread() { is_cancelled_ = true; }

  void replay(PacketSink& sink) { event_queue_.replay(sink); }

 private:
  void run(size_t index, const ReadInputFunction& read_input, Backend& backend,
           const LogCallback& log) {
    thread_stop_flag = &is_cancelled_;
    set_threads(1);
    try {
      read_input(index, backend, event_queue_, [&](const LogMessage& message) {
        if (log) event_queue_.push_event([&log, message](PacketSink& /*sink*/) { log(message); });
      });
    } catch (...) {
      event_queue_.push_event([error = std::current_exception()](PacketSink& /*sink*/) {
        std::rethrow_exception(error);
      });
    }
    event_queue_.push_event({});
  }

  SinkEventQueue event_queue_;
  std::atomic<bool> is_cancelled_ = false;
  std::jthread thread_;
};

}  // namespace

void read_in_parallel(size_t input_count, const ReadInputFunction& read_input,
                      const Backend& backend, PacketSink& sink, const LogCallback& log) {
  std::vector<std::unique_ptr<Backend>> backends(std::min<size_t>(input_count, get_thread_count()));
  for (std::unique_ptr<Backend>& worker_backend : backends) worker_backend = backend.make_sibling();
  std::deque<ReaderThread> readers;
  for (size_t next_index = 0; next_index < input_count || !readers.empty(); readers.pop_front()) {
    for (; next_index < input_count && readers.size() < backends.size(); ++next_index)
      readers.emplace_back(next_index, read_input, *backends[next_index % backends.size()], log);
    readers.front().replay(sink);
  }
}

}  // namespace rfprint
