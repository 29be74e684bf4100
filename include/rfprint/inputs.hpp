// Reads packets from files, pipes, radios and memory. docs/inputs.md describes the formats.
//
// Error and log messages refer to an option by the name given in backticks below, such as `rate`.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rfprint/backend.hpp"
#include "rfprint/complex.hpp"
#include "rfprint/export.hpp"
#include "rfprint/log.hpp"
#include "rfprint/packet.hpp"

namespace rfprint {

/// How to interpret a file's samples.
struct RawOptions {
  std::string format{};    ///< `format`: SigMF datatype of raw samples, such as "ci16_le".
  double rate_hz = 0;      ///< `rate`: sample rate, up to 1e12; 0 if unknown.
  std::string variable{};  ///< `variable`: name of the sample array, or of a workbook's sheet.
  /// `layout`: one character per array axis (N for bursts, L for samples, A for antennas, 2 for
  /// I/Q), or "halves" or "interleaved". If empty, it is inferred from the shape.
  std::string layout{};
  std::string label_variable{};           ///< `label_variable`: name of the device label array.
  std::vector<std::string> row_labels{};  ///< Device label per row; overrides those in the file.
  /// `sigmf_channel`: index of the only antenna or interleaved stream to read; -1 for all.
  int sigmf_channel = -1;
  /// `interleaved_channels`: number of sample-interleaved streams in a binary file, up to 64; 0 for
  /// the number that the file states, or else 1.
  int interleaved_channels = 0;
  /// Whether `format`, `rate` and `interleaved_channels` replace the values that a file states, or
  /// only supply missing ones. A disagreement is logged as a warning in both cases. For files that
  /// were found in a directory, this is always false.
  bool overrides_metadata = true;
};

/// Sources of labels that apply to whole files.
struct RFPRINT_API LabelOptions {
  /// `labels`: "folder" for the parent directory's name, "file" for the file's stem, the path of a
  /// manifest or of a label array, or empty to use the labels in the inputs.
  std::string from{};
  /// `label_pattern`: regular expression whose first group in an input's path is the device label.
  std::string device_pattern{};
  /// `channel_pattern`: the same for the channel label.
  std::string channel_pattern{};

  /// Returns `from` if it is the path of a manifest or a label array, and otherwise nullopt.
  std::optional<Path> file() const;
};

/// Options that set, select by, and label by the columns of packets, in that order.
struct ColumnOptions {
  Columns values{};  ///< `column`: metadata for every packet, which replaces that of the inputs.
  /// `where`: conditions that a packet must all satisfy. Each is a column's name, followed by = or
  /// != and comma-separated values, or by <, <=, > or >= and one value, such as "day=1,2".
  std::vector<std::string> conditions{};
  /// `channel_column`: the columns whose values, joined by spaces, replace the channel label.
  std::vector<std::string> channel_columns{};

  /// Returns whether any member is not empty.
  bool is_set() const { return !values.empty() || !conditions.empty() || !channel_columns.empty(); }
};

/// A selection of 20 MHz Wi-Fi channels. By default, a capture is searched on every channel that it
/// covers, or only at its centre if its frequency is unknown.
struct RFPRINT_API WifiChannels {
  /// Parses the value of `wifi_channel`.
  /// @param text "all", or numbers separated by commas, optionally after "2.4g:", "5g:" or "6g:".
  /// @throws Error if `text` has another form, or no band has all of its numbers.
  static WifiChannels parse(std::string_view text);

  /// Returns whether the selection differs from the default.
  bool is_set() const { return is_all || !numbers.empty(); }

