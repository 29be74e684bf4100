// Comparison of fingerprints with each other, and with templates, one impairment at a time.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "nn/classical/gallery.hpp"

namespace rfprint {

/// One frame's fingerprint, or the mean of several.
struct FingerprintMean {
  const Fingerprint& fingerprint;
  int frame_count;
};

/// Returns the natural-log likelihood ratio of "one radio" against "two radios" from the
/// impairments. Neither fingerprint may be wide. They may be in different spaces.
float compare_impairments(const Gallery& gallery, FingerprintMean first, FingerprintMean second);

/// The groups of a fingerprint's values that have one physical cause.
enum class Impairment : uint8_t { kTurnOn, kIqImbalance, kLoLeakage, kAmplifier, kCfo };
inline constexpr std::array<std::string_view, 5> kImpairmentGroupNames{
    "turn_on", "iq_imbalance", "lo_leakage", "amplifier", "cfo"};

/// For each Impairment, the largest whitened difference from a template, in standard deviations.
/// A gallery of discriminants has no such groups, and reports them all as Impairment::kTurnOn.
using ImpairmentDeviations = std::array<float, kImpairmentGroupNames.size()>;

/// Returns the deviations of `fingerprint` from the nearest template of the device with index
/// `device`, or nullopt if that has none. They allow for a change of location and day.
std::optional<ImpairmentDeviations> measure_deviations(const Gallery& gallery, int device,
                                                       const Fingerprint& fingerprint);

}  // namespace rfprint
