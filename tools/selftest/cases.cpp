#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {

std::vector<OpTestCase> make_public_call_cases() {
  std::vector<OpTestCase> cases;
  for (const auto precision : {ops::Precision::kFloat32, ops::Precision::kBfloat16}) {
    cases.insert(cases.end(), {make_conv1d_plan_case({2, 17, 37}, {5, 3, 1, 1, precision}, true),
                               make_conv1d_plan_case({3, 7, 41}, {18, 4, 2, 3, precision}, false)});
  }
  cases.insert(
      cases.end(),
      {make_conv_block_plan_case({2, 3, 37}, {19, 3}, true), make_mod_relu_plan_case({18, 3, 91}),
       make_triplet_loss_call_case(13, 67), make_gradient_reversal_call_case({5, 103}),
       make_cfar_call_case(3, 531), make_magnitude_call_case(531),
       make_batch_norm_plan_case({5, 2, 67}), make_batch_norm_plan_case({70, 3, 2}),
       make_conv_block_plan_case(
           {2, 16, 9},
           {16, 3, true, ops::TensorLayout::kChannelsLast, ops::TensorLayout::kChannelsLast},
           false),
       // These FFT sizes select every radix, Bluestein's algorithm, and each of a GPU's kernels.
       make_stft_plan_case({2, 75}, {32, 7}, true), make_stft_plan_case({1, 531}, {420, 99}, false),
       make_stft_plan_case({1, 2561}, {2560, 1}, false),
       make_power_spectrum_plan_case({3, 41}, {13, 6, ops::Window::kHann, true}, false),
       make_correlogram_plan_case({5, 43}, 16),
       make_bispectrum_plan_case({2, 19}, 8, ops::Integration::kSquare),
       make_bispectrum_plan_case({1, 23}, 11, ops::Integration::kCircular),
       make_tgn_channel_plan_case({3, 37}, {})});
  return cases;
}

std::vector<OpTestCase> make_bfloat16_cases() {
  return {make_conv_forward_case({168, 16, 32, 7, false, true}, 1),
          make_conv_forward_case({29, 32, 64, 7, true, true}, 2),
          make_conv_forward_case({23, 19, 40, 3, false, true}, 2),
          make_conv_forward_case({215, 3, 5, 15, true, true}, 1),
          make_dense_forward_case({2688, 128, true}, 1, true),
          make_dense_forward_case({230, 48, true, 0.125F}, 37, true),
          make_dense_forward_case({7, 16, false}, 2, true)};
}

