// The search for a valid MPDU in a decoded PSDU.
#pragma once

#include "kernels/ops/fcs.hpp"

namespace rfprint::ofdm {

/// A range of a PSDU's bytes.
struct ByteRange {
  int offset;
  int length;
};

/// Returns the first MPDU with a valid FCS in the `length` bytes of `psdu`, or an empty range. An
/// A-MPDU's delimiters are searched at every word, because a corrupted one hides the next.
/// `psdu` must be aligned to 4 bytes.
template <class Team>
RF_HD_INLINE ByteRange find_valid_mpdu(Team team, const uint8_t* psdu, int length,
                                       bool is_aggregate, const FcsTables& tables,
                                       FcsScratch& scratch) {
  constexpr int kSearchWords = 64;
  constexpr uint32_t kSignature = 'N';
  const auto get_mpdu = [&](int word_index) {
    const uint32_t delimiter = load_aligned_word(psdu, word_index);
    const ByteRange mpdu{4 * (word_index + 1), static_cast<int>(delimiter >> 4 & 4095)};
    return delimiter >> 24 == kSignature && mpdu.offset + mpdu.length <= length ? mpdu
                                                                                : ByteRange{};
  };
  if (!is_aggregate) return {0, has_valid_fcs(team, psdu, length, tables, scratch) ? length : 0};
  for (int first = 0; first < length / 4;) {
    const IndexedValue delimiter =
        team.argmax(min_value(kSearchWords, length / 4 - first),
                    [&](int i) { return get_mpdu(first + i).length > 0 ? 1.0F : 0.0F; });
    if (delimiter.value == 0) {
      first += kSearchWords;
      continue;
    }
    const ByteRange mpdu = get_mpdu(first + delimiter.index);
    if (has_valid_fcs(team, psdu + mpdu.offset, mpdu.length, tables, scratch)) return mpdu;
    first += delimiter.index + 1;
  }
  return {};
}

}  // namespace rfprint::ofdm
