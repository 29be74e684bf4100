#include "runtime/recipes/networks/filter_bank.hpp"

#include <algorithm>
#include <complex>
#include <numbers>

namespace rfprint::networks {
namespace {

/// Returns the complex weights of a convolution, shape [kernel_size][in_channels][out_channels].
std::span<std::complex<float>> get_complex_weights(const Layer<ComplexConv1dShape>& layer,
                                                   std::span<float> parameters) {
  const ComplexConv1dShape& shape = layer.shape;
  return {reinterpret_cast<std::complex<float>*>(&parameters[layer.offset]),
          extent(shape.kernel_size, shape.in_channels, shape.out_channels)};
}

/// Makes output channel k the k-th bin of a DFT of the stem's input samples, under a sine window.
void set_dft_filters(const Layer<ComplexConv1dShape>& stem, std::span<float> parameters) {
  const std::span weights = get_complex_weights(stem, parameters);
  const int bin_count = stem.shape.out_channels;
  const int tap_count = stem.shape.kernel_size * stem.shape.in_channels;
  constexpr double kPi = std::numbers::pi;
  for (int tap = 0; tap < tap_count; ++tap) {
    const double gain = std::sqrt(2.0 / tap_count) * std::sin(kPi * (tap + 0.5) / tap_count);
    for (int bin = 0; bin < bin_count; ++bin)
      weights[tap * bin_count + bin] = std::polar(gain, -2 * kPi * tap * bin / bin_count);
  }
}

/// Makes each output channel of a one-tap convolution a copy of an input channel.
void set_identity(const Layer<ComplexConv1dShape>& layer, std::span<float> parameters) {
  const std::span weights = get_complex_weights(layer, parameters);
  std::ranges::fill(weights, 0);
  for (int channel = 0; channel < layer.shape.out_channels; ++channel)
    weights[channel % layer.shape.in_channels * layer.shape.out_channels + channel] = 1;
}

}  // namespace

void initialize_as_filter_bank(const Network& network, std::span<float> parameters) {
  const ResidualNetwork& residual = *network.residual;
  set_dft_filters(residual.stem.convolution, parameters);
  for (const ResidualBlock& block : residual.blocks) {
    // A batch norm with a scale of 0 reduces the block to its shortcut.
    std::fill_n(&parameters[block.second.norm_offset],
                2 * block.second.convolution.shape.out_channels, 0.0F);
    if (block.projection) set_identity(*block.projection, parameters);
  }
  set_identity(residual.hidden.convolution, parameters);
  set_identity(residual.latent.convolution, parameters);
  for (const ParameterTensor& tensor : network.tensors) {
    if (tensor.name.ends_with(".threshold"))
      std::fill_n(&parameters[tensor.offset], tensor.size(), 0.0F);
  }
}

}  // namespace rfprint::networks
