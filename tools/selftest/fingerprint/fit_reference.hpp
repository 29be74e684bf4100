// FitImpairments in float64, from explicit design and covariance matrices.
#pragma once

#include "dsp/features/preamble_model.hpp"
#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "tools/selftest/fingerprint/linear_algebra.hpp"

namespace rfprint::selftest {

/// The fields of ImpairmentEstimate.
struct FitReference {
  ComplexVector values;
  ComplexVector covariance_factor;  ///< Row-major.
  RealVector crosstalk = RealVector(kMaxChains);
  double residual_power = 0;
  double cfo = 0;
  double cfo_variance = 0;
  int chain_count = 1;
};

/// Reads only the options of `op`, not the memory that it points to. `metadata` points to host
/// memory. `fits_chains` is whether the tables have the multi-chain basis.
FitReference compute_fit_reference(const PreambleModel& model, const FitImpairments& op,
                                   bool fits_chains, std::span<const Complex> window,
                                   const FrameMetadata& metadata);

struct SplitReference {
  int chain_count;
  ComplexMatrix spectra;  ///< [kMaxChains][ChainSplitTables::kBins]
  double split_variance;
  double wrong_count_probability;
};

/// `spectrum` has ChainSplitTables::kBins bins, and `join` begins at the join's first sample.
SplitReference compute_split_reference(const ComplexVector& spectrum,
                                       std::span<const ComplexDouble> join, int noise_level);

}  // namespace rfprint::selftest
