// The parts of the model file format that checkpoints reuse. docs/files.md specifies it.
#pragma once

#include <span>

#include "io/safetensors.hpp"
#include "rfprint/model.hpp"

namespace rfprint {

/// Appends the tensors of `parts`: first those with 8-byte elements, then those with 4-byte ones.
void write_model_tensors(std::span<const SubModel> parts, TensorWriter& writer);

/// Returns the JSON text of the `description` tensor.
std::string serialize_model_description(std::span<const SubModel> parts, const Roster& roster,
                                        std::string_view version);

/// Writes the tensors and the description of a model file, and commits it.
void write_model(const Model& model, TensorWriter& writer);

/// Throws Error if `file` is corrupt.
Model read_model(const TensorReader& file);

}  // namespace rfprint
