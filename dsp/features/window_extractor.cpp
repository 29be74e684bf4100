#include "dsp/features/window_extractor.hpp"

#include "dsp/resampler.hpp"
#include "kernels/base/parallel.hpp"

namespace rfprint {

std::span<const WindowSource> WindowExtractor::upload_frames(std::span<const Frame* const> frames) {
  const size_t count = frames.size();
  // The indices at which each host frame's samples and payload statistics are staged.
  std::vector<std::pair<size_t, size_t>> offsets(count);
  size_t sample_count = 0;
  size_t payload_count = 0;
  for (size_t i = 0; i < count; ++i) {
    const Frame& frame = *frames[i];
    shape_.validate_rate(get_family(frame.phy), frame.cut.rate_hz);
    if (frame.resident.backend != nullptr) continue;
    offsets[i] = {sample_count, payload_count};
    sample_count += frame.cut.samples.size() + 1;
    payload_count += frame.payload.symbol_count > 0 ? 1 : 0;
  }
  const MirroredBuffer<WindowFrame>& descriptors = frames_.reserve(*backend_, count);
  if (sample_count > 0) cuts_.reserve(*backend_, sample_count);
  if (payload_count > 0) payloads_.reserve(*backend_, payload_count);
  sources_.resize(count);
  rates_hz_.resize(count);
  const auto stage_frame = [&](size_t i) {
    const Frame& frame = *frames[i];
    WindowPlan plan = plan_window(frame, shape_);
    if (frame.resident.backend == nullptr) {
      const auto [first_sample, payload_index] = offsets[i];
      *std::ranges::copy(frame.cut.samples, cuts_->get_host_data() + first_sample).out = {
          frame.cut.was_clipped_before_shift ? 1.0F : 0.0F, 0};
      plan.frame.samples = cuts_->get_device_data() + first_sample;
      if (plan.source.payload != nullptr) {
        payloads_->get_host_data()[payload_index] = frame.payload;
        plan.source.payload = payloads_->get_device_data() + payload_index;
      }
    }
    descriptors.get_host_data()[i] = plan.frame;
    sources_[i] = plan.source;
    rates_hz_[i] = plan.interpolated_rate_hz;
  };
  // Resident frames need too little work for a second thread.
  const size_t task_size = sample_count > 0 ? 16 : count + 1;
  parallel_for(static_cast<int>(ceil_div(count, task_size)), [&](int task) {
    for (size_t i = task * task_size; i < std::min(count, (task + 1) * task_size); ++i)
      stage_frame(i);
  });
  descriptors.upload(0, count);
  if (sample_count > 0) cuts_->upload(0, sample_count);
  if (payload_count > 0) payloads_->upload(0, payload_count);
  return sources_;
}

ExtractWindows::Interpolator WindowExtractor::get_interpolator(double cut_rate_hz) {
  ExtractWindows::Interpolator interpolator = make_interpolator(cut_rate_hz, shape_.rate_hz);
  if (cut_rate_hz == 0) return interpolator;
  const std::span filters(interpolator.filters,
                          extent(interpolator.tap_count, 1 << interpolator.phase_bits));
  interpolator.filters = filters_.try_emplace(cut_rate_hz, *backend_, filters).first->second.data();
  return interpolator;
}

const Complex* WindowExtractor::enqueue_windows(const FrameMetadata* metadata) {
  const size_t count = rates_hz_.size();
  const size_t length = shape_.get_length();
  Complex* windows = windows_.reserve(*backend_, count * length).data();
  WindowQuality* qualities = qualities_.reserve(*backend_, count, MemoryKind::kPinnedHost).data();
  // One operation takes a run of frames with one sample rate, which is all frames of a recording.
  for (size_t first = 0, end = 0; first < count; first = end) {
    double rate_hz = 0;
    for (; end < count && (rate_hz == 0 || rates_hz_[end] == 0 || rates_hz_[end] == rate_hz); ++end)
      rate_hz = std::max(rate_hz, rates_hz_[end]);
    backend_->run(ExtractWindows{static_cast<int>(end - first), frames_->get_device_data() + first,
                                 metadata + first, get_interpolator(rate_hz),
                                 make_window_layout(shape_), shape_.receiver_image,
                                 windows + first * length, qualities + first});
  }
  return windows;
}

}  // namespace rfprint
