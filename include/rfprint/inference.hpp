// Classification of packets, open-set detection, and verification of MAC addresses.
// docs/trust.md defines the verdicts and their thresholds.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rfprint/export.hpp"
#include "rfprint/packet.hpp"

namespace rfprint {

class Backend;
struct Fingerprint;
struct Model;

/// The reason why a packet was not classified.
enum class Skip : uint8_t { kNone, kEmpty, kTooShort, kNoSubModel };
/// The description of each Skip, indexed by its value.
inline constexpr std::array<std::string_view, 4> kSkipNames{"", "empty or all zero", "too short",
                                                            "no sub-model for its PHY"};

/// The number of skipped packets for each reason.
struct RFPRINT_API Skipped {
  std::map<Skip, int64_t> counts;

  /// Counts one packet.
  /// @param skip The reason. Skip::kNone is not counted.
  void add(Skip skip) {
    if (skip != Skip::kNone) ++counts[skip];
  }
  /// Returns a summary such as "skipped 3 packets: 2 too short, 1 empty or all zero", or an empty
  /// string if no packet was skipped.
  std::string text() const;
};

/// The reason for Verdict::kInconclusive.
enum class InconclusiveReason : uint8_t {
  kNone,
  kWeak,                  ///< The SNR is below TrainingSettings::min_snr_db.
  kClipped,               ///< The receiver saturated.
  kCollided,              ///< The frame overlaps another transmission.
  kAfterGap,              ///< See Frame::after_gap.
  kNoPreamble,            ///< An array row has no L-STF, although the training rows had.
  kPoorFit,               ///< The fit's residual is far above the noise.
  kWide,                  ///< Wider than 20 MHz, which a version 2 model does not describe.
  kSeveralChains,         ///< Several transmit chains, which a version 2 model does not describe.
  kUnreliableEnrollment,  ///< The best template has TemplateStatus::kUnreliable.
  kInsufficientEvidence,  ///< The log-likelihood ratio is between the thresholds.
  kSkipped,               ///< The packet was not classified; see Naming::skip.
  kRecipe,                ///< The recipe is closed-set, and computes no likelihood ratios.
};

/// Returns the text of a reason, as in the `reason` field of `rfprint identify`.
/// @param reason Any enumerator. InconclusiveReason::kNone gives an empty string.
RFPRINT_API std::string_view get_name(InconclusiveReason reason);

/// The reliability of a stored fingerprint template. Model files store these values.
enum class TemplateStatus : uint8_t {
  kAccepted = 0,
  /// It accounts for too few of its device's frames to exclude a spoofing transmitter.
  kUnconfirmed = 1,
  /// It was estimated from weak, clipped or collided frames. It is used for classification, but not
  /// for verification.
  kUnreliable = 2,
};

/// The natural-log likelihood ratios of one frame for "this device" against "another radio".
struct DeviceScore {
  float ratio;            ///< From the transmitter's impairments.
  float cfo_ratio;        ///< From the carrier frequency offset (CFO).
  TemplateStatus status;  ///< The status of the template that gave the ratios.

  /// Returns the ratio that is used for classification.
  float get_total() const { return ratio + cfo_ratio; }
  /// Returns the ratio that is used for verification. An attacker can copy a CFO, so only a
  /// negative `cfo_ratio` is included.
  float get_claim_ratio() const { return ratio + std::min(cfo_ratio, 0.0F); }
};

/// The classification of one packet. Device indices refer to Model::devices().
struct Naming {
  Skip skip = Skip::kNone;
  /// Why the packet cannot be verified, or InconclusiveReason::kNone if it can.
  InconclusiveReason reason = InconclusiveReason::kSkipped;
  /// The most likely device, independent of the packet's address; -1 if the packet was skipped.
  int device = -1;
  float confidence = 0;  ///< The posterior probability of `device` among the model's devices.
  /// The open-set score, which is higher for an unknown transmitter. A value n >= 1 is exceeded by
  /// at most 10^-n of a known device's packets. For a closed-set recipe it is 1 - `confidence`.
  float novelty = 0;
  /// Whether `novelty` exceeds -log10(TrainingSettings::stranger_false_alarms).
  bool stranger = false;

