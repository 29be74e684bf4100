// Forward and backward passes of bias, modReLU, pooling and magnitude, over rows that are still in
// L1. Included once per SIMD target.
#if defined(RFPRINT_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_ACTIVATION_INL
#undef RFPRINT_ACTIVATION_INL
#else
#define RFPRINT_ACTIVATION_INL
#endif

#include <algorithm>

#include "kernels/cpu/fft16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

HWY_INLINE V splat(V /*type_tag*/, float x) { return hn::Set(D{}, x); }
HWY_INLINE V relu(V v) { return hn::Max(hn::Zero(D{}), v); }
HWY_INLINE V select_if_positive(V condition, V v) {
  return hn::IfThenElseZero(condition > hn::Zero(D{}), v);
}
/// The hardware estimate, refined by one Newton step.
HWY_INLINE V rsqrt_fast(V v) {
  const V y = hn::ApproximateReciprocalSqrt(v);
  return y * hn::NegMulAdd(v * y, y * splat(v, 0.5F), splat(v, 1.5F));
}

/// Independent vectors whose instructions alternate. One pooled pair is a chain of about 20
/// dependent instructions, and the scheduler of a CPU holds too few pairs to fill its pipelines.
struct VectorGroup {
  static constexpr int kSize = 2;

  template <class F>
  static HWY_INLINE VectorGroup generate(F get_vector) {
    VectorGroup group;
    RF_UNROLL
    for (int i = 0; i < kSize; ++i) group.vectors[i] = get_vector(i);
    return group;
  }
  static HWY_INLINE VectorGroup repeat(V v) {
    return generate([&](int /*i*/) RF_SIMD_LAMBDA { return v; });
  }

  V vectors[kSize];
};

HWY_INLINE VectorGroup operator+(const VectorGroup& a, const VectorGroup& b) {
  return VectorGroup::generate([&](int i) RF_SIMD_LAMBDA { return a.vectors[i] + b.vectors[i]; });
}
HWY_INLINE VectorGroup operator*(const VectorGroup& a, const VectorGroup& b) {
  return VectorGroup::generate([&](int i) RF_SIMD_LAMBDA { return a.vectors[i] * b.vectors[i]; });
}
HWY_INLINE VectorGroup splat(const VectorGroup& /*type_tag*/, float x) {
  return VectorGroup::repeat(hn::Set(D{}, x));
}
HWY_INLINE VectorGroup relu(const VectorGroup& v) {
  return VectorGroup::generate([&](int i) RF_SIMD_LAMBDA { return relu(v.vectors[i]); });
}
HWY_INLINE VectorGroup rsqrt_fast(const VectorGroup& v) {
  return VectorGroup::generate([&](int i) RF_SIMD_LAMBDA { return rsqrt_fast(v.vectors[i]); });
}

#undef RF_LANE
#define RF_LANE HWY_INLINE
#include "kernels/ops/activation.inl"

/// The bias and threshold of kLanes consecutive output channels.
class ChannelVector {
 public:
  HWY_INLINE ChannelVector(const ConvLayout& layout, const float* packed, int channel)
      : pitch_(layout.get_out_pitch()),
        valid_lanes_(std::clamp(layout.out_channels - channel, 0, kLanes)),
        bias_{hn::Load(D{}, packed + channel), hn::Load(D{}, packed + pitch_ + channel)},
        threshold_(hn::Load(D{}, packed + layout.get_thresholds_offset() + channel)) {}

  /// Loads these channels from two consecutive rows. `z` points to them in the first row.
  HWY_INLINE PooledPair<V> load_pair(const float* z) const {
    return {load_biased(z), load_biased(z + 2 * pitch_), threshold_};
  }

  /// Calls consume(index, pairs) for groups of pairs of `rows`, which is [position][re or im]
  /// [kLanes]. `index` is that of the group's first pair. The last group may read past
  /// `pair_count`.
  template <class F>
  HWY_INLINE void for_each_pair_group(const float* rows, int pair_count, F consume) const {
    constexpr ptrdiff_t kPairSize = 2 * kComplexVectorSize;
    for (int index = 0; index < pair_count; index += VectorGroup::kSize) {
      const auto load_part = [&](ptrdiff_t part, V bias) RF_SIMD_LAMBDA {
        return VectorGroup::generate([&](int i) RF_SIMD_LAMBDA {
          return hn::Load(D{}, rows + (index + i) * kPairSize + part * kLanes) + bias;
        });
      };
      consume(index, PooledPair<VectorGroup>({load_part(0, bias_.re), load_part(1, bias_.im)},
                                             {load_part(2, bias_.re), load_part(3, bias_.im)},
                                             VectorGroup::repeat(threshold_)));
    }
  }