std::vector<OpTestCase> make_edge_cases() {
  std::vector<OpTestCase> cases = make_public_call_cases();
  const std::pair<ConvShape, int> conv_blocks[] = {
      {{336, 1, 16, 7, false}, 1}, {{168, 16, 32, 7, false}, 1}, {{84, 32, 64, 7, true}, 1},
      {{84, 32, 64, 7, true}, 3},  {{2, 1, 2, 1, true}, 1},      {{51, 1, 19, 15, true}, 19},
      {{37, 3, 5, 3, false}, 37},  {{23, 17, 33, 1, true}, 7},   {{9, 40, 6, 15, false}, 18},
      {{3, 2, 2, 9, false}, 1},    {{30, 5, 20, 5, true}, 2}};
  for (const auto& [shape, batch_size] : conv_blocks) {
    cases.push_back(make_conv_forward_case(shape, batch_size));
    cases.push_back(make_conv_backward_case(shape, batch_size));
  }
  cases.insert(
      cases.end(),
      {make_conv_stack_case(336, {16, 32, 64}, 7, 1, false),
       make_conv_stack_case(57, {3, 20}, 5, 1, true),
       make_conv_stack_case(47, {17, 2, 5}, 1, 5, true),
       make_conv_stack_case(35, {33}, 15, 3, true), make_conv_stack_case(1301, {2, 3}, 3, 1, true),
       make_conv_stack_case(4, {500, 2}, 9, 1, false),
       make_dense_classify_case({300, 70, 65, 3}, 2), make_dense_classify_case({5, 2}, 3),
       make_dense_classify_case({7, 130, 131}, 2),
       make_complex_conv1d_activation_case({21, 16, 32, 3}, 7, true),
       make_complex_conv1d_activation_case({1, 48, 16, 1}, 5, false)});
  std::ranges::move(make_bfloat16_cases(), std::back_inserter(cases));
  // Several groups of tiles, partial tiles, and several groups of taps in the CPU's Winograd
  // kernels.
  cases.insert(
      cases.end(),
      {make_complex_conv1d_case({7, 16, 32, 5}, 15), make_complex_conv1d_case({11, 16, 16, 7}, 2),
       make_conv2d_block_case({7, 13, 3, 9}, 19, true), make_spectrogram_case(2, 23)});
  const std::pair<DenseShape, int> layers[] = {
      {{2688, 128, true}, 1}, {{1, 1, false}, 1},       {{64, 15, false}, 53},
      {{68, 64, true}, 130},  {{508, 132, false}, 129}, {{131, 119, true, 0.125F}, 101}};
  for (const auto& [shape, row_count] : layers) {
    cases.push_back(make_dense_forward_case(shape, row_count));
    cases.push_back(make_dense_backward_case(shape, row_count, !shape.has_relu));
  }
  for (const auto& [row_count, width] : {std::pair(1, 2), {2, 15}, {131, 67}}) {
    for (const auto make_case : {make_batch_norm_case, make_cross_entropy_case,
                                 make_softmax_argmax_case, make_triplet_loss_case})
      cases.push_back(make_case(row_count, width));
  }
  for (const int size : {1, 515, 4099}) {
    for (const auto make_case : {make_gradient_reversal_case, make_zero_pad_shard_case,
                                 make_adamw_case, make_shuffle_case, make_cfar_case})
      cases.push_back(make_case(size));
  }
  std::ranges::move(make_channelizer_cases(), std::back_inserter(cases));
  cases.push_back(make_sample_batch_case(2, 1, 1, 1));
  cases.push_back(make_sample_batch_case(3, 1, 4, 5));
  cases.push_back(make_sample_batch_case(5, 3, 2, 23));
  cases.insert(cases.end(), {make_preamble_search_case(43), make_preamble_search_case(1075),
                             make_ofdm_receiver_case(16), make_viterbi_case(0, 1, 1),
                             make_viterbi_case(1, 70, 2), make_viterbi_case(6, 190, 1),
                             make_viterbi_case(15, 301, 2)});
  cases.insert(cases.end(),
               {make_augmented_batch_case('A', 1, 1), make_augmented_batch_case('C', 4, 11),
                make_augmented_batch_case('F', 1, 7), make_spectrogram_case(1, 17),
                make_spectrogram_case(5, 2)});
  const std::pair<Conv2dShape, int> conv2d_blocks[] = {{{16, 64, 1, 16}, 1},
                                                       {{8, 32, 16, 32}, 1},
                                                       {{4, 16, 32, 64}, 9},
                                                       {{5, 7, 1, 3}, 35},
                                                       {{3, 2, 5, 19}, 41}};
  for (const auto& [shape, batch_size] : conv2d_blocks) {
    for (const bool is_training : {false, true})
      cases.push_back(make_conv2d_block_case(shape, batch_size, is_training));
  }
  for (const char* method : {"welch", "correlogram"}) {
    cases.push_back(make_spectral_features_case(FeatureKind::kPsd,
                                                {.bins = 16, .psd_method = method}, 5, 16, false));
    cases.push_back(
        make_spectral_features_case(FeatureKind::kPsd, {.psd_method = method}, 2, 333, true));
  }
  cases.push_back(make_spectral_features_case(FeatureKind::kPsd, {.bins = 512}, 3, 513, false));
  for (const char* integration : {"square", "radial", "axial", "circular"})
    cases.push_back(make_spectral_features_case(
        FeatureKind::kBispectrum, {.bins = 32, .integration = integration}, 2, 173, false));
  cases.push_back(make_spectral_features_case(FeatureKind::kBispectrum, {}, 3, 1024, true));
  cases.insert(
      cases.end(),
      {make_barker_score_case(7), make_knn_case(1, 1, 1, 1), make_knn_case(67, 101, 5, 64),
       make_knn_case(3, 5001, 7, 5), make_knn_case(3, 9001, 7, 5),
       make_complex_conv1d_case({21, 16, 32, 3}, 7), make_complex_conv1d_case({1, 48, 16, 1}, 69),
       make_complex_conv1d_case({2, 32, 48, 5}, 3), make_complex_conv1d_case({130, 32, 16, 1}, 3),
       make_complex_conv1d_case({129, 32, 16, 3}, 9), make_complex_batch_norm_case(71, 16, true),
       make_complex_batch_norm_case(9, 48, false), make_reduce_partial_sums_case(2500, 16),
       make_pool_magnitude_case(3, 5, 48)});
  cases.insert(cases.end(),
               {make_dsss_frames_case(1, 70, 1), make_dsss_frames_case(2, 65, 2),
                make_dsss_frames_case(5.5F, 31, 2), make_dsss_frames_case(11, 545, 2)});
  cases.insert(cases.end(), {make_burst_statistics_case(3, 64, false),
                             make_burst_statistics_case(2, 211, true)});
  std::ranges::move(make_fingerprint_edge_cases(), std::back_inserter(cases));
  for (const auto format :
       {NumberFormat::kFloat32, NumberFormat::kFloat16, NumberFormat::kBfloat16})
    cases.push_back(make_layout_rounding_case(format));
  return cases;
}

