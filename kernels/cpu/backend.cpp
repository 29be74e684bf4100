#include "kernels/backend.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include "kernels/base/cpu_features.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/ops/sampling.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace cpu {

void run(const Shuffle& op) {
  for (int i = 0; i < op.size; ++i) op.keys[i] = op.make_key(i);
  std::sort(op.keys, op.keys + op.size);
}

namespace {

class CpuBackend final : public Backend {
 public:
  std::string description() const override {
    const int thread_count = get_thread_count();
    return "cpu (" + describe_processor() + ", " + std::to_string(thread_count) +
           (thread_count == 1 ? " thread)" : " threads)");
  }

  BackendTraits get_traits() const override {
    return {.name = "cpu",
            .has_unified_memory = true,
            .has_fast_bfloat16 = has_fast_bfloat16(),
            .multiprocessor_count = 1,
            .min_team_count = 1,
            .needs_knn_scratch = false,
            .needs_conv1d_scratch = false,
            .inference_batch_size = 48 * get_thread_count(),
            .fingerprint_batch_size = 64 * get_thread_count(),
            .stream_chunk_size = 1 << 17,
            .max_loader_thread_count = 1,  // The training step occupies every core.
            .blocking_ring_bytes = size_t{4} << 20};
  }

  std::unique_ptr<Backend> make_sibling() const override { return make_cpu_backend(); }
  size_t get_free_bytes() const override { return SIZE_MAX; }
  bool can_access(const void* /*pointer*/) const override { return true; }

  void* allocate(size_t bytes, MemoryKind /*memory_kind*/) override {
    constexpr size_t kHugePageBytes = size_t{2} << 20;
    const size_t alignment = bytes >= 2 * kHugePageBytes ? kHugePageBytes : 64;
    void* pointer = std::aligned_alloc(alignment, round_up(bytes, alignment));
    if (pointer == nullptr)
      throw Error("out of memory: cannot allocate " + std::to_string(bytes >> 20) + " MiB");
    if (alignment == kHugePageBytes) madvise(pointer, bytes, MADV_HUGEPAGE);
    return pointer;
  }

  void deallocate(void* pointer, MemoryKind /*memory_kind*/) noexcept override {
    std::free(pointer);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void download(void* host, const void* device, size_t bytes) override {
    std::memcpy(host, device, bytes);
  }
  void prefetch(void* device, const void* host, size_t bytes) override {
    upload(device, host, bytes);
  }
  void wait_for_prefetch() override {}
  void fill_zero(void* device, size_t bytes) override { std::memset(device, 0, bytes); }

  ConvPlan plan_block(const ConvBlockShape& shape, int batch_size) override {
    return std::visit([&](const auto& typed_shape) { return cpu::plan(typed_shape, batch_size); },
                      shape);
  }

  void run(const Op& op) override { run_on_host(op); }

  void wait() override {}
  std::function<void()> capture_graph(std::function<void()> work) override { return work; }
  void all_reduce_sum(float* device, size_t count) override {
    ranks().all_reduce_sum({device, count});
  }
};

}  // namespace
}  // namespace cpu

void run_on_host(const Op& op) {
  op.visit([](const auto& typed_op) { cpu::run(typed_op); });
}

std::unique_ptr<Backend> make_cpu_backend() {
  apply_simd_limit();
  return std::make_unique<cpu::CpuBackend>();
}

}  // namespace rfprint
