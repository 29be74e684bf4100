#include "kernels/base/cpu_features.hpp"

#include <hwy/targets.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cstdlib>
#include <fstream>

#include "rfprint/error.hpp"

namespace rfprint {
namespace {

std::string get_simd_limit() {
  const char* value = std::getenv("RFPRINT_SIMD");
  return value != nullptr ? value : "";
}

std::string get_processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "unknown processor";
}

bool enable_amx() {
#ifdef __x86_64__
  constexpr unsigned kTilesAndBfloat16 = 1U << 24 | 1U << 22;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kTilesAndBfloat16) == kTilesAndBfloat16 &&
         __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

void apply_simd_limit() {
  [[maybe_unused]] static const bool is_applied = [] {
    if (get_simd_limit() == "avx2") {
      hwy::DisableTargets(HWY_AVX3);
    } else if (!get_simd_limit().empty() && get_simd_limit() != "avx512") {
      throw Error("RFPRINT_SIMD is '" + get_simd_limit() + "'; expected 'avx2' or 'avx512'");
    }
    return true;
  }();
}

bool has_avx512() {
  static const bool is_available =
      get_simd_limit() != "avx2" && (hwy::SupportedTargets() & HWY_AVX3) != 0;
  return is_available;
}

bool has_amx() {
  static const bool is_available = get_simd_limit().empty() && enable_amx();
  return is_available;
}

bool has_fast_bfloat16() {
#ifdef __x86_64__
  // Intel's AVX-512 BF16 dot product has at most half the issue rate of its float32 multiply-add.
  return get_simd_limit().empty() && has_avx512() &&
         (has_amx() || (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")));
#else
  return false;
#endif
}

std::string describe_processor() {
  const int64_t usable_targets = hwy::SupportedTargets() & HWY_TARGETS;
  const int64_t best_target = usable_targets & -usable_targets;
  const char* avx512_name = has_amx() ? "AVX-512 and AMX" : "AVX-512";
  return get_processor_name() + ", " +
         (best_target == HWY_AVX3 ? avx512_name : hwy::TargetName(best_target));
}

}  // namespace rfprint
