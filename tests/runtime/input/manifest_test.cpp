#include "runtime/input/manifest.hpp"

#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

/// Returns "device/channel" for the file data/a1.npz beside the manifest `text`.
std::string read_manifest_labels(const std::string& text) {
  const TemporaryDirectory directory;
  write_file(directory / "list.csv", text);
  const FileMetadata labels =
      Manifest(directory / "list.csv").get_labels(directory / "data/a1.npz");
  return labels.device + "/" + labels.channel;
}

TEST(Manifest, ResultIsIndependentOfDialectAndColumnOrder) {
  for (const char* text :
       {"a1.npz,Jo TV,kitchen\nb1.npz,label,hall\n", "My files\ndata\\a1.npz;Jo TV;kitchen\n",
        "file,location,device id\na1,kitchen,Jo TV\n",
        "Recordings,2027\nSite,Notes,File name,Transmitter\nkitchen,,a1,Jo TV\n",
        "\xEF\xBB\xBFsep=;\r\nfile;device;room\r\na1.npz; Jo TV ;kitchen\r\n;;\r\n",
        "file\tdevice\tchannel\na1.npz\tJo TV\tkitchen\nb1.npz\tSmith, J\n"}) {
    EXPECT_EQ(read_manifest_labels(text), "Jo TV/kitchen") << text;
  }
}

TEST(Manifest, RejectsAmbiguousOrMalformedRows) {
  const std::pair<std::string, std::string> cases[] = {
      {"file,location,radio\na1.npz,kitchen,tv\n", "no column named 'device'"},
      {"Datei;Ort;Gerät\na1.npz;kitchen;tv\n", "'Datei' may be a file or a column name"},
      {"file,device,channel,location\na1.npz,tv,6,kitchen\n", "'channel' and 'location'"},
      {"file,device\na1.npz,Smith, J\n", "row 2: the row has 3 columns"},
      {"file,device\na1.npz,#N/A\n", "row 2: the device is the spreadsheet error #N/A"},
      {"file,device\n,tv\n", "row 2: the row has no file name"},
      {"file,device\ndata/a1.npz,\na1,tv\n", "has no device label"},
      {"file,device\na1.npz,B\xFCro\n", "row 2: the text is not UTF-8"},
      {"a1.npz,tv\na1.npz,lamp\n", "listed twice"}};
  for (const auto& [text, expected_message] : cases) {
    const std::string& manifest_text = text;
    EXPECT_THAT([&] { read_manifest_labels(manifest_text); }, throws_error_with(expected_message));
  }
}

}  // namespace
}  // namespace rfprint::test