  std::vector<int> numbers{};  ///< Channel numbers of one band.
  /// The band of `numbers`: 2 (for 2.4), 5 or 6 GHz. With 0 it is the band nearest to the capture's
  /// centre frequency, or the lowest one that has the numbers if that is unknown.
  int band_ghz = 0;
  /// Like the default, but an unknown frequency is an error, and a radio without one is tuned to
  /// the 2.4 GHz band. `numbers` must be empty.
  bool is_all = false;
};

/// Settings requested from a radio, which may round or clip them.
struct RadioSettings {
  /// `freq`: centre frequency, also of a capture that states none. With 0, a radio is centred on
  /// `InputOptions::wifi_channels`.
  double frequency_hz = 0;
  /// Sample rate. It is raised to cover `InputOptions::wifi_channels`. A non-zero
  /// `RawOptions::rate_hz` overrides it.
  double rate_hz = 20e6;
  std::optional<double> gain_db{};  ///< Defaults to the midpoint of the radio's gain range.
  std::string antenna{};            ///< Antenna port; empty for UHD's default.
  double lo_offset_hz = 0;          ///< Offset of the local oscillator from `frequency_hz`.
  int channel_index = 0;  ///< `radio_channel`: index of the receive channel within `subdevice`.
  /// `subdev`: UHD subdevice specification, such as "A:B"; empty for the radio's default.
  std::string subdevice{};
  double bandwidth_hz = 0;  ///< `bandwidth`: analog filter bandwidth; 0 for the radio's default.
  /// `clock_source`: frequency reference, such as "external" or "gpsdo"; empty for the default.
  std::string clock_source{};
};

/// Duration and buffering of a stream: a radio, a pipe or a real-time replay.
struct IngestOptions {
  double seconds = 0;        ///< Stream time to read, including gaps; 0 for no limit.
  double deadline_us = 250;  ///< Maximum duration of one block of a real-time stream.
  int ring_mib = 128;        ///< Ring buffer size for a real-time stream, in MiB.
};

/// Options of `read_packets`.
struct InputOptions {
  /// Whether the rows of a burst array are searched for Wi-Fi frames or used as they are.
  enum class Receive : uint8_t {
    kNever,
    kAtWifiRates,  ///< Only if the receiver supports the array's sample rate.
    kAlways,
  };

  RawOptions raw{};
  std::string channel{};  ///< `channel`: channel label of every input; empty for each file's stem.
  LabelOptions labels{};
  ColumnOptions columns{};
  /// `slice`: length in samples, from 16 to 16384, of the bursts that captures are cut into. If 0,
  /// only captures whose sample rate is too low for Wi-Fi are sliced.
  int slice_samples = 0;
  Receive receive_bursts = Receive::kNever;
  double false_alarm_rate = 1e-3;  ///< False-alarm probability per sample of the CFAR detector.
  int chunk_samples = 1 << 17;     ///< Samples per read at 20 MS/s. It does not affect results.
  /// Whether to read several files concurrently. Faster unless the sink itself uses all threads.
  bool files_in_parallel = false;

  RadioSettings radio{};
  IngestOptions ingest{};
  /// Whether to replay files at their sample rate, and to drop samples instead of blocking a pipe.
  bool real_time = false;
  /// Whether `stop_requested` ends a pipe or a replay like end of input, as it does for a radio,
  /// instead of throwing Stopped.
  bool stop_ends_stream = false;
  LogCallback note{};  ///< Receives log messages; may be empty.

  bool swap_iq = false;  ///< `swap_iq`: whether to exchange I and Q.
  /// `frequency_offset`: centre of the Wi-Fi channel minus the centre of the capture, in Hz.
  double frequency_offset_hz = 0;
  WifiChannels wifi_channels{};  ///< `wifi_channel`: the Wi-Fi channels to receive.

  /// Returns `channel` if it is set, and otherwise `default_label`.
  /// @param default_label The channel label that the input itself provides.
  std::string get_channel_label(const std::string& default_label) const {
    return channel.empty() ? default_label : channel;
  }
};

/// The paths of inputs, and the results of the directory search that produced them.
struct RFPRINT_API InputPathList : std::vector<Path> {
  /// Returns the options that apply to one input, which differ if it was found in a directory.
  /// @param path An element of this list.
  /// @param options The options for all inputs.
  RawOptions get_raw_options(const Path& path, RawOptions options) const;

  /// Returns a list of one input, without the warnings.
  /// @param path An element of this list.
  InputPathList select(const Path& path) const;

  std::set<Path> directory_entries{};   ///< The elements that were found in a directory.
  std::vector<std::string> warnings{};  ///< Reports of the files that the search skipped.
};

/// A list of inputs with directories expanded and duplicates removed.
struct RFPRINT_API InputFiles {
  /// Expands each directory recursively, in path order. A recording that is listed twice, for
  /// example by both of its SigMF files, appears once.
  /// @param inputs Paths of files or directories, "-" for standard input, or "usrp:ARGS".
  /// @param label_file A manifest or label array to exclude from the directory search.
  /// @throws Error if an input does not exist, or a directory contains no input.
  explicit InputFiles(std::span<const std::string> inputs,
                      const std::optional<Path>& label_file = {});

  /// Checks that writing a file would not overwrite an input.
  /// @param output Path of the file to be written.
  /// @throws Error if `output` is one of the inputs, their data files or the label file.
  void protect_from(const Path& output) const;

