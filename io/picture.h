#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ingot {

constexpr int64_t kMostPixels = int64_t{1} << 28;

using Colour = std::array<uint8_t, 3>;

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<Colour> pixels = {};  // row by row, from the top
};

inline Colour on_white(Colour colour, uint8_t opacity) {
  for (uint8_t& part : colour) part = uint8_t(255 - ((255 - part) * opacity + 127) / 255);
  return colour;
}

// A distinct colour for each class, chosen to show on grey and to suit colour-blind readers.
Colour class_colour(int index);

std::string to_png(const Picture& picture);
std::string to_jpeg(const Picture& picture);
// As a PNG, in a data: URL.
std::string to_data_url(const Picture& picture);

}  // namespace ingot
