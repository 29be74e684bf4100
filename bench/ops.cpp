// Times each operation at the paper's sizes, on the CPU and on a GPU if one is present.
#include <benchmark/benchmark.h>

#include "dsp/resampler.hpp"
#include "kernels/base/random.hpp"
#include "kernels/ops/dense.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "kernels/ops/spectrogram.hpp"
#include "rfprint/error.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

/// Returns a case that runs the fused forward pass and then each block's backward pass.
OpTestCase make_conv_forward_backward_case(std::span<const ConvShape> shapes, int batch_size) {
  std::vector<OpTestCase> parts{make_conv_stack_case(shapes[0].length, {16, 32, 64},
                                                     shapes[0].kernel_size, batch_size, true)};
  for (const ConvShape& shape : shapes) parts.push_back(make_conv_backward_case(shape, batch_size));
  return {"conv_forward_backward_" + std::to_string(batch_size), [=](OpTestContext& context) {
            std::vector<Op> ops;
            for (const OpTestCase& part : parts) {
              part.build(context);
              ops.push_back(context.ops[0]);
            }
            context.ops = ops;
          }};
}

/// Returns a case that computes only the CIS or only the STFT.
OpTestCase make_spectrogram_output_case(bool is_cis) {
  return {is_cis ? "cis_4096" : "stft_4096", [=](OpTestContext& context) {
            make_spectrogram_case(4096, 17).build(context);
            Spectrogram op = *context.ops[0].get_if<Spectrogram>();
            op.stft = is_cis ? nullptr : op.stft;
            op.cis = is_cis ? op.cis : nullptr;
            context.ops[0] = op;
          }};
}

