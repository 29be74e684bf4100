#include "dsp/features/preamble_model.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "dsp/features/chain_tables.hpp"
#include "dsp/resampler.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/ops/barker.hpp"

namespace rfprint {
namespace {

constexpr int kOversamplingFactor = ofdm::kOversampling;
/// Samples at 20 MS/s that are computed before the preamble's start.
constexpr int kLeadSamples = 96;

/// A function of `time`, in samples at 20 MS/s from the preamble's start, and of the ideal
/// waveform's value `s` at that time.
using WaveformFunction = std::function<Complex(float time, Complex s)>;

/// Evaluates the triangular function that is 1 at `peak`, and 0 outside [`begin`, `end`].
float evaluate_triangle(float time, float begin, float peak, float end) {
  return std::max(std::min((time - begin) / (peak - begin), (end - time) / (end - peak)), 0.0F);
}

WaveformFunction make_pulse(float begin, float peak, float end) {
  return [=](float time, Complex /*s*/) {
    return Complex{evaluate_triangle(time, begin, peak, end), 0};
  };
}

/// Returns the weight of the sample at `time` in the fit of a pre-segmented preamble.
float get_row_weight(const WindowShape& window, float time) {
  const auto evaluate_trapezoid = [&](float begin, float end, float ramp) {
    return std::clamp(std::min(time - begin, end - time) / ramp + 0.5F, 0.0F, 1.0F);
  };
  // Per-symbol equalization leaves discontinuities, which these ranges exclude.
  if (window.row_basis == RowBasis::kEqualized)
    return evaluate_trapezoid(-0.5F, 49.5F, 1) + evaluate_trapezoid(71.5F, 119.5F, 1) +
           evaluate_trapezoid(194.5F, static_cast<float>(std::min(window.preamble - 4, 202)) - 0.5F,
                              1);
  // The onset, the L-STF/L-LTF boundary and the row's end are excluded, because they depend on the
  // delay spread.
  constexpr float kRampSamples = 2;
  const auto row_end = static_cast<float>(window.preamble - 12);
  return evaluate_trapezoid(7.5F, std::min(153.0F, row_end), kRampSamples) +
         evaluate_trapezoid(168, row_end, kRampSamples);
}

/// Appends the functions of one transmit chain to a basis.
class BasisBuilder {
 public:
  /// `oversampled` is the chain's ideal waveform at 80 MS/s, from kLeadSamples before the preamble.
  /// `gate` applies the turn-on envelope to it. All sequences are delayed by `delay` samples.
  BasisBuilder(const WindowShape& window, std::vector<Complex> oversampled, WaveformFunction gate,
               Basis& basis, int chain = 0, int delay = 0)
      : window_(window),
        oversampled_(std::move(oversampled)),
        gate_(std::move(gate)),
        basis_(&basis),
        chain_(chain),
        next_index_(chain * kChainBasisSize),
        first_sample_(-window.transient - kMainTap - delay),
        sample_count_(window.get_length() + kChannelTaps),
        taper_end_(static_cast<float>(window.preamble - window.preamble % 4 - 14 - delay)) {
    for (BasisFunction& function : basis) function.samples.resize(sample_count_);
  }

  std::vector<Complex> sample_preamble(bool is_tapered) const {
    return sample_function(gate_, 20e6, is_tapered);
  }

  /// Appends `function`, band-limited to 8 MHz from the carrier because the frequency response is
  /// unknown outside the preamble's band.
  BasisFunction& add_function(Complex deviation, const WaveformFunction& function) {
    return basis_->at(next_index_++) = {sample_function(function, 15.6e6, true), deviation};
  }

  /// Adds the LO leakage during the preamble.
  void add_leakage() {
    const auto leakage = [](float time, Complex /*s*/) {
      return Complex{std::clamp(time / 8 + 0.5F, 0.0F, 1.0F), 0};
    };
    assign_term(add_function({0.015F, 0.015F}, leakage), PayloadTerm::kLeakage, {0.012F, 0.012F});
  }

  /// Adds the LO leakage during the turn-on transient.
  void add_early_leakage() {
    add_function({0.01F, 0.01F}, make_pulse(-14, -4, 8));
    add_function({0.003F, 0.003F}, make_pulse(-26, -14, -4));
  }

