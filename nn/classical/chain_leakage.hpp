#pragma once

#include "nn/classical/gallery.hpp"

namespace rfprint {

/// Marks the differences between the transmit chains' LO leakages as unobserved.
///
/// The leakages share the carrier frequency, so one propagation channel measures one linear
/// combination of them. The fit also estimates the others, from the turn-on transient, but with a
/// model error that exceeds their spread between devices and that averaging does not reduce.
/// @param space The multi-chain space.
/// @param covariance That of a mean of frames, in the layout of Fingerprint::covariance.
void mask_leakage_differences(const FingerprintSpace& space, float* covariance);

}  // namespace rfprint
