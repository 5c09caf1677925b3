// Drawn colour pictures and their line drawings.
#pragma once

#include "io/image/picture.h"
#include "tests/support/scratch.h"

namespace ingot::test {

// A disc on a ground, in colours and at a place that depend on the index.
inline Picture drawn_artwork(int index, bool as_lines = false, int width = 24, int height = 20) {
  Picture picture{width, height};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const double apart = std::hypot(x - 8 - index % 7, y - 8 - index % 4) - 6;
      const auto ink = uint8_t(std::abs(apart) < 0.7 ? 0 : 255);
      picture.pixels.push_back(as_lines ? Colour{ink, ink, ink}
                                        : class_colour(index + (apart < 0 ? 0 : 3)));
    }
  }
  return picture;
}

// reference/0.png and condition/0.png, and so on.
inline void write_artworks(const Scratch& scratch, const fs::path& folder, int count) {
  for (int i = 0; i < count; ++i) {
    scratch.write(folder / "reference" / fmt::format("{}.png", i), to_png(drawn_artwork(i)));
    scratch.write(folder / "condition" / fmt::format("{}.png", i), to_png(drawn_artwork(i, true)));
  }
}

constexpr const char* kTiniestDiffusion =
    "anime-diffusion-tiny --set network.size=16 --set network.width=8 --set "
    "network.multipliers=[1,2] "
    "--set prediction.steps=3";

}  // namespace ingot::test
