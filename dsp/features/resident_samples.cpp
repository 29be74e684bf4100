// Copies of frames' samples from a back end to the host.
#include <algorithm>

#include "kernels/backend.hpp"
#include "rfprint/frame.hpp"

namespace rfprint {
namespace {

/// Downloads a sequence of arrays, with one copy for each run that is contiguous on the device.
template <class T>
class CoalescedDownload {
 public:
  explicit CoalescedDownload(Backend& backend)
      : backend_(&backend), is_unified_(backend.get_traits().has_unified_memory) {}

  void add_array(std::span<const T> array) {
    if (is_unified_) return;
    size_ += array.size();
    if (runs_.empty() || runs_.back().data() + runs_.back().size() != array.data())
      return runs_.push_back(array);
    runs_.back() = {runs_.back().data(), runs_.back().size() + array.size()};
  }

  void enqueue_copies() {
    host_.resize(size_);
    for (T* destination = host_.data(); const std::span<const T> run : runs_) {
      backend_->download(destination, run.data(), run.size_bytes());
      destination += run.size();
    }
  }

  /// Returns the host copy of the next array, in the order of add_array().
  std::span<const T> read_array(std::span<const T> array) {
    if (is_unified_) return array;
    read_count_ += array.size();
    return std::span(host_).subspan(read_count_ - array.size(), array.size());
  }

 private:
  Backend* backend_;
  bool is_unified_;
  std::vector<std::span<const T>> runs_;
  std::vector<T> host_;
  size_t size_ = 0;
  size_t read_count_ = 0;
};

/// Returns a resident frame's samples, and the flag that GatherCuts writes after them.
std::span<const Complex> get_gathered_cut(const Frame& frame) {
  return {frame.resident.samples, frame.get_cut_size() + 1};
}

void fetch_from_backend(Backend& backend, std::span<Frame* const> frames) {
  CoalescedDownload<Complex> cuts(backend);
  CoalescedDownload<PayloadStatistics> payloads(backend);
  for (const Frame* frame : frames) {
    if (frame->resident.backend != &backend) continue;
    cuts.add_array(get_gathered_cut(*frame));
    if (frame->resident.payload != nullptr) payloads.add_array({frame->resident.payload, 1});
  }
  cuts.enqueue_copies();
  payloads.enqueue_copies();
  backend.wait();
  for (Frame* frame : frames) {
    if (frame->resident.backend != &backend) continue;
    const std::span samples = cuts.read_array(get_gathered_cut(*frame));
    frame->cut.samples.assign(samples.begin(), samples.end() - 1);
    frame->cut.was_clipped_before_shift = samples.back().re != 0;
    if (frame->resident.payload != nullptr)
      frame->payload = payloads.read_array({frame->resident.payload, 1})[0];
    frame->resident = {};
  }
}

}  // namespace

void fetch_samples(std::span<Frame* const> frames) {
  for (const Frame* frame : frames) {
    if (frame->resident.backend != nullptr) fetch_from_backend(*frame->resident.backend, frames);
  }
}

}  // namespace rfprint
