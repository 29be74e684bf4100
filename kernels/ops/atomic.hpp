#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// Atomically adds `amount` to `*counter`, which is in device memory, and returns its previous
/// value. Teams use it to append to a list or to reserve buffer space. Their order varies between
/// runs, so no result may depend on it.
template <class Integer>
RF_HD inline Integer fetch_add(Integer* counter, Integer amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(counter, amount);
#else
  return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
#endif
}

}  // namespace rfprint
