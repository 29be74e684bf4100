#include "runtime/input/wifi_channels.hpp"

#include "dsp/wifi/channels.hpp"
#include "runtime/input/receiver_options.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(WifiChannels, NumbersMapToFrequenciesAndBack) {
  int channel_count = 0;
  for_each_wifi_channel([&](int number, double frequency_hz) {
    EXPECT_EQ(find_wifi_channel(frequency_hz - 0.9e6), number);
    EXPECT_EQ(find_wifi_channel(frequency_hz + 1.1e6), std::nullopt);
    ++channel_count;
  });
  EXPECT_EQ(channel_count, 14 + 37 + 60);
  EXPECT_EQ(get_wifi_channel_hz(233, 6), 7115e6);
  for (const double frequency_hz : {0.0, -1e9, 5210e6, 1e300, double{NAN}})
    EXPECT_EQ(find_wifi_channel(frequency_hz), std::nullopt);
}

TEST(WifiChannels, AmbiguousNumbersFollowThePrefixThenTheCapture) {
  const auto resolve = [](const char* text, double center_hz = 0) {
    return get_wifi_frequencies_hz(WifiChannels::parse(text), center_hz);
  };
  EXPECT_THAT(resolve("11,1,6,1"), ElementsAre(2412e6, 2437e6, 2462e6));
  EXPECT_THAT(resolve("1,5"), ElementsAre(2412e6, 2432e6));
  EXPECT_THAT(resolve("1,5", 5985e6), ElementsAre(5955e6, 5975e6));
  EXPECT_THAT(resolve("6g:1,5", 2437e6), ElementsAre(5955e6, 5975e6));
  EXPECT_THAT(resolve("13,17"), ElementsAre(6015e6, 6035e6));
  EXPECT_THAT(resolve("149"), ElementsAre(5745e6));
  EXPECT_THAT(resolve("149", 6700e6), ElementsAre(6695e6));
}

TEST(WifiChannels, ParseRejectsInvalidText) {
  for (const char* text :
       {"", "0", "15", "-1", "6,", ",6", "6 ", "six", "6.0", "1,36", "5g:6", "6g:", "all,6"})
    EXPECT_THAT([&] { WifiChannels::parse(text); }, throws_error_with("`wifi_channel=")) << text;
}

TEST(WifiChannels, DefaultIsEveryCoveredChannel) {
  EXPECT_EQ(find_covered_offsets_hz(2442e6, 80e6).size(), 13U);
  EXPECT_THAT(find_covered_offsets_hz(2437e6 + 40, 20e6), ElementsAre(0));
  EXPECT_THAT(find_covered_offsets_hz(5210e6, 80e6), ElementsAre(-30e6, -10e6, 10e6, 30e6));
  EXPECT_THAT(find_covered_offsets_hz(5985e6, 40e6), ElementsAre(-10e6, 10e6));
  EXPECT_THAT(find_covered_offsets_hz(2450e6, 25e6), ElementsAre(-3e6, 0, 2e6));
  EXPECT_THAT(find_covered_offsets_hz(915e6, 80e6), ElementsAre(0));
}

TEST(WifiChannels, SelectionTunesARadio) {
  const auto tune = [](const char* text, double frequency_hz = 0, double rate_hz = 0) {
    const RadioSettings radio =
        resolve_radio_settings({.raw = {.rate_hz = rate_hz},
                                .radio = {.frequency_hz = frequency_hz},
                                .wifi_channels = WifiChannels::parse(text)});
    return std::pair(radio.frequency_hz, radio.rate_hz);
  };
  EXPECT_THAT(tune("6"), Pair(2437e6, 20e6));
  EXPECT_THAT(tune("1,6,11"), Pair(2437e6, 100e6));
  EXPECT_THAT(tune("1,6,11", 0, 80e6), Pair(2437e6, 80e6));
  EXPECT_THAT(tune("36,40"), Pair(5190e6, 50e6));
  EXPECT_THAT(tune("6", 2432e6), Pair(2432e6, 40e6));
  EXPECT_THAT(tune("all"), Pair(2442e6, 100e6));
  EXPECT_THAT(tune("all", 5210e6, 80e6), Pair(5210e6, 80e6));
  EXPECT_THAT([&] { tune("1,11", 0, 40e6); }, throws_error_with("covers only 2417 to 2457 MHz"));
  EXPECT_THAT([&] { tune("36,165"); }, throws_error_with("covers only"));
}

TEST(WifiChannels, SeveralChannelsRequireACenterFrequency) {
  InputOptions options{.wifi_channels = WifiChannels::parse("1,6")};
  const auto check_options = [&] { check_receiver_options({.rate_hz = 80e6}, "raw", options); };
  EXPECT_THAT(check_options, throws_error_with("center frequency is unknown"));
  options.radio.frequency_hz = 2437e6;
  EXPECT_THAT(make_receiver_settings({.rate_hz = 80e6}, options).channel_offsets_hz,
              ElementsAre(-25e6, 0));
  options.frequency_offset_hz = 5e6;
  EXPECT_THAT(check_options, throws_error_with("specify only one"));
}

}  // namespace
}  // namespace rfprint::test
