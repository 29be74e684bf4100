#include "dsp/simulator/traffic.hpp"

#include <algorithm>

#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/mac.hpp"

namespace rfprint {
namespace {

using ofdm::kOversampling;

int draw_body_length(const Scenario& scenario, Random& random) {
  if (scenario.body_bytes != 0) return scenario.body_bytes;
  if (scenario.frame_lengths == FrameLengths::kShort) return 8 + random.next_index(64);
  const float quantile = random.next_uniform();
  const auto [min_length, max_length] = quantile < 0.35F   ? std::pair(28, 100)
                                        : quantile < 0.65F ? std::pair(100, 600)
                                                           : std::pair(1000, 1536);
  constexpr int kHeaderAndFcsBytes = 28;
  return min_length + random.next_index(max_length - min_length + 1) - kHeaderAndFcsBytes;
}

std::vector<uint8_t> draw_data_frame(const Scenario& scenario, const MacAddress& address,
                                     int sequence, Random& random) {
  std::vector<uint8_t> body(draw_body_length(scenario, random));
  for (uint8_t& byte : body) byte = random.next_index(256);
  constexpr MacAddress kAccessPoint{0x02, 0, 0, 0, 0, 0};
  return make_data_frame(address, kAccessPoint, sequence, body);
}

Transmission compose_dsss_frame(const Scenario& scenario, const MacAddress& address, int sequence,
                                Random& random) {
  const float default_rate_mbps = scenario.short_preamble ? 2 : 1;
  const float rate_mbps =
      dsss::is_rate(scenario.rate_mbps) ? scenario.rate_mbps : default_rate_mbps;
  const auto wifi_channel = static_cast<int>(std::lround((scenario.carrier_hz - 2407e6) / 5e6));
  std::vector<uint8_t> psdu = scenario.body_bytes != 0
                                  ? draw_data_frame(scenario, address, sequence, random)
                                  : make_beacon(address, sequence, std::clamp(wifi_channel, 1, 13));
  dsss::FrameSymbols symbols = dsss::encode_frame(
      psdu, rate_mbps, scenario.short_preamble ? dsss::kShortPreamble : dsss::kLongPreamble);
  const int sample_count = symbols.count_samples();
  return {Phy::kDsss,
          1,
          std::move(psdu),
          rate_mbps,
          sample_count,
          [symbols = std::move(symbols)](int cyclic_shift) {
            return dsss::modulate(symbols, kTurnOnLead - cyclic_shift * kOversampling);
          }};
}

/// Returns the PHY and the subchannel count of an OFDM frame.
std::pair<Phy, int> draw_ofdm_format(const Scenario& scenario, int max_subchannel_count,
                                     Random& random) {
  // Wide and HT frames use opposite tails of one variate, so both fractions refer to all frames.
  const float quantile = random.next_uniform();
  const bool is_duplicate = random.next_uniform() < scenario.duplicate_fraction;
  if (max_subchannel_count == 1 || quantile >= scenario.wide_frame_fraction)
    return {1 - quantile < scenario.ht_fraction ? Phy::kHt : Phy::kOfdm, 1};
  if (is_duplicate) return {Phy::kOfdm, max_subchannel_count};
  return {max_subchannel_count == 2 ? Phy::kHt : Phy::kVht, max_subchannel_count};
}

}  // namespace

Transmission compose_frame(const Scenario& scenario, const MacAddress& address, int sequence,
                           int max_subchannel_count, Random& random, Random& format_random) {
  if (scenario.traffic == Traffic::kDsss ||
      (scenario.traffic == Traffic::kMixed && sequence % 2 == 1))
    return compose_dsss_frame(scenario, address, sequence, random);

  const auto [phy, subchannel_count] =
      draw_ofdm_format(scenario, max_subchannel_count, format_random);
  const auto* rate =
      std::ranges::find(ofdm::get_legacy_rates(), scenario.rate_mbps, &ofdm::Rate::mbps);
  if (rate == ofdm::get_legacy_rates().end())
    rate = &ofdm::get_legacy_rates()[random.next_index(8)];
  const auto mcs = static_cast<int>(rate - ofdm::get_legacy_rates().data());
  std::vector<uint8_t> psdu = draw_data_frame(scenario, address, sequence, random);
  const unsigned scrambler_state = 1 + random.next_index(127);
  ofdm::FrameSymbols symbols{subchannel_count};
  if (phy == Phy::kOfdm) {
    symbols.duplicated = ofdm::encode_frame(psdu, *rate, scrambler_state);
  } else if (subchannel_count == 1) {
    symbols.duplicated = ofdm::encode_ht(psdu, mcs, scrambler_state);
  } else {
    symbols = ofdm::make_wideband_symbols(20 * subchannel_count, mcs, static_cast<int>(psdu.size()),
                                          random);
    psdu.clear();
  }
  const int sample_count = symbols.count_samples();
  return {phy,
          subchannel_count,
          std::move(psdu),
          static_cast<float>(rate->mbps),
          sample_count,
          [symbols = std::move(symbols)](int cyclic_shift) {
            std::vector<Complex> waveform = ofdm::modulate_frame(symbols, cyclic_shift);
            waveform.insert(waveform.begin(),
                            extent(kTurnOnLead - kOversampling, symbols.subchannel_count),
                            Complex{});
            return waveform;
          }};
}

}  // namespace rfprint
