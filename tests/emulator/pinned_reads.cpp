#include "tests/emulator/pinned_reads.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <vector>

#include "tests/emulator/fibers.hpp"

namespace emulator {

#if defined(__x86_64__) && defined(__linux__)
namespace {

constexpr size_t kSectorBytes = 32;
constexpr greg_t kWriteFaultFlag = 2;
constexpr greg_t kSingleStepFlag = 0x100;

struct ProtectedRange {
  std::span<char> bytes;
  std::vector<bool> is_sector_read;
};

std::vector<ProtectedRange> protected_ranges;
/// The pages that are accessible for the current instruction.
char* open_pages[4];
size_t open_page_count = 0;

void handle_access_fault(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  for (ProtectedRange& range : protected_ranges) {
    const size_t offset = reinterpret_cast<uintptr_t>(info->si_addr) -
                          reinterpret_cast<uintptr_t>(range.bytes.data());
    if (offset >= range.bytes.size() || open_page_count == std::size(open_pages)) continue;
    if ((registers[REG_ERR] & kWriteFaultFlag) == 0)
      range.is_sector_read[offset / kSectorBytes] = true;
    char* page = open_pages[open_page_count++] = &range.bytes[offset / kPageBytes * kPageBytes];
    mprotect(page, kPageBytes, PROT_READ | PROT_WRITE);
    registers[REG_EFL] |= kSingleStepFlag;
    return;
  }
  abort_with_message("a kernel accessed an invalid address");
}

void handle_single_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  while (open_page_count > 0) mprotect(open_pages[--open_page_count], kPageBytes, PROT_NONE);
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kSingleStepFlag;
}

/// Returns the previous action.
struct sigaction install_handler(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  struct sigaction previous{};
  sigaction(signal, &action, &previous);
  return previous;
}

}  // namespace

long count_pinned_reads(std::span<const std::span<char>> allocations,
                        const std::function<void()>& kernel) {
  protected_ranges.reserve(allocations.size());
  for (const std::span<char> bytes : allocations) {
    protected_ranges.push_back({bytes, std::vector<bool>(bytes.size() / kSectorBytes)});
    mprotect(bytes.data(), bytes.size(), PROT_NONE);
  }
  const struct sigaction fault_action = install_handler(SIGSEGV, handle_access_fault);
  const struct sigaction step_action = install_handler(SIGTRAP, handle_single_step);
  kernel();
  sigaction(SIGSEGV, &fault_action, nullptr);
  sigaction(SIGTRAP, &step_action, nullptr);
  long sector_count = 0;
  for (const ProtectedRange& range : protected_ranges) {
    mprotect(range.bytes.data(), range.bytes.size(), PROT_READ | PROT_WRITE);
    sector_count += std::count(range.is_sector_read.begin(), range.is_sector_read.end(), true);
  }
  protected_ranges.clear();
  return sector_count * static_cast<long>(kSectorBytes);
}
#else
long count_pinned_reads(std::span<const std::span<char>> /*allocations*/,
                        const std::function<void()>& kernel) {
  kernel();
  return 0;
}
#endif

}  // namespace emulator
