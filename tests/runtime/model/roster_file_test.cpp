// The roster file grammar.
#include "io/file.hpp"
#include "rfprint/model.hpp"
#include "runtime/model/model_json.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

/// Returns the devices of the roster `text` as "name=address+address name=...". In both, @ stands
/// for the first five bytes of an address.
std::string parse_roster_text(std::string text) {
  const std::string prefix = "02:00:5e:10:00:";
  for (size_t i = 0; (i = text.find('@')) != std::string::npos;) text.replace(i, 1, prefix);
  const TemporaryDirectory directory;
  write_file(directory / "roster.csv", text);
  const Roster roster = Roster::read(directory / "roster.csv");
  std::string summary;
  for (const auto& [name, device] : roster.devices()) {
    EXPECT_TRUE(device.trusted);
    summary += (summary.empty() ? "" : " ") + name;
    for (char mark = '='; const MacAddress& address : device.addresses)
      summary += std::exchange(mark, '+') + to_string(address);
  }
  for (size_t i = 0; (i = summary.find(prefix)) != std::string::npos;)
    summary.replace(i, prefix.size(), "@");
  return summary;
}

TEST(RosterFile, ResultIsIndependentOfDialectAndHeader) {
  for (const char* text : {
           "café,@01,@0a\ntv,@02",
           "name,address\ncafé,@01,@0a\ntv,@02\n",
           "name,address\rcafé,@01\rtv,@02\rcafé,@0a\r,\r",
           "name,address\ncafé,@01;@0a\ntv,@02\n",
           "\uFEFFDevices\r\n\r\nMAC address;Device name;Notes\r\n@01, @0A;café;old\r\n@02;tv\r\n",
           "Home, 2027\nname;address\ncafé;@01 @0a\ntv;@02\n",
           "MAC addresses\n\"Name\",\"Wi-Fi MAC\"\n\"café\",\"@01\n@0a\"\n\"tv\",\"@02\"\n",
           "sep=|\nClient|MAC 2.4|MAC 5 GHz\ncafé|@01|@0a\ntv||@02\n",
           "Host name\tPhysical Address\n café\xC2\xA0\t@01\xC2\xA0\t@0a\ntv\t@02\n",
       }) {
    EXPECT_EQ(parse_roster_text(text), "café=@01+@0a tv=@02") << text;
  }
}

TEST(RosterFile, AcceptsCommonAddressSpellings) {
  for (const std::string address :
       {"02-00-5E-10-00-01", "02.00.5e.10.00.01", "0200.5e10.0001", "0200-5e10-0001",
        "02005e-100001", "02005E100001", "2:0:5e:10:0:1"}) {
    EXPECT_EQ(parse_roster_text("tv," + address), "tv=@01") << address;
  }
}

TEST(RosterFile, NameOrAddressMayBeAbsent) {
  EXPECT_EQ(parse_roster_text("tv\nlamp\n"), "lamp tv");
  EXPECT_EQ(parse_roster_text("name,address\nMac\n,@01\ntv,@02\n"), "@01=@01 Mac tv=@02");
  EXPECT_EQ(parse_roster_text("@01\n@02\n"), "@01=@01 @02=@02");
}

TEST(RosterFile, ReadsTrustAnyAddressAndSsidsAndStoresThem) {
  const TemporaryDirectory directory;
  write_file(directory / "roster.csv",
             "name,SSID,ssid 2,any_address,trusted\n"
             "router,\"a, b\",\\xff\\\\,,yes\nrouter,#guest\nphone,,,yes,TRUE\ntv,,,no,no\nlamp\n");
  const Json description = to_json_description(Roster::read(directory / "roster.csv"));
  const Roster roster = parse_roster(description);
  const auto& devices = roster.devices();
  EXPECT_THAT(devices.at("router").ssids, testing::ElementsAre("#guest", "a, b", "\xFF\\"));
  for (const auto& [name, device] : devices) {
    EXPECT_EQ(device.trusted, name == "router" || name == "phone") << name;
    EXPECT_EQ(device.allows_any_address, name == "phone") << name;
  }
  EXPECT_EQ(devices.size(), 4U);
}

TEST(RosterFile, RejectsAndNamesAnythingElse) {
  const std::pair<std::string, std::string> cases[] = {
      {"name,address\ntv,@01\n# stolen,@02\n", "row 3: '# stolen' starts like a comment"},
      {"address,name\n#@01,tv\n", "row 2: '#02:00:5e:10:00:01' starts like a comment"},
      {"name,address,blocked\ntv,@01,no\n", "row 1: unknown column 'blocked'"},
      {"name,address,trusted\ntv,@01,maybe\n", "row 2: trusted is 'maybe'; expected yes or no"},
      {"name,trusted\ntv,yes\ntv,no\n", "row 3: trusted is both yes and no for 'tv'"},
      {"name,trusted,Trusted\ntv,yes,no\n", "'Trusted' occurs twice"},
      {"name,ssid\ntv,a\\b\n", "row 2: the SSID 'a\\b' has an invalid escape"},
      {"name,ssid\ntv," + std::string(33, 'x'), "has 33 bytes; expected at most 32"},
      {"Devices\nname,Blocked MAC\ntv,@01\n", "row 2: unknown column 'Blocked MAC'"},
      {"name,label,address\ntv,a,@01\n", "'label' is a second name column"},
      {"tv,@01,no\n", "row 1: 'no' is not an address"},
      {"tv,192.168.100.101,@01\n", "'192.168.100.101' is not an address"},
      {"name,address\ntv,2.00E+10\n", "'2.00E+10' is not an address"},
      {"name,address\ntv,02:005e:10:00:01\n", "is not an address"},
      {"02:00:5e:10:00\n", "is not a name, nor an address"},
      {"tv @01\n", "is not a name, nor an address"},
      {"Geräte;Adresse der Karte\ntv;@01\n", "row 1: 'Geräte' has no address"},
      {"name,address\n\"tv,@01\nlamp,@02\n", "row 2: a quote is not closed"},
      {"name,address\nK\xFC"
       "che,@01\n",
       "row 2: the text is not UTF-8"},
      {std::string("\xFF\xFEn\0a\0", 6), "not UTF-8"},
      {"name,address\n\x1B[31mtv,@01\n", "control character"},
      {"name,address\ntv,@01\n```\n", "row 3: '```' is not a device name"},
      {"name,address,notes\n,,spare\n", "row 2: the row has neither a name nor an address"},
      {"a,@01\nb,@01\n", "both 'a' and 'b'"},
      {"name,address\n", "lists no devices"}};
  for (const auto& [text, expected_message] : cases) {
    const std::string& roster_text = text;
    EXPECT_THAT([&] { parse_roster_text(roster_text); }, throws_error_with(expected_message));
  }
}

}  // namespace
}  // namespace rfprint::test
