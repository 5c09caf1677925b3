// Thin wrappers around libjpeg-turbo and libpng. Each refuses a file that is damaged or too large.
#pragma once

#include <array>

#include "io/files.h"

namespace ingot {

// `stored` keeps the file's channels, with one or two bytes for each value. `none` reads only its
// header.
enum class PixelFormat : uint8_t { rgb8, rgba8, grey16, stored, none };

// The pixels in the file's own order, before any EXIF orientation is applied.
struct DecodedImage {
  int width, height;
  std::vector<uint8_t> bytes = {};  // row by row, with 16-bit values in the processor's byte order
  std::string exif = {};            // starts with "Exif\0\0", or is empty
  int channels = 0;                 // this and the palette are the PNG file's own
  std::vector<std::array<uint8_t, 3>> palette = {};
  bool has_huffman_tables = false;  // a frame of Motion JPEG has none
};

// Always decodes to rgb8.
DecodedImage decode_jpeg(std::string_view file, const fs::path& source);
// Any PNG converts to rgb8 or rgba8. Only a 16-bit grey one is accepted as grey16.
DecodedImage decode_png(std::string_view file, const fs::path& source, PixelFormat format);

// Writes values of one byte or, if `is_wide`, of two, as they are.
void write_grey_png(const fs::path& path, int width, int height, bool is_wide, const void* pixels);

}  // namespace ingot
