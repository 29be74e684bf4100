// The 802.11 frame check sequence (FCS), which is a CRC-32, for team operations.
#pragma once

#include "kernels/ops/team.hpp"

namespace rfprint {

/// Lookup tables for a CRC that is computed in kStreamCount interleaved streams of 32-bit words.
struct FcsTables {
  static constexpr int kStreamCount = 32;
  static constexpr int kRoundBytes = 4 * kStreamCount;

  /// Entry [i][b] is the CRC register with the value b in byte i, after 4 zero bytes of input.
  uint32_t word[4][256];
  uint32_t round[4][256];  ///< The same after kRoundBytes zero bytes.
};

inline FcsTables make_fcs_tables() {
  constexpr uint32_t kReflectedPolynomial = 0xEDB88320;
  FcsTables tables{};
  for (int i = 0; i < 4; ++i) {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte << 8 * i;
      for (int bit = 0; bit < 32; ++bit) crc = crc >> 1 ^ (crc & 1) * kReflectedPolynomial;
      tables.word[i][byte] = crc;
    }
  }
  for (int i = 0; i < 4; ++i) {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte << 8 * i;
      for (int step = 0; step < FcsTables::kStreamCount; ++step) {
        crc = tables.word[0][crc & 255] ^ tables.word[1][crc >> 8 & 255] ^
              tables.word[2][crc >> 16 & 255] ^ tables.word[3][crc >> 24];
      }
      tables.round[i][byte] = crc;
    }
  }
  return tables;
}

/// Returns word `index` of `bytes`, which must be aligned to 4 bytes.
RF_HD_INLINE uint32_t load_aligned_word(const uint8_t* bytes, int index) {
  uint32_t word = 0;
  memcpy(&word, __builtin_assume_aligned(bytes + extent(4, index), 4), sizeof(word));
  return word;
}

RF_HD_INLINE void store_aligned_word(uint8_t* bytes, int index, uint32_t word) {
  memcpy(__builtin_assume_aligned(bytes + extent(4, index), 4), &word, sizeof(word));
}

/// The team-local memory of has_valid_fcs().
struct FcsScratch {
  uint32_t streams[FcsTables::kStreamCount];
};

/// Returns to every lane whether `length` bytes end with the CRC-32 of at least one earlier byte.
/// `bytes` must be aligned to 4 bytes.
template <class Team>
RF_HD_INLINE bool has_valid_fcs(Team team, const uint8_t* bytes, int length,
                                const FcsTables& tables, FcsScratch& scratch) {
  constexpr uint32_t kResidue = 0xDEBB20E3;
  const auto load_word = [&](int index) { return load_aligned_word(bytes, index); };
  const auto advance = [](const uint32_t(&table)[4][256], uint32_t crc) {
    return table[0][crc & 255] ^ table[1][crc >> 8 & 255] ^ table[2][crc >> 16 & 255] ^
           table[3][crc >> 24];
  };
  const int round_count = length / FcsTables::kRoundBytes;
  uint32_t crc = ~0U;
  if (round_count > 0) {
    // Each stream carries its words forward to the last round, which is then processed serially.
    team.parallel_for(FcsTables::kStreamCount,
                      [&](int i) { scratch.streams[i] = load_word(i) ^ (i == 0 ? ~0U : 0); });
    for (int round = 1; round < round_count; ++round) {
      team.parallel_for(FcsTables::kStreamCount, [&](int i) {
        scratch.streams[i] = advance(tables.round, scratch.streams[i]) ^
                             load_word(round * FcsTables::kStreamCount + i);
      });
    }
    crc = 0;
    for (const uint32_t stream : scratch.streams) crc = advance(tables.word, crc ^ stream);
  }
  for (int i = round_count * FcsTables::kStreamCount; i < length / 4; ++i)
    crc = advance(tables.word, crc ^ load_word(i));
  for (int i = length & ~3; i < length; ++i)
    crc = crc >> 8 ^ tables.word[3][(crc ^ bytes[i]) & 255];
  return length > 4 && crc == kResidue;
}

}  // namespace rfprint
