#include "io/sigmf_writer.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

namespace rfprint {
namespace {

/// Appends the segments and gaps of a capture whose first sample has index `origin` in the file.
void append_sigmf_segments(const CaptureMetadata& metadata, int64_t origin, OrderedJson& entries) {
  std::map<int64_t, std::pair<const CaptureSegment*, const Gap*>> boundaries{{0, {}}};
  for (const CaptureSegment& segment : metadata.segments)
    boundaries[segment.first].first = &segment;
  for (const auto& [first, gap] : metadata.gaps) boundaries[first].second = &gap;
  for (int64_t lost_sample_count = 0; const auto& [first, boundary] : boundaries) {
    const auto [segment, gap] = boundary;
    OrderedJson& entry = entries.emplace_back(OrderedJson{{"core:sample_start", origin + first}});
    if (gap != nullptr) lost_sample_count += gap->samples.value_or(0);
    if (first > 0 || gap != nullptr)
      entry["core:global_index"] = origin + first + lost_sample_count;
    if (gap != nullptr && !gap->samples) entry[kSigmfUnmeasuredGapKey] = true;
    if (metadata.carrier_hz != 0) entry["core:frequency"] = metadata.carrier_hz;
    if (segment == nullptr) continue;
    if (segment->start_time) entry["core:datetime"] = format_utc(*segment->start_time);
    if (!segment->sigmf_fields.empty()) entry.update(OrderedJson::parse(segment->sigmf_fields));
  }
}

void append_sigmf_annotations(const CaptureMetadata& metadata, int64_t origin,
                              OrderedJson& entries) {
  for (const Annotation& annotation : metadata.annotations) {
    OrderedJson& entry =
        entries.emplace_back(OrderedJson{{"core:sample_start", origin + annotation.first}});
    if (annotation.count) entry["core:sample_count"] = *annotation.count;
    if (annotation.band) {
      entry["core:freq_lower_edge"] = metadata.carrier_hz + annotation.band->lower_hz;
      entry["core:freq_upper_edge"] = metadata.carrier_hz + annotation.band->upper_hz;
    }
    if (!annotation.label.empty()) entry["core:label"] = annotation.label;
    if (!annotation.comment.empty()) entry["core:comment"] = annotation.comment;
  }
}

}  // namespace

std::array<Path, 2> get_sigmf_paths(const Path& base_path) {
  Path stem = base_path;
  if (stem.extension() == kSigmfDataExtension || stem.extension() == kSigmfMetaExtension)
    stem.replace_extension();
  return {Path(stem).concat(kSigmfDataExtension), Path(stem).concat(kSigmfMetaExtension)};
}

OrderedJson make_sigmf_global(const CaptureMetadata& metadata) {
  OrderedJson global{
      {"core:datatype", metadata.datatype},   {"core:version", "1.2.0"},
      {"core:sample_rate", metadata.rate_hz}, {"core:recorder", "rfprint"},
      {"core:hw", metadata.hardware},         {"core:description", metadata.description}};
  if (!metadata.sigmf_global_fields.empty())
    global.update(OrderedJson::parse(metadata.sigmf_global_fields));
  OrderedJson& extensions = global["core:extensions"];
  if (!extensions.is_array()) extensions = OrderedJson::array();
  const auto is_own_extension = [](const OrderedJson& extension) {
    return extension.contains("name") && extension["name"] == "rfprint";
  };
  if (std::ranges::none_of(extensions, is_own_extension))
    extensions.push_back({{"name", "rfprint"}, {"version", "1.0.0"}, {"optional", true}});
  return global;
}

SigmfWriter::SigmfWriter(const Path& base_path, bool use_float32)
    : data_file_(get_sigmf_paths(base_path)[0]),
      metadata_file_(get_sigmf_paths(base_path)[1]),
      use_float32_(use_float32) {}

void SigmfWriter::append(std::span<const Complex> samples) {
  sample_count_ += std::ssize(samples);
  if (use_float32_) return data_file_.write_array(samples);
  const auto quantise = [](float x) {
    return static_cast<int16_t>(std::lrint(std::clamp(x * 32768, -32768.0F, 32767.0F)));
  };
  std::vector<std::array<int16_t, 2>> quantised_samples(samples.size());
  std::ranges::transform(samples, quantised_samples.begin(),
                         [&](Complex x) { return std::array{quantise(x.re), quantise(x.im)}; });
  data_file_.write_array(std::span(std::as_const(quantised_samples)));
}

void SigmfWriter::end_capture(CaptureMetadata metadata) {
  metadata.datatype = use_float32_ ? "cf32_le" : "ci16_le";
  // The metadata of a truncated file describes samples that were not copied.
  const int64_t count = sample_count_ - capture_start_;
  std::erase_if(metadata.segments,
                [&](const CaptureSegment& segment) { return segment.first >= count; });
  std::erase_if(metadata.gaps, [&](const auto& gap) { return gap.first > count; });
  captures_.emplace_back(std::exchange(capture_start_, sample_count_), std::move(metadata));
}

void SigmfWriter::commit(CaptureMetadata metadata) {
  end_capture(std::move(metadata));
  OrderedJson captures = OrderedJson::array();
  OrderedJson annotations = OrderedJson::array();
  for (const auto& [origin, capture] : captures_) {
    append_sigmf_segments(capture, origin, captures);
    append_sigmf_annotations(capture, origin, annotations);
  }
  const OrderedJson document{{"global", make_sigmf_global(captures_[0].second)},
                             {"captures", std::move(captures)},
                             {"annotations", std::move(annotations)}};
  metadata_file_.write(document.dump(1, ' ', false, OrderedJson::error_handler_t::replace) + "\n");
  data_file_.commit();
  metadata_file_.commit();
}

}  // namespace rfprint
