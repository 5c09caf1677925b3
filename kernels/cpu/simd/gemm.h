// Matrix multiplication in register tiles. Each step broadcasts one value of a for each of the
// tile's rows, and loads a few vectors of b, so neither a nor c needs packing.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/cpu/simd/microkernels.h"
#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu::simd {

template <int Lanes, int Vectors, int Rows>
INGOT_INLINE void multiply_tile(const Gemm& g, const float* a, const float* b, float* c) {
  const int64_t a_row = g.a_row, a_column = g.a_column, b_row = g.b_row, c_row = g.c_row;
  Vector<Lanes> sums[Rows][Vectors] = {};
  int matrices_left = g.batch;
  do {
    const float* column = a;
    const float* const end = b + g.depth * b_row;
#pragma GCC unroll 2
    do {
      Vector<Lanes> row[Vectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < Vectors; ++v) row[v] = load<Lanes>(b + v * Lanes);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < Vectors; ++v) sums[r][v] += column[r * a_row] * row[v];
      }
      column += a_column;
      b += b_row;
    } while (b != end);
    a += g.a_batch;
  } while (--matrices_left > 0);

  const bool accumulates = g.accumulates;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      float* const to = c + r * c_row + v * Lanes;
      store<Lanes>(to, accumulates ? load<Lanes>(to) + sums[r][v] : sums[r][v]);
    }
  }
}

// Takes tiles of `Rows` rows, and ends with smaller ones. A tile with few rows has too few sums to
// hide an FMA's latency, so the last ones share their rows evenly: 8 rows are 4 + 4, not 6 + 2.
template <int Lanes, int Vectors, int Rows>
INGOT_INLINE void multiply_rows(const Gemm& g, int rows, const float* a, const float* b, float* c) {
  for (int tiles = ceil_div(rows, Rows); rows > tiles * (Rows - 1); --tiles) {
    multiply_tile<Lanes, Vectors, Rows>(g, a, b, c);
    rows -= Rows, a += Rows * g.a_row, c += Rows * g.c_row;
  }
  if constexpr (Rows > 1) {
    if (rows > 0) multiply_rows<Lanes, Vectors, Rows - 1>(g, rows, a, b, c);
  }
}

// Multiplies up to `Vectors` vectors of columns.
template <int Lanes, int Vectors>
INGOT_INLINE void multiply_panel(const Gemm& g, int columns, const float* b, float* c) {
  constexpr int kWidth = Vectors * Lanes;
  if (columns >= kWidth) {
    multiply_rows<Lanes, Vectors, Vectors == 1 ? 8 : 6>(g, g.rows, g.a, b, c);
    columns -= kWidth, b += kWidth, c += kWidth;
  }
  if constexpr (Vectors > 1) {
    multiply_panel<Lanes, Vectors - 1>(g, columns, b, c);
  } else if constexpr (Lanes > kernels::kChannelPack) {
    multiply_panel<Lanes / 2, 1>(g, columns, b, c);
  }
}

// Six rows of sums take 12 of AVX2's 16 registers, or 24 of AVX-512's 32.
template <int Lanes>
constexpr int kPanelVectors = Lanes / 4;

template <int Lanes>
INGOT_INLINE void gemm(const Gemm& g) {
  constexpr int kPanel = kPanelVectors<Lanes> * Lanes;
  const float* b = g.b;
  for (int first = 0; first < g.columns; first += kPanel, b += g.b_panel ? g.b_panel : kPanel)
    multiply_panel<Lanes, kPanelVectors<Lanes>>(g, std::min(kPanel, g.columns - first), b,
                                                g.c + first);
}

}  // namespace ingot::cpu::simd