  InputPathList files;  ///< The argument for `read_packets`.
  uint64_t bytes = 0;   ///< Total size of the sample files. Pipes and radios count as 0.

 private:
  std::set<Path> canonical_paths_;
};

/// Pre-segmented bursts of equal length in the caller's host memory.
struct BurstBatch {
  /// Row-major (burst_count, burst_length) samples. Pad shorter bursts with zeros.
  std::span<const std::complex<float>> samples{};
  size_t burst_length = 0;  ///< Samples per row.
  double rate_hz = 0;       ///< Sample rate; 0 if unknown.
  /// Device labels: one per burst, one for all bursts, or none.
  std::vector<std::string> device_labels{};
  /// Channel labels: one per burst, one for all bursts, or none.
  std::vector<std::string> channel_labels{};
};

/// Reads captures, arrays, packet sets and streams in order, and passes their packets to a sink as
/// they are detected.
/// @param files The inputs, each of which is treated as named directly.
/// @param options How to interpret and label the inputs.
/// @param backend Runs the receiver.
/// @param sink Receives one or more recordings per input.
/// @throws Error if an option or an input is invalid; Stopped if `stop_requested` is set.
RFPRINT_API void read_packets(std::span<const Path> files, const InputOptions& options,
                              Backend& backend, PacketSink& sink);

/// Like the `std::span<const Path>` overload, but first logs the files that a directory search
/// skipped, and lets the metadata of the files that it found take precedence over `options.raw`.
/// @param files The inputs, normally `InputFiles::files`.
/// @param options How to interpret and label the inputs.
/// @param backend Runs the receiver.
/// @param sink Receives one or more recordings per input.
/// @throws Error if an option or an input is invalid; Stopped if `stop_requested` is set.
RFPRINT_API void read_packets(const InputPathList& files, const InputOptions& options,
                              Backend& backend, PacketSink& sink);

/// Reads one capture from host memory, with the same results as a raw file of the same samples.
/// Frames are labelled with their transmitter address. The recording's source is "array".
/// @param samples Complex baseband samples, shape (sample_count). They are not retained.
/// @param rate_hz Sample rate.
/// @param options Uses `channel`, `slice_samples`, `false_alarm_rate`, `chunk_samples` and `note`.
/// @param backend Runs the receiver.
/// @param sink Receives one recording.
/// @throws Error if `samples` is empty or not finite, or `rate_hz` is unsupported; Stopped if
/// `stop_requested` is set.
RFPRINT_API void read_packets(std::span<const std::complex<float>> samples, double rate_hz,
                              const InputOptions& options, Backend& backend, PacketSink& sink);

/// Reads one capture in the simulator's sample type, like the `std::complex<float>` overload.
/// @param samples Complex baseband samples, shape (sample_count).
/// @param rate_hz Sample rate.
/// @param options See the `std::complex<float>` overload.
/// @param backend Runs the receiver.
/// @param sink Receives one recording.
/// @throws Error or Stopped, as the `std::complex<float>` overload does.
RFPRINT_API void read_packets(std::span<const Complex> samples, double rate_hz,
                              const InputOptions& options, Backend& backend, PacketSink& sink);

/// Reads one capture of 16-bit samples, like the `std::complex<float>` overload.
/// @param interleaved_iq I and Q values, shape (sample_count, 2), with full scale at 32768.
/// @param rate_hz Sample rate.
/// @param options See the `std::complex<float>` overload.
/// @param backend Runs the receiver.
/// @param sink Receives one recording.
/// @throws Error if the length of `interleaved_iq` is odd, and as that overload does.
RFPRINT_API void read_packets(std::span<const int16_t> interleaved_iq, double rate_hz,
                              const InputOptions& options, Backend& backend, PacketSink& sink);

/// Reads pre-segmented bursts from host memory, with the same results as an array file.
/// @param bursts The samples and their labels. They are not retained.
/// @param options Uses `channel`, `receive_bursts` and `false_alarm_rate`.
/// @param backend Runs the receiver, if `options.receive_bursts` selects it.
/// @param sink Receives one recording for each run of rows with the same channel label.
/// @throws Error if the sample or label counts do not match the shape, or a sample is not finite;
/// Stopped if `stop_requested` is set.
RFPRINT_API void read_packets(const BurstBatch& bursts, const InputOptions& options,
                              Backend& backend, PacketSink& sink);

}  // namespace rfprint
