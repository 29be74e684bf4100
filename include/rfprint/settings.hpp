// Training settings. docs/training.md gives each setting's range and each recipe's defaults.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rfprint/export.hpp"

namespace rfprint {

/// The weights of a network's three losses, and the triplet margin.
struct Objective {
  float device_weight = 1;      ///< Weight of the device cross-entropy.
  float channel_weight = 0.5F;  ///< Weight of the channel cross-entropy; needs an adversary.
  float triplet_weight = 1;     ///< Weight of the triplet loss; 0 draws no triplets.
  float margin = 1;             ///< Triplet margin, in squared latent distance.
};

/// Hyperparameters of the AdamW optimiser, as in PyTorch.
struct AdamWSettings {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;    ///< Decay rate of the first moment.
  float beta2 = 0.999F;  ///< Decay rate of the second moment.
  float epsilon = 1e-8F;
  float weight_decay = 1e-2F;
};

/// The layer sizes of a network. The defaults are those of the TripletDANN paper. Training derives
/// `length`, `spectrogram_from`, `residual`, `devices` and `channels` from the recipe and the data.
struct Architecture {
  /// The input of a residual network's dense layers.
  enum class Residual : uint8_t {
    kNo,       ///< The network is not residual.
    kAligned,  ///< All positions concatenated, for packets that start at a known preamble.
    kPooled,   ///< Each position separately, followed by average pooling.
  };
  /// Stride of a residual network's stem, in samples.
  static constexpr int kStemStride = 16;

  /// Returns a residual network's total stride, in samples. `length` must be a multiple of it.
  int get_residual_stride() const { return kStemStride << (widths.size() - 1); }

  int length = 336;  ///< Input length, in complex samples.
  /// If set, the network is a real 2-D CNN whose input is the channel-independent spectrogram of
  /// the samples from this index on, and `taps` is ignored.
  std::optional<int> spectrogram_from{};
  Residual residual = Residual::kNo;
  std::vector<int> widths{16, 32, 64};  ///< Output channels of each convolution block.
  int taps = 7;                         ///< Convolution kernel size.
  int hidden = 128;                     ///< Width of the first dense layer.
  /// Negative slope of the leaky ReLU after the first dense layer. That layer's inputs vary little
  /// between packets, so with a slope of 0 an inactive unit never receives a gradient again.
  float leak = 0.1F;
  int latent = 64;             ///< Length of the latent vector.
  int adversary_hidden = 256;  ///< Width of the adversary's hidden layer.
  int devices = 0;             ///< Number of device labels.
  int channels = 0;            ///< Number of the adversary's channel labels; 0 for no adversary.
};

/// Power spectral density, integrated bispectrum, short-time Fourier transform, or
/// channel-independent spectrogram.
enum class FeatureKind : uint8_t { kPsd, kBispectrum, kStft, kCis };

/// Parameters of the spectral features.
struct RFPRINT_API FeatureSettings {
  int bins = 64;                       ///< FFT size; a power of two.
  std::string window = "hann";         ///< Taper: hann, hamming, blackman, bartlett or boxcar.
  std::string psd_method = "welch";    ///< PSD estimator: welch or correlogram.
  std::string integration = "square";  ///< Bispectrum paths: square, radial, axial or circular.

  /// Checks the settings.
  /// @param kind The feature that they will be used for.
  /// @throws Error naming the first setting whose value `kind` does not support.
  void validate(FeatureKind kind) const;
  /// Returns the minimum and maximum packet length, in samples.
  /// @param kind The feature to compute.
  std::pair<int, int> get_length_range(FeatureKind kind) const;
  /// Returns the shape of one packet's features. The STFT's last dimension is 2: real, imaginary.
  /// @param kind The feature to compute.
  /// @param length The packet length, in samples.
  std::vector<size_t> get_shape(FeatureKind kind, int length) const;
};

/// All parameters of training. The member initialisers are the TripletDANN paper's; call of() for a
/// recipe's defaults. A model stores the settings that it was trained with.
struct RFPRINT_API TrainingSettings {
  /// Returns a recipe's default settings.
  /// @param recipe The recipe's name, such as "robust".
  /// @throws Error listing the valid names, if there is no such recipe.
  static TrainingSettings of(std::string_view recipe);

  std::string recipe = "tripletdann";
  int epochs = 35;
  int batch = 512;  ///< Packets, or triplets, in a step; 0 selects it from the packet count.
  uint64_t seed = 1;
  float validation_share = 0.2F;  ///< Fraction held out at the end of each recording.
  /// "location": one channel label for each recording's channel name; "transmitter": one for each
  /// channel name and device.
  std::string channel_labels = "location";
  std::string schedule = "ganin";  ///< Gradient reversal schedule: "ganin" or "ramp-down".
  int warmup_epochs = 5;           ///< Epochs before gradient reversal starts.
  std::string augment = "none";    ///< TGn augmentation: "auto", "none", "stored" or "fresh".
  int augment_channels = 20;       ///< Stored channel realisations for each channel label.
  std::string augment_tgn = "C";   ///< TGn channel model, "A" to "F".
  std::string phase = "keep";      ///< Carrier phase of each drawn packet: "keep" or "random".
  std::string learning_rate_decay = "none";  ///< "none" or "cosine".
  Objective objective;
  AdamWSettings optimiser;
  int transient_samples = 16;    ///< Input samples before a Wi-Fi preamble.
  int preamble_samples = 320;    ///< Input samples from the start of a Wi-Fi preamble.
  int burst_samples = 0;         ///< Input samples of a burst; 0 selects the median length.
  double sample_rate_hz = 20e6;  ///< Rate of Wi-Fi input samples, unless the captures' is lower.
  std::string cfo = "remove";    ///< Carrier frequency offset: "remove" or "keep".
  FeatureSettings features;
  int neighbours = 5;        ///< The k of k-nearest neighbours.
  std::string dc = "frame";  ///< Receiver DC offset estimate: per "frame", or "tracked".
  /// Maximum fraction of a known device's frames that are reported as unknown.
  double stranger_false_alarms = 0.01;
  float min_snr_db = 0;  ///< A frame with a lower SNR is inconclusive.
  Architecture architecture;

  /// Returns how many times an epoch uses each packet: once, plus once for each stored channel.
  int get_copy_count() const { return augment == "stored" ? 1 + augment_channels : 1; }

  /// Checks every setting.
  /// @throws Error naming the first invalid setting, its value and the expected range.
  void validate() const;
};

/// Training metrics of one epoch, as means over its anchor packets. Accuracies are from 0 to 1.
struct EpochScores {
  float device_loss;
  float device_accuracy;
  float channel_loss;
  float channel_accuracy;
  float triplet_loss;
};

}  // namespace rfprint
