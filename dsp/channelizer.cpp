#include "dsp/channelizer.hpp"

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>
#include <optional>

#include "dsp/resampler.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "kernels/base/fft.hpp"

namespace rfprint {
namespace {

/// The radius of the filter's impulse response, in samples at the lower of the two rates.
constexpr int kFilterRadius = 12;
/// The start of the filter's stopband, as a fraction of the lower of the two rates.
constexpr double kStopbandEdge = 0.59;

/// Returns the radius of the impulse response in input samples.
int get_input_radius(double rate_ratio) {
  return static_cast<int>(std::ceil(kFilterRadius * std::max(rate_ratio, 1.0)));
}

/// Returns the shortest efficient layout whose transform sizes have the ratio `rate_ratio`.
std::optional<BlockLayout> find_exact_layout(double rate_ratio) {
  constexpr double kTolerance = 5e-8;
  for (int inverse_size = 256; inverse_size <= 512; inverse_size += 4) {
    const auto forward_size = static_cast<int>(std::lround(inverse_size * rate_ratio));
    const double ratio = static_cast<double>(forward_size) / inverse_size;
    if (std::abs(ratio / rate_ratio - 1) > kTolerance || !Fft::is_size_supported(forward_size) ||
        !Fft::is_size_supported(inverse_size))
      continue;
    // A hop is a whole number of the periods after which the two sampling grids coincide.
    const int block_periods = std::gcd(forward_size, inverse_size);
    const int input_period = forward_size / block_periods;
    const int radius = get_input_radius(ratio);
    const int hop_periods = (forward_size - 2 * radius) / input_period;
    if (4 * hop_periods < 3 * block_periods) continue;
    const int input_hop = hop_periods * input_period;
    return BlockLayout{.forward_size = forward_size,
                       .inverse_size = inverse_size,
                       .output_hop = hop_periods * (inverse_size / block_periods),
                       .input_hop = static_cast<double>(input_hop),
                       .guard_count = 0,
                       .wrap_count = forward_size - input_hop - radius};
  }
  return std::nullopt;
}

/// Returns a layout whose inverse transform oversamples enough for a short interpolator.
BlockLayout make_interpolating_layout(double rate_ratio) {
  constexpr int kInverseSize = 512;
  constexpr double kMinOversampling = 2.2;
  auto forward_size = static_cast<int>(kInverseSize * rate_ratio / kMinOversampling);
  while (forward_size > Fft::kMinSize && !Fft::is_size_supported(forward_size)) --forward_size;
  const int guard_count = get_input_radius(rate_ratio) +
                          ceil_div(FilterRows::kTapCount / 2 * forward_size, kInverseSize);
  const auto output_hop = static_cast<int>((forward_size - 2 * guard_count - 1) / rate_ratio);
  return {forward_size, kInverseSize, output_hop, output_hop * rate_ratio, guard_count, 0};
}

std::vector<float> make_interpolator() {
  constexpr int kRadius = FilterRows::kTapCount / 2;
  std::vector<float> taps;
  for (int phase = 0; phase < FilterRows::kPhaseCount; ++phase) {
    const double center = kRadius - 1 + static_cast<double>(phase) / FilterRows::kPhaseCount;
    for (int tap = 0; tap < FilterRows::kTapCount; ++tap) {
      taps.insert(taps.end(), 2, static_cast<float>(compute_kaiser_sinc(tap - center, kRadius)));
    }
  }
  return taps;
}

/// Returns the filter's gain at `frequency`, a fraction of the lower of the two rates.
double compute_filter_gain(double frequency) {
  constexpr int kOversampling = 4;
  static const auto taps = [] {
    std::array<double, extent(kOversampling, kFilterRadius)> values{};
    for (int n = 0; double& value : values)
      value = compute_kaiser_sinc(static_cast<double>(n++) / kOversampling, kFilterRadius);
    const double total = 2 * std::accumulate(values.begin(), values.end(), 0.0) - values[0];
    for (double& value : values) value /= total;
    return values;
  }();
  if (std::abs(frequency) > kStopbandEdge) return 0;
  const std::complex<double> step =
      std::polar(1.0, 2 * std::numbers::pi * frequency / kOversampling);
  std::complex<double> total = 0;
  for (size_t n = taps.size(); n-- > 0;) total = total * step + taps[n];
  return 2 * total.real() - taps[0];
}

PhaseStep to_phase_step(double turns_per_sample) {
  return static_cast<PhaseStep>(std::llround(std::remainder(turns_per_sample, 1.0) * 0x1p63)) << 1;
}

}  // namespace

double get_channelizer_ratio(double rate_hz) {
  const double rate_ratio = rate_hz / ofdm::kSampleRateHz;
  const std::optional<BlockLayout> layout = find_exact_layout(rate_ratio);
  return layout ? layout->input_hop / layout->output_hop : rate_ratio;
}

Channelizer::Channelizer(Backend& backend, double rate_hz, std::span<const double> offsets_hz,
                         int max_output_count)
    : backend_(&backend),
      rate_ratio_(get_channelizer_ratio(rate_hz)),
      dc_measurements_(backend, extent(3, DcMeasurements::kSize)),
      dc_offsets_(backend, InputView::kDcRingSize) {
  const std::optional<BlockLayout> exact_layout = find_exact_layout(rate_ratio_);
  const BlockLayout layout = exact_layout ? *exact_layout : make_interpolating_layout(rate_ratio_);
  const int size = layout.forward_size;
  const double lower_rate_bins = size / std::max(rate_ratio_, 1.0);
  // Input at 20 MS/s is only shifted, so its filter passes every bin once.
  const bool is_all_pass = rate_ratio_ == 1;
  const int passed_bins = round_up(static_cast<int>(2 * kStopbandEdge * lower_rate_bins) + 2, 16);
  const int bin_count = is_all_pass ? size : std::max(passed_bins, layout.inverse_size);

  std::vector<RowBand> bands;
  std::vector<PhaseStep> steps;
  std::vector<float> gains;
  std::vector<Complex> rotations;
  for (const double offset_hz : offsets_hz) {
    const double center = offset_hz / rate_hz * size;
    const auto first_bin = static_cast<int>(std::lround(center)) - bin_count / 2;
    const double residual = (center - std::round(center)) / size;
    bands.push_back({(first_bin % size + size) % size, static_cast<float>(residual)});
    steps.push_back(to_phase_step(-offset_hz / rate_hz));
    for (int bin = first_bin; bin < first_bin + bin_count; ++bin) {
      const double gain = is_all_pass ? 1 : compute_filter_gain((bin - center) / lower_rate_bins);
      gains.insert(gains.end(), 2, static_cast<float>(gain / size));
    }
    for (int n = 0; n < layout.output_hop; ++n) {
      const std::complex<float> rotation(
          std::polar(1.0, -2 * std::numbers::pi * residual * rate_ratio_ * n));
      rotations.push_back({rotation.real(), rotation.imag()});
    }
  }
  bands_ = {backend, bands};
  steps_ = {backend, steps};
  gains_ = {backend, gains};
  rotations_ = {backend, rotations};
  if (!exact_layout) interpolator_ = {backend, make_interpolator()};

  const int capacity = ceil_div(max_output_count, layout.output_hop);
  const auto row_count = static_cast<int>(offsets_hz.size());
  spectra_ = {backend, extent(capacity, size)};
  scratch_ = {backend, extent(capacity, row_count, layout.inverse_size)};
  filter_ = {.layout = layout,
             .blocks = {0, 0, capacity},
             .row_count = row_count,
             .bin_count = bin_count,
             .spectra = spectra_.data(),
             .dc_offsets = dc_offsets_.data(),
             .bands = bands_.data(),
             .steps = steps_.data(),
             .gains = gains_.data(),
             .rotations = rotations_.data(),
             .interpolator = interpolator_.data(),
             .scratch = scratch_.data(),
             .rows = nullptr,
             .row_pitch = 0};
  channelize({}, 0, 0, nullptr, 0);  // Plans the transforms now, before a stream has started.
}

int64_t Channelizer::count_complete_blocks(int64_t input_count) const {
  const BlockLayout& layout = get_layout();
  auto count = static_cast<int64_t>(static_cast<double>(input_count) / layout.input_hop);
  while (count > 0 && layout.get_input_end(count - 1) > input_count) --count;
  return count;
}

InputView Channelizer::make_input_view(const EncodedSamples& input) const {
  return {input, rate_ratio_, steps_.data(), dc_offsets_.data(), get_layout().output_hop};
}

void Channelizer::channelize(const EncodedSamples& input, int64_t first_block, int block_count,
                             Complex* rows, size_t row_pitch) {
  assert(block_count <= filter_.blocks.capacity);
  const BlockRange blocks{first_block, block_count, filter_.blocks.capacity};
  float* next_ring = dc_measurements_.data() + DcMeasurements::kSize;
  const DcMeasurements measurements{dc_measurements_.data(),
                                    PlanarView::allocate(next_ring, DcMeasurements::kSize)};
  backend_->run(TransformBlocks{get_layout(), blocks, input, spectra_.data()});
  backend_->run(MeasureDcOffset{get_layout().forward_size, blocks, spectra_.data(), measurements});
  backend_->run(AverageDcOffset{blocks, measurements, dc_offsets_.data()});
  FilterRows filter = filter_;
  filter.blocks = blocks;
  filter.rows = rows;
  filter.row_pitch = row_pitch;
  backend_->run(filter);
}

}  // namespace rfprint
