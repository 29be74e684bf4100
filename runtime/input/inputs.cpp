#include "runtime/input/inputs.hpp"

#include <algorithm>

#include "dsp/resampler.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "io/formats/array_probe.hpp"
#include "io/safetensors.hpp"
#include "io/sample_file.hpp"
#include "kernels/base/cancellation.hpp"
#include "kernels/base/log.hpp"
#include "runtime/data/packet_set.hpp"
#include "runtime/input/burst_reader.hpp"
#include "runtime/input/capture_reader.hpp"
#include "runtime/input/column_options.hpp"
#include "runtime/input/diagnosis.hpp"
#include "runtime/input/integrity_checker.hpp"
#include "runtime/input/parallel_reader.hpp"
#include "runtime/input/receiver_options.hpp"
#include "runtime/input/slicer.hpp"
#include "runtime/input/stream_reader.hpp"
#include "runtime/input/wifi_channels.hpp"

namespace rfprint {
namespace {

void validate_input_options(const InputOptions& options) {
  const double rate_hz = options.raw.rate_hz;
  if (!(rate_hz >= 0 && rate_hz <= 1e12))
    throw Error(fmt::format("`rate` is {:g}; expected 0 to 1e12 Hz", rate_hz));
  if (options.slice_samples != 0 && (options.slice_samples < 16 || options.slice_samples > 16384))
    throw Error(fmt::format("`slice` is {}; expected 16 to 16384 samples", options.slice_samples));
  if (options.raw.interleaved_channels < 0 || options.raw.interleaved_channels > 64)
    throw Error(fmt::format("`interleaved_channels` is {}; expected 1 to 64",
                            options.raw.interleaved_channels));
  if (options.wifi_channels.is_all && !options.wifi_channels.numbers.empty())
    throw Error("wifi_channels has both is_all and numbers; expected only one");
  if (options.chunk_samples < 1)
    throw Error(fmt::format("chunk_samples is {}; expected at least 1", options.chunk_samples));
}

void log_warnings(const std::vector<std::string>& warnings, const InputOptions& options) {
  for (const std::string& warning : warnings) log_warning(options.note, warning);
}

/// Returns `chunk_samples`, times up to 4 at a higher rate than 20 MS/s. Otherwise a read of a
/// wideband capture would have too few frames to occupy all threads.
size_t get_read_size(const CaptureMetadata& metadata, const InputOptions& options) {
  const double rate_ratio = std::clamp(metadata.rate_hz / ofdm::kSampleRateHz, 1.0, 4.0);
  return extent(options.chunk_samples, static_cast<int>(rate_ratio));
}

/// Passes a binary file of integer samples to `reader` without converting them.
void read_integer_samples(const CaptureMetadata& metadata, const InputOptions& options,
                          Backend& backend, CaptureReader& reader) {
  SampleFile file(metadata);
  const size_t sample_bytes = file.get_format().bytes_per_sample;
  const Buffer<std::byte> buffer(backend, get_read_size(metadata, options) * sample_bytes,
                                 MemoryKind::kPinnedHost);
  for (GapCursor gap_cursor;;) {
    const auto [gap, max_samples] =
        gap_cursor.get_next_step(metadata, reader.get_position(), buffer.size() / sample_bytes);
    std::optional<size_t> count = 0;
    while (count == 0) {
      throw_if_stop_requested();
      count = file.read({buffer.data(), max_samples * sample_bytes});
    }
    if (!count) return;
    if (gap) reader.handle_gap(*gap);
    reader.push_integers(file.get_format(), {buffer.data(), *count * sample_bytes});
  }
}

/// Passes an array of ci16_le samples, which has no gaps, to `reader` without converting them.
void read_int16_array(std::span<const std::byte> bytes, const InputOptions& options,
                      CaptureReader& reader) {
  const SampleFormat format = SampleFormat::from_name("ci16_le");
  const size_t chunk_bytes = options.chunk_samples * sizeof(ComplexInt16);
  for (size_t first = 0; first < bytes.size(); first += chunk_bytes) {
    throw_if_stop_requested();
    reader.push_integers(format, bytes.subspan(first, std::min(chunk_bytes, bytes.size() - first)));
  }
}

void read_float_samples(const Capture& capture, SampleSource& source, const InputOptions& options,
                        CaptureReader& reader) {
  const auto read_chunk = [&](size_t max_samples) {
    try {
      return source.read(max_samples);
    } catch (const Error& error) {
      // An invalid value before any valid frame suggests a wrong sample format.
      if (!capture.is_binary || reader.get_statistics().valid_count > 0 || stop_requested) throw;
      const Diagnosis diagnosis = diagnose_capture(capture, options);
      if (diagnosis.remedy.empty()) throw;
      throw Error(fmt::format("{}; {}", error.what(), diagnosis.message));
    }
  };
  for (GapCursor gap_cursor;;) {
    throw_if_stop_requested();
    const auto [gap, max_samples] = gap_cursor.get_next_step(
        capture.metadata, reader.get_position(), get_read_size(capture.metadata, options));
    const std::span<const Complex> chunk = read_chunk(max_samples);
    if (chunk.empty()) return;
    if (gap) reader.handle_gap(*gap);
    reader.push(chunk);
  }
}

void read_capture(const Capture& capture, const InputOptions& options, bool should_diagnose,
                  Backend& backend, PacketSink& sink) {
  const std::unique_ptr<SampleSource> source = capture.open();
  capture.require_rate();
  if (get_slice_length(capture, options) > 0) {
    reject_receiver_options(capture.source, options, "a capture that is sliced");
    return read_slices(capture, options, sink);
  }
  CaptureReader reader(backend, capture.metadata, capture.source,
                       options.get_channel_label(capture.default_channel_label), options, sink);
  if (capture.is_binary &&
      CaptureReader::accepts_integers(SampleFormat::from_name(capture.metadata.datatype))) {
    read_integer_samples(capture.metadata, options, backend, reader);
  } else if (!capture.int16_bytes.empty()) {
    read_int16_array(capture.int16_bytes, options, reader);
  } else {
    read_float_samples(capture, *source, options, reader);
  }
  reader.finish();
  if (should_diagnose) log_diagnosis(capture, reader.get_statistics(), options);
}

void read_described_input(const InputDescription& description, const std::string& source,
                          const InputOptions& options, Backend& backend, PacketSink& sink) {
  log_warnings(description.warnings, options);
  if (description.bursts && options.slice_samples > 0)
    log_warning(options.note,
                source + ": `slice` has no effect on this input, which already consists of bursts");
  IntegrityChecker checker(description.integrity_checks);
  // A frequency sweep has thousands of short captures, and a diagnosis costs more than reading one.
  constexpr int kMaxDiagnosedCaptures = 16;
  for (int index = 0; const Capture& capture : description.captures)
    read_capture(capture, options, index++ < kMaxDiagnosedCaptures, backend, sink);
  if (description.bursts) read_bursts(*description.bursts, source, options, backend, sink);
  log_warnings(checker.wait_for_warnings(), options);
}

bool is_stream(const Path& input, const InputOptions& options) {
  return is_radio(input) || options.real_time || options.ingest.seconds > 0 ||
         (!is_regular_file(input) && !find_input_format(input).requires_regular_file);
}

/// Throws Error if `requested_rate_hz` is sufficient for OFDM but the radio's actual rate is not.
void require_ofdm_rate(const InputStream& radio, double requested_rate_hz) {
  const double rate_hz = radio.metadata.rate_hz;
  if (is_rate_at_least(requested_rate_hz, ofdm::kSampleRateHz) &&
      !is_rate_at_least(rate_hz, ofdm::kSampleRateHz))
    throw Error(
        fmt::format("{}: the radio set a sample rate of {:g} MS/s, but OFDM requires 20 MS/s; "
                    "specify a higher `rate`",
                    radio.metadata.data_path.string(), rate_hz / 1e6));
}

void read_file(const Path& file, InputOptions options, const FileLabels& file_labels,
               Backend& backend, PacketSink& output_sink) {
  const FileMetadata labels = file_labels.get_labels(file);
  options.channel = options.get_channel_label(labels.channel);
  RelabelingSink sink(output_sink, labels);
  if (is_stream(file, options)) {
    if (options.slice_samples > 0)
      throw Error(get_display_name(file) +
                  ": `slice` does not apply to a stream; record the stream to a file first");
    const std::unique_ptr<InputStream> stream = open_input_stream(file, options);
    stream->log_messages.clear();
    read_stream(*stream, file.string(), options, backend, sink);
    if (options.note) std::ranges::for_each(stream->log_messages, options.note);
  } else if (TensorReader::is_safetensors_file(file)) {
    if (options.raw.overrides_metadata && (options.raw.rate_hz != 0 || !options.raw.format.empty()))
      log_warning(options.note,
                  file.string() + ": `format` and `rate` have no effect on a packet set");
    reject_receiver_options(file.string(), options, "a packet set");
    read_packet_set(file, options.channel, sink);
  } else {
    read_described_input(probe_input_file(file, options.raw), file.string(), options, backend,
                         sink);
  }
}

}  // namespace

std::unique_ptr<InputStream> open_input_stream(const Path& input, const InputOptions& options) {
  if (is_radio(input)) {
    const RadioSettings settings = resolve_radio_settings(options);
    std::unique_ptr<InputStream> radio = open_radio(input, settings);
    if (options.note) std::ranges::for_each(radio->log_messages, options.note);
    require_ofdm_rate(*radio, settings.rate_hz);
    const CaptureMetadata& actual = radio->metadata;
    for (const double frequency_hz :
         get_wifi_frequencies_hz(options.wifi_channels, actual.carrier_hz))
      require_receivable_channel(frequency_hz, actual.carrier_hz, actual.rate_hz, input.string());
    return radio;
  }
  const InputDescription description = probe_input_file(input, options.raw);
  if (description.captures.size() != 1 || !description.captures[0].is_binary ||
      TensorReader::is_safetensors_file(input))
    throw Error(input.string() +
                ": cannot be read as a stream; expected a single capture of binary samples");
  log_warnings(description.warnings, options);
  CaptureMetadata metadata = description.captures[0].metadata;
  metadata.carrier_hz = get_center_frequency_hz(metadata, options);
  std::unique_ptr<InputStream> stream = open_file_stream(metadata, options.real_time);
  description.captures[0].require_rate();
  return stream;
}

RawOptions resolve_raw_options(const InputOptions& options) {
  RawOptions raw = options.raw;
  if (const std::optional<Path> label_file = options.labels.file();
      label_file && is_array_file(*label_file))
    raw.row_labels = read_label_array(*label_file);
  return raw;
}

void read_array_packets(const Array& samples, const std::vector<std::string>& device_labels,
                        const std::vector<std::string>& channel_labels, const InputOptions& options,
                        Backend& backend, PacketSink& sink, const ColumnTable& columns) {
  if (options.columns.is_set()) {
    return read_with_column_options(options, sink, [&](const auto& remaining, auto& column_sink) {
      read_array_packets(samples, device_labels, channel_labels, remaining, backend, column_sink,
                         columns);
    });
  }
  validate_input_options(options);
  const std::string source = "array";
  const IqArray iq(samples, options.raw.layout,
                   device_labels.empty() ? std::nullopt : std::optional(device_labels.size()));
  read_described_input(
      describe_iq_array({iq, device_labels, channel_labels, options.raw.rate_hz, 0, columns},
                        source, options.raw.sigmf_channel),
      source, options, backend, sink);
}

void read_packets(std::span<const Path> files, const InputOptions& options, Backend& backend,
                  PacketSink& sink) {
  InputPathList list;
  list.assign(files.begin(), files.end());
  read_packets(list, options, backend, sink);
}

void read_packets(const InputPathList& files, const InputOptions& options, Backend& backend,
                  PacketSink& sink) {
  if (options.columns.is_set()) {
    return read_with_column_options(options, sink, [&](const auto& remaining, auto& column_sink) {
      read_packets(files, remaining, backend, column_sink);
    });
  }
  validate_input_options(options);
  log_warnings(files.warnings, options);
  if (const std::optional<Path> label_file = options.labels.file();
      label_file && is_array_file(*label_file) && (files.size() != 1 || !is_array_file(files[0])))
    throw Error(label_file->string() +
                ": a `labels` array requires exactly one input, which must be an array file");
  const RawOptions raw = resolve_raw_options(options);
  const auto get_file_options = [&](const Path& file) {
    InputOptions file_options = options;
    file_options.raw = files.get_raw_options(file, raw);
    return file_options;
  };
  const FileLabels file_labels(options.labels);
  const auto supports_parallel_read = [&](const Path& file) {
    return !is_stream(file, options) && find_input_format(file).is_thread_safe;
  };
  if (options.files_in_parallel && files.size() > 1 && get_thread_count() > 1 &&
      std::ranges::all_of(files, supports_parallel_read)) {
    const auto read_input = [&](size_t index, Backend& worker_backend, PacketSink& worker_sink,
                                const LogCallback& worker_log) {
      InputOptions worker_options = get_file_options(files[index]);
      worker_options.note = worker_log;
      read_file(files[index], worker_options, file_labels, worker_backend, worker_sink);
    };
    return read_in_parallel(files.size(), read_input, backend, sink, options.note);
  }
  for (const Path& file : files) {
    read_file(file, get_file_options(file), file_labels, backend, sink);
    if (is_stream(file, options) && (is_radio(file) || options.stop_ends_stream) &&
        stop_requested.exchange(false))
      return;
    throw_if_stop_requested();
  }
}

}  // namespace rfprint
