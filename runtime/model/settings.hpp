// The table of training settings, and what is derived from the settings for every recipe.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <span>

#include "rfprint/error.hpp"
#include "rfprint/frame.hpp"
#include "rfprint/settings.hpp"

namespace rfprint {

/// Returns the help text of the `recipe` setting, which lists each registered recipe.
const std::string& get_recipe_help();

/// Calls visit(name, field, help) for each setting. Command-line flags, Python keywords and model
/// files all derive from this table.
template <class Settings, class Visitor>
void for_each_setting(Settings& settings, Visitor visit) {
  visit("recipe", settings.recipe, get_recipe_help().c_str());
  visit("epochs", settings.epochs, "Passes over the training packets");
  visit("batch", settings.batch,
        "Packets, or triplets, in a step; 0 selects it from the number of packets");
  visit("seed", settings.seed, "Random seed; the same seed gives the same model");
  visit("validation_share", settings.validation_share,
        "Fraction held out for validation, at the end of each capture");
  visit("channel_labels", settings.channel_labels,
        "location: a label for each capture (SL); transmitter: for each capture and device (ML)");
  visit("schedule", settings.schedule, "Gradient reversal schedule: ganin or ramp-down");
  visit("warmup_epochs", settings.warmup_epochs, "Epochs before gradient reversal begins");
  visit("augment", settings.augment,
        "none; stored: fixed TGn channels, as published; fresh: a new channel for each draw; auto: "
        "fresh, except for bursts");
  visit("augment_channels", settings.augment_channels,
        "Stored TGn channel realisations for each channel label");
  visit("augment_tgn", settings.augment_tgn, "The TGn model of augmentation, A to F");
  visit("phase", settings.phase,
        "keep, or random: a new carrier phase each time a packet is drawn");
  visit("device_weight", settings.objective.device_weight, "Weight of the device loss");
  visit("channel_weight", settings.objective.channel_weight, "Weight of the channel loss");
  visit("triplet_weight", settings.objective.triplet_weight, "Weight of the triplet loss");
  visit("margin", settings.objective.margin, "Margin of the triplet loss");
  visit("learning_rate", settings.optimiser.learning_rate, "AdamW's learning rate");
  visit("learning_rate_decay", settings.learning_rate_decay,
        "Learning rate schedule: none or cosine");
  visit("weight_decay", settings.optimiser.weight_decay, "AdamW's weight decay");
  visit("beta1", settings.optimiser.beta1, "AdamW's first-moment decay");
  visit("beta2", settings.optimiser.beta2, "AdamW's second-moment decay");
  visit("epsilon", settings.optimiser.epsilon, "AdamW's epsilon");
  visit("transient_samples", settings.transient_samples, "Input samples before the preamble");
  visit("preamble_samples", settings.preamble_samples,
        "Input samples from the start of the preamble");
  visit("burst_samples", settings.burst_samples,
        "Input samples of a pre-segmented burst; 0 for their median length");
  visit("sample_rate_hz", settings.sample_rate_hz,
        "Rate of Wi-Fi input samples, unless the captures' rate is lower");
  visit("cfo", settings.cfo, "remove or keep a Wi-Fi frame's carrier frequency offset");
  visit("dc", settings.dc,
        "Receiver DC offset estimate: frame (from before each frame) or tracked (over many)");
  visit("stranger_false_alarms", settings.stranger_false_alarms,
        "Maximum fraction of a known device's frames that are reported as unknown");
  visit("min_snr_db", settings.min_snr_db, "A frame with a lower SNR is inconclusive");
  visit("bins", settings.features.bins, "FFT size of the PSD or the bispectrum");
  visit("window", settings.features.window,
        "FFT window: hann, hamming, blackman, bartlett or boxcar");
  visit("psd_method", settings.features.psd_method,
        "welch, or correlogram: the windowed autocorrelation");
  visit("integration", settings.features.integration,
        "Bispectrum integration paths: square, radial, axial or circular");
  visit("neighbours", settings.neighbours, "The k of k nearest neighbours");
  visit("widths", settings.architecture.widths,
        "Output channels of each convolution block, such as 16,32,64; complex-resnet selects them "
        "by default");
  visit("taps", settings.architecture.taps, "Length of the convolution kernels");
  visit("hidden", settings.architecture.hidden, "Width of the first dense layer");
  visit("leak", settings.architecture.leak, "Negative slope of the first dense layer's leaky ReLU");
  visit("latent", settings.architecture.latent, "Length of the latent vector");
  visit("adversary_hidden", settings.architecture.adversary_hidden,
        "Width of the adversary's hidden layer");
}

/// Returns whether the setting `name` describes the input window.
bool is_window_setting(std::string_view name);

/// Throws Error, with the setting's `name` and `value` and the `expected` values, unless
/// `is_valid`.
template <class T>
void require_setting(bool is_valid, std::string_view name, const T& value,
                     std::string_view expected) {
  if (!is_valid) throw Error(fmt::format("{} is {}; expected {}", name, value, expected));
}

/// Throws Error if a setting that has no effect on `settings.recipe` differs from that recipe's
/// default, or satisfies `is_explicit`. Unused defaults are allowed so that a model's complete
/// settings are a valid configuration file.
void require_used_settings(const TrainingSettings& settings,
                           const std::function<bool(std::string_view)>& is_explicit = {});

/// Returns the padded input window of `settings.recipe` for zero or more `frames` of `family`.
WindowShape select_window(const TrainingSettings& settings, Family family,
                          std::span<const Frame* const> frames = {});

}  // namespace rfprint
