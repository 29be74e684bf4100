// The networks' automatic settings, and their convergence on small sets.
#include "runtime/recipes/recipe.hpp"
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

TrainingSettings get_resolved_defaults(const char* recipe, Family family, size_t packet_count) {
  TrainingSettings settings = TrainingSettings::of(recipe);
  get_recipe(recipe).apply_automatic_settings(settings, family, packet_count);
  return settings;
}

TEST(NetworkDefaults, BatchSizeFollowsThePacketCount) {
  for (const auto& [packet_count, batch_size] :
       {std::pair(10, 16), {3600, 32}, {24'000, 256}, {10'000'000, 512}})
    EXPECT_EQ(get_resolved_defaults("cvcnn", Family::kOfdm, packet_count).batch, batch_size);
  EXPECT_EQ(get_resolved_defaults("complex-resnet", Family::kDsss, 24'000).batch, 64);
}

TEST(NetworkDefaults, TripletRecipesAugmentOnlyWifiFrames) {
  EXPECT_EQ(get_resolved_defaults("tripletdann", Family::kOfdm, 3600).augment, "fresh");
  EXPECT_EQ(get_resolved_defaults("tripletdann", Family::kOfdm, 3600).augment_tgn, "B");
  EXPECT_EQ(get_resolved_defaults("tripletdann", Family::kBurst, 3600).augment, "none");
  EXPECT_EQ(get_resolved_defaults("cvcnn", Family::kOfdm, 3600).augment, "none");
}

TEST(NetworkDefaults, ExplicitSettingsAreKept) {
  TrainingSettings settings = TrainingSettings::of("complex-resnet");
  settings.batch = 512;
  settings.architecture.widths = {32, 32, 64};
  get_recipe(settings.recipe).apply_automatic_settings(settings, Family::kBurst, 100);
  EXPECT_EQ(settings.batch, 512);
  EXPECT_THAT(settings.architecture.widths, testing::ElementsAre(32, 32, 64));
}

using SmallBurstSet = CommandLineTest;

TEST_F(SmallBurstSet, ResNetIsNoWorseThanPsdKnnOnRandomPayloads) {
  // QPSK through a short filter for each device. Only the spectrum generalizes to new payloads.
  run_python(R"(
rng = np.random.default_rng(3)
filters = np.eye(1, 5, 2) + 0.06 * rng.standard_normal((5, 10)).view(complex)
device = np.arange(400) % 5
for name in ("training", "test"):
    symbols = np.repeat(1j ** rng.integers(0, 4, (400, 128)), 2, 1)
    iq = np.array([np.convolve(x, filters[d], "same") for x, d in zip(symbols, device)])
    iq += rng.normal(0, 0.07, (400, 512)).view(complex)
    np.savez(name, iq=iq.astype("complex64"), device=device)
)");
  const auto measure_accuracy = [&](const std::string& recipe) -> double {
    expect_success("rfprint train training.npz --overwrite -o model --recipe " + recipe);
    return expect_success("rfprint eval model test.npz --json")
        .parse_json_lines()
        .at(0)["accuracy"];
  };
  const double baseline_accuracy = measure_accuracy("psd-knn");
  EXPECT_GE(measure_accuracy("complex-resnet --epochs 20"), baseline_accuracy);
  EXPECT_GE(measure_accuracy("robust"), baseline_accuracy);
}

}  // namespace
}  // namespace rfprint::test