  // Only an open-set recipe sets the next six members.
  DeviceScore score{};          ///< The ratios for `device`.
  int claimed = -1;             ///< The enrolled owner of the packet's address, or -1.
  DeviceScore claimed_score{};  ///< The ratios for `claimed`.
  std::shared_ptr<const Fingerprint> fingerprint{};  ///< Opaque input of Judge and Monitor.
  /// If no device owns the packet's address, the most likely of the devices that may use any
  /// address; otherwise -1.
  int any_address_device = -1;
  DeviceScore any_address_score{};  ///< The ratios for `any_address_device`.

  // Only a call with `detailed` sets the next two members.
  std::vector<float> embedding{};  ///< The latent vector, feature vector or fingerprint.
  /// (device index, score) pairs, whose scores can be summed over packets.
  std::vector<std::pair<int, float>> evidence{};
};

/// Classifies packets of any family. It estimates the receiver's frequency offset as it runs, so
/// packets must be passed in order of arrival.
class RFPRINT_API Identifier {
 public:
  /// @param backend The back end that runs the model. It must outlive this object.
  /// @param model A trained model. It must outlive this object and must not change.
  Identifier(Backend& backend, const Model& model);
  Identifier(Identifier&& other) noexcept;
  Identifier& operator=(Identifier&& other) noexcept;
  ~Identifier();

  /// Returns the device names that Naming's indices refer to.
  const std::vector<std::string>& devices() const;
  /// Starts a recording.
  /// @param recording If its channel label differs from the previous recording's, it may be from
  /// another receiver, and restart() is called.
  void begin(const Recording& recording);
  /// Discards the estimate of the receiver's frequency offset.
  void restart();
  /// Returns one Naming for each packet.
  /// @param packets Any number of packets, in order of arrival.
  /// @param detailed Whether to set Naming::embedding and Naming::evidence.
  /// @throws Error if a packet's sample rate is incompatible with the model's.
  std::vector<Naming> identify(std::span<const Packet> packets, bool detailed = false);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The outcome of verifying one frame.
enum class Verdict : uint8_t {
  kKnown,         ///< The frame is from an enrolled device.
  kUnknown,       ///< The frame is from none of the enrolled devices.
  kMismatch,      ///< The frame has an enrolled device's address, but is from another radio.
  kInconclusive,  ///< See InconclusiveReason.
};
/// The name of each Verdict, indexed by its value.
inline constexpr std::array<std::string_view, 4> kVerdictNames{"known", "unknown", "mismatch",
                                                               "inconclusive"};

/// The verdict on one frame, with its evidence.
struct VerificationResult {
  Verdict verdict = Verdict::kInconclusive;
  int device = -1;       ///< Equal to Naming::device, and so independent of the address.
  bool trusted = false;  ///< Whether the frame is verified as from a trusted device of the roster.
  /// If this frame starts a spoofing episode, the number of frames that support the alert.
  std::optional<int> alert{};
  InconclusiveReason reason = InconclusiveReason::kNone;
  /// The natural-log likelihood ratio behind the verdict: for the owner of the frame's address if
  /// that decided the verdict, and otherwise for `device`.
  float llr = 0;
  bool is_suspect = false;  ///< Whether the frame is evidence that its address is spoofed.
  /// Whether its address is in a spoofing episode; nullopt if the frame was not compared with the
  /// address's owner.
  std::optional<bool> is_in_episode{};
};

/// Computes each frame's verdict from its classification and from earlier frames with the same
/// address. It stores state only for addresses that the model lists, so its memory is bounded.
class RFPRINT_API Judge {
 public:
  /// @param model A trained model. It must outlive this object and must not change.
  explicit Judge(const Model& model);
  Judge(Judge&& other) noexcept;
  Judge& operator=(Judge&& other) noexcept;
  ~Judge();

  /// Returns a frame's verdict, and updates the state of its address.
  /// @param frame The next frame, in order of arrival.
  /// @param naming Its classification by an Identifier of the same model.
  /// @param seconds Its time in seconds, from any origin that is fixed until restart().
  VerificationResult judge(const Frame& frame, const Naming& naming, double seconds);
  /// Starts a recording: resets the time origin and each address's mean fingerprint. A spoofing
  /// episode that is in progress continues.
  void restart();
  /// Replaces the model, and keeps the evidence against each address that the new model lists.
  /// @param model A trained model. It must outlive this object and must not change.
  void set_model(const Model& model);
  /// Returns the evidence against each address, as text for import_state().
  std::string export_state() const;
  /// Continues from the evidence of another Judge, and calls restart().
  /// @param state A result of export_state(), from the same version of the library.
  /// @throws Error if `state` is malformed.
  void import_state(std::string_view state);

