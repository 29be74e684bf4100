// Stored fingerprints, and the statistical model in which they are compared.
//
// A frame's fingerprint is its device's mean, plus a shift that lasts for a session (a location, a
// receiver and a day), plus scatter from frame to frame, plus the noise that the fit reports. This
// is probabilistic linear discriminant analysis with each sample's own uncertainty.
#pragma once

#include <array>
#include <vector>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/thresholds.hpp"
#include "rfprint/inference.hpp"

namespace rfprint {

using FingerprintVector = std::array<float, kFingerprintSize>;
/// A block-diagonal covariance, in the layout of Fingerprint::covariance.
using BlockCovariance = std::array<std::array<float, kBlockSize>, kFingerprintSize>;

struct Gaussian {
  FingerprintVector mean{};
  BlockCovariance covariance{};

  float& get_variance(int index) { return covariance[index][index % kBlockSize]; }
  float get_variance(int index) const { return covariance[index][index % kBlockSize]; }
};

/// Variances are in Hz^2, and are 0 if the CFO is unknown.
struct CfoDistribution {
  float mean_hz = 0;
  float short_term_variance = 0;  ///< Of the drift over minutes.
  float long_term_variance = 0;   ///< Of the drift over days and between receivers.
};

/// One enrolled fingerprint of a device. A device may have several.
struct DeviceTemplate {
  int device = 0;
  int space = kSingleChainSpace;
  int frame_count = 0;
  TemplateStatus status = TemplateStatus::kAccepted;
  float log_weight = 0;  ///< The log of `frame_count` over that of the device's main template.
  Gaussian posterior{};  ///< The posterior of the device's mean.
  FingerprintVector frame_variances{};
  CfoDistribution cfo{};
};

struct FingerprintSpace {
  std::vector<float> projection;  ///< [feature count][kFingerprintSize]
  /// The distribution of device means in the enrolled population.
  FingerprintVector population_means{};
  FingerprintVector population_variances{};
  FingerprintVector
      any_radio_variances{};            ///< The prior for any radio model; 0 for an unused value.
  FingerprintVector frame_variances{};  ///< The within-session variances of a typical device.
  BlockCovariance session_covariance{};
};

/// Model files store these values.
enum class FingerprintLayout : uint8_t {
  /// get_value_index() gives the index of each impairment. The single-chain and multi-chain fits
  /// have separate spaces.
  kImpairments = 0,
  /// Values are discriminant directions of a single-chain preamble fit, or of a burst's features.
  kDiscriminants = 1,
};

struct Gallery {
  FingerprintLayout layout = FingerprintLayout::kDiscriminants;
  std::vector<FingerprintSpace> spaces;
  std::vector<DeviceTemplate> templates;
  CfoDistribution population_cfo;
  /// The carrier frequency to which all CFOs are scaled, or 0 if they are not scaled.
  double reference_carrier_hz = 0;
  /// The relative standard deviation of a device's compression due to changes of transmit power.
  float compression_deviation = 0;
  float wide_probability = 0;  ///< The prior probability of a wider frame that signals 20 MHz.
  float ratio_scale = 1;       ///< Calibrates the log-likelihood ratios of the impairments.

  /// Returns the number of values in the projections and the template means.
  size_t get_parameter_count() const {
    return spaces.empty()
               ? 0
               : spaces.size() * spaces[0].projection.size() + templates.size() * kFingerprintSize;
  }
};

}  // namespace rfprint
