// The functions of rfprint/features.hpp for packets that need not fit in memory.
#pragma once

#include "runtime/features/row_collector.hpp"

namespace rfprint {

FeatureTable compute_features(Backend& backend, const PacketView& packets, FeatureKind kind,
                              const TrainingSettings& settings, bool in_decibels);
FeatureTable compute_embeddings(Backend& backend, const PacketView& packets, const Model& model);
FeatureTable compute_onnx_inputs(Backend& backend, const PacketView& packets,
                                 const SubModel& model);
FeatureTable compute_probabilities(Backend& backend, const PacketView& packets, const Model& model);
FeatureTable compute_impairments(Backend& backend, const PacketView& packets, int chain);

/// Returns the windows of the public compute_windows(). Throws Error if `settings` are invalid, or
/// if one of them that is in `given_names` has no effect on `packets` or cannot be satisfied.
WindowShapes select_aligned_windows(const PacketView& packets, const TrainingSettings& settings,
                                    bool finds_preamble,
                                    const std::set<std::string, std::less<>>& given_names = {});
/// Returns one row for each packet. Throws Error if a packet's family has no shape, or if the
/// packets' windows differ in length.
FeatureTable compute_windows(const PacketView& packets, const WindowShapes& shapes);

/// Returns the window in which the `robust` recipe fits the OFDM preamble of the bursts `frames`.
/// Throws Error if too few of them begin with one.
WindowShape select_burst_preamble_window(const TrainingSettings& robust_settings,
                                         std::span<const Frame* const> frames);

}  // namespace rfprint