  void add_image() {
    assign_term(add_function({0.01F, 0.01F}, make_image_function()), PayloadTerm::kImage,
                {0.007F, 0.007F});
  }
  void add_image_slope() {
    assign_term(add_function({0.003F, 0.003F}, differentiate(make_image_function())),
                PayloadTerm::kImageSlope, {});
  }

  void add_cubic() {
    assign_term(add_function({0.01F, 0.005F}, make_cubic_function()), PayloadTerm::kCubic,
                {0.004F, 0});
  }

  /// Adds fifth-order compression, and third-order compression with memory. `payload_gain` is the
  /// cubic coefficient that best fits the fifth-order term over a payload.
  void add_higher_orders(float payload_gain) {
    BasisFunction& fifth_order = add_function({0.003F, 0.001F}, [this](float time, Complex s) {
      return gate_(time, s) * (norm(s) * (norm(s) - 2.4F) + 1.2F);
    });
    fifth_order.payload_gain = payload_gain;
    fifth_order.value_index = get_value_index(PayloadTerm::kCubic, 1);
    add_function({0.001F, 0.001F}, differentiate(make_cubic_function())).value_index =
        get_value_index(PayloadTerm::kCubic, 2);
  }

  /// Adds a piecewise-linear gain envelope with the given `knots`, in samples. The gain is 1 from
  /// the last knot on.
  void add_piecewise_linear_gain(std::initializer_list<float> knots) {
    for (const float* knot = knots.begin() + 1; knot + 1 != knots.end() && knot[1] < taper_end_;
         ++knot) {
      const float deviation = 0.003F + 0.2F * std::exp(-std::abs(*knot) / 12);
      add_function({deviation, deviation / 8}, [=](float time, Complex s) {
        return s * evaluate_triangle(time, knot[-1], knot[0], knot[1]);
      });
    }
  }

  /// Adds a gain envelope of two decaying exponentials, which is compact enough to fit per chain.
  void add_gain_decays() {
    for (int index = 0; const float time_constant : {6.0F, 20.0F}) {
      add_function({0.2F, 0.025F}, [=, this](float time, Complex s) {
        constexpr float kCutoffTimeConstants = 6;
        return gate_(time, s) * std::max(std::exp(-std::max(time, 0.0F) / time_constant) -
                                             std::exp(-kCutoffTimeConstants),
                                         0.0F);
      }).value_index = chain_ * kBlockSize / kMaxChains + 2 * index++;
    }
  }

  /// Adds the effect of the transmitter's symbol windowing on the starts of the L-LTF and L-STF.
  void add_field_edges() {
    add_function({0.02F, 0.02F}, make_pulse(159, 160, 161));
    add_function({0.05F, 0.01F},
                 [](float time, Complex s) { return s * evaluate_triangle(time, -1, 0, 1); });
  }

 private:
  void assign_term(BasisFunction& function, PayloadTerm term, Complex same_model_deviation) const {
    function.same_model_deviation = same_model_deviation;
    function.value_index = get_value_index(term, chain_);
    function.payload_term = term;
    function.payload_gain = 1;
  }

  WaveformFunction make_image_function() const {
    return [this](float time, Complex s) { return conj(gate_(time, s)); };
  }

  WaveformFunction make_cubic_function() const {
    return [this](float time, Complex s) { return gate_(time, s) * (norm(s) - 1.3F); };
  }

  /// Returns the central difference of `function` over half a sample.
  WaveformFunction differentiate(const WaveformFunction& function) const {
    return [=, this](float time, Complex /*s*/) {
      return function(time + 0.25F, get_sample(time + 0.25F)) -
             function(time - 0.25F, get_sample(time - 0.25F));
    };
  }

  Complex get_sample(float time) const {
    const auto index =
        static_cast<size_t>(std::max(std::lround((time + kLeadSamples) * kOversamplingFactor), 0L));
    return index < oversampled_.size() ? oversampled_[index] : Complex{};
  }

