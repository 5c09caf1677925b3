#pragma once

#include <algorithm>

#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu::simd {

// Transposes a matrix in blocks of 8x8. `rows` is a multiple of 8, and each row of `from` must be
// readable up to the next multiple of 8.
inline void transpose(const float* from, int64_t from_pitch, int rows, int columns, float* to,
                      int64_t to_pitch) {
  for (int column = 0; column < columns; column += 8) {
    for (int row = 0; row < rows; row += 8) {
      kernels::Float8 a[8], b[8];
      for (int i = 0; i < 8; ++i) a[i] = load(from + (row + i) * from_pitch + column);
      // Swaps single values, then pairs, then halves, between rows 1, 2 and 4 apart.
      for (const int i : {0, 2, 4, 6}) {
        b[i] = __builtin_shufflevector(a[i], a[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        b[i + 1] = __builtin_shufflevector(a[i], a[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
      }
      for (const int i : {0, 1, 4, 5}) {
        a[i + i % 2] = __builtin_shufflevector(b[i], b[i + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        a[i + i % 2 + 1] = __builtin_shufflevector(b[i], b[i + 2], 2, 3, 10, 11, 6, 7, 14, 15);
      }
      for (int i = 0; i < 4; ++i) {
        b[i] = __builtin_shufflevector(a[i], a[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        b[i + 4] = __builtin_shufflevector(a[i], a[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
      }
      for (int i = 0; i < std::min(8, columns - column); ++i)
        store(to + (column + i) * to_pitch + row, b[i]);
    }
  }
}

}  // namespace ingot::cpu::simd
