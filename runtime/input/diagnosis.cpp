#include "runtime/input/diagnosis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "dsp/resampler.hpp"
#include "dsp/wifi/channels.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "kernels/base/fft.hpp"
#include "kernels/base/log.hpp"
#include "runtime/input/receiver_options.hpp"

namespace rfprint {
namespace {

constexpr size_t kExcerptSegmentCount = 16;
/// Candidate offsets are multiples of this. The receiver tolerates a CFO of half of it in any PHY.
constexpr double kOffsetStepHz = 0.5e6;

/// The rates of common SDRs and signal analyzers, in MS/s.
constexpr std::array kCommonRatesMhz{
    11.0, 20.0,  22.0, 23.04, 25.0,  25.6,   30.0,  30.72, 32.0,  40.0,   44.0,  50.0,   51.2, 56.0,
    60.0, 61.44, 80.0, 100.0, 120.0, 122.88, 125.0, 160.0, 200.0, 245.76, 250.0, 491.52, 500.0};

/// One correction, and the frames that decode with it.
struct Correction {
  std::vector<std::string> causes;   ///< Clauses such as "I and Q are swapped".
  std::vector<std::string> options;  ///< As in Diagnosis::remedy.
  DecodeStatistics statistics{};
};

/// Returns whether `candidate` is better than `reference` by more than chance would explain.
bool is_better(const DecodeStatistics& candidate, const DecodeStatistics& reference) {
  if (candidate.valid_count == 0 || 5 * candidate.valid_count < 4 * reference.valid_count)
    return false;
  if (candidate.is_two_level != reference.is_two_level) return !candidate.is_two_level;
  if (candidate.barker_contrast > 0 && reference.barker_contrast > 0) {
    if (candidate.barker_contrast > 1.3F * reference.barker_contrast) return true;
    if (reference.barker_contrast > 1.3F * candidate.barker_contrast) return false;
  }
  return 4 * candidate.valid_count > 5 * reference.valid_count ||
         candidate.valid_ofdm_count > 2 * reference.valid_ofdm_count;
}

/// Returns whether `samples` is one signal with at least 2 samples per chip or OFDM sample. Like
/// `stream_count` interleaved streams, such a signal decodes after decimation, but its correlation
/// between adjacent samples does not depend on the index modulo `stream_count`.
bool is_oversampled(std::span<const Complex> samples, int stream_count) {
  const Complex mean = std::accumulate(samples.begin(), samples.end(), Complex{}) *
                       (1 / static_cast<float>(samples.size()));
  std::vector<std::complex<double>> correlations(stream_count);
  double energy = 0;
  for (size_t n = 0; n + 1 < samples.size(); ++n) {
    const Complex product = (samples[n + 1] - mean) * conj(samples[n] - mean);
    correlations[n % stream_count] += std::complex<double>(product.re, product.im);
    energy += norm(samples[n] - mean) / static_cast<float>(stream_count);
  }
  return std::ranges::all_of(correlations, [&](std::complex<double> correlation) {
    return std::abs(correlation) > 0.3 * energy &&
           std::abs(correlation - correlations[0]) < 0.03 * energy;
  });
}

/// Returns the centers of the two strongest 16 MHz bands of `samples`, relative to DC.
std::vector<double> find_occupied_bands(std::span<const Complex> samples, double rate_hz) {
  constexpr int kBinCount = 1024;
  static const Fft fft(kBinCount, Fft::Direction::kForward);
  std::vector<double> levels(kBinCount);  // In ascending frequency.
  std::vector<Complex> spectrum(kBinCount);
  for (size_t first = 0; first + kBinCount <= samples.size(); first += kBinCount) {
    fft(&samples[first], spectrum.data());
    for (int k = 0; k < kBinCount; ++k)
      levels[k ^ kBinCount / 2] += std::norm(std::complex<double>(spectrum[k].re, spectrum[k].im));
  }
  // On a logarithmic scale the band edges dominate, and fading or a tone has little effect.
  for (double& level : levels) level = std::log(level + 1e-300);
  const double bin_hz = rate_hz / kBinCount;
  const auto get_frequency = [&](int bin) { return (bin - kBinCount / 2.0) * bin_hz; };
  const auto half_width = static_cast<int>(8e6 / bin_hz);
  const double min_level = std::ranges::min(levels);
  std::vector<std::pair<double, double>> scored_centers;
  for (int center = 0; center < kBinCount; ++center) {
    if (std::abs(get_frequency(center)) > get_max_receivable_offset_hz(rate_hz)) continue;
    double score = 0;
    for (int k = std::max(center - half_width, 0);
         k <= std::min(center + half_width, kBinCount - 1); ++k)
      score += levels[k] - min_level;
    scored_centers.emplace_back(score, get_frequency(center));
  }
  std::vector<double> centers_hz;
  while (!scored_centers.empty() && centers_hz.size() < 2) {
    centers_hz.push_back(std::ranges::max(scored_centers).second);
    std::erase_if(scored_centers, [&](const std::pair<double, double>& scored) {
      return std::abs(scored.second - centers_hz.back()) < 12e6;
    });
  }
  return centers_hz;
}

/// Decodes a sample with one correction after another, and keeps the best.
class CorrectionSearch {
 public:
  CorrectionSearch(const DiagnosisSample& sample, const CaptureMetadata& metadata,
                   const InputOptions& options, size_t segment_count)
      : sample_(&sample),
        carrier_hz_(metadata.carrier_hz != 0 ? metadata.carrier_hz : options.radio.frequency_hz),
        has_offset_option_(options.frequency_offset_hz != 0),
        settings_(make_receiver_settings(metadata, options)),
        excerpt_(sample.extract_excerpt(sample.get_layout(), metadata.rate_hz, segment_count)),
        baseline_(decode_samples(excerpt_.samples, settings_)),
        best_{{}, {}, baseline_} {}

