#include "dsp/features/preamble_tables.hpp"

#include <algorithm>

#include "dsp/features/small_matrices.hpp"
#include "kernels/base/simd_dispatch.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "kernels/ops/fingerprint/linear_algebra.hpp"
#include "kernels/ops/sampling.hpp"

namespace rfprint {
namespace {

using Sequence = std::vector<Complex>;

constexpr int kTapCount = kChannelTaps;
constexpr int kLagCount = FitImpairments::kLagCount;
constexpr int kGroupSize = kChainBasisSize;

/// Returns the design matrix that fits an FIR filter to `sequence`. `weights` applies to the
/// window's samples from index `first` on.
ComplexMatrix make_delay_matrix(const Sequence& sequence, int first,
                                std::span<const float> weights) {
  ComplexMatrix delays(static_cast<int>(weights.size()), kTapCount);
  for (int l = 0; l < kTapCount; ++l) {
    for (int i = std::max(-first - l, 0);
         i < std::min(std::ssize(weights), std::ssize(sequence) - first - l); ++i) {
      const Complex value = sequence[first + i + l] * weights[i];
      delays(i, l) = {value.re, value.im};
    }
  }
  return delays;
}

/// Returns the inverse Cholesky factor of the regularized normal equations of `delays`.
ComplexMatrix compute_channel_whitener(const PreambleModel& model, const ComplexMatrix& delays,
                                       bool is_first_fit) {
  ComplexMatrix gram = multiply_matrices(make_adjoint(delays), delays);
  for (int l = 0; l < kTapCount; ++l) gram(l, l) += get_channel_ridge(model, l, is_first_fit);
  return invert_cholesky_factor(gram);
}

IndexRange find_support(const Sequence& sequence) {
  const auto is_nonzero = [](Complex x) { return norm(x) > 0; };
  const auto first =
      static_cast<int>(std::ranges::find_if(sequence, is_nonzero) - sequence.begin());
  const auto end = static_cast<int>(sequence.rend() -
                                    std::find_if(sequence.rbegin(), sequence.rend(), is_nonzero));
  return {first, std::max(first, end)};
}

/// Appends get_value(i) for each i below `count`: all real parts, then all imaginary parts.
template <class F>
void append_planar(std::vector<float>& packed, size_t count, F get_value) {
  const size_t first = packed.size();
  packed.resize(first + 2 * count);
  for (size_t i = 0; i < count; ++i) {
    const std::complex<double> value = get_value(static_cast<int>(i));
    packed[first + i] = static_cast<float>(value.real());
    packed[first + count + i] = static_cast<float>(value.imag());
  }
}

/// Pads each sequence with zeros to `length` samples.
std::vector<float> pack_sequences(std::span<const Sequence> sequences, int length) {
  std::vector<float> packed;
  for (const Sequence& sequence : sequences) {
    append_planar(packed, length, [&](int n) {
      return n < std::ssize(sequence) ? std::complex<double>(sequence[n].re, sequence[n].im) : 0;
    });
  }
  return packed;
}

/// Returns FitImpairments::Tables::time_moments for the design matrix of the initial fit.
std::vector<float> compute_time_moments(const ComplexMatrix& delays) {
  constexpr int kWidth = 3 * kTapCount;
  const int count = delays.get_row_count();
  ComplexMatrix scaled(count, kWidth);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < kWidth; ++j)
      scaled(i, j) = j < kTapCount ? delays(i, j) : scaled(i, j - kTapCount) * (i - count / 2.0);
  }
  const ComplexMatrix moments = multiply_matrices(make_adjoint(delays), scaled);
  std::vector<float> packed;
  append_planar(packed, moments.size(),
                [&](int i) { return std::conj(moments(i / kWidth, i % kWidth)); });
  return packed;
}

std::vector<float> pack_transposed(const ComplexMatrix& matrix) {
  std::vector<float> packed;
  append_planar(packed, matrix.size(), [&](int i) { return matrix(i % kTapCount, i / kTapCount); });
  return packed;
}

/// A sequence in planar layout, zero-padded at both ends for correlate().
class PaddedSequence {
 public:
  /// correlate() sums this many terms at a time in float32.
  static constexpr int kRunLength = 32;

  explicit PaddedSequence(const Sequence& sequence) : support_(find_support(sequence)) {
    append_planar(planes_, sequence.size() + 2 * kPadding, [&](int i) {
      const Complex value =
          i >= kPadding && i - kPadding < std::ssize(sequence) ? sequence[i - kPadding] : Complex{};
      return std::complex<double>(value.re, value.im);
    });
  }

