#pragma once

#include <type_traits>

#include "kernels/ops/complex_conv1d.hpp"
#include "kernels/ops/tensor/layout.hpp"

namespace rfprint {
namespace layout_detail {

/// Rounds to the nearest float16, with ties to even. Overflow saturates, and NaN is preserved.
RF_HD inline uint32_t encode_float16(float value) {
  constexpr uint32_t kMinNormalBits = 0x38800000U;
  constexpr uint32_t kMaxFiniteBits = 0x477FE000U;
  constexpr uint32_t kInfinityBits = 0x7F800000U;
  constexpr uint32_t kExponentBiasDifference = 112U << 23;
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  const uint32_t sign = bits >> 16 & 0x8000U;
  bits &= 0x7FFFFFFFU;
  if (bits > kInfinityBits) return 0x7FFFU;
  if (bits < kMinNormalBits) {
    // The last place of 0.5F is 2^-24, the spacing of subnormal float16, so the sum is rounded.
    const float shifted = fabsf(value) + 0.5F;
    memcpy(&bits, &shifted, sizeof(bits));
    return sign | (bits & 0x7FFU);
  }
  bits = min_value(bits, kMaxFiniteBits) - kExponentBiasDifference;
  return sign | (bits + 0xFFFU + (bits >> 13 & 1U)) >> 13;
}

/// Decodes the low 16 bits of `encoded`.
RF_HD inline float decode_float16(uint32_t encoded) {
  const uint32_t magnitude = encoded & 0x7FFFU;
  const bool is_subnormal = magnitude < 0x400U;
  // A subnormal value is the normal one with the lowest exponent, less that one's leading bit.
  const uint32_t exponent_offset = magnitude >= 0x7C00U ? 224U : 112U + (is_subnormal ? 1U : 0U);
  const uint32_t bits = (magnitude << 13) + (exponent_offset << 23);
  float normal = 0;
  memcpy(&normal, &bits, sizeof(bits));
  const float value = normal - (is_subnormal ? 0x1p-14F : 0.0F);
  return (encoded & 0x8000U) != 0 ? -value : value;
}

template <NumberFormat kFormat>
RF_HD void store_element(void* matrix, size_t index, Complex value) {
  if constexpr (kFormat == NumberFormat::kFloat32) {
    store(static_cast<Complex*>(matrix)[index], value);
  } else if constexpr (kFormat == NumberFormat::kFloat16) {
    static_cast<uint32_t*>(matrix)[index] = encode_float16(value.re) | encode_float16(value.im)
                                                                           << 16;
  } else {
    static_cast<ComplexBf16*>(matrix)[index] = to_complex_bf16(value);
  }
}

template <NumberFormat kFormat>
RF_HD Complex load_element(const void* matrix, size_t index) {
  if constexpr (kFormat == NumberFormat::kFloat32) {
    return load(static_cast<const Complex*>(matrix)[index]);
  } else if constexpr (kFormat == NumberFormat::kFloat16) {
    const uint32_t pair = static_cast<const uint32_t*>(matrix)[index];
    return {decode_float16(pair), decode_float16(pair >> 16)};
  } else {
    return from_complex_bf16(static_cast<const ComplexBf16*>(matrix)[index]);
  }
}

/// Calls f(row, lane) for `row_count` rows of `lane_count` <= kWidth lanes. Only full rows run
/// with lanes innermost; the other order needs neither a mask nor a division.
template <int kWidth, class Team, class F>
RF_HD void for_each_tile_element(Team team, int row_count, int lane_count, F f) {
  if (lane_count == kWidth) return team.template parallel_for_2d<kWidth>(row_count, f);
  for (int lane = 0; lane < lane_count; ++lane)
    team.parallel_for(row_count, [&](int row) { f(row, lane); });
}

/// One tile of a batch of `length` by `width` planes.
struct TileRange {
  RF_HD TileRange(int tile_index, int length, int width) {
    constexpr int kLength = UnfoldGeometry::kTileLength;
    constexpr int kWidth = UnfoldGeometry::kTileWidth;
    const int tiles_per_row = ceil_div(width, kWidth);
    const int tiles_per_column = ceil_div(length, kLength);
    batch_index = tile_index / tiles_per_row / tiles_per_column;
    first_row = tile_index / tiles_per_row % tiles_per_column * kLength;
    first_column = tile_index % tiles_per_row * kWidth;
    row_count = min_value(length - first_row, kLength);
    column_count = min_value(width - first_column, kWidth);
  }

