#include "runtime/recipes/robust/quality.hpp"

#include "runtime/recipes/robust/spaces.hpp"

namespace rfprint::robust {

InconclusiveReason check_quality(const SubModel& model, const Frame& frame,
                                 const WindowSource& source, const WindowQuality& quality,
                                 float residual_power, int chain_count) {
  using enum InconclusiveReason;
  // The fit SNR of noise, tones and DC ramps against an OFDM preamble stays below this.
  constexpr float kMinRowSnrDb = 10;
  // A fit below kGoodFitSnrDb is poor if its SNR is more than kMaxSnrLossDb below the frame's.
  constexpr float kGoodFitSnrDb = 15;
  constexpr float kMaxSnrLossDb = 6;
  if (frame.after_gap) return kAfterGap;
  if (quality.is_clipped != 0) return kClipped;
  if (frame.collided) return kCollided;
  if (residual_power == 0) return kNone;
  const float snr_db = get_fit_snr_db(residual_power);
  if (frame.phy == Phy::kBurst && (snr_db < kMinRowSnrDb || !source.has_preamble))
    return kNoPreamble;
  if (snr_db < model.settings.min_snr_db) return kWeak;
  if (frame.phy == Phy::kBurst) return kNone;
  // A gain step or an earlier frame's end disturbs only the preamble, and the fit then relies on
  // the payload.
  const bool uses_payload = quality.payload_noise_variance > 0 &&
                            get_gallery(model).layout == FingerprintLayout::kImpairments;
  const float best_snr_db =
      std::max(snr_db, uses_payload ? get_fit_snr_db(quality.payload_noise_variance) : snr_db);
  if (best_snr_db < std::min(kGoodFitSnrDb, frame.snr_db - kMaxSnrLossDb)) return kPoorFit;
  if (get_gallery(model).layout == FingerprintLayout::kImpairments) return kNone;
  return source.is_wide ? kWide : chain_count > 1 ? kSeveralChains : kNone;
}

InconclusiveReason check_quality(const SubModel& model, const Frame& frame,
                                 const WindowSource& source, float residual_power,
                                 int chain_count) {
  const WindowQuality quality{frame.cut.is_clipped() ? 1 : 0,
                              source.payload != nullptr ? source.payload->noise_variance : 0};
  return check_quality(model, frame, source, quality, residual_power, chain_count);
}

}  // namespace rfprint::robust
