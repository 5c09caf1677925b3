// The innermost loops of the CPU's convolutions and attention. They are compiled once for each
// instruction set, and a device picks one table of them when it opens.
#pragma once

#include "kernels/core/device.h"

namespace ingot::cpu {

// c = a b, or c += a b, for row-major matrices. Strides are in floats, and `columns` is a multiple
// of kChannelPack. With `batch` above 1 this is a batch-reduce GEMM: it sums the products of
// several matrices a, `a_batch` apart, with consecutive blocks of `depth` rows of b.
struct Gemm {
  int rows, columns, depth;
  const float* a;
  int64_t a_row;
  int64_t a_column = 1;
  const float* b;
  int64_t b_row;
  int64_t b_panel = 0;  // if b is packed, the stride between its panels
  float* c;
  int64_t c_row;
  bool accumulates = false;
  int batch = 1;
  int64_t a_batch = 0;
};

// Transforms a square tile, separately for each of `channels`, a multiple of kChannelPack. The
// tile's elements are in row-major order, a `step` apart.
using TileTransform = void(const float* from, int64_t from_step, float* to, int64_t to_step,
                           int channels);

struct Microkernels {
  std::string_view name;
  int panel;  // the columns of b that `gemm` holds in registers at once
  void (*gemm)(const Gemm&);

  // Winograd's F(4x4, 3x3), and the transposes that its wgrad needs.
  TileTransform* transform_input;        // 6x6 to 6x6
  TileTransform* transform_filter;       // 3x3 to 6x6
  TileTransform* transform_output;       // 6x6 to 4x4
  TileTransform* transform_output_grad;  // 4x4 to 6x6
  TileTransform* transform_filter_grad;  // 6x6 to 3x3
};

// Returns those of the widest instruction set that this processor has, up to `cap`.
const Microkernels& microkernels_for(DeviceOptions::InstructionSet cap);

}  // namespace ingot::cpu