  /// Returns a summary such as "could not read the address of 3 of 100 frames (3.0%)", or an empty
  /// string if there has been no Wi-Fi frame. Decoded frames that have no transmitter address, such
  /// as ACK and CTS, are included, and are also counted separately.
  std::string unread_text() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The classification and the verdict of one packet.
struct RFPRINT_API PacketVerdict {
  Naming naming;  ///< Its `fingerprint` is null in the results of a whole PacketList.
  VerificationResult verification;

  /// Returns whether the packet was classified rather than skipped.
  bool is_classified() const { return naming.skip == Skip::kNone; }
  /// Returns Naming::confidence, or nothing if the packet was skipped.
  std::optional<float> get_confidence() const;
  /// Returns Naming::novelty, or nothing if the packet was skipped.
  std::optional<float> get_novelty() const;
  /// Returns VerificationResult::llr, or nothing for a skipped packet or a closed-set recipe.
  std::optional<float> get_llr() const;
  /// Returns why the packet was skipped or is inconclusive, or an empty string if it is neither.
  std::string_view get_reason_text() const;
};

/// Totals over the packets that a VerdictPipeline has processed.
struct VerdictSummary {
  std::array<int64_t, kVerdictNames.size()> verdict_counts{};  ///< Indexed by Verdict.
  int64_t alert_count = 0;
  Skipped skipped;
  std::string unread_text;  ///< See Judge::unread_text().
};

/// Computes verdicts for a stream of packets, with an Identifier followed by a Judge. Results do
/// not depend on how the stream is divided into calls.
class RFPRINT_API VerdictPipeline {
 public:
  /// @param backend The back end that runs the model. It must outlive this object.
  /// @param model A trained model. It must outlive this object and must not change.
  VerdictPipeline(Backend& backend, const Model& model);

  /// Returns the device names that the results' indices refer to.
  const std::vector<std::string>& get_devices() const { return identifier_.devices(); }
  /// Starts a recording. Without this call, every packet has the time 0.
  /// @param recording The source of the following packets. Its `rate_hz` gives their times.
  void begin_recording(const Recording& recording);
  /// Returns one result for each packet.
  /// @param packets The next packets of the current recording, in order of arrival.
  /// @param detailed Whether to set Naming::embedding and Naming::evidence.
  /// @throws Error if a packet's sample rate is incompatible with the model's.
  std::vector<PacketVerdict> process_packets(std::span<const Packet> packets,
                                             bool detailed = false);
  /// Discards all state from earlier packets, and returns one result for each packet of a list.
  /// Unlike identify_packets(), it reuses the back end's buffers from call to call.
  /// @param list Packets of any number of recordings.
  /// @throws Error if a packet's sample rate is incompatible with the model's.
  /// @throws Stopped if `stop_requested` is set.
  std::vector<PacketVerdict> process_list(const PacketList& list);
  /// Returns the totals since construction, or since the start of the last process_list().
  VerdictSummary get_summary() const;
  /// Replaces the model between two calls. The totals and the evidence against addresses remain.
  /// @param model A trained model. It must outlive this object and must not change.
  void set_model(const Model& model);
  /// Returns the second stage, whose state can be exported and imported.
  Judge& get_judge() { return judge_; }

 private:
  Backend* backend_;
  const Model* model_;
  Identifier identifier_;
  Judge judge_;
  std::optional<Recording> recording_;
  VerdictSummary summary_;
};

/// Returns the classification and the verdict of each packet. Evidence for and against an address
/// accumulates within the call.
/// @param backend The back end that runs the model.
/// @param model A trained model.
/// @param list Packets of any number of recordings, as read_packets() delivers them.
/// @throws Error if a packet's sample rate is incompatible with the model's.
/// @throws Stopped if `stop_requested` is set.
RFPRINT_API std::vector<PacketVerdict> identify_packets(Backend& backend, const Model& model,
                                                        const PacketList& list);

}  // namespace rfprint