std::vector<OpTestCase> make_benchmark_cases() {
  constexpr int kBatchSize = 512;
  constexpr int kParameterCount = 407'105;
  std::vector<OpTestCase> cases;
  constexpr ConvShape kBlockShapes[] = {
      {336, 1, 16, 7, false}, {168, 16, 32, 7, false}, {84, 32, 64, 7, true}};
  for (const ConvShape& shape : kBlockShapes) {
    cases.insert(cases.end(),
                 {make_conv_forward_case(shape, 1), make_conv_forward_case(shape, kBatchSize),
                  make_conv_backward_case(shape, kBatchSize)});
  }
  for (const Conv2dShape shape : {Conv2dShape{16, 64, 1, 16}, {8, 32, 16, 32}, {4, 16, 32, 64}}) {
    cases.insert(cases.end(), {make_conv2d_block_case(shape, kBatchSize, false),
                               make_conv2d_block_case(shape, kBatchSize, true)});
  }
  cases.insert(cases.end(),
               {make_spectrogram_output_case(false), make_spectrogram_output_case(true),
                make_augmented_batch_case('C', 1, kBatchSize)});
  cases.push_back(make_conv_stack_case(336, {16, 32, 64}, 7, kBatchSize, false));
  cases.push_back(make_conv_forward_backward_case(kBlockShapes, kBatchSize));
  constexpr DenseShape kHiddenLayerShape{2688, 128, true};
  cases.insert(cases.end(),
               {make_dense_forward_case(kHiddenLayerShape, 1),
                make_dense_forward_case(kHiddenLayerShape, kBatchSize),
                make_dense_backward_case(kHiddenLayerShape, kBatchSize, false),
                make_batch_norm_case(kBatchSize, 64), make_cross_entropy_case(kBatchSize, 15),
                make_softmax_argmax_case(kBatchSize, 15), make_triplet_loss_case(kBatchSize, 64),
                make_gradient_reversal_case(kBatchSize * 64), make_adamw_case(kParameterCount),
                make_shuffle_case(24'000), make_sample_batch_case(15, 2, 800, kBatchSize),
                make_cfar_case(1 << 24), make_ofdm_receiver_case(kBatchSize),
                make_viterbi_case(7, 1500, 16)});
  for (const char* method : {"welch", "correlogram"})
    cases.push_back(make_spectral_features_case(FeatureKind::kPsd, {.psd_method = method},
                                                4 * kBatchSize, 1024, true));
  for (const char* integration : {"square", "radial", "axial", "circular"})
    cases.push_back(make_spectral_features_case(
        FeatureKind::kBispectrum, {.integration = integration}, kBatchSize, 1024, true));
  cases.insert(cases.end(), {make_barker_score_case(1 << 11), make_dsss_frames_case(1, 200, 16),
                             make_dsss_frames_case(11, 1500, 16), make_knn_case(1, 100'000, 64, 5),
                             make_knn_case(1024, 100'000, 64, 5),
                             make_complex_conv1d_case({64, 32, 32, 3}, kBatchSize),
                             make_complex_conv1d_case({16, 64, 64, 3}, kBatchSize),
                             make_complex_batch_norm_case(kBatchSize * 64, 32, true),
                             make_pool_magnitude_case(64, 1, 64)});
  cases.insert(cases.end(),
               {make_fit_impairments_case({}, {}, 1), make_fit_impairments_case({}, {}, kBatchSize),
                make_fit_impairments_case({.symbol_count = 32}, {}, kBatchSize),
                make_fit_impairments_case({.chain_count = 2, .symbol_count = 32}, {}, kBatchSize),
                make_fit_impairments_case({.chain_count = 3, .symbol_count = 32}, {}, kBatchSize),
                make_fit_impairments_case({.is_dsss = true}, {.preamble = 1120}, kBatchSize),
                make_accumulate_payload_case({.symbol_count = 128}, kBatchSize),
                make_accumulate_payload_case({.is_dsss = true, .symbol_count = 512}, kBatchSize),
                make_burst_statistics_case(kBatchSize, 400, true),
                make_project_estimates_case(kBatchSize, 2),
                make_score_templates_case(kBatchSize, 8, 8, kMaxBlocks)});
  return cases;
}

void time_case(benchmark::State& state, const OpTestCase& test_case, Backend* backend) {
  OpTestContext context(*backend);
  test_case.build(context);
  for (const Op& op : context.setup_ops) backend->run(op);
  // The warm-up run loads the kernels and cuBLASLt.
  for (const Op& op : context.ops) backend->run(op);
  backend->wait();
  const int queue_depth = backend->get_traits().name == "cpu" ? 1 : 8;  // As in comparison.py.
  while (state.KeepRunningBatch(queue_depth)) {
    for (int i = 0; i < queue_depth; ++i) {
      if (context.reset_state) context.reset_state();
      for (const Op& op : context.ops) backend->run(op);
    }
    backend->wait();
  }
}

void register_benchmarks(const std::string& backend_name, Backend& backend) {
  benchmark::AddCustomContext(backend_name, backend.description());
  for (const OpTestCase& test_case : make_benchmark_cases()) {
    benchmark::RegisterBenchmark((backend_name + "/" + test_case.name).c_str(), time_case,
                                 test_case, &backend)
        ->Unit(benchmark::kMicrosecond)
        ->UseRealTime();
  }
}

void benchmark_resampler(benchmark::State& state) {
  const double ratio = static_cast<double>(state.range(0)) / 20;
  const Resampler& resampler = Resampler::get_cached(ratio * 20e6, 20e6);
  const std::vector<Complex> input(1 << 16, {1, 1});
  std::vector<Complex> output(static_cast<size_t>(static_cast<double>(input.size()) / ratio));
  while (state.KeepRunning()) resampler.resample(input, 0, {0, ratio}, 0, output);
  state.SetItemsProcessed(state.iterations() * std::ssize(input));
}
BENCHMARK(benchmark_resampler)->Arg(25)->Arg(40)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace rfprint::selftest

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const auto cpu = rfprint::make_cpu_backend();
  rfprint::selftest::register_benchmarks("cpu", *cpu);
  std::unique_ptr<rfprint::Backend> gpu;
  try {
    gpu = rfprint::make_cuda_backend();
    rfprint::selftest::register_benchmarks("cuda", *gpu);
  } catch (const rfprint::Error& error) {
    benchmark::AddCustomContext("cuda", error.what());
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}
