#include "runtime/inference/spoofing_detector.hpp"

#include "kernels/base/random.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

constexpr float kOwnerRatio = 10;
constexpr float kSpooferRatio = -20;

/// Returns the numbers, from 1, of the spoofer's frames that raise an alert. The owner sends
/// `owner_count` frames before each, and the spoofer one every `interval_seconds`.
std::vector<int> find_alerts(SpoofingDetector& detector, int spoofer_count, int owner_count,
                             double interval_seconds, double start_seconds = 0) {
  std::vector<int> alerts;
  for (int number = 1; number <= spoofer_count; ++number) {
    for (int i = 0; i <= owner_count; ++i) {
      const double seconds =
          start_seconds + interval_seconds * (number - 1 + (i + 1.0) / (owner_count + 1));
      if (detector.add_frame(i < owner_count ? kOwnerRatio : kSpooferRatio, {}, seconds).alert)
        alerts.push_back(number);
    }
  }
  return alerts;
}

TEST(SpoofingDetector, RareOrSlowSpooferRaisesOneAlert) {
  const std::tuple<int, double, int> cases[] = {
      {0, 0.01, 3}, {49, 0.01, 5}, {0, 301, 5}, {3000, 301, 12}, {10, 86'400, 5}};
  for (const auto& [owner_count, interval_seconds, expected_number] : cases) {
    SpoofingDetector detector;
    EXPECT_THAT(find_alerts(detector, 40, owner_count, interval_seconds),
                testing::ElementsAre(testing::Le(expected_number)))
        << owner_count << " " << interval_seconds;
  }
}

TEST(SpoofingDetector, RandomlySpacedSpooferStaysInOneEpisode) {
  SpoofingDetector detector;
  Random random(1, RandomStream::kSelfTest);
  int alert_count = 0;
  for (int i = 0; i < 50'000; ++i) {
    const float ratio = random.next_index(40) == 0 ? kSpooferRatio : kOwnerRatio;
    alert_count += detector.add_frame(ratio, {}, 0.01 * i).alert ? 1 : 0;
  }
  EXPECT_EQ(alert_count, 1);
}

TEST(SpoofingDetector, SpooferThatReturnsStartsAnotherEpisode) {
  SpoofingDetector detector;
  EXPECT_EQ(find_alerts(detector, 20, 49, 1).size(), 1U);
  EXPECT_EQ(find_alerts(detector, 20, 49, 1, 400).size(), 1U);
}

TEST(SpoofingDetector, IsolatedMismatchesRaiseNoAlert) {
  SpoofingDetector detector;
  EXPECT_THAT(find_alerts(detector, 20, 20'000, 2000), testing::IsEmpty());
}

}  // namespace
}  // namespace rfprint::test
