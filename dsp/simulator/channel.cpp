#include "dsp/simulator/channel.hpp"

#include <algorithm>

#include "dsp/simulator/scenario.hpp"
#include "kernels/base/fft.hpp"
#include "kernels/base/simd_dispatch.hpp"
#include "kernels/base/simd_team.hpp"

namespace rfprint {
namespace {

using ofdm::kOversampling;

/// Samples the paths and the droop filter at `subchannel_count` times kOversampledRateHz.
std::vector<Complex> compute_taps(const TgnModel& model, std::span<const Complex> gains,
                                  float droop_db, int subchannel_count) {
  const float side_tap =
      (1 - db_to_amplitude(-droop_db)) / (2 - 2 * make_phasor(26.0F / ofdm::kFftSize).re);
  const auto samples_per_ns = static_cast<float>(subchannel_count * kOversampledRateHz / 1e9);
  const int lead = subchannel_count * kResponseLead;
  const int spacing = subchannel_count * kOversampling;
  std::vector<Complex> taps(2 * lead + static_cast<int>(model.delays_ns.back() * samples_per_ns) +
                            1);
  for (int n = 0; n < std::ssize(taps); ++n) {
    for (size_t path = 0; path < gains.size(); ++path) {
      const auto interpolate = [&](int shift) {
        return compute_delay_coefficient(model.delays_ns[path] * samples_per_ns, n - lead + shift);
      };
      taps[n] += gains[path] * ((1 - 2 * side_tap) * interpolate(0) +
                                side_tap * (interpolate(-spacing) + interpolate(spacing)));
    }
  }
  return taps;
}

/// Returns the mean power gain over the used subcarriers of `taps` at kOversampledRateHz.
float compute_in_band_gain(std::span<const Complex> taps) {
  float gain = 0;
  for (const int k : ofdm::kSubcarriers) {
    Complex response{};
    for (int n = 0; n < std::ssize(taps); ++n) {
      response +=
          taps[n] * make_phasor(static_cast<float>(-k * n) / (ofdm::kFftSize * kOversampling));
    }
    gain += norm(response) / ofdm::kSubcarrierCount;
  }
  return gain;
}

void add_direct_convolution(std::span<const Complex> x, std::span<const Complex> taps,
                            std::span<Complex> y) {
  constexpr int kTileSize = 1024;
  run_vectorized([&] {
    std::vector<float> scratch(2 * (2 * kTileSize + taps.size()));
    float* cursor = scratch.data();
    const PlanarView in = PlanarView::allocate(cursor, kTileSize);
    const PlanarView out = PlanarView::allocate(cursor, kTileSize + std::ssize(taps));
    for (size_t first = 0; first < x.size(); first += kTileSize) {
      const auto count = static_cast<int>(std::min<size_t>(kTileSize, x.size() - first));
      const auto output_count = static_cast<int>(count + taps.size());
      SimdTeam::parallel_for(count, [&](int n) { in.set(n, load(x[first + n])); });
      SimdTeam::parallel_for(output_count, [&](int n) { out.set(n, load(y[first + n])); });
      for (int k = 0; k < std::ssize(taps); ++k) {
        const Complex tap = taps[k];
        SimdTeam::parallel_for(count,
                               [&](int n) { out.set(n + k, out[n + k] + in[n] * load(tap)); });
      }
      SimdTeam::parallel_for(output_count, [&](int n) { store(y[first + n], out[n]); });
    }
  });
}

/// The longest response, TGn-F for an 80 MHz frame, has 433 taps.
constexpr int kFftBlockSize = 1024;
struct alignas(64) FftBlock : std::array<Complex, kFftBlockSize> {};

/// Transforms samples [`first`, `first` + kFftBlockSize). Indices outside `samples` read as zero.
void transform_block(std::span<const Complex> samples, ptrdiff_t first, FftBlock& spectrum) {
  static const Fft forward(kFftBlockSize, Fft::Direction::kForward);
  const ptrdiff_t begin = std::max<ptrdiff_t>(first, 0);
  const ptrdiff_t count = std::min(first + kFftBlockSize, std::ssize(samples)) - begin;
  FftBlock block;
  if (count < kFftBlockSize) block.fill({});
  if (count > 0) std::copy_n(&samples[begin], count, &block[begin - first]);
  forward(block.data(), spectrum.data());
}

/// Overlap-save, with one inverse transform per block for all inputs.
void sum_fft_convolutions(std::span<const ConvolutionInput> inputs, std::span<Complex> output) {
  static const Fft inverse(kFftBlockSize, Fft::Direction::kInverse);
  std::vector<FftBlock> responses(inputs.size());
  ptrdiff_t overlap = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    transform_block(inputs[i].taps, 0, responses[i]);
    for (Complex& gain : responses[i]) gain = gain * (1.0F / kFftBlockSize);
    overlap = std::max(overlap, std::ssize(inputs[i].taps) - 1);
  }
  const ptrdiff_t hop = kFftBlockSize - overlap;
  for (ptrdiff_t first = 0; first < std::ssize(output); first += hop) {
    FftBlock sum{};
    FftBlock block;
    for (size_t i = 0; i < inputs.size(); ++i) {
      transform_block(inputs[i].samples, first - overlap, block);
      run_vectorized([&, &response = responses[i]] {
        SimdTeam::parallel_for(kFftBlockSize, [&](int k) {
          store(sum[k], load(sum[k]) + load(block[k]) * load(response[k]));
        });
      });
    }
    inverse(sum.data(), block.data());
    std::copy_n(&block[overlap], std::min(hop, std::ssize(output) - first), &output[first]);
  }
}

}  // namespace

MultipathChannel::MultipathChannel(const TgnModel& model, float droop_db, float power,
                                   double carrier_hz, int subchannel_count, Random random) {
  // Path gains are drawn for Wi-Fi channel 6. On another carrier, each is rotated according to its
  // delay.
  std::vector<Complex> gains = model.draw_path_gains(random);
  for (size_t path = 0; path < gains.size(); ++path) {
    const double phase_turns = (Scenario{}.carrier_hz - carrier_hz) * 1e-9 * model.delays_ns[path];
    gains[path] = gains[path] * make_phasor(static_cast<float>(std::remainder(phase_turns, 1)));
  }
  taps_ = compute_taps(model, gains, droop_db, 1);
  if (subchannel_count > 1) wide_taps_ = compute_taps(model, gains, droop_db, subchannel_count);
  const float amplitude = std::sqrt(power / compute_in_band_gain(taps_));
  scale_samples(taps_, amplitude);
  scale_samples(wide_taps_, amplitude);
}

std::vector<Complex> sum_convolutions(std::span<const ConvolutionInput> inputs,
                                      ProcessingMode mode) {
  size_t length = 0;
  for (const auto& [samples, taps] : inputs)
    length = std::max(length, samples.size() + taps.size());
  std::vector<Complex> output(length);
  if (mode == ProcessingMode::kPerBlock) {
    sum_fft_convolutions(inputs, output);
  } else {
    for (const auto& [samples, taps] : inputs) add_direct_convolution(samples, taps, output);
  }
  return output;
}

}  // namespace rfprint