  // Magnitudes have no padding channels, so the last vector may be partial.
  HWY_INLINE void store_magnitudes(V v, float* destination) const {
    if (HWY_LIKELY(valid_lanes_ == kLanes)) return hn::StoreU(v, D{}, destination);
    HWY_ALIGN float lanes[kLanes];
    hn::Store(v, D{}, lanes);
    std::copy_n(lanes, valid_lanes_, destination);
  }
  HWY_INLINE V load_magnitudes(const float* source) const {
    if (HWY_LIKELY(valid_lanes_ == kLanes)) return hn::LoadU(D{}, source);
    HWY_ALIGN float lanes[kLanes] = {};
    std::copy_n(source, valid_lanes_, lanes);
    return hn::Load(D{}, lanes);
  }

 private:
  HWY_INLINE Planar<V> load_biased(const float* z) const {
    return {hn::Load(D{}, z) + bias_.re, hn::Load(D{}, z + pitch_) + bias_.im};
  }

  ptrdiff_t pitch_;
  int valid_lanes_;
  Planar<V> bias_;
  V threshold_;
};

/// Activates and pools `rows`, as in ChannelVector::for_each_pair_group(), into `pair_count` rows
/// of the same layout at `destination`.
inline void pool_values(const ChannelVector lanes, const float* rows, int pair_count,
                        float* destination) {
  lanes.for_each_pair_group(rows, pair_count,
                            [&](int index, const PooledPair<VectorGroup>& pairs) RF_SIMD_LAMBDA {
                              const Planar<VectorGroup> values = pairs.get_value();
                              RF_UNROLL
                              for (int i = 0; i < VectorGroup::kSize; ++i) {
                                if (HWY_UNLIKELY(index + i >= pair_count)) break;
                                store_vector({values.re.vectors[i], values.im.vectors[i]},
                                             destination + (index + i) * kComplexVectorSize);
                              }
                            });
}

/// Like pool_values(), but writes magnitudes, `stride` floats apart.
inline void pool_magnitudes(const ChannelVector lanes, const float* rows, int pair_count,
                            float* destination, ptrdiff_t stride) {
  lanes.for_each_pair_group(
      rows, pair_count, [&](int index, const PooledPair<VectorGroup>& pairs) RF_SIMD_LAMBDA {
        const VectorGroup magnitudes = pairs.get_magnitude();
        RF_UNROLL
        for (int i = 0; i < VectorGroup::kSize; ++i) {
          if (HWY_UNLIKELY(index + i >= pair_count)) break;
          lanes.store_magnitudes(magnitudes.vectors[i], destination + (index + i) * stride);
        }
      });
}

/// Writes 2 * `pair_count` rows of `dz`, and adds the bias and threshold gradients to `sums`.
inline void activation_backward(const ConvLayout layout, const float* packed, const float* z,
                                const float* dy, int pair_count, float* dz, float* sums) {
  const D d;
  const ptrdiff_t pitch = layout.get_out_pitch();
  for (int channel = 0; channel < pitch; channel += kLanes) {
    const ChannelVector lanes(layout, packed, channel);
    Planar<V> d_bias{hn::Zero(d), hn::Zero(d)};
    V d_threshold = hn::Zero(d);
    for (int p = 0; p < pair_count; ++p) {
      const size_t offset = extent(2, p) * layout.get_row_size() + channel;
      const PooledPair<V> pair = lanes.load_pair(z + offset);
      const float* source = dy + p * layout.get_output_row_size();
      Planar<V> d_pooled;
      if (layout.outputs_magnitude) {
        d_pooled = pair.magnitude_backward(lanes.load_magnitudes(source + channel));
      } else {
        hn::LoadInterleaved2(d, source + extent(2, channel), d_pooled.re, d_pooled.im);
      }
      Planar<V> even;
      Planar<V> odd;
      pair.backward(d_pooled, even, odd, d_threshold);
      hn::Store(even.re, d, dz + offset);
      hn::Store(even.im, d, dz + offset + pitch);
      hn::Store(odd.re, d, dz + offset + 2 * pitch);
      hn::Store(odd.im, d, dz + offset + 3 * pitch);
      d_bias = {d_bias.re + (even.re + odd.re), d_bias.im + (even.im + odd.im)};
    }
    float* destination = sums + channel;
    for (const V sum : {d_bias.re, d_bias.im, d_threshold}) {
      hn::Store(hn::Load(d, destination) + sum, d, destination);
      destination += pitch;
    }
  }
}

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
