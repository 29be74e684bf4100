#include "tools/benchmark/benchmark.hpp"

#include <algorithm>
#include <chrono>

#include "dsp/simulator/simulator.hpp"
#include "kernels/base/cancellation.hpp"
#include "kernels/base/random.hpp"
#include "kernels/buffer.hpp"
#include "rfprint/receiver.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/window_classifier.hpp"

namespace rfprint {
namespace {

TimingStatistics measure_latency(int batch_size, double seconds,
                                 const std::function<void()>& workload) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kMinRunCount = 3;
  workload();
  std::vector<double> durations_us;
  for (double total_us = 0; total_us < seconds * 1e6 || durations_us.size() < kMinRunCount;) {
    throw_if_stop_requested();
    const Clock::time_point start = Clock::now();
    workload();
    durations_us.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    total_us += durations_us.back();
  }
  std::ranges::sort(durations_us);
  return {batch_size,
          static_cast<int>(durations_us.size()),
          durations_us[durations_us.size() / 2],
          durations_us[durations_us.size() * 99 / 100],
          durations_us[durations_us.size() * 999 / 1000],
          durations_us.back()};
}

std::vector<Complex> generate_noise(size_t count) {
  std::vector<Complex> samples(count);
  Random random(0, RandomStream::kSelfTest);
  for (Complex& sample : samples) sample = random.next_complex_normal();
  return samples;
}

SubModel make_benchmark_model(const TrainingSettings& settings) {
  return make_random_model(settings, get_recipe(settings.recipe).get_traits().benchmark_family);
}

}  // namespace

TimingStatistics time_inference(Backend& backend, const TrainingSettings& settings, int batch_size,
                                double seconds) {
  const SubModel model = make_benchmark_model(settings);
  const std::unique_ptr<WindowClassifier> classifier = make_classifier(backend, model, batch_size);
  const Buffer<Complex> windows(backend, extent(batch_size, model.window.get_length()),
                                MemoryKind::kPinnedHost);
  std::ranges::copy(generate_noise(windows.size()), windows.data());
  return measure_latency(batch_size, seconds,
                         [&] { classifier->classify({{windows.data(), windows.size()}}); });
}

TimingStatistics time_training(Backend& backend, const TrainingSettings& settings, double seconds) {
  const SubModel model = make_benchmark_model(settings);
  return measure_latency(model.settings.batch, seconds,
                         get_recipe(model).make_benchmark_step(backend, model));
}

double time_receiver(Backend& backend, bool is_busy, double seconds) {
  std::vector<Complex> samples = generate_noise(is_busy ? 0 : 1 << 20);
  for (const Burst& burst : Simulator({}, 0).simulate_bursts(0, is_busy ? 600 : 0)) {
    samples.insert(samples.end(), burst.samples.begin(), burst.samples.end());
  }
  Receiver receiver(backend, {});
  return 1e6 / measure_latency(static_cast<int>(samples.size()), seconds, [&] {
                 receiver.push(samples);
               }).get_us_per_packet();
}

}  // namespace rfprint
