// Tests of metadata columns in data sets, packet sets and filters.
#include "runtime/data/dataset.hpp"
#include "runtime/data/packet_filter.hpp"
#include "runtime/data/packet_set.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

Packet make_burst_packet(Columns columns) {
  Packet packet{.frame = {}, .device = "tv", .columns = std::move(columns)};
  packet.frame.phy = Phy::kBurst;
  return packet;
}

TEST(Column, ConvertsEarlierValuesToTheLatestType) {
  Column column;
  column.append(true);
  column.append(std::nullopt);
  column.append(-0.0);
  EXPECT_EQ(column.get_value(0), ColumnValue(1.0));
  EXPECT_EQ(column.get_value(2), ColumnValue(0.0));
  column.append("north");
  EXPECT_EQ(column.get_value(0), ColumnValue("1"));
  EXPECT_EQ(column.get_value(1), std::nullopt);
}

TEST(Column, ParsesNumbersButNotIdentifiers) {
  EXPECT_EQ(parse_column_value("-12"), ColumnValue(-12));
  EXPECT_EQ(parse_column_value("0.5"), ColumnValue(0.5));
  for (const std::string text : {"007", "1-10", "nan", "123456789012345678901"})
    EXPECT_EQ(parse_column_value(text), ColumnValue(text));
}

TEST(Dataset, GroupsEntriesByMetadataOrBuiltinColumn) {
  Dataset dataset(Family::kBurst);
  const Recording recording{"a.npz", "hall", ""};
  for (const Columns& columns : {Columns{{"day", 2}}, {}, {{"day", 1.0}}, {{"day", 2.0}}})
    dataset.add_packet(recording, make_burst_packet(columns), "tv");
  EXPECT_THAT(
      dataset.group_entries("day", "hold_out"),
      ElementsAre(Pair(ColumnValue(1), ElementsAre(2)), Pair(ColumnValue(2), ElementsAre(0, 3))));
  EXPECT_EQ(dataset.group_entries("channel", "hold_out").at("hall").size(), 4U);
  EXPECT_THAT([&] { dataset.group_entries("snr_db", "hold_out"); },
              throws_error_with("`hold_out`: no packet has a value in the column 'snr_db'"));
}

TEST(PacketFilter, RejectsAnUnknownColumnAtTheFirstPacketOfAStream) {
  const Recording stream{.source = "-", .channel = "", .receiver = "", .streamed = true};
  PacketFilter builtin_filter("where", std::vector<std::string>{"mac=02:00:00:00:00:01"});
  EXPECT_FALSE(builtin_filter.select_packet(stream, make_burst_packet({})));
  EXPECT_NO_THROW(builtin_filter.require_selection());
  PacketFilter filter("where", std::vector<std::string>{"day=1"});
  EXPECT_THAT([&] { filter.select_packet(stream, make_burst_packet({})); },
              throws_error_with("column 'day'"));
}

TEST(PacketSet, StoresTheFrequencyAndTimeOfEachFrame) {
  Packet packet = make_burst_packet({});
  packet.frame.carrier_hz = 2412e6;
  packet.frame.center_offset_hz = -25e6;
  packet.utc =
      std::chrono::system_clock::time_point(std::chrono::microseconds(1'800'000'000'000'001));
  const TemporaryDirectory directory;
  PacketSetWriter writer(directory / "set");
  writer.begin({"wide", "", "", 80e6, 2437e6});
  writer.take({&packet, 1});
  writer.end(0);
  writer.commit();
  PacketList stored;
  read_packet_set(directory / "set", "", stored);
  EXPECT_EQ(stored.packets.at(0).frame.carrier_hz, 2412e6);
  EXPECT_EQ(stored.packets.at(0).frame.center_offset_hz, -25e6);
  EXPECT_EQ(stored.packets.at(0).utc, packet.utc);
}

}  // namespace
}  // namespace rfprint::test