  int batch_index;
  int first_row;
  int first_column;
  int row_count;
  int column_count;
};

template <NumberFormat kFormat, class Team>
RF_HD void store_tile(const UnfoldToChannelsLast& op, const TileRange& range, Team team,
                      const UnfoldGeometry::Tile& tile) {
  const size_t pitch = op.geometry.row_pitch;
  const size_t origin =
      (extent(range.batch_index, op.geometry.row_count) + range.first_row) * pitch +
      range.first_column;
  for_each_tile_element<UnfoldGeometry::kTileWidth>(
      team, range.row_count, range.column_count, [&](int row, int column) {
        store_element<kFormat>(op.matrix, origin + row * pitch + column,
                               load(tile.values[column][row]));
      });
}

/// The rows of `range` are positions of the tensor, and its columns are channels.
template <NumberFormat kFormat, class Team>
RF_HD void accumulate_tile(const FoldToChannelsFirst& op, const TileRange& range, Team team,
                           UnfoldGeometry::Tile& tile) {
  const UnfoldGeometry& geometry = op.geometry;
  const int stride = geometry.stride;
  const int first_position = range.first_row + geometry.padding;
  for (int tap = 0; tap < geometry.kernel_size; ++tap) {
    // At this tap, the matrix rows [first_row, end_row) correspond to positions in the tile.
    const int first_row = ceil_div(max_value(first_position - tap, 0), stride);
    const int end_row = min_value(
        ceil_div(max_value(first_position + range.row_count - tap, 0), stride), geometry.row_count);
    if (first_row >= end_row) continue;
    const int first_offset = first_row * stride + tap - first_position;
    const size_t pitch = geometry.row_pitch;
    const size_t origin = (extent(range.batch_index, geometry.row_count) + first_row) * pitch +
                          extent(tap, geometry.channel_count) + range.first_column;
    for_each_tile_element<UnfoldGeometry::kTileWidth>(
        team, end_row - first_row, range.column_count, [&](int row, int channel) {
          Complex& sum = tile.values[channel][first_offset + row * stride];
          store(sum, load(sum) + load_element<kFormat>(op.matrix, origin + row * pitch + channel));
        });
  }
}

/// Calls f(format) with `format` as a compile-time constant.
template <class F>
RF_HD void visit_format(NumberFormat format, F f) {
  if (format == NumberFormat::kFloat32) {
    f(std::integral_constant<NumberFormat, NumberFormat::kFloat32>());
  } else if (format == NumberFormat::kFloat16) {
    f(std::integral_constant<NumberFormat, NumberFormat::kFloat16>());
  } else {
    f(std::integral_constant<NumberFormat, NumberFormat::kBfloat16>());
  }
}

/// Calls f(matrix_index, tensor_index, is_in_tensor) for each element of a channels-last tile.
template <class Team, class F>
RF_HD void for_each_channels_last_element(const UnfoldGeometry& geometry, const TileRange& range,
                                          Team team, F f) {
  const size_t first_row = extent(range.batch_index, geometry.length) + range.first_row;
  for_each_tile_element<UnfoldGeometry::kTileWidth>(
      team, range.row_count, range.column_count, [&](int row, int offset) {
        const int column = range.first_column + offset;
        f((first_row + row) * geometry.row_pitch + column,
          (first_row + row) * geometry.channel_count + column, column < geometry.channel_count);
      });
}

}  // namespace layout_detail

template <class Team>
RF_HD void UnfoldToChannelsLast::apply(int tile_index, Team team, Local& tile) const {
  const layout_detail::TileRange range(tile_index, geometry.row_count, geometry.row_pitch);
  if (geometry.is_channels_last) {
    return layout_detail::visit_format(geometry.format, [&](auto format) {
      layout_detail::for_each_channels_last_element(
          geometry, range, team, [&](size_t matrix_index, size_t index, bool is_in_tensor) {
            layout_detail::store_element<decltype(format)::value>(
                matrix, matrix_index, is_in_tensor ? load(tensor[index]) : Complex{});
          });
    });
  }
  const int stride = geometry.stride;
  const int length = geometry.length;
  int tap = range.first_column / geometry.channel_count;
  int channel = range.first_column % geometry.channel_count;
  for (int column = 0; column < range.column_count; ++column) {
    const Complex* signal =
        tensor + (extent(range.batch_index, geometry.channel_count) + channel) * length;
    const int first_position = range.first_row * stride + tap - geometry.padding;
    const int valid_length = tap < geometry.kernel_size ? length : 0;
    Complex* values = tile.values[column];
    if (stride == 1 && first_position >= 0 && first_position + range.row_count <= valid_length) {
      team.parallel_for(range.row_count,
                        [&](int row) { store(values[row], load(signal[first_position + row])); });
    } else {
      team.parallel_for(range.row_count, [&](int row) {
        const int position = first_position + row * stride;
        values[row] = position >= 0 && position < valid_length ? signal[position] : Complex{};
      });
    }
    if (++channel == geometry.channel_count) {
      channel = 0;
      ++tap;
    }
  }
  layout_detail::visit_format(geometry.format, [&](auto format) {
    layout_detail::store_tile<decltype(format)::value>(*this, range, team, tile);
  });
}

template <class Team>
RF_HD void FoldToChannelsFirst::apply(int tile_index, Team team, Local& tile) const {
  constexpr int kLength = UnfoldGeometry::kTileLength;
  const layout_detail::TileRange range(tile_index, geometry.length, geometry.channel_count);
  if (geometry.is_channels_last) {
    return layout_detail::visit_format(geometry.format, [&](auto format) {
      layout_detail::for_each_channels_last_element(
          geometry, range, team, [&](size_t matrix_index, size_t index, bool /*is_in_tensor*/) {
            store(tensor[index],
                  layout_detail::load_element<decltype(format)::value>(matrix, matrix_index));
          });
    });
  }
  team.template parallel_for_2d<kLength>(range.column_count, [&](int channel, int offset) {
    store(tile.values[channel][offset],
          bias != nullptr ? load(bias[range.first_column + channel]) : Complex{});
  });
  layout_detail::visit_format(geometry.format, [&](auto format) {
    layout_detail::accumulate_tile<decltype(format)::value>(*this, range, team, tile);
  });
  for (int channel = 0; channel < range.column_count; ++channel) {
    const size_t signal_index =
        extent(range.batch_index, geometry.channel_count) + range.first_column + channel;
    Complex* output = tensor + signal_index * geometry.length + range.first_row;
    team.parallel_for(range.row_count, [&](int offset) {
      store(output[offset], load(tile.values[channel][offset]));
    });
  }
}

}  // namespace rfprint