  Diagnosis diagnose(bool is_format_confirmed) {
    if (!baseline_.confirms_all_settings())
      keep_if_better({{}, {}, decode_samples(excerpt_.samples, make_settings(true))}, true);
    if (has_result() && best_.statistics.has_poor_despreading()) {
      const bool toggles_swap = !best_.options.empty();
      try_wifi_channels(toggles_swap);
      if (best_.statistics.has_poor_despreading()) try_offsets(toggles_swap);
    }
    if (is_format_confirmed) return describe_result();
    for (const bool toggles_swap : {false, true}) {
      if (!has_result()) try_formats(toggles_swap);
      if (!has_result()) try_stream_counts(toggles_swap);
      if (!has_result()) try_wifi_channels(toggles_swap);
      if (!has_result()) try_offsets(toggles_swap);
      if (!has_result()) try_rates(toggles_swap);
      if (!excerpt_.has_signal && !has_signal_in_other_format_) break;
    }
    return describe_result();
  }

 private:
  bool has_result() const { return best_.statistics.confirms_format(); }

  ReceiverSettings make_settings(bool toggles_swap) const {
    ReceiverSettings settings = settings_;
    settings.swap_iq = settings.swap_iq != toggles_swap;
    return settings;
  }

  DecodeStatistics decode_samples(std::span<const Complex> samples,
                                  ReceiverSettings settings) const {
    DecodeStatistics statistics;
    std::erase_if(settings.channel_offsets_hz, [&](double offset_hz) {
      return std::abs(offset_hz) > get_max_receivable_offset_hz(settings.rate_hz);
    });
    if (samples.empty() || !Receiver::is_rate_supported(settings.rate_hz) ||
        settings.channel_offsets_hz.empty())
      return statistics;
    Receiver receiver(*backend_, settings);
    for (const Frame& frame : receiver.push(samples)) statistics.add_frame(frame);
    for (const Frame& frame : receiver.finish()) statistics.add_frame(frame);
    return statistics;
  }

  void keep_if_better(Correction correction, bool toggles_swap) {
    if (!is_better(correction.statistics, best_.statistics)) return;
    if (toggles_swap) {
      correction.causes.emplace_back(settings_.swap_iq ? "I and Q are not swapped"
                                                       : "I and Q are swapped");
      correction.options.emplace_back(settings_.swap_iq ? "swap_iq=false" : "swap_iq");
    }
    best_ = std::move(correction);
  }

  Excerpt extract_excerpt(const SampleLayout& layout) const {
    return sample_->extract_excerpt(layout, settings_.rate_hz, kExcerptSegmentCount);
  }

  void try_formats(bool toggles_swap) {
    if (!sample_->has_original_bytes()) return;
    SampleLayout layout = sample_->get_layout();
    const std::string_view current = layout.format.name;
    for (const SampleFormat& format : SampleFormat::get_all()) {
      if (format.name == current) continue;
      layout.format = format;
      const Excerpt excerpt = extract_excerpt(layout);
      has_signal_in_other_format_ |= excerpt.has_signal;
      const DecodeStatistics statistics =
          decode_samples(excerpt.samples, make_settings(toggles_swap));
      // Datatypes are named c{f,i,u}BITS_ORDER.
      const bool differs_in_signedness =
          format.name.substr(2) == current.substr(2) && format.name[1] != 'f' && current[1] != 'f';
      const char* signedness = format.name[1] == 'u' ? "unsigned " : "signed ";
      keep_if_better({{fmt::format("the samples are {}{}, not {}",
                                   differs_in_signedness ? signedness : "", format.name, current)},
                      {fmt::format("format={}", format.name)},
                      statistics},
                     toggles_swap);
    }
  }

