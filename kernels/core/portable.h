// Macros and index helpers for code that compiles for both the host and a GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#else
#define HOST_DEVICE inline
#endif

// An array stays in a GPU's registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#else
#define UNROLL
#define NO_UNROLL
#endif

namespace ingot {

// A size or a position, as (depth, height, width). Width varies fastest in memory.
using Index3 = std::array<int, 3>;

// The bytes and floating-point operations of a kernel, for profiles. They are in addition to
// reading its op's inputs and writing its result.
struct Cost {
  double bytes = 0;
  double operations = 0;
};

template <class T>
HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

HOST_DEVICE constexpr int64_t volume(const Index3& size) {
  return int64_t{size[0]} * size[1] * size[2];
}

HOST_DEVICE constexpr int64_t flatten(const Index3& at, const Index3& size) {
  return (int64_t{at[0]} * size[1] + at[1]) * size[2] + at[2];
}

// A single volume has fewer than 2^31 voxels, so this avoids the GPU's slow 64-bit division.
HOST_DEVICE constexpr Index3 unflatten(int64_t index, const Index3& size) {
  const int row = int(index) / size[2];
  return {row / size[1], row % size[1], int(index) - row * size[2]};
}

HOST_DEVICE constexpr bool contains(const Index3& size, const Index3& at) {
  return unsigned(at[0]) < unsigned(size[0]) && unsigned(at[1]) < unsigned(size[1]) &&
         unsigned(at[2]) < unsigned(size[2]);
}

// Mirrors a position along each axis `a` whose bit is set in `axes`.
HOST_DEVICE constexpr Index3 mirrored(Index3 at, const Index3& size, unsigned axes) {
  UNROLL
  for (int a = 0; a < 3; ++a) {
    if (axes >> a & 1U) at[a] = size[a] - 1 - at[a];
  }
  return at;
}

}  // namespace ingot