  std::vector<Complex> sample_function(const WaveformFunction& function, double band_hz,
                                       bool is_tapered) const {
    const bool is_row = window_.row_basis != RowBasis::kFrame;
    std::vector<Complex> oversampled(
        extent(kLeadSamples + first_sample_ + sample_count_ + 24, kOversamplingFactor));
    for (size_t i = 0; i < oversampled.size(); ++i) {
      const float time = static_cast<float>(i) / kOversamplingFactor - kLeadSamples;
      oversampled[i] =
          function(time, get_sample(time)) *
          (is_tapered && !is_row ? std::clamp((taper_end_ - time) / 6, 0.0F, 1.0F) : 1);
    }
    std::vector<Complex> sequence(sample_count_);
    Resampler::get_cached(kOversamplingFactor * ofdm::kSampleRateHz, is_row ? 20e6 : band_hz)
        .resample(oversampled, 0, {kOversamplingFactor * kLeadSamples, kOversamplingFactor},
                  first_sample_, sequence);
    for (int n = 0; is_tapered && is_row && n < sample_count_; ++n)
      sequence[n] = sequence[n] * get_row_weight(window_, static_cast<float>(first_sample_ + n));
    return sequence;
  }

  WindowShape window_;
  std::vector<Complex> oversampled_;
  WaveformFunction gate_;
  Basis* basis_;
  int chain_;
  int next_index_;
  int first_sample_;
  int sample_count_;
  float taper_end_;
};

void set_preamble(const WindowShape& window, const BasisBuilder& builder, int steady_state_start,
                  PreambleModel& model) {
  model.steady_state_start = round_up(window.transient + steady_state_start, 4);
  model.observed_samples = (window.transient + window.preamble - 8) / 4 * 4;
  model.weights.assign(model.observed_samples, 1);
  model.preamble = builder.sample_preamble(false);
  model.tapered = builder.sample_preamble(true);
}

void add_row_basis(const WindowShape& window, BasisBuilder& builder, PreambleModel& model) {
  model.observed_samples = (window.transient + window.preamble - 4) / 4 * 4;
  model.weights.resize(model.observed_samples);
  for (int n = 0; n < model.observed_samples; ++n)
    model.weights[n] = get_row_weight(window, static_cast<float>(n - window.transient));
  if (window.row_basis == RowBasis::kEqualized) {
    model.has_channel = false;
    model.steady_state_start = round_up(window.transient + 64, 4);
    return builder.add_piecewise_linear_gain({-1, 0, 3, 6, 10, 14, 18, 24, 32, 42, 50, 64});
  }
  builder.add_leakage();
  builder.add_image();
  builder.add_cubic();
  builder.add_piecewise_linear_gain({-8, 6, 14, 22, 32, 48, 72, 100, 128, 150});
}

/// Returns the ideal preamble at 80 MS/s, with the L-STF extended periodically backwards. The
/// fitted gain envelope determines its actual start.
std::vector<Complex> make_ofdm_waveform(int cyclic_shift) {
  const std::vector<Complex> waveform = ofdm::modulate({}, cyclic_shift);
  std::vector<Complex> oversampled(extent(kLeadSamples + 1, kOversamplingFactor));
  for (size_t i = 0; i < oversampled.size(); ++i)
    oversampled[i] =
        waveform[i % extent(16, kOversamplingFactor) + extent(17, kOversamplingFactor)];
  oversampled.insert(oversampled.end(), waveform.begin() + extent(2, kOversamplingFactor),
                     waveform.end());
  return oversampled;
}

/// `variant` is the scrambler state, plus 128 for the short preamble.
dsss::PreambleFormat get_preamble_format(int variant) {
  dsss::PreambleFormat format = variant >= 128 ? dsss::kShortPreamble : dsss::kLongPreamble;
  format.scrambler_state = variant % 128;
  return format;
}

}  // namespace

PreambleModel PreambleModel::make_ofdm(const WindowShape& window) {
  const auto gate = [](float time, Complex s) {
    return s * std::clamp(time / 2 + 0.5F, 0.0F, 1.0F);
  };
  PreambleModel model{};
  BasisBuilder single_builder(window, make_ofdm_waveform(0), gate, model.single_chain);
  set_preamble(window, single_builder, 48, model);
  if (window.row_basis != RowBasis::kFrame) {
    add_row_basis(window, single_builder, model);
    return model;
  }
  single_builder.add_leakage();
  single_builder.add_early_leakage();
  single_builder.add_image();
  single_builder.add_image_slope();
  single_builder.add_cubic();
  single_builder.add_higher_orders(3.6F);
  single_builder.add_field_edges();
  single_builder.add_piecewise_linear_gain(
      {-20, -8, -2, 2, 6, 11, 17, 25, 36, 52, 76, 115, 170, 230, 300});

  // A chain's impulse response absorbs its cyclic shift, so its field boundaries are later by that
  // shift.
  for (int chain = 0; chain < kMaxChains; ++chain) {
    const int shift = get_cyclic_shift(chain);
    BasisBuilder builder(window, make_ofdm_waveform(shift), gate, model.multi_chain, chain, shift);
    builder.add_leakage();
    builder.add_image();
    builder.add_image_slope();
    builder.add_cubic();
    builder.add_gain_decays();
    builder.add_field_edges();
    if (chain == 0) continue;
    std::vector<Complex>& error = model.shift_errors.emplace_back(builder.sample_preamble(false));
    std::ranges::transform(error, model.preamble, error.begin(), std::minus());
  }
  model.ltf_start = window.transient + ofdm::kPreambleSamples / 2;
  constexpr int kSamples = FitImpairments::kFieldStartSamples;
  for (int field = 0; field < 2; ++field)
    model.field_starts[field] =
        std::clamp(window.transient + field * ofdm::kPreambleSamples / 2 - kSamples / 2, 0,
                   model.observed_samples - kSamples);
  return model;
}

PreambleModel PreambleModel::make_dsss(const WindowShape& window, int variant) {
  const std::vector<Complex> oversampled = dsss::modulate(
      dsss::encode_frame({}, 2, get_preamble_format(variant)), kLeadSamples * kOversamplingFactor);
  const auto gate = [](float /*time*/, Complex s) { return s; };
  PreambleModel model{};
  BasisBuilder single_builder(window, oversampled, gate, model.single_chain);
  set_preamble(window, single_builder, 100, model);
  single_builder.add_leakage();
  single_builder.add_early_leakage();
  single_builder.add_cubic();
  single_builder.add_higher_orders(0.0F);
  single_builder.add_function({0.003F, 0.003F}, [](float /*time*/, Complex s) {
    return Complex{norm(s) > 0 ? norm(s) - 1 : 0, 0};
  });
  single_builder.add_piecewise_linear_gain(
      {-5, 0, 4, 8, 13, 19, 27, 37, 50, 68, 95, 140, 220, 350, 550, 800, 1100});
  for (int chain = 0; chain < kMaxChains; ++chain) {
    BasisBuilder builder(window, oversampled, gate, model.multi_chain, chain);
    builder.add_leakage();
    builder.add_cubic();
    builder.add_gain_decays();
  }
  return model;
}

int find_dsss_variant(std::span<const Complex> samples) {
  // Bit i is set if SYNC symbol i differs in sign from symbol i - 1.
  static const std::array<uint64_t, kDsssVariantCount> sign_changes = [] {
    std::array<uint64_t, kDsssVariantCount> table{};
    for (int variant = 0; variant < kDsssVariantCount; ++variant) {
      dsss::Scrambler scrambler(variant % 128);
      for (int i = 0; i < kSyncSymbols; ++i)
        table[variant] |= uint64_t{scrambler.scramble(get_preamble_format(variant).sync_bit)} << i;
    }
    return table;
  }();
  const int symbol_count =
      std::min(kSyncSymbols, static_cast<int>(samples.size()) / dsss::kSymbolSamples);
  uint64_t received_changes = 0;
  Complex previous{};
  for (int i = 0; i < symbol_count; ++i) {
    const float* x = &samples[extent(i, dsss::kSymbolSamples)].re;
    const Complex current{BarkerFilter::filter_at(x), BarkerFilter::filter_at(x + 1)};
    received_changes |= uint64_t{(current * conj(previous)).re < 0} << i;
    previous = current;
  }
  const uint64_t valid_mask = (uint64_t{1} << symbol_count) - 2;
  return static_cast<int>(
      std::ranges::min_element(
          sign_changes, {},
          [&](uint64_t bits) { return std::popcount((bits ^ received_changes) & valid_mask); }) -
      sign_changes.begin());
}

}  // namespace rfprint