  void try_stream_counts(bool toggles_swap) {
    const SampleLayout& layout = sample_->get_layout();
    if (!sample_->has_original_bytes()) return;
    for (const int stream_count : {1, 2, 3, 4, 8}) {
      if (stream_count == layout.stream_count ||
          (layout.stream_count == 1 && !excerpt_.samples.empty() &&
           is_oversampled(excerpt_.samples, stream_count)))
        continue;
      keep_if_better({{stream_count == 1
                           ? "the samples are one channel, not several interleaved ones"
                           : fmt::format("the samples are {} interleaved channels", stream_count)},
                      {fmt::format("interleaved_channels={}", stream_count)},
                      decode_samples(extract_excerpt({layout.format, stream_count}).samples,
                                     make_settings(toggles_swap))},
                     toggles_swap);
    }
  }

  DecodeStatistics decode_at_offset(double offset_hz, bool toggles_swap) const {
    ReceiverSettings settings = make_settings(toggles_swap);
    settings.channel_offsets_hz = {offset_hz};
    const auto is_same_offset = [&](double searched_hz) {
      return std::abs(offset_hz - searched_hz) < kOffsetStepHz / 2;
    };
    return std::ranges::any_of(settings_.channel_offsets_hz, is_same_offset)
               ? DecodeStatistics{}
               : decode_samples(excerpt_.samples, settings);
  }

  static std::string describe_offset(double offset_hz) {
    if (offset_hz == 0) return "at the capture's center frequency";
    return fmt::format("{:g} MHz {} the capture's center frequency", std::abs(offset_hz) / 1e6,
                       offset_hz > 0 ? "above" : "below");
  }

  /// Returns the frequency offsets of the strongest bands, in descending order of strength.
  std::vector<double> find_band_offsets(bool toggles_swap) const {
    std::vector<double> centers_hz = find_occupied_bands(excerpt_.samples, settings_.rate_hz);
    if (make_settings(toggles_swap).swap_iq)
      std::ranges::transform(centers_hz, centers_hz.begin(), std::negate());
    return centers_hz;
  }

  void try_wifi_channels(bool toggles_swap) {
    if (carrier_hz_ == 0 || has_offset_option_) return;
    std::vector<std::pair<int, double>> channel_offsets;
    for_each_wifi_channel([&](int number, double frequency_hz) {
      channel_offsets.emplace_back(number, frequency_hz - carrier_hz_);
    });
    // The channel nearest to the strongest band goes first, because 802.11b also decodes on
    // adjacent ones.
    const std::vector<double> centers_hz = find_band_offsets(toggles_swap);
    if (centers_hz.empty()) return;
    std::ranges::stable_sort(channel_offsets, {}, [&](const std::pair<int, double>& channel) {
      return std::abs(channel.second - centers_hz[0]);
    });
    for (const auto& [number, offset_hz] : channel_offsets) {
      keep_if_better({{fmt::format("the signal is on Wi-Fi channel {}, {}", number,
                                   describe_offset(offset_hz))},
                      {fmt::format("wifi_channel={}", number)},
                      decode_at_offset(offset_hz, toggles_swap)},
                     toggles_swap);
    }
  }

  void try_offsets(bool toggles_swap) {
    const auto round_offset = [](double hz) {
      return std::round(hz / kOffsetStepHz) * kOffsetStepHz + 0.0;
    };
    for (const double center_hz : find_band_offsets(toggles_swap)) {
      // The nearest candidate goes first, because 802.11b also decodes at an error of 1 MHz.
      for (const int step : {0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5}) {
        double offset_hz = round_offset(center_hz) + step * kOffsetStepHz;
        const DecodeStatistics statistics = decode_at_offset(offset_hz, toggles_swap);
        if (statistics.valid_count == 0) continue;
        offset_hz = round_offset(offset_hz + statistics.valid_cfo_sum_hz /
                                                 static_cast<double>(statistics.valid_count));
        keep_if_better({{"the signal is " + describe_offset(offset_hz)},
                        {fmt::format("frequency_offset={:g}e6", offset_hz / 1e6)},
                        statistics},
                       toggles_swap);
      }
    }
  }

  void try_rates(bool toggles_swap) {
    ReceiverSettings settings = make_settings(toggles_swap);
    for (const double rate_mhz : kCommonRatesMhz) {
      settings.rate_hz = std::round(rate_mhz * 1e6);
      if (settings.rate_hz == settings_.rate_hz) continue;
      keep_if_better({{fmt::format("the sample rate is {:g} MS/s, not {:g} MS/s", rate_mhz,
                                   settings_.rate_hz / 1e6)},
                      {fmt::format("rate={:g}e6", rate_mhz)},
                      decode_samples(excerpt_.samples, settings)},
                     toggles_swap);
    }
  }

