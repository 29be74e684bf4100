// The steps from samples to soft bits that the header and the payload share. They work on tiles of
// kTileSymbols symbols.
#pragma once

#include "kernels/ops/ofdm/receiver.hpp"
#include "kernels/ops/symbol_tile.hpp"

namespace rfprint::ofdm {

/// FFT windows start this many samples early, inside the cyclic prefix, to avoid the transition to
/// the next symbol.
inline constexpr int kFftBackOffSamples = 3;

/// One complex value for each tone and symbol of a tile.
struct ToneTile {
  alignas(16) float re[kToneCount * kTileSymbols];
  alignas(16) float im[kToneCount * kTileSymbols];

  RF_HD_INLINE Complex get(int tone, int symbol) const {
    return {re[tone * kTileSymbols + symbol], im[tone * kTileSymbols + symbol]};
  }
  RF_HD_INLINE void set(int tone, int symbol, Complex value) {
    re[tone * kTileSymbols + symbol] = value.re;
    im[tone * kTileSymbols + symbol] = value.im;
  }
};

template <int kSize>
struct PlanarArray {
  float re[kSize];
  float im[kSize];

  RF_HD_INLINE Complex operator[](int i) const { return {re[i], im[i]}; }
  RF_HD_INLINE void set(int i, Complex value) {
    re[i] = value.re;
    im[i] = value.im;
  }
};

struct TransformScratch {
  alignas(16) float tile[2 * kFftSize * kTileSymbols];
  PlanarArray<kFftSize> derotation;
  PlanarArray<kTileSymbols> symbol_gains;
  int offsets[kTileSymbols];
};

/// This form compiles to one minimum instead of two selections, and returns a number for NaN.
RF_HD_INLINE float clamp_symmetric(float value, float limit) {
  return copysignf(min_value(limit, fabsf(value)), value);
}

/// Returns `value` with a magnitude of 1, or 0 if it is 0.
RF_HD_INLINE Complex to_unit_magnitude(Complex value) {
  return value * (1 / sqrtf(norm(value) + 1e-30F));
}

/// Transforms the first `symbol_count` symbols of a tile, with the DC offset and the CFO removed.
/// `get_offset(symbol)` returns the offset of a symbol's body from the preamble's first path. It
/// then calls `write(tone, symbol, value)` for the whole tile, with zeros in the other symbols.
template <class Team, class GetOffset, class Write>
RF_HD_INLINE void transform_symbols(Team team, const SampleRows& rows, const Preamble& preamble,
                                    const ReceiverTables& tables, int symbol_count,
                                    GetOffset get_offset, Write write, TransformScratch& scratch) {
  constexpr int kGroupCount = kFftSize / kTileSymbols;
  const Complex* samples = rows.get_row(preamble.row) + (preamble.first_path - kFftBackOffSamples);
  const Complex dc = preamble.dc;
  const float cfo = preamble.cfo;
  const float scale = 1 / sqrtf(preamble.power * kFftSize);
  const PlanarView tile{scratch.tile, scratch.tile + kFftSize * kTileSymbols};
  team.parallel_for(kFftSize, [&](int n) {
    scratch.derotation.set(n, make_phasor(-cfo * static_cast<float>(n)) * scale);
  });
  team.parallel_for(kTileSymbols, [&](int symbol) {
    const int offset = get_offset(min_value(symbol, symbol_count - 1));
    scratch.offsets[symbol] = offset;
    scratch.symbol_gains.set(symbol, make_phasor(-cfo * static_cast<float>(offset)) *
                                         (symbol < symbol_count ? 1.0F : 0.0F));
  });
  team.template parallel_for_2d<kTileSymbols>(kTileSymbols * kGroupCount, [&](int row, int lane) {
    const int symbol = row % kTileSymbols;
    const int n = row - symbol + lane;
    tile.set(row * kTileSymbols + lane,
             (load(samples[scratch.offsets[symbol] + n]) - dc) * scratch.derotation[n]);
  });
  team.transpose(scratch.tile, 2 * kGroupCount);
  transform_tile(team, tile, tables.twiddles);
  team.template parallel_for_2d<kTileSymbols>(kToneCount, [&](int tone, int symbol) {
    write(tone, symbol,
          tile[tables.fft_rows[tone] * kTileSymbols + symbol] * scratch.symbol_gains[symbol]);
  });
}

/// Returns the soft bit for a point's signed `distance` from the bit's nearest decision boundary,
/// in units of half the constellation's spacing. `distance` must already be clipped.
RF_HD_INLINE int8_t to_soft_bit(float distance, float reliability) {
  constexpr float kSoftScale = 20;
  const auto value = static_cast<int>(distance * reliability * kSoftScale);
  return static_cast<int8_t>(min_value(max_value(value, -127), 127));
}

struct ChannelScratch {
  static constexpr int kCenter = kFftSize / 2;