  IndexRange get_support() const { return support_; }
  ConstPlanarView get_planes() const {
    return ConstPlanarView::split(planes_.data(), std::ssize(planes_) / 2) + kPadding;
  }

 private:
  static constexpr int kPadding = kRunLength + 2 * kTapCount;

  IndexRange support_;
  std::vector<float> planes_;
};

/// Element kTapCount - 1 + lag is the correlation at that lag. The last element is padding.
using Correlations = std::array<std::complex<double>, kLagCount + 1>;

/// Returns the sums of conj(a[n]) b[n + lag].
Correlations correlate(const PaddedSequence& a, const PaddedSequence& b) {
  constexpr int kRunLength = PaddedSequence::kRunLength;
  const int end = std::min(a.get_support().end, b.get_support().end + kTapCount);
  Correlations totals{};
  run_vectorized([&] {
    for (int n = std::max(a.get_support().begin, b.get_support().begin - kTapCount); n < end;
         n += kRunLength) {
      float sums[2][kLagCount + 1];
      multiply_vector_matrix<kLagCount + 1, LeftOperand::kConjugate>(
          SimdTeam{}, {a.get_planes() + n, b.get_planes() + (n + 1 - kTapCount), 1, kRunLength},
          kLagCount + 1, [&](int i, Complex sum) { make_mutable_view(sums).set(i, sum); });
      for (int i = 0; i <= kLagCount; ++i)
        totals[i] += std::complex<double>(sums[0][i], sums[1][i]);
    }
  });
  return totals;
}

std::vector<float> compute_overlaps(std::span<const PaddedSequence> functions,
                                    const PaddedSequence& tapered, const ComplexMatrix& whitener) {
  // One column per basis function and tap.
  ComplexMatrix preamble_correlations(kTapCount, kBasisSize * kTapCount);
  for (int j = 0; j < kBasisSize; ++j) {
    const Correlations correlations = correlate(tapered, functions[j]);
    for (int tap = 0; tap < kTapCount; ++tap) {
      for (int l = 0; l < kTapCount; ++l)
        preamble_correlations(l, j * kTapCount + tap) = correlations[kTapCount - 1 + tap - l];
    }
  }
  const ComplexMatrix overlaps = multiply_matrices(whitener, preamble_correlations);
  std::vector<float> packed;
  packed.reserve(2 * overlaps.size());
  for (int first = 0; first < kBasisSize; first += kGroupSize) {
    constexpr int kRows = FitImpairments::kOverlapBlockRows;
    for (int correction = 0; correction < kTapCount; correction += kRows) {
      for (int tap = 0; tap < kTapCount; ++tap)
        append_planar(packed, extent(kRows, kGroupSize), [&](int i) {
          return overlaps(correction + i / kGroupSize, (first + i % kGroupSize) * kTapCount + tap);
        });
    }
  }
  return packed;
}

/// The members of FitImpairments::Basis for the functions' cross-correlations.
struct BasisProducts {
  BasisProducts(std::span<const PaddedSequence> functions, bool is_multi_chain) {
    const int chain_size = is_multi_chain ? kGroupSize : kBasisSize;
    add_chain_pair(functions, chain_size, 0, 0);
    if (!is_multi_chain) return;
    add_chain_pair(functions, chain_size, 0, 2);
    add_chain_pair(functions, chain_size, 2, 2);
    two_chain_block_count = static_cast<int>(blocks.size());
    add_chain_pair(functions, chain_size, 0, 1);
    add_chain_pair(functions, chain_size, 1, 1);
    add_chain_pair(functions, chain_size, 1, 2);
  }

  void add_chain_pair(std::span<const PaddedSequence> functions, int chain_size, int row_chain,
                      int column_chain) {
    constexpr int kWidth = FitImpairments::kBlockWidth;
    int lane = kWidth;
    for (int i = row_chain * chain_size; i < (row_chain + 1) * chain_size; ++i) {
      for (int j = std::max(i, column_chain * chain_size); j < (column_chain + 1) * chain_size;
           ++j) {
        const Correlations correlations = correlate(functions[i], functions[j]);
        if (correlations == Correlations{}) continue;
        if (lane == kWidth) {
          lane = 0;
          blocks.push_back({row_chain, column_chain, {}, {}});
          std::ranges::fill(blocks.back().rows, kBasisSize);
          values.resize(values.size() + extent(2, kWidth, kLagCount));
        }
        blocks.back().rows[lane] = i;
        blocks.back().columns[lane] = j;
        float* column = &values[values.size() - extent(2, kWidth, kLagCount) + lane++];
        for (int lag = 0; lag < kLagCount; ++lag) {
          column[extent(2 * lag, kWidth)] = static_cast<float>(correlations[lag].real());
          column[extent(2 * lag + 1, kWidth)] = static_cast<float>(correlations[lag].imag());
        }
      }
    }
  }

