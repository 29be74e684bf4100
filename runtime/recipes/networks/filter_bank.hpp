#pragma once

#include <span>

#include "nn/network.hpp"

namespace rfprint::networks {

/// Overwrites the initial `parameters` of a pooled residual network, so that its latent vector is a
/// burst's mean magnitude spectrum. From random filters, the network memorizes the payloads of a
/// small training set before it finds the spectrum.
void initialize_as_filter_bank(const Network& network, std::span<float> parameters);

}  // namespace rfprint::networks
