// Counts the bytes that kernels read from pinned host memory, which cross PCIe like an upload.
// Kernels read with plain loads, so their pages are protected, and each access is single-stepped.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace emulator {

#if defined(__x86_64__) && defined(__linux__)
inline constexpr bool kCanCountPinnedReads = true;
#else
inline constexpr bool kCanCountPinnedReads = false;
#endif
inline constexpr size_t kPageBytes = 4096;

/// Runs `kernel`, and returns the size of the distinct 32-byte sectors of `allocations` that it
/// read. Each allocation must consist of whole pages, which no other thread may access meanwhile.
long count_pinned_reads(std::span<const std::span<char>> allocations,
                        const std::function<void()>& kernel);

}  // namespace emulator
