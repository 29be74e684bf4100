// libFuzzer target. The environment variable PARSER selects an entry of kParsers. Throwing Error is
// allowed; any other exception or a crash is a bug.
#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>
#include <fstream>
#include <map>

#include "dsp/wifi/mac.hpp"
#include "io/formats/plugin/lzf.hpp"
#include "io/safetensors.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/ops/ofdm/mpdu.hpp"
#include "rfprint.hpp"
#include "runtime/data/packet_set.hpp"
#include "runtime/input/file_labels.hpp"

namespace rfprint {
namespace {

Path write_input_file(const char* name, std::string_view bytes) {
  static const Path directory = [] {
    Path path = std::filesystem::temp_directory_path() / fmt::format("rfprint-fuzz-{}", getpid());
    create_directories(path);
    return path;
  }();
  std::ofstream(directory / name, std::ios::binary) << bytes;
  return directory / name;
}

void run_ignoring_errors(const std::function<void()>& function) {
  try {
    function();
  } catch (const Error&) {
    return;
  }
}

Backend& get_backend() {
  static const std::unique_ptr<Backend> cpu = make_cpu_backend();
  return *cpu;
}

/// Slices the input, so that the time is spent in the parser instead of the receiver.
void fuzz_input_file(const Path& path) {
  PacketList list;
  run_ignoring_errors([&] {
    read_packets({&path, 1}, {.raw = {.rate_hz = 1e6}, .slice_samples = 64}, get_backend(), list);
  });
}

void fuzz_table(const Path& path) {
  fuzz_input_file(path);
  run_ignoring_errors([&] { Roster::read(path); });
  run_ignoring_errors([&] { FileLabels({.from = path}).get_labels("a.dat"); });
}

/// Builds an .xlsx file from NUL-separated XML parts, because a mutated zip file would fail its CRC
/// check.
std::string make_workbook(std::string_view parts) {
  std::string zip(parts.size() + 4096, 0);
  size_t used_bytes = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_zip_set_compression_store(writer);
  archive_write_set_bytes_per_block(writer, 0);
  archive_write_open_memory(writer, zip.data(), zip.size(), &used_bytes);
  for (const char* name : {"xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/sharedStrings.xml",
                           "xl/worksheets/sheet2.xml"}) {
    const std::string_view part = parts.substr(0, parts.find('\0'));
    parts.remove_prefix(std::min(part.size() + 1, parts.size()));
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(part));
    archive_write_header(writer, entry);
    archive_write_data(writer, part.data(), part.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return zip.substr(0, used_bytes);
}

/// Writes a stored file with its checksum corrected, so that mutations reach the checks behind it.
Path write_with_valid_checksum(std::string bytes) {
  const Path path = write_input_file("stored", bytes);
  run_ignoring_errors([&] {
    const TensorReader reader(path);
    const std::string stored_checksum = reader.get_metadata(kChecksumKey);
    const size_t offset = bytes.find(stored_checksum);
    if (stored_checksum.size() == 8 && offset != std::string::npos)
      bytes.replace(offset, 8, reader.compute_checksum());
  });
  return write_input_file("stored", bytes);
}

/// Selects the format of a recorder's file by its first bytes. A first byte "/" precedes
/// the name of a raw file, and a first byte "H" precedes a detached GNU Radio header.
void fuzz_recording(std::string_view bytes) {
  if (bytes.starts_with('/')) {
    std::string name(bytes.substr(1, 200));
    std::erase_if(name, [](char c) { return c == '/' || c == 0; });
    const Path path = write_input_file(("raw-" + name).c_str(), std::string(2048, 1));
    fuzz_input_file(path);
    remove(path);
  } else if (bytes.starts_with('H')) {
    write_input_file("detached.dat.hdr", bytes.substr(1));
    fuzz_input_file(write_input_file("detached.dat", std::string(2048, 1)));
  } else if (bytes.starts_with('\x07') || bytes.starts_with('\x09')) {
    fuzz_input_file(write_input_file("inline.dat", bytes));
  } else if (bytes.starts_with('B')) {
    fuzz_input_file(write_input_file("a.bb", bytes));
  } else if (bytes.size() >= 32) {
    std::string sdrangel(bytes);
    const uLong crc = crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), 28);
    std::memcpy(&sdrangel[28], &crc, 4);
    fuzz_input_file(write_input_file("a.sdriq", sdrangel));
  }
}

/// Reads a WAV file, or decompresses any other input with HDF5's LZF filter.
void fuzz_wav_or_lzf(std::string_view bytes) {
  if (bytes.starts_with('R') || bytes.starts_with("BW64"))
    return fuzz_input_file(write_input_file("a.wav", bytes));
  std::vector<uint8_t> output(bytes.empty() ? 0 : 16 * static_cast<uint8_t>(bytes.back()));
  run_ignoring_errors([&] {
    decompress_lzf({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}, output);
  });
}

void fuzz_sigmf(std::string_view bytes) {
  static const Path data = write_input_file("a.sigmf-data", std::string(4096, 'x'));
  const char* name = "a.sigmf";
  if (bytes.starts_with('{')) {
    name = bytes.find("\"collection\"") != std::string_view::npos ? "a.sigmf-collection"
                                                                  : "a.sigmf-meta";
  } else if (bytes.starts_with('\x1f') || bytes.starts_with('\xfd') || bytes.starts_with("PK")) {
    name = "a.sigmf.gz";
  }
  const std::array paths{write_input_file(name, bytes).string()};
  // InputFiles expands a collection into its recordings.
  run_ignoring_errors([&] {
    for (const Path& path : InputFiles(paths).files) fuzz_input_file(path);
  });
}

void fuzz_stored_file(std::string_view bytes) {
  static const std::vector<Packet> packets = [] {
    PacketList list;
    receive_location(get_backend(), {.devices = 2, .traffic = Traffic::kMixed}, 0, 2, list);
    return list.packets;
  }();
  const Path path = write_with_valid_checksum(std::string(bytes));
  run_ignoring_errors([&] { Identifier(get_backend(), load_model(path)).identify(packets); });
  run_ignoring_errors([&] {
    PacketList list;
    read_packet_set(path, "", list);
    compute_features(get_backend(), list.packets, FeatureKind::kPsd,
                     settings_for(FeatureKind::kCis), true);
  });
}

void fuzz_receiver(std::string_view bytes) {
  static Receiver receiver(get_backend(), {});
  std::vector<ComplexInt16> samples(bytes.size() / sizeof(ComplexInt16) + 1);
  std::ranges::copy(bytes, reinterpret_cast<char*>(samples.data()));
  receiver.push(samples);
  receiver.finish();
  receiver.restart(0);
  const std::vector<uint8_t> psdu(bytes.begin(),
                                  bytes.begin() + std::min<ptrdiff_t>(std::ssize(bytes), 200));
  static const FcsTables fcs_tables = make_fcs_tables();
  FcsScratch scratch;
  ofdm::find_valid_mpdu(SimdTeam{}, psdu.data(), static_cast<int>(psdu.size()),
                        /*is_aggregate=*/true, fcs_tables, scratch);
  Frame().set_psdu(psdu);
}

const std::map<std::string, void (*)(std::string_view)> kParsers{
    {"numpy",
     [](std::string_view bytes) {
       fuzz_input_file(write_input_file(bytes.starts_with("PK") ? "a.npz" : "a.npy", bytes));
     }},
    {"sigmf", fuzz_sigmf},
    {"iq_tar",
     [](std::string_view bytes) { fuzz_input_file(write_input_file("a.iq.tar", bytes)); }},
    {"recording", fuzz_recording},
    {"wav", fuzz_wav_or_lzf},
    {"csv", [](std::string_view bytes) { fuzz_table(write_input_file("a.csv", bytes)); }},
    {"xlsx",
     [](std::string_view bytes) {
       fuzz_input_file(write_input_file("a.xlsx", make_workbook(bytes)));
     }},
    {"stored", fuzz_stored_file},
    {"receiver", fuzz_receiver}};

}  // namespace
}  // namespace rfprint

extern "C" int LLVMFuzzerTestOneInput(const char* bytes,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  static const char* const name = std::getenv("PARSER");
  rfprint::set_threads(1);
  rfprint::kParsers.at(name != nullptr ? name : "")({bytes, size});
  return 0;
}