std::vector<OpTestCase> make_large_batch_cases(int multiprocessor_count) {
  // The edge cases have enough rows for the CPU and for the emulator's 2 multiprocessors.
  constexpr int kEdgeCaseMultiprocessorCount = 2;
  if (multiprocessor_count <= kEdgeCaseMultiprocessorCount) return {};
  // Every dispatch threshold is proportional to the multiprocessor count. On 256 multiprocessors,
  // the batch sizes below give a 1-D convolution at least 64 rows per multiprocessor and a
  // ConvStack more than 2 segments of 8 outputs, and give weight-gradient blocks several tiles.
  const auto scale = [&](int batch_size) {
    return ceil_div(batch_size * multiprocessor_count, 256);
  };
  std::vector<OpTestCase> cases{
      make_conv_stack_case(336, {16, 32, 64}, 7, scale(131), false),
      make_conv_stack_case(416, {24, 48, 40}, 5, scale(77), true),
      make_conv_stack_case(75, {3, 20}, 5, scale(301), true),
      make_conv_stack_case(1301, {2, 3}, 3, scale(17), true),
      make_complex_conv1d_case({64, 32, 32, 3}, scale(523)),
      make_complex_conv1d_case({130, 32, 16, 1}, scale(281)),
      make_complex_conv1d_case({5, 16, 48, 11}, scale(2003)),
      make_complex_conv1d_activation_case({64, 32, 32, 3}, scale(263), true),
      make_complex_conv1d_activation_case({21, 32, 16, 3}, scale(787), false),
      make_dense_classify_case({2688, 128, 64, 15}, scale(131)),
      make_conv_block_plan_case({scale(211), 5, 85}, {19, 5}, true)};
  for (const auto precision : {ops::Precision::kFloat32, ops::Precision::kBfloat16})
    cases.push_back(make_conv1d_plan_case({scale(211), 9, 167}, {19, 5, 2, 2, precision}, true));
  const std::pair<ConvShape, int> conv_blocks[] = {
      {{336, 1, 16, 7, false}, 211}, {{168, 16, 32, 7, false}, 211}, {{84, 32, 64, 7, true}, 191},
      {{51, 1, 19, 15, true}, 701},  {{9, 40, 6, 15, false}, 1031},  {{23, 17, 33, 1, true}, 701}};
  for (const auto& [shape, batch_size] : conv_blocks) {
    cases.insert(cases.end(), {make_conv_forward_case(shape, scale(batch_size)),
                               make_conv_backward_case(shape, scale(batch_size))});
  }
  const std::pair<Conv2dShape, int> conv2d_blocks[] = {
      {{16, 64, 1, 16}, 211}, {{8, 32, 3, 19}, 787}, {{4, 16, 32, 64}, 101}};
  for (const auto& [shape, batch_size] : conv2d_blocks)
    cases.push_back(make_conv2d_block_case(shape, scale(batch_size), true));
  const std::pair<DenseShape, int> layers[] = {{{2688, 128, true}, 515},
                                               {{131, 119, true, 0.125F}, 16411}};
  for (const auto& [shape, row_count] : layers) {
    cases.insert(cases.end(), {make_dense_forward_case(shape, scale(row_count)),
                               make_dense_backward_case(shape, scale(row_count), false)});
  }
  return cases;
}

std::vector<OpTestCase> make_cases(const Backend& backend) {
  std::vector<OpTestCase> cases = make_edge_cases();
  std::ranges::move(make_large_batch_cases(backend.get_traits().multiprocessor_count),
                    std::back_inserter(cases));
  return cases;
}

std::vector<std::string> run_case(const OpTestCase& test_case, Backend& backend) {
  OpTestContext context(backend);
  test_case.build(context);
  context.enqueue();
  context.verify();
  return context.collect_failures();
}

}  // namespace rfprint::selftest