  /// Returns the number of OFDM frames that are detected after interpolation to 20 MS/s, if the
  /// sample rate is lower than that.
  int64_t count_undersampled_ofdm_frames() const {
    const double ratio = settings_.rate_hz / ofdm::kSampleRateHz;
    if (ratio < 0.25 || is_rate_at_least(ratio, 1)) return 0;
    std::vector<Complex> samples(
        static_cast<size_t>(static_cast<double>(excerpt_.samples.size()) / ratio));
    Resampler::get_cached(settings_.rate_hz, ofdm::kSampleRateHz)
        .resample(excerpt_.samples, 0, {0, ratio}, 0, samples);
    ReceiverSettings settings = settings_;
    settings.rate_hz = ofdm::kSampleRateHz;
    const DecodeStatistics statistics = decode_samples(samples, settings);
    return statistics.detected_count - (statistics.valid_count - statistics.valid_ofdm_count);
  }

  Diagnosis describe_result() const {
    Diagnosis diagnosis{static_cast<int>(baseline_.valid_count), best_.options, "", true};
    if (!best_.options.empty()) {
      diagnosis.message = fmt::format(
          "{}: in a sample, {} valid frames decode with `{}`, and {} without{}",
          fmt::join(best_.causes, ", and "), best_.statistics.valid_count,
          fmt::join(best_.options, "` `"), baseline_.valid_count,
          baseline_.is_two_level || baseline_.has_poor_despreading() ? " (with distorted samples)"
                                                                     : "");
    } else if (const int64_t ofdm_count = count_undersampled_ofdm_frames(); ofdm_count > 1) {
      diagnosis.message = fmt::format(
          "the sample rate of {:g} MS/s is too low: a sample contains {} OFDM preambles, which "
          "need 20 MS/s; record again at that rate or higher",
          settings_.rate_hz / 1e6, ofdm_count);
    } else if (baseline_.detected_count > 0) {
      diagnosis.is_warning = false;
      diagnosis.message =
          fmt::format("{} of the {} frames in a sample are valid, and no correction gives more",
                      baseline_.valid_count, baseline_.detected_count);
    } else {
      diagnosis.is_warning = excerpt_.has_signal;
      diagnosis.message = fmt::format(
          "a sample contains {}, and no Wi-Fi frame decodes with another I/Q order, {}frequency "
          "offset or common sample rate",
          excerpt_.has_signal ? "signal above the noise floor" : "no signal above the noise floor",
          sample_->has_original_bytes() ? "sample format, channel count, " : "");
    }
    return diagnosis;
  }

  std::unique_ptr<Backend> backend_ = make_cpu_backend();
  const DiagnosisSample* sample_;
  double carrier_hz_;
  bool has_offset_option_;
  ReceiverSettings settings_;
  Excerpt excerpt_;  // With the current layout.
  DecodeStatistics baseline_;
  Correction best_;
  bool has_signal_in_other_format_ = false;
};

}  // namespace

Diagnosis diagnose_capture(const Capture& capture, const InputOptions& options) {
  capture.require_rate();
  const DiagnosisSample sample(capture, DiagnosisSample::kMaxBytes);
  return CorrectionSearch(sample, capture.metadata, options, kExcerptSegmentCount).diagnose(false);
}

void log_diagnosis(const Capture& capture, const DecodeStatistics& statistics,
                   const InputOptions& options) {
  if (!options.note || statistics.confirms_all_settings()) return;
  // If only 802.11b frames decode, only a swap and an offset remain to be tested, which needs less
  // data.
  const size_t max_bytes = DiagnosisSample::kMaxBytes / (statistics.confirms_format() ? 8 : 1);
  log_diagnosis(DiagnosisSample(capture, max_bytes), capture.metadata, capture.source, statistics,
                options);
}

void log_diagnosis(const DiagnosisSample& sample, const CaptureMetadata& metadata,
                   const std::string& source, const DecodeStatistics& statistics,
                   const InputOptions& options) {
  if (!options.note || statistics.confirms_all_settings()) return;
  const bool is_format_confirmed = statistics.confirms_format();
  CorrectionSearch search(sample, metadata, options,
                          kExcerptSegmentCount / (is_format_confirmed ? 4 : 1));
  const Diagnosis diagnosis = search.diagnose(is_format_confirmed);
  if (diagnosis.is_warning && (statistics.detected_count == 0 || !diagnosis.remedy.empty()))
    log_warning(options.note, get_display_name(source) + ": " + diagnosis.message);
}

}  // namespace rfprint
