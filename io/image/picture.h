#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/pictures.h"

namespace ingot {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

using Colour = std::array<uint8_t, 3>;

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<Colour> pixels = {};  // row by row, from the top
};

// Pixels that someone else owns, in any order of channels and with any padding.
struct PictureView {
  PictureView(int columns, int rows, const uint8_t* first_red, const kernels::PixelStrides& steps)
      : width(columns), height(rows), data(first_red), strides(steps) {}
  PictureView(const Picture& picture)
      : PictureView(picture.width, picture.height,
                    reinterpret_cast<const uint8_t*>(picture.pixels.data()),
                    kernels::PixelStrides::of_rgb(picture.width)) {}

  Colour at(int x, int y) const {
    return {data[strides.at(x, y, 0)], data[strides.at(x, y, 1)], data[strides.at(x, y, 2)]};
  }
  // Whether the pixels are laid out as a Picture's are.
  bool is_contiguous() const { return strides == kernels::PixelStrides::of_rgb(width); }
  Picture copy() const {
    Picture picture{width, height, std::vector<Colour>(size_t(width) * height)};
    auto pixel = picture.pixels.begin();
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) *pixel++ = at(x, y);
    }
    return picture;
  }

  int width, height;
  const uint8_t* data;
  kernels::PixelStrides strides;
};

inline Colour on_white(Colour colour, uint8_t opacity) {
  for (uint8_t& part : colour) part = uint8_t(255 - ((255 - part) * opacity + 127) / 255);
  return colour;
}

// Downsamples by averaging square blocks of pixels, since interpolation alone would alias.
inline Picture block_means(const PictureView& picture, int block) {
  if (block == 1) return picture.copy();
  Picture means{(picture.width + block - 1) / block, (picture.height + block - 1) / block};
  for (int y = 0; y < picture.height; y += block) {
    for (int x = 0; x < picture.width; x += block) {
      std::array<int64_t, 3> sums{};
      int64_t count = 0;
      for (int row = y; row < std::min(y + block, picture.height); ++row) {
        for (int column = x; column < std::min(x + block, picture.width); ++column, ++count) {
          for (int c = 0; c < 3; ++c) sums[c] += picture.at(column, row)[c];
        }
      }
      means.pixels.push_back(
          {uint8_t(sums[0] / count), uint8_t(sums[1] / count), uint8_t(sums[2] / count)});
    }
  }
  return means;
}

// A distinct colour for each class, chosen to show on grey and to suit colour-blind readers.
Colour class_colour(int index);

std::string to_png(const Picture& picture);
std::string to_jpeg(const Picture& picture);
// Returns a data: URL that holds the picture as a PNG.
std::string to_data_url(const Picture& picture);

}  // namespace ingot