  std::vector<float> values;
  std::vector<FitImpairments::ProductBlock> blocks;
  int two_chain_block_count = 0;
};

}  // namespace

// Where the preamble has little energy, the prior favors a short impulse response: the ridge is the
// noise power divided by the tap's expected power, which decays with distance from the main tap.
double get_channel_ridge(const PreambleModel& model, int tap, bool is_first_fit) {
  if (!model.has_channel && tap != kMainTap) return 1e9;
  return (is_first_fit ? 3e-3 : 1e-3) / (std::exp(-std::abs(tap - kMainTap) / 1.2) + 0.003);
}

float count_degrees_of_freedom(const PreambleModel& model) {
  float count = model.has_channel ? -kTapCount : -1;
  for (const float weight : model.weights) count += weight * weight;
  for (const BasisFunction& function : model.single_chain)
    count -= norm(function.deviation) > 0 ? 1 : 0;
  return count;
}

float get_prior_precision(const BasisFunction& function) {
  constexpr float kDeviationScale = 5;
  return norm(function.deviation) > 0
             ? 1 / (norm(function.deviation) * kDeviationScale * kDeviationScale)
             : 0;
}

template <class T>
const T* PreambleTables::upload(const std::vector<T>& values) {
  return reinterpret_cast<const T*>(
      buffers_.emplace_back(*backend_, std::as_bytes(std::span(values))).data());
}

PreambleTables::PreambleTables(Backend& backend, const PreambleModel& model, bool has_multi_chain)
    : backend_(&backend) {
  const auto size = static_cast<int>(model.preamble.size());
  const int padded_size = FitImpairments::get_sequence_length(size - kTapCount);
  const auto upload_sequences = [&](std::span<const Sequence> sequences) {
    return upload(pack_sequences(sequences, padded_size));
  };
  const ComplexMatrix delays =
      make_delay_matrix(model.preamble, model.steady_state_start,
                        std::span(model.weights).subspan(model.steady_state_start));
  const ComplexMatrix first_whitener = compute_channel_whitener(model, delays, true);
  const ComplexMatrix first_fit = multiply_matrices(make_adjoint(first_whitener), first_whitener);
  const ComplexMatrix whitener = compute_channel_whitener(
      model, make_delay_matrix(model.tapered, -kTapCount, std::vector<float>(size + kTapCount, 1)),
      false);
  const auto upload_basis = [&](const Basis& basis, bool is_multi_chain) {
    std::vector<Sequence> functions;
    std::vector<PaddedSequence> padded_functions;
    std::vector<int> padded_supports;
    std::vector<int> terms;
    std::vector<float> gains;
    std::vector<float> precisions;
    for (const BasisFunction& function : basis) {
      functions.push_back(function.samples);
      const IndexRange support = padded_functions.emplace_back(function.samples).get_support();
      const int count = std::min(round_up(support.size(), 16), size);
      padded_supports.insert(padded_supports.end(), {std::min(support.begin, size - count), count});
      terms.push_back(static_cast<int>(function.payload_term));
      gains.push_back(function.payload_gain);
      precisions.push_back(is_multi_chain ? get_prior_precision(function) : 0);
    }
    const BasisProducts products(padded_functions, is_multi_chain);
    return FitImpairments::Basis{
        upload_sequences(functions),
        upload(padded_supports),
        upload(compute_overlaps(padded_functions, PaddedSequence(model.tapered), whitener)),
        upload(products.values),
        upload(products.blocks),
        products.two_chain_block_count,
        static_cast<int>(products.blocks.size()),
        upload(terms),
        upload(gains),
        upload(precisions)};
  };
  std::vector<float> weights = model.weights;
  weights.resize(padded_size);
  tables_ = {model.steady_state_start,
             model.observed_samples,
             upload(weights),
             count_degrees_of_freedom(model),
             upload_sequences({&model.preamble, 1}),
             upload_sequences({&model.tapered, 1}),
             upload(pack_transposed(first_fit)),
             upload(compute_time_moments(delays)),
             upload(pack_transposed(whitener)),
             model.shift_errors.empty() ? nullptr : upload_sequences(model.shift_errors),
             {model.field_starts[0], model.field_starts[1]},
             model.ltf_start,
             upload_basis(model.single_chain, false),
             has_multi_chain ? upload_basis(model.multi_chain, true) : FitImpairments::Basis{}};
}

}  // namespace rfprint
