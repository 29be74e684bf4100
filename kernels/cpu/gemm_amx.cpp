// GEMM on Intel AMX, which has eight tile registers of 16 rows of 16 32-bit words.
#include "kernels/cpu/gemm.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/base/math.hpp"

#define RF_TARGET_AMX [[gnu::target("avx512f,avx512bw,amx-tile")]]

namespace rfprint::cpu {
namespace {

constexpr int kTileSize = 16;
constexpr int kBlockSize = 2 * kTileSize;

// Inline assembly, because the corresponding intrinsics lack a memory clobber.
template <int kDestination>
void load_tile(const float* source, ptrdiff_t pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(source), "r"(pitch), "i"(kDestination)
               : "memory");
}
template <int kSource>
void store_tile(float* destination, ptrdiff_t pitch) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(destination), "r"(pitch), "i"(kSource)
               : "memory");
}
template <int kDestination>
void initialize_tile(const float* source, ptrdiff_t pitch) {
  if (source != nullptr) return load_tile<kDestination>(source, pitch);
  asm volatile("tilezero %%tmm%c0" ::"i"(kDestination));
}
template <int kDestination, int kLeft, int kRight>
void multiply_tiles() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kDestination), "i"(kLeft),
               "i"(kRight));
}

/// Loads the tile configuration if it differs, as it may after another library ran on this thread.
void configure_tiles() {
  struct alignas(64) TileConfig {
    uint8_t header[16] = {1};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t row_counts[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr TileConfig kExpected;
  TileConfig current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (std::memcmp(&current, &kExpected, sizeof(current)) != 0)
    asm volatile("ldtilecfg %0" ::"m"(kExpected));
}

struct GemmBlock {
  const float* a;
  ptrdiff_t a_row;
  const float* b;
  const float* last_b;  ///< The last 16 rows of B, with stride `last_b_depth`.
  ptrdiff_t b_depth;
  ptrdiff_t last_b_depth;

  int step_count;
  const float* start;  ///< The matrix to accumulate onto, or null for zeros.
  float* c;
  ptrdiff_t c_row;
};

template <bool kHasTwoTileRows, bool kHasTwoTileColumns>
void multiply_block(const GemmBlock& gemm) {
  const ptrdiff_t lower = kTileSize * gemm.c_row;
  const auto get_addend = [&](ptrdiff_t offset) {
    return gemm.start == nullptr ? nullptr : gemm.start + offset;
  };
  initialize_tile<0>(get_addend(0), gemm.c_row);
  if (kHasTwoTileColumns) initialize_tile<1>(get_addend(kTileSize), gemm.c_row);
  if (kHasTwoTileRows) initialize_tile<2>(get_addend(lower), gemm.c_row);
  if (kHasTwoTileRows && kHasTwoTileColumns)
    initialize_tile<3>(get_addend(lower + kTileSize), gemm.c_row);
  for (ptrdiff_t step = 0; step < gemm.step_count; ++step) {
    const bool last = step == gemm.step_count - 1;
    const float* b = last ? gemm.last_b : gemm.b + step * kTileSize * gemm.b_depth;
    const ptrdiff_t pitch = last ? gemm.last_b_depth : gemm.b_depth;
    const float* a = gemm.a + step * kTileSize;
    load_tile<4>(a, gemm.a_row);
    load_tile<6>(b, pitch);
    multiply_tiles<0, 4, 6>();
    if (kHasTwoTileColumns) load_tile<7>(b + kTileSize, pitch);
    if (kHasTwoTileColumns) multiply_tiles<1, 4, 7>();
    if (kHasTwoTileRows) load_tile<5>(a + kTileSize * gemm.a_row, gemm.a_row);
    if (kHasTwoTileRows) multiply_tiles<2, 5, 6>();
    if (kHasTwoTileRows && kHasTwoTileColumns) multiply_tiles<3, 5, 7>();
  }
  store_tile<0>(gemm.c, gemm.c_row);
  if (kHasTwoTileColumns) store_tile<1>(gemm.c + kTileSize, gemm.c_row);
  if (kHasTwoTileRows) store_tile<2>(gemm.c + lower, gemm.c_row);
  if (kHasTwoTileRows && kHasTwoTileColumns) store_tile<3>(gemm.c + lower + kTileSize, gemm.c_row);
}

/// Copies up to 16 lines of up to 16 words into a zero-padded tile.
template <bool kTranspose>
RF_TARGET_AMX void copy_tile(const float* source, ptrdiff_t source_pitch, int line_count,
                             int word_count, float* destination, ptrdiff_t destination_pitch) {
  const auto mask = static_cast<__mmask16>((1U << std::min(word_count, kTileSize)) - 1);
  __m512 v[kTileSize];
#pragma GCC unroll 16
  for (int i = 0; i < kTileSize; ++i)
    v[i] = _mm512_maskz_loadu_ps(i < line_count ? mask : 0,
                                 source + std::min(i, line_count - 1) * source_pitch);
  if constexpr (kTranspose) {
    // Four rounds of a perfect shuffle transpose a 16 x 16 matrix.
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
    for (int round = 0; round < 4; ++round) {
      __m512 next[kTileSize];
#pragma GCC unroll 16
      for (int i = 0; i < kTileSize; ++i)
        next[i] = _mm512_permutex2var_ps(v[i / 2], i % 2 == 0 ? low : high, v[i / 2 + 8]);
#pragma GCC unroll 16
      for (int i = 0; i < kTileSize; ++i) v[i] = next[i];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kTileSize; ++i) _mm512_storeu_ps(destination + i * destination_pitch, v[i]);
}

RF_TARGET_AMX void copy_rows(const float* source, ptrdiff_t source_pitch, int row_count,
                             int column_count, float* destination, ptrdiff_t destination_pitch) {
  for (int row = 0; row < row_count; ++row) {
    for (int i = 0; i < column_count; i += kTileSize)
      _mm512_storeu_ps(destination + row * destination_pitch + i,
                       _mm512_loadu_ps(source + row * source_pitch + i));
  }
}

float* get_amx_scratch(size_t count) {
  struct alignas(64) CacheLine {
    float words[kTileSize];
  };
  thread_local std::vector<CacheLine> lines;
  if (lines.size() * kTileSize < count) lines.resize(count / kTileSize);
  return lines.data()->words;
}

/// Computes a batch of one product. Partial tiles, and a transposed A, are first copied
/// to padded scratch buffers.
void multiply_matrices(const Gemm& gemm) {
  const int step_count = ceil_div(gemm.depth, kTileSize);
  const int last_depth = (step_count - 1) * kTileSize;
  const ptrdiff_t panel_row =
      ptrdiff_t{step_count | 1} * kTileSize;  // An odd multiple, to avoid cache set conflicts.

  float* const panel = get_amx_scratch(kBlockSize * (panel_row + gemm.column_count + kBlockSize));
  float* const padded_b = panel + kBlockSize * panel_row;
  float* const padded_c = padded_b + extent(kTileSize, gemm.column_count);
  const bool is_depth_aligned = gemm.depth % kTileSize == 0;
  const float* const last_b = gemm.b + last_depth * gemm.b_depth_stride;
  for (int column = 0; !is_depth_aligned && column < gemm.column_count; column += kTileSize) {
    copy_tile<false>(last_b + column, gemm.b_depth_stride, gemm.depth - last_depth, kTileSize,
                     padded_b + column, gemm.column_count);
  }

  for (int row = 0; row < gemm.row_count; row += kBlockSize) {
    const int row_count = std::min(kBlockSize, gemm.row_count - row);
    const bool are_rows_aligned = row_count % kTileSize == 0;
    const float* const a = gemm.a + row * gemm.a_row_stride;
    const bool is_in_place = gemm.a_depth_stride == 1 && are_rows_aligned && is_depth_aligned;
    for (int r = 0; !is_in_place && r < row_count; r += kTileSize) {
      for (int k = 0; k < gemm.depth; k += kTileSize) {
        const float* source = a + r * gemm.a_row_stride + k * gemm.a_depth_stride;
        float* destination = panel + r * panel_row + k;
        gemm.a_depth_stride == 1 ? copy_tile<false>(source, gemm.a_row_stride, row_count - r,
                                                    gemm.depth - k, destination, panel_row)
                                 : copy_tile<true>(source, gemm.a_depth_stride, gemm.depth - k,
                                                   row_count - r, destination, panel_row);
      }
    }
    for (int column = 0; column < gemm.column_count; column += kBlockSize) {
      const int column_count = std::min(kBlockSize, gemm.column_count - column);
      float* const c = gemm.c + row * gemm.c_row_stride + column;
      if (gemm.accumulate && !are_rows_aligned)
        copy_rows(c + gemm.addend_offset, gemm.c_row_stride, row_count, column_count, padded_c,
                  kBlockSize);
      const GemmBlock block{
          .a = is_in_place ? a : panel,
          .a_row = is_in_place ? gemm.a_row_stride : panel_row,
          .b = gemm.b + column,
          .last_b = (is_depth_aligned ? last_b : padded_b) + column,
          .b_depth = gemm.b_depth_stride,
          .last_b_depth = is_depth_aligned ? gemm.b_depth_stride : gemm.column_count,

          .step_count = step_count,
          .start = !gemm.accumulate   ? nullptr
                   : are_rows_aligned ? c + gemm.addend_offset
                                      : padded_c,
          .c = are_rows_aligned ? c : padded_c,
          .c_row = are_rows_aligned ? gemm.c_row_stride : kBlockSize};
      if (row_count > kTileSize) {
        column_count > kTileSize ? multiply_block<true, true>(block)
                                 : multiply_block<true, false>(block);
      } else {
        column_count > kTileSize ? multiply_block<false, true>(block)
                                 : multiply_block<false, false>(block);
      }
      if (!are_rows_aligned)
        copy_rows(padded_c, kBlockSize, row_count, column_count, c, gemm.c_row_stride);
    }
  }
}

}  // namespace

void run_gemm_amx(const Gemm& gemm) {
  configure_tiles();
  for (int index = 0; index < gemm.batch_size; ++index) multiply_matrices(gemm.get_product(index));
}

}  // namespace rfprint::cpu

#else

namespace rfprint::cpu {

void run_gemm_amx(const Gemm& /*gemm*/) { __builtin_trap(); }

}  // namespace rfprint::cpu

#endif
