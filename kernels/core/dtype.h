// Element types.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#endif

#include <cstddef>
#include <cstring>
#include <string_view>

#include "kernels/core/portable.h"

namespace ingot {

enum class DType : uint8_t { f32, bf16, u8, i16, i32, i64 };

constexpr size_t size_of(DType dtype) {
  return std::array<size_t, 6>{4, 2, 1, 2, 4, 8}[size_t(dtype)];
}

constexpr std::string_view name_of(DType dtype) {
  return std::array{"f32", "bf16", "u8", "i16", "i32", "i64"}[size_t(dtype)];
}

// std::bit_cast, for code that also runs on a GPU.
template <class To, class From>
HOST_DEVICE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

// A storage format: arithmetic is always in float.
struct Bf16 {
  uint16_t bits;

  Bf16() = default;
  HOST_DEVICE explicit Bf16(float value) {
    const auto word = same_bits<uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits = is_nan ? 0x7FFF : uint16_t((word + 0x7FFFU + (word >> 16 & 1U)) >> 16);  // ties to even
  }
  HOST_DEVICE explicit operator float() const { return same_bits<float>(uint32_t{bits} << 16); }
};

// Rounds two floats to bf16, and packs them into one word with `first` in the low half.
HOST_DEVICE uint32_t pair_of(float first, float second) {
#ifdef __CUDA_ARCH__
  return same_bits<uint32_t>(__floats2bfloat162_rn(first, second));
#else
  return Bf16(first).bits | uint32_t{Bf16(second).bits} << 16;
#endif
}

// Returns the low (0) or high (1) bf16 of a packed pair.
HOST_DEVICE float unpair(uint32_t pair, int half) {
  return same_bits<float>(half == 0 ? pair << 16 : pair & 0xFFFF0000U);
}

}  // namespace ingot
