// Tests that `robust` gives the same results wherever a frame's samples are, and on any channel.
#include "dsp/features/packet_window.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/robust/spaces.hpp"
#include "tests/runtime/recipes/robust_support.hpp"

namespace rfprint::test {
namespace {

/// Returns the packets of `samples`. `receiver` must outlive their use if they are resident.
std::vector<Packet> push_samples(Receiver& receiver, std::vector<Complex> samples) {
  samples.resize(samples.size() + 20'000);  // So that finish() has no frame to return.
  std::vector<Packet> packets;
  for (Frame& frame : receiver.push(samples)) packets.push_back({std::move(frame), ""});
  return packets;
}

std::vector<float> get_embeddings(Backend& backend, const Model& model,
                                  std::span<const Packet> packets) {
  std::vector<float> values;
  for (const Naming& naming : Identifier(backend, model).identify(packets, /*detailed=*/true)) {
    values.insert(values.end(), naming.embedding.begin(), naming.embedding.end());
    values.insert(values.end(), {naming.confidence, naming.score.ratio, naming.score.cfo_ratio,
                                 static_cast<float>(naming.reason)});
  }
  return values;
}

TEST(ResidentFrames, GiveTheSameResultsAsHostFramesInEveryRecipe) {
  Scenario scenario = kScenario;
  scenario.devices = 3;
  scenario.traffic = Traffic::kMixed;
  const Model robust_model = train_robust(simulate_packets(scenario, 16, 0));
  const Model network_model{{make_random_model(TrainingSettings::of("cvcnn"), Family::kOfdm)}};
  const auto backend = make_cpu_backend();
  const auto other_backend = make_cpu_backend();
  for (const double rate_hz : {20e6, 25e6}) {
    scenario.rate_hz = rate_hz;
    const std::vector<Complex> samples = BurstCapture(scenario, 12, 1).samples;
    Receiver host_receiver(*backend, {.rate_hz = rate_hz});
    Receiver resident_receiver(*backend, {.rate_hz = rate_hz, .keeps_samples_resident = true});
    const std::vector<Packet> expected = push_samples(host_receiver, samples);
    std::vector<Packet> resident = push_samples(resident_receiver, samples);
    ASSERT_EQ(resident.size(), 12U);
    EXPECT_TRUE(resident[0].frame.cut.samples.empty());
    for (const Model* model : {&robust_model, &network_model}) {
      const std::vector<float> values = get_embeddings(*backend, *model, expected);
      EXPECT_EQ(get_embeddings(*backend, *model, resident), values);
      EXPECT_EQ(get_embeddings(*other_backend, *model, resident), values);
    }
    Frame& fetched = resident[5].frame;
    fetch_samples(std::array{&fetched});
    EXPECT_EQ(fetched.cut.samples, expected[5].frame.cut.samples);
    EXPECT_EQ(fetched.payload.noise_variance, expected[5].frame.payload.noise_variance);
    EXPECT_EQ(get_embeddings(*backend, robust_model, resident),
              get_embeddings(*backend, robust_model, expected));
  }
}

TEST(Robust, DetectsClippingOfOffCenterFrames) {
  const auto backend = make_cpu_backend();
  const Model model{{make_random_model(TrainingSettings::of("robust"), Family::kOfdm)}};
  Scenario scenario = kScenario;
  scenario.placement = Placement::kSingleLocation;
  scenario.rate_hz = 40e6;
  scenario.wifi_channels = {7};
  std::vector<Complex> samples = simulate_capture(scenario, 0, 1).samples;
  const float limit = 0.3F * std::ranges::max(samples, {}, &Complex::re).re;
  for (const bool is_clipped : {false, true}) {
    for (Complex& x : std::span(samples).first(is_clipped ? samples.size() : 0))
      x = {std::clamp(x.re, -limit, limit), std::clamp(x.im, -limit, limit)};
    for (const bool is_resident : {false, true}) {
      Receiver receiver(*backend, {.rate_hz = scenario.rate_hz,
                                   .channel_offsets_hz = {5e6},
                                   .keeps_samples_resident = is_resident});
      const std::vector<Packet> packets = push_samples(receiver, samples);
      ASSERT_FALSE(packets.empty());
      for (const Naming& naming : Identifier(*backend, model).identify(packets))
        EXPECT_EQ(naming.reason == InconclusiveReason::kClipped, is_clipped);
    }
  }
}

TEST(Robust, ScalesCfoToTheTrainingCarrier) {
  const auto simulate_at = [](double carrier_hz, bool is_carrier_known) {
    Scenario scenario = kScenario;
    scenario.carrier_hz = carrier_hz;
    std::vector<Packet> packets = simulate_packets(scenario, 10, 0);
    for (Packet& packet : packets) packet.frame.carrier_hz = is_carrier_known ? carrier_hz : 0;
    return packets;
  };
  const Model model = train_robust(simulate_at(5180e6, true));
  EXPECT_EQ(robust::get_gallery(model.parts[0]).reference_carrier_hz, 5180e6);
  const auto backend = make_cpu_backend();
  const auto get_min_cfo_ratio = [&](std::span<const Packet> packets) {
    return std::ranges::min(Identifier(*backend, model).identify(packets), {},
                            [](const Naming& naming) { return naming.claimed_score.cfo_ratio; })
        .claimed_score.cfo_ratio;
  };
  EXPECT_GT(get_min_cfo_ratio(simulate_at(5825e6, true)),
            get_min_cfo_ratio(simulate_at(5825e6, false)) + 2);
}

TEST(MakeWindow, RemovesReceiverImageOnlyFromCenteredFrames) {
  Frame frame = simulate_packets(kScenario, 1, 0).at(0).frame;
  const auto get_window = [&](Complex receiver_image) {
    std::vector<Complex> window(WindowShape{}.get_length());
    make_window(frame, {.receiver_image = receiver_image}, window.data());
    return window;
  };
  EXPECT_NE(get_window({0.02F, 0}), get_window({}));
  frame.center_offset_hz = 25e6;
  EXPECT_EQ(get_window({0.02F, 0}), get_window({}));
}

}  // namespace
}  // namespace rfprint::test
