#pragma once

#include "rfprint/model.hpp"

namespace rfprint::networks {

/// Overwrites the parameters of `model` with those of `source`. Output units are matched by device
/// name. The units of new devices, and an adversary of another size, keep their values. Throws
/// Error if the feature extractors differ in shape. Returns the number of matched devices.
int copy_weights(const SubModel& source, SubModel& model);

}  // namespace rfprint::networks
