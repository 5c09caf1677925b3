// Relaxed atomics on integers, for both the host and a GPU. Integer sums and minima do not depend
// on their order, so kernels that use them stay deterministic.
#pragma once

#include <atomic>

#include "kernels/core/portable.h"

namespace ingot::kernels {

#ifdef __CUDA_ARCH__

template <class T>
HOST_DEVICE T atomic_load(T& at) {
  return static_cast<volatile T&>(at);
}
template <class T>
HOST_DEVICE void atomic_store(T& at, T value) {
  static_cast<volatile T&>(at) = value;
}
HOST_DEVICE void atomic_add(int& at, int value) { atomicAdd(&at, value); }
HOST_DEVICE int atomic_min(int& at, int value) { return atomicMin(&at, value); }

#else

template <class T>
T atomic_load(T& at) {
  return std::atomic_ref(at).load(std::memory_order_relaxed);
}
template <class T>
void atomic_store(T& at, T value) {
  std::atomic_ref(at).store(value, std::memory_order_relaxed);
}
inline void atomic_add(int& at, int value) {
  std::atomic_ref(at).fetch_add(value, std::memory_order_relaxed);
}
// Returns the previous value.
inline int atomic_min(int& at, int value) {
  int before = atomic_load(at);
  while (value < before &&
         !std::atomic_ref(at).compare_exchange_weak(before, value, std::memory_order_relaxed)) {
  }
  return before;
}

#endif

}  // namespace ingot::kernels
