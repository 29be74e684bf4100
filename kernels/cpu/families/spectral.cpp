#include "kernels/ops/families/spectral.hpp"

#include "kernels/cpu/portable.hpp"
#include "kernels/cpu/spectrogram.hpp"

namespace rfprint::cpu {

/// Overload resolution prefers this to the template.
static void run_portable(const Spectrogram& op) {
  if (!try_fft_spectrogram(op)) run_portable<Spectrogram>(op);
}

RF_SPECTRAL_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
