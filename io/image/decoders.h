// Thin wrappers around libjpeg-turbo and libpng. Each refuses a file that is damaged or too large.
#pragma once

#include "io/files.h"

namespace ingot {

enum class PixelFormat : uint8_t { rgb8, rgba8, grey16 };

// The pixels in the file's own order, before any EXIF orientation is applied.
struct DecodedImage {
  int width, height;
  std::vector<uint8_t> bytes = {};  // row by row, with 16-bit values in the processor's byte order
  std::string exif = {};            // starts with "Exif\0\0", or is empty
};

// Always decodes to rgb8.
DecodedImage decode_jpeg(std::string_view file, const fs::path& source);
// Any PNG converts to rgb8 or rgba8. Only a 16-bit grey one is accepted as grey16.
DecodedImage decode_png(std::string_view file, const fs::path& source, PixelFormat format);

}  // namespace ingot
