// Per-packet windows, features, impairments, embeddings and class probabilities.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "rfprint/inference.hpp"
#include "rfprint/settings.hpp"

namespace rfprint {

struct SubModel;

/// One row of values for each packet that was not skipped, in the order of the packets.
struct FeatureTable {
  std::vector<float> values;  ///< Row-major. Complex values are interleaved: real, imaginary.
  /// The row count, followed by the shape of one row. For the STFT and for windows, it counts
  /// complex values.
  std::vector<size_t> shape;
  std::vector<size_t> packets;  ///< The index of each row's packet.
  Skipped skipped;
};

/// The name of each FeatureKind, indexed by its value.
inline constexpr std::array<std::string_view, 4> kFeatureNames{"psd", "bispectrum", "stft", "cis"};

/// Returns the feature kind that has a name.
/// @param name One of kFeatureNames.
/// @throws Error listing the valid names, for any other name.
RFPRINT_API FeatureKind parse_feature_kind(std::string_view name);

/// Returns the default `settings` for compute_features().
/// @param kind The feature to compute.
RFPRINT_API TrainingSettings settings_for(FeatureKind kind);

/// Computes a spectral feature of each packet. A row has the shape (bins) for the PSD, one value
/// per integration path for the bispectrum, (frames, 64) for the STFT, and (frames - 1, 64) for the
/// channel-independent spectrogram (CIS).
/// @param backend The back end that computes the features.
/// @param packets Packets of any families.
/// @param kind The feature to compute.
/// @param settings The samples to take from each packet, and in `features` the transform.
/// @param in_decibels Whether the PSD and the bispectrum are in dB. The CIS always is, and the STFT
/// never is.
/// @throws Error if every packet is skipped, or if the families give rows of different shapes.
RFPRINT_API FeatureTable compute_features(Backend& backend, std::span<const Packet> packets,
                                          FeatureKind kind, const TrainingSettings& settings,
                                          bool in_decibels);

/// Returns the default `settings` for compute_windows(), which are those of the `cvcnn` recipe.
RFPRINT_API TrainingSettings get_window_settings();

/// Computes each packet's input window: aligned to its preamble, resampled, and at unit power. The
/// table has the shape (packets, samples). No packet is skipped: a short burst is zero-padded.
/// @param packets Packets of any families whose windows have one length.
/// @param settings Those of the input window, such as `preamble_samples` and `cfo`.
/// @param finds_preamble Whether bursts are aligned to the OFDM preamble that they begin with, and
/// resampled to 20 MS/s without their CFO. Otherwise they are only cropped and scaled.
/// @throws Error if a setting is invalid, if the windows differ in length, or if `finds_preamble`
/// is set and fewer than 10% of the bursts have a preamble.
RFPRINT_API FeatureTable compute_windows(std::span<const Packet> packets,
                                         const TrainingSettings& settings,
                                         bool finds_preamble = false);

/// The first values of a row of compute_impairments(). docs/python.md defines them.
inline constexpr std::array<std::string_view, 15> kImpairmentNames{
    "cfo_hz",         "fit_snr_db",        "chain_count",       "lo_leakage_re",
    "lo_leakage_im",  "lo_leakage_error",  "iq_image_re",       "iq_image_im",
    "iq_image_error", "iq_image_slope_re", "iq_image_slope_im", "iq_image_slope_error",
    "compression_re", "compression_im",    "compression_error"};
/// The number of complex coefficients of the fit's basis, which follow those values.
inline constexpr int kImpairmentCoefficientCount = 24;

/// Fits each packet's channel and transmitter impairments, as the `robust` recipe does. A value
/// that a packet does not reveal is NaN.
/// @param backend The back end that computes the fit.
/// @param packets Wi-Fi frames, or bursts that begin with an OFDM preamble.
/// @param chain The index of the transmit chain that the named impairments describe, from 0 to 2.
/// @throws Error if every packet is skipped, or if fewer than 10% of the bursts have a preamble.
RFPRINT_API FeatureTable compute_impairments(Backend& backend, std::span<const Packet> packets,
                                             int chain = 0);

/// Computes the probability of each of Model::devices() for each packet, as a table of shape (rows,
/// devices). The largest value of a row is the packet's Naming::confidence.
/// @param backend The back end that runs the model.
/// @param list Packets of any families and recordings.
/// @param model A trained model.
/// @throws Error if every packet is skipped.
RFPRINT_API FeatureTable compute_probabilities(Backend& backend, const PacketList& list,
                                               const Model& model);

/// Computes Naming::embedding for each packet, as a table of shape (rows, embedding size).
/// @param backend The back end that runs the model.
/// @param packets Packets of any families.
/// @param model A trained model.
/// @throws Error if every packet is skipped, or if the sub-models' embedding sizes differ.
RFPRINT_API FeatureTable compute_embeddings(Backend& backend, std::span<const Packet> packets,
                                            const Model& model);

/// Computes the input tensor of a sub-model's exported ONNX graph. docs/outputs.md gives its shape.
/// @param backend The back end that computes any features that precede the graph.
/// @param packets Packets of any families. Those of another family than the sub-model's are
/// skipped.
/// @param model A trained sub-model.
/// @throws Error if every packet is skipped.
RFPRINT_API FeatureTable compute_onnx_inputs(Backend& backend, std::span<const Packet> packets,
                                             const SubModel& model);

}  // namespace rfprint
