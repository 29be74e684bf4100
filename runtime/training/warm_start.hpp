// The checks and the shared state of training that starts from another model's weights.
#pragma once

#include "rfprint/model.hpp"

namespace rfprint {

/// Throws Error unless both `model` and `recipe` are neural networks.
void require_warm_start_support(const Model& model, std::string_view recipe);

/// Gives `model` the training digests of `source`, and its input window unless their window
/// settings differ. A window is otherwise derived from the data, such as the median burst length.
void inherit_from_warm_start(const SubModel& source, SubModel& model);

}  // namespace rfprint