  PlanarArray<kToneCount> training[2];  ///< The input: two received training symbols.
  PlanarArray<kFftSize> response;       ///< Indexed by the subcarrier plus kCenter.
  float gain[kToneCount];
  float noise[kToneCount];
  float low_gain[kToneCount];
  float low_noise[kToneCount];
};

/// Sets `channel` from `scratch.training`. `has_outer_tones` selects 56 tones instead of 52.
template <class Team>
RF_HD_INLINE void estimate_channel(Team team, const ReceiverTables& tables, bool has_outer_tones,
                                   ChannelScratch& scratch, ChannelEstimate& channel) {
  const float max_subcarrier = has_outer_tones ? 28 : 26;
  const int used_count = kToneCount - (has_outer_tones ? 0 : 2 * kOuterToneCount);
  const auto is_used = [&](int tone) { return fabsf(tables.subcarriers[tone]) <= max_subcarrier; };
  const auto get_bin = [&](int tone) {
    return static_cast<int>(tables.subcarriers[tone]) + ChannelScratch::kCenter;
  };
  const auto get_response = [&](int tone) {
    return (scratch.training[0][tone] + scratch.training[1][tone]) *
           (tables.training[tone] * (is_used(tone) ? 0.5F : 0.0F));
  };
  team.parallel_for(kFftSize, [&](int bin) { scratch.response.set(bin, {}); });
  team.parallel_for(kToneCount,
                    [&](int tone) { scratch.response.set(get_bin(tone), get_response(tone)); });

  // An interfering tone either differs between the two long symbols or, if it is periodic with
  // them, causes an outlier in the frequency response. Affected subcarriers are weighted by the
  // inverse of that noise estimate. `step` is the phase step at the typical timing offset.
  const Complex step = make_phasor(-static_cast<float>(kFftBackOffSamples + 1) / kFftSize);
  team.parallel_for(kToneCount, [&](int tone) {
    const Complex response = get_response(tone);
    const float gain = norm(response) + 1e-12F;
    const float outlier_power =
        min_value(norm(response - scratch.response[get_bin(tone) - 1] * step),
                  norm(response * step - scratch.response[get_bin(tone) + 1]));
    const float noise = norm(scratch.training[0][tone] - scratch.training[1][tone]) + outlier_power;
    channel.inverse_re[tone] = response.re / gain;
    channel.inverse_im[tone] = -response.im / gain;
    scratch.gain[tone] = is_used(tone) ? gain : INFINITY;
    scratch.noise[tone] = is_used(tone) ? noise : INFINITY;
  });
  // A median is the largest value that exceeds at most half of the values.
  team.parallel_for(kToneCount, [&](int tone) {
    const float gain = scratch.gain[tone];
    const float noise = scratch.noise[tone];
    int gain_rank = 0;
    int noise_rank = 0;
    for (int other = 0; other < kToneCount; ++other) {
      gain_rank += scratch.gain[other] < gain ? 1 : 0;
      noise_rank += scratch.noise[other] < noise ? 1 : 0;
    }
    scratch.low_gain[tone] = gain_rank <= used_count / 2 ? gain : 0;
    scratch.low_noise[tone] = noise_rank <= used_count / 2 ? noise : 0;
  });
  const float median_gain =
      team.argmax(kToneCount, [&](int i) { return scratch.low_gain[i]; }).value;
  const float median_noise =
      team.argmax(kToneCount, [&](int i) { return scratch.low_noise[i]; }).value;
  const float noise_limit = max_value(6 * median_noise, median_gain / 30);
  team.parallel_for(kToneCount, [&](int tone) {
    scratch.gain[tone] = min_value(scratch.gain[tone], 4 * median_gain) * noise_limit /
                         max_value(scratch.noise[tone], noise_limit);
  });
  const float scale = static_cast<float>(used_count) /
                      team.sum(kToneCount, [&](int tone) { return scratch.gain[tone]; });
  team.parallel_for(kToneCount,
                    [&](int tone) { channel.reliability[tone] = scratch.gain[tone] * scale; });
}

}  // namespace rfprint::ofdm
