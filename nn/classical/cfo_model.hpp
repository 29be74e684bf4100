// The training side of the model of carrier frequency offsets (CFOs).
#pragma once

#include <span>

#include "kernels/ops/fingerprint/decision.hpp"
#include "nn/classical/frame_cluster.hpp"

namespace rfprint {

/// Subtracts from each session's CFOs the offset that is common to its devices.
void remove_session_offsets(std::span<DeviceFrames* const> devices);

}  // namespace rfprint
