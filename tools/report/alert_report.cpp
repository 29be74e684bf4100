#include "tools/report/alert_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "dsp/features/packet_window.hpp"
#include "nn/classical/statistics.hpp"
#include "rfprint/error.hpp"
#include "runtime/data/packet_set.hpp"
#include "runtime/data/ssid_text.hpp"
#include "runtime/monitor/alert_json.hpp"
#include "runtime/monitor/evidence_store.hpp"

namespace rfprint::report {
namespace {

/// The suspect or the genuine frames of an alert.
struct EvidenceGroup {
  std::string name;
  PacketList list{};
  // The remaining members cover the frames of the compared family that have a usable fingerprint.
  std::vector<Fingerprint> fingerprints{};
  std::vector<float> ratios{};  ///< For the reference device, where the frame was scored for it.
  FrameAverage mean{};
  std::optional<ImpairmentDeviations> deviations{};
};

struct EvidenceComparison {
  Alert alert;
  std::string device;  ///< The reference: the owner of the address, or the nearest device.
  Family family = Family::kOfdm;
  std::array<EvidenceGroup, 2> groups;  ///< The suspect frames, and the genuine ones.
};

void score_group(Backend& backend, const SiteModel& site, const std::string& device, Family family,
                 EvidenceGroup& group) {
  const std::vector<Packet>& packets = group.list.packets;
  const std::vector<Naming> namings = Identifier(backend, site.get_model()).identify(packets);
  for (size_t i = 0; i < packets.size(); ++i) {
    const Naming& naming = namings[i];
    if (get_family(packets[i].frame.phy) != family || naming.reason != InconclusiveReason::kNone)
      continue;
    group.fingerprints.push_back(*naming.fingerprint);
    if (naming.claimed >= 0 && site.get_devices()[naming.claimed] == device) {
      group.ratios.push_back(naming.claimed_score.get_claim_ratio());
    } else if (site.get_devices()[naming.device] == device) {
      group.ratios.push_back(naming.score.get_claim_ratio());
    }
  }
  if (group.fingerprints.empty()) return;
  group.mean = site.average_fingerprints(family, group.fingerprints);
  if (group.mean.get_frame_count() > 0)
    group.deviations = site.compare_with_device(family, device, group.mean);
}

EvidenceComparison compare_evidence(Backend& backend, const SiteModel& site,
                                    const Path& directory) {
  EvidenceComparison comparison;
  const Alert& alert = comparison.alert = read_evidence_alert(directory);
  comparison.device = alert.nearest_device.empty() ? alert.device : alert.nearest_device;
  auto& [suspect, genuine] = comparison.groups;
  suspect.name = "suspect";
  genuine.name = "genuine";
  read_packet_set(directory / kSuspectPacketsFileName, "", suspect.list);
  if (exists(directory / kGenuinePacketsFileName))
    read_packet_set(directory / kGenuinePacketsFileName, "", genuine.list);
  comparison.family = std::ranges::max(kFamilies, {}, [&](Family family) {
    return std::ranges::count(comparison.groups[0].list.packets, family,
                              [](const Packet& packet) { return get_family(packet.frame.phy); });
  });
  for (EvidenceGroup& group : comparison.groups)
    score_group(backend, site, comparison.device, comparison.family, group);
  return comparison;
}

std::string format_findings(const SiteModel& site, const EvidenceComparison& comparison) {
  const auto& [suspect, genuine] = comparison.groups;
  std::string text =
      fmt::format("Alert {}: {}.", comparison.alert.id, format_alert_message(comparison.alert));
  if (!suspect.deviations) {
    return text + fmt::format(
                      " None of the {} suspect frames can be compared with a stored "
                      "fingerprint, so the evidence neither confirms nor refutes the alert.",
                      suspect.list.packets.size());
  }
  std::vector<std::string> differences;
  for (size_t i = 0; i < kImpairmentGroupNames.size(); ++i) {
    if (const float deviation = (*suspect.deviations)[i]; deviation >= kSignificantDeviation)
      differences.push_back(fmt::format("{} ({:.1f})", kImpairmentGroupNames[i], deviation));
  }
  text += differences.empty()
              ? fmt::format(
                    " No impairment of the suspect frames is {} standard deviations from "
                    "the stored fingerprint of {}.",
                    kSignificantDeviation, comparison.device)
              : fmt::format(
                    " The suspect frames differ from the stored fingerprint of {}, by these "
                    "standard deviations: {}.",
                    comparison.device, fmt::join(differences, ", "));
  if (genuine.mean.get_frame_count() == 0) return text + " There are no comparable genuine frames.";
  const Gallery& gallery = *site.get_galleries()[static_cast<size_t>(comparison.family)];
  const auto get_mean = [&](const EvidenceGroup& group) {
    return group.mean.get_fingerprint(gallery.spaces[group.mean.get_raw_mean().space]);
  };
  const float ratio =
      compare_impairments(gallery, {get_mean(suspect), suspect.mean.get_frame_count()},
                          {get_mean(genuine), genuine.mean.get_frame_count()});
  return text + fmt::format(" Compared with the genuine frames, {} (log-likelihood ratio {:.1f}).",
                            ratio <= kContradictionRatio ? "they are from another radio or antenna"
                            : ratio >= kKnownRatio       ? "they are from the same radio"
                                                         : "the evidence is inconclusive",
                            ratio);
}

Table make_alert_table(const Alert& alert) {
  Table table{"Alert", "The fields of its JSON line.", {"Field", "Value"}};
  const auto add_row = [&](const char* field, std::string_view value) {
    if (!value.empty()) table.rows.push_back({field, std::string(value)});
  };
  std::vector<std::string> addresses(alert.addresses.size());
  std::ranges::transform(alert.addresses, addresses.begin(),
                         [](const MacAddress& address) { return to_string(address); });
  add_row("kind", kAlertKindNames[static_cast<size_t>(alert.kind)]);
  add_row("severity", kAlertSeverityNames[static_cast<size_t>(alert.severity)]);
  add_row("utc", alert.utc ? format_utc(*alert.utc) : "");
  add_row("source", alert.source);
  add_row("time", fmt::format("{:.6f} s", alert.seconds));
  add_row("wifi_channel", alert.wifi_channel ? std::to_string(*alert.wifi_channel) : "");
  add_row("mac", alert.mac ? to_string(*alert.mac) : "");
  add_row("addresses", fmt::format("{}", fmt::join(addresses, ", ")));
  add_row("ssid", format_ssid(alert.ssid.value_or("")));
  add_row("device", alert.device);
  add_row("nearest_device", alert.nearest_device);
  add_row("differences", fmt::format("{}", fmt::join(alert.differences, ", ")));
  return table;
}

Table make_group_table(const EvidenceComparison& comparison) {
  Table table{"Frames",
              "Medians over each group. The log-likelihood ratio (LLR) is for the device that "
              "owns the address, or else for the nearest device.",
              {"Group", "Frames", "Usable", "SNR (dB)", "CFO (kHz)", "Transmit chains", "LLR"}};
  for (const EvidenceGroup& group : comparison.groups) {
    const std::vector<Packet>& packets = group.list.packets;
    if (packets.empty()) continue;
    const auto get_median_cell = [](const auto& items, auto get_value) {
      return items.empty() ? Table::Cell("none") : Table::Cell(get_median(items, get_value));
    };
    table.rows.push_back(
        {group.name, static_cast<double>(packets.size()),
         static_cast<double>(group.fingerprints.size()),
         get_median_cell(packets, [](const Packet& packet) { return packet.frame.snr_db; }),
         get_median_cell(packets, [](const Packet& packet) { return packet.frame.cfo_hz / 1000; }),
         get_median_cell(
             group.fingerprints,
             [](const Fingerprint& frame) { return static_cast<float>(frame.chain_count); }),
         get_median_cell(group.ratios, [](float ratio) { return ratio; })});
  }
  return table;
}

/// Appends `figure`, with one series for each group to which `add_points` adds any.
template <class F>
void add_group_figure(const EvidenceComparison& comparison, Figure figure, F add_points,
                      Report& report) {
  for (const EvidenceGroup& group : comparison.groups) {
    Series series{group.name};
    add_points(group, series);
    if (!series.x.empty()) figure.series.push_back(std::move(series));
  }
  if (!figure.series.empty()) report.figures.push_back(std::move(figure));
}

void add_impairment_figures(const SiteModel& site, const EvidenceComparison& comparison,
                            Report& report) {
  add_group_figure(
      comparison,
      {Figure::Kind::kBars,
       "Differences from the stored fingerprint",
       fmt::format("Of each group's mean, from the fingerprint of {}. A change of location or day "
                   "seldom exceeds {} standard deviations.",
                   comparison.device, kSignificantDeviation),
       "Impairment",
       "Standard deviations",
       {kImpairmentGroupNames.begin(), kImpairmentGroupNames.end()}},
      [](const EvidenceGroup& group, Series& series) {
        for (size_t i = 0; group.deviations && i < kImpairmentGroupNames.size(); ++i)
          series.add_point(static_cast<double>(i), (*group.deviations)[i]);
      },
      report);
  const Gallery* gallery = site.get_galleries()[static_cast<size_t>(comparison.family)];
  if (gallery == nullptr || gallery->layout != FingerprintLayout::kImpairments) return;
  for (const auto& [term, title] : {std::pair(PayloadTerm::kImage, "I/Q image"),
                                    std::pair(PayloadTerm::kLeakage, "LO leakage")}) {
    const int index = get_value_index(term, 0);
    add_group_figure(
        comparison,
        {Figure::Kind::kPoints, title,
         "Of each frame's first transmit chain. One chain forms one cluster.", "Real part (%)",
         "Imaginary part (%)"},
        [&](const EvidenceGroup& group, Series& series) {
          for (const Fingerprint& frame : group.fingerprints) {
            if (frame.is_wide == 0 && gallery->spaces[frame.space].any_radio_variances[index] > 0)
              series.add_point(100 * frame.values[index], 100 * frame.values[index + 1]);
          }
        },
        report);
  }
}

void add_signal_figures(const EvidenceComparison& comparison, Report& report) {
  add_group_figure(
      comparison,
      {Figure::Kind::kPoints, "CFO and SNR",
       "Of each frame. A software radio can copy both, so a match proves nothing.", "CFO (kHz)",
       "SNR (dB)"},
      [](const EvidenceGroup& group, Series& series) {
        for (const Packet& packet : group.list.packets)
          series.add_point(packet.frame.cfo_hz / 1000, packet.frame.snr_db);
      },
      report);
  add_group_figure(
      comparison,
      {Figure::Kind::kLines, "Channel estimates",
       "From the L-LTF of each group's last OFDM frame. Different shapes indicate different "
       "positions or antennas.",
       "Subcarrier", "Gain (dB)"},
      [](const EvidenceGroup& group, Series& series) {
        const std::vector<Packet>& packets = group.list.packets;
        const auto last = std::find_if(packets.rbegin(), packets.rend(), [](const Packet& packet) {
          return get_family(packet.frame.phy) == Family::kOfdm;
        });
        if (last == packets.rend()) return;
        for (int subcarrier = -26;
             const float gain_db : estimate_channel_response_db(last->frame)) {
          series.add_point(subcarrier, gain_db);
          subcarrier += subcarrier == -1 ? 2 : 1;
        }
      },
      report);
}

}  // namespace

Report make_alert_report(Backend& backend, const Model& model, const Path& evidence_directory) {
  const SiteModel site(model);
  if (!site.is_open_set()) {
    throw Error(fmt::format("a {} model has no fingerprints; pass the model that raised the alert",
                            model.parts[0].settings.recipe));
  }
  const EvidenceComparison comparison = compare_evidence(backend, site, evidence_directory);
  Report report{"Evidence of alert " + comparison.alert.id,
                format_findings(site, comparison),
                {make_alert_table(comparison.alert), make_group_table(comparison)}};
  add_impairment_figures(site, comparison, report);
  add_signal_figures(comparison, report);
  return report;
}

}  // namespace rfprint::report
