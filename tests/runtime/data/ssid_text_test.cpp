#include "runtime/data/ssid_text.hpp"

#include <nlohmann/json.hpp>

#include "io/control_characters.hpp"
#include "kernels/base/random.hpp"
#include "runtime/data/event_json.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

TEST(SsidText, AnyBytesBecomePrintableTextAndParseBack) {
  EXPECT_EQ(format_ssid("Café \\x1b\x1B\xFF\xC2\x9B"), R"(Café \\x1b\x1b\xff\xc2\x9b)");
  EXPECT_EQ(format_ssid_cell("=1 + 1 "), R"(\x3d1 + 1\x20)");
  Random random(1, RandomStream::kSelfTest);
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes(random.next_index(33), 0);
    for (char& byte : bytes) byte = static_cast<char>(random.next_index(256));
    for (const std::string& text : {format_ssid(bytes), format_ssid_cell(bytes)}) {
      EXPECT_EQ(escape_control_characters(text), text);
      EXPECT_EQ(parse_ssid(text), bytes);
    }
  }
  for (const char* text : {"a\\", "\\n", "\\x4", "\\xzz"}) EXPECT_FALSE(parse_ssid(text)) << text;
}

TEST(FrameJson, HasFrameTypeBssidAndSsid) {
  constexpr MacAddress kStation{2, 0, 0, 0, 0, 1};
  constexpr MacAddress kAccessPoint{2, 0, 0, 0, 0, 2};
  const auto get_fields = [](std::vector<uint8_t> psdu) {
    Packet packet;
    packet.frame.set_psdu(std::move(psdu));
    const Json line =
        make_frame_json({.source = "", .channel = "", .receiver = "", .rate_hz = 20e6}, packet);
    return serialize_json(Json::array({line.at("frame_type"), line.at("bssid"), line.at("ssid")}));
  };
  std::vector<uint8_t> beacon = make_beacon(kAccessPoint, 0, 6, "a\"\n");
  EXPECT_EQ(get_fields(beacon), R"(["beacon","02:00:00:00:00:02","a\"\\x0a"])");
  EXPECT_EQ(get_fields(make_beacon(kAccessPoint, 0, 6, std::string(3, 0))),
            R"(["beacon","02:00:00:00:00:02",""])");
  EXPECT_EQ(get_fields(make_data_frame(kStation, kAccessPoint, 0, {})),
            R"(["data","02:00:00:00:00:02",null])");
  std::vector<uint8_t> acknowledgement{0xD4, 0, 0, 0, 2, 0, 0, 0, 0, 1};
  append_fcs(acknowledgement);
  EXPECT_EQ(get_fields(acknowledgement), R"(["ack",null,null])");
  beacon[37] = 200;  // The SSID element's length, which now exceeds the frame.
  EXPECT_EQ(get_fields(beacon), "[null,null,null]");  // The FCS is invalid.
  beacon.resize(beacon.size() - 4);
  append_fcs(beacon);
  EXPECT_EQ(get_fields(beacon), R"(["beacon","02:00:00:00:00:02",null])");
}

}  // namespace
}  // namespace rfprint::test
