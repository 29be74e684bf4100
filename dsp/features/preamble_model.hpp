// The reference preambles, and the basis functions of a transmitter's impairments. Stored models
// depend on these values, so changing them requires a new format version.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "dsp/features/packet_window.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"

namespace rfprint {

/// The number of SYNC symbols in an 802.11b window: the whole SYNC field of a short preamble.
inline constexpr int kSyncSymbols = 56;

struct BasisFunction {
  std::vector<Complex> samples;  ///< All zero if the function is unused.
  /// Prior standard deviations of the coefficient's real and imaginary parts, over transmitters of
  /// any model.
  Complex deviation{};
  Complex same_model_deviation{};  ///< The minimum deviations among transmitters of one model.
  /// Index of the coefficient's real part in a Fingerprint; the imaginary part follows it. A
  /// single-chain function without an index belongs to the turn-on transient.
  std::optional<int> value_index{};
  PayloadTerm payload_term = PayloadTerm::kCubic;
  float payload_gain = 0;
};
using Basis = std::array<BasisFunction, kBasisSize>;

struct PreambleModel {
  /// Models the L-STF and the part of the L-LTF that `window` contains.
  static PreambleModel make_ofdm(const WindowShape& window);
  /// Models the 802.11b SYNC field. `variant` is a result of find_dsss_variant().
  static PreambleModel make_dsss(const WindowShape& window, int variant);

  // FitImpairments::Tables documents the corresponding members.
  int steady_state_start;
  int observed_samples;
  std::vector<float> weights;
  bool has_channel = true;  ///< If false, only the main tap is fitted.
  std::vector<Complex> preamble;
  std::vector<Complex> tapered;
  std::vector<std::vector<Complex>> shift_errors;
  std::array<int, 2> field_starts;
  int ltf_start;
  Basis single_chain;
  Basis multi_chain;
};

inline constexpr int kDsssVariantCount = 256;

/// Returns the initial scrambler state of the 802.11b SYNC field at the start of `samples`, plus
/// 128 for a short preamble.
int find_dsss_variant(std::span<const Complex> samples);

}  // namespace rfprint
