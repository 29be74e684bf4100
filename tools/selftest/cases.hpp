// The cases that `rfprint selftest`, the tests and the benchmarks share. Each case runs operations
// on random inputs and compares the results with a float64 reference.
#pragma once

#include "dsp/features/packet_window.hpp"
#include "dsp/features/spectral_features.hpp"
#include "kernels/ops/dense.hpp"
#include "kernels/ops/input_samples.hpp"
#include "rfprint/ops.hpp"
#include "tools/selftest/op_test_context.hpp"

namespace rfprint::selftest {

struct OpTestCase {
  std::string name;
  /// Allocates the buffers, and sets the operations and the verification of its argument.
  std::function<void(OpTestContext&)> build;
};

/// The properties of a simulated Wi-Fi frame.
struct FrameShape {
  bool is_dsss = false;
  int chain_count = 1;
  int symbol_count = 0;       ///< Symbols of known payload, or 0 if there is none.
  bool has_echo = true;       ///< Whether each chain's channel has a second path.
  int rate_index = 4;         ///< OFDM only: 0 to 7 for 6 to 54 Mb/s, and 8 to 15 for MCS 0 to 7.
  bool is_data_known = true;  ///< OFDM only. If false, the data symbols add only their pilots.
  /// 802.11b only. If it is not 0, CCK symbols follow that many Barker symbols.
  int barker_symbol_count = 0;
};

OpTestCase make_conv_forward_case(ConvShape shape, int batch_size);
OpTestCase make_conv_backward_case(ConvShape shape, int batch_size);
OpTestCase make_conv_stack_case(int length, const std::vector<int>& widths, int kernel_size,
                                int batch_size, bool is_training);
/// The operands are exact in bfloat16, so `allows_bfloat16` does not change the tolerance.
OpTestCase make_dense_forward_case(DenseShape shape, int row_count, bool allows_bfloat16 = false);
OpTestCase make_dense_backward_case(DenseShape shape, int row_count, bool add_to_dx);
/// `widths` holds the input size and then each layer's output size.
OpTestCase make_dense_classify_case(const std::vector<int>& widths, int row_count);
OpTestCase make_batch_norm_case(int row_count, int width);
OpTestCase make_cross_entropy_case(int row_count, int class_count);
OpTestCase make_softmax_argmax_case(int row_count, int class_count);
OpTestCase make_triplet_loss_case(int row_count, int width);
OpTestCase make_gradient_reversal_case(int size);
OpTestCase make_zero_pad_shard_case(int size);
OpTestCase make_adamw_case(int size);
OpTestCase make_shuffle_case(int size);
OpTestCase make_sample_batch_case(int device_count, int channel_count, int packets_per_cell,
                                  int batch_size);
/// With a `copy_count` of 1, every example gets a newly drawn propagation channel.
OpTestCase make_augmented_batch_case(char tgn_model, int copy_count, int batch_size);
OpTestCase make_spectrogram_case(int packet_count, int frame_count);
OpTestCase make_conv2d_block_case(Conv2dShape shape, int batch_size, bool is_training);
OpTestCase make_cfar_case(int size);
OpTestCase make_preamble_search_case(int block_count);
/// Runs two passes of all the OFDM receiver's operations on frames of every rate, in two rows.
OpTestCase make_ofdm_receiver_case(int frame_count);
/// `rate_index` is 0 to 7 for 6 to 54 Mb/s, and 8 to 15 for MCS 0 to 7. `length` is in bytes.
OpTestCase make_viterbi_case(int rate_index, int length, int frame_count);
OpTestCase make_barker_score_case(int segment_count);
/// Runs the 802.11b receiver's operations on `frame_count` rows, with one frame in each.
OpTestCase make_dsss_frames_case(float rate_mbps, int byte_count, int frame_count);
/// The reference supports only the Hann window.
OpTestCase make_spectral_features_case(FeatureKind kind, const FeatureSettings& settings,
                                       int packet_count, int length, bool in_decibels);
OpTestCase make_knn_case(int query_count, int reference_count, int width, int k);
/// Returns the edge cases of the operations in kernels/ops/fingerprint/.
std::vector<OpTestCase> make_fingerprint_edge_cases();
OpTestCase make_gather_cuts_case(SampleEncoding encoding, bool swap_iq);
OpTestCase make_extract_windows_case(const WindowShape& shape, double cut_rate_hz);
OpTestCase make_score_devices_case(int frame_count, int device_count);
OpTestCase make_accumulate_payload_case(FrameShape shape, int frame_count);
/// If `fits_chains` is false, the transmit chains are counted but are fitted as one.
OpTestCase make_fit_impairments_case(FrameShape shape, const WindowShape& window, int frame_count,
                                     bool fits_chains = true);
OpTestCase make_project_estimates_case(int frame_count, int space_count);
OpTestCase make_project_bursts_case(int frame_count, int feature_count);
OpTestCase make_score_templates_case(int frame_count, int single_chain_tile_count,
                                     int multi_chain_tile_count, int block_count);
OpTestCase make_burst_statistics_case(int packet_count, int length, bool removes_cfo);
OpTestCase make_complex_conv1d_case(ComplexConv1dShape shape, int batch_size);
OpTestCase make_complex_conv1d_activation_case(ComplexConv1dShape shape, int batch_size,
                                               bool has_shortcut);
OpTestCase make_complex_batch_norm_case(int row_count, int channel_count, bool has_shortcut);
OpTestCase make_reduce_partial_sums_case(int row_count, int channel_count);
OpTestCase make_pool_magnitude_case(int packet_count, int position_count, int channel_count);
OpTestCase make_layout_rounding_case(NumberFormat format);

// Cases that call the public interface of rfprint/ops.hpp.
OpTestCase make_conv1d_plan_case(const ops::Shape& input_shape,
                                 const ops::ComplexConv1dOptions& options, bool has_bias);
OpTestCase make_conv_block_plan_case(const ops::Shape& input_shape,
                                     const ops::ComplexConvBlockOptions& options, bool has_bias);
OpTestCase make_mod_relu_plan_case(const ops::Shape& shape);
OpTestCase make_triplet_loss_call_case(int batch_size, int embedding_size);
OpTestCase make_gradient_reversal_call_case(const ops::Shape& shape);
OpTestCase make_cfar_call_case(int batch_size, int length);
/// With `has_window` the taper is a random tensor, and otherwise the default Hann window.
/// `options.hop_length` must be set.
OpTestCase make_stft_plan_case(const ops::Shape& shape, const ops::SpectrumOptions& options,
                               bool has_window);
OpTestCase make_power_spectrum_plan_case(const ops::Shape& shape,
                                         const ops::SpectrumOptions& options, bool has_window);
OpTestCase make_correlogram_plan_case(const ops::Shape& shape, int bin_count);
/// The reference does not support Integration::kNone.
OpTestCase make_bispectrum_plan_case(const ops::Shape& shape, int n_fft,
                                     ops::Integration integration);
OpTestCase make_tgn_channel_plan_case(const ops::Shape& shape,
                                      const ops::TgnChannelOptions& options);
OpTestCase make_magnitude_call_case(int size);
OpTestCase make_batch_norm_plan_case(const ops::Shape& shape);

/// Returns cases for the channelizer and the operations that fill the receiver's buffers.
std::vector<OpTestCase> make_channelizer_cases();

/// Returns one or more cases for each call of rfprint/ops.hpp.
std::vector<OpTestCase> make_public_call_cases();

/// Returns cases for the operations that may round their operands to bfloat16 in inference.
std::vector<OpTestCase> make_bfloat16_cases();

/// Returns cases for every operation, at sizes that are not multiples of a tile or a vector. They
/// include make_public_call_cases().
std::vector<OpTestCase> make_edge_cases();

/// Returns cases that select the large-batch kernels on a GPU with `multiprocessor_count`
/// multiprocessors. The result is empty if make_edge_cases() already selects them.
std::vector<OpTestCase> make_large_batch_cases(int multiprocessor_count);

/// Returns the edge cases and the large-batch cases for `backend`.
std::vector<OpTestCase> make_cases(const Backend& backend);

/// Runs and verifies `test_case`, and returns a message for each failure.
std::vector<std::string> run_case(const OpTestCase& test_case, Backend& backend);

}  // namespace rfprint::selftest
