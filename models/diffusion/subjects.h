// The host's part in making hints: what each sample draws, and the graph that applies it.
#pragma once

#include "engine/graph.h"
#include "io/image/picture.h"
#include "kernels/diffusion/hints.h"

namespace ingot::diffusion {

// It moves each of two places on the diagonal by its offset, and keeps the corners.
kernels::ThinPlate thin_plate(const std::array<float, 2>& places,
                              const std::array<float, 2>& offsets);
kernels::LineFilter line_filter(double stddev);
// With a random warp and filter, and no pictures yet.
kernels::DiffusionSample draw_subject(const kernels::SampleKey& key);

std::vector<std::byte> grey_bytes(const Picture& picture);

// XDoG's lines are a pixel or two wide, and would fade away in a picture that is then shrunk by
// much. So one whose shorter side is over `largest_side` is shrunk before, unless that is 0.
Picture shrunk_for_lines(Picture picture, int largest_side);

struct HintParams {
  int size;
  bool draws_lines, warps;
  int largest_side = 0;  // of a picture that lines are drawn from
};

struct Hints {
  Value hints, clean;
};

// No picture that is warped, or that lines are drawn from, may have over `room` pixels.
Hints make_hints(Value subjects, Value bytes, const HintParams& params, int64_t room);

}  // namespace ingot::diffusion
