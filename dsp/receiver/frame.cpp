#include "dsp/receiver/frame.hpp"

#include <algorithm>
#include <memory>

#include "dsp/wifi/channels.hpp"
#include "dsp/wifi/mac.hpp"
#include "kernels/base/simd_dispatch.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/ops/fingerprint/clipping.hpp"
#include "kernels/ops/frame_measurements.hpp"

namespace rfprint {

void Frame::set_psdu(std::vector<uint8_t> bytes) {
  psdu = std::move(bytes);
  fcs_ok = has_valid_fcs(psdu);
  if (fcs_ok) mac = get_transmitter_address(psdu);
}

void Frame::set_snr(float power, float noise) {
  snr_db = 10 * std::log10(std::max(power / std::max({noise, 1e-9F * power, 1e-37F}) - 1, 0.01F));
}

std::optional<int> Frame::get_wifi_channel() const { return find_wifi_channel(carrier_hz); }

bool Cut::is_clipped() const {
  bool has_flat_peaks = false;
  run_vectorized([&] {
    ClippingScratch scratch;
    has_flat_peaks = detect_clipping(
        SimdTeam{}, static_cast<int>(samples.size()),
        [x = samples.data()](int n) { return load(x[n]); }, scratch);
  });
  return was_clipped_before_shift || has_flat_peaks;
}

const Frame* copy_frame_to_arena(std::pmr::memory_resource& arena, const Frame& frame) {
  Frame* copy = std::pmr::polymorphic_allocator<>(&arena).new_object<Frame>(frame);
  copy->psdu = std::vector<uint8_t>();
  // Assignment would keep the vector's old allocator.
  std::destroy_at(&copy->cut.samples);
  std::construct_at(&copy->cut.samples, frame.cut.samples, &arena);
  return copy;
}

uint64_t compute_sample_digest(std::span<const Complex> samples) {
  uint64_t digest = kInitialDigest;
  for (const Complex sample : samples) digest = extend_digest(digest, sample);
  return digest;
}

}  // namespace rfprint
