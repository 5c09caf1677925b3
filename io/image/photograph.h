// Reads JPEG and PNG files, and applies their EXIF orientation.
#pragma once

#include "io/files.h"
#include "io/image/picture.h"
#include "kernels/core/pictures.h"

namespace ingot {

constexpr std::string_view kOverlayEnding = ".overlay.png";

struct Photograph {
  Picture picture;
  kernels::Affine2 from_stored;  // maps the file's own pixel coordinates to those of `picture`
  int orientation;               // the EXIF code, in which 1 is upright

  bool was_mirrored() const {
    return from_stored.xx * from_stored.yy < from_stored.xy * from_stored.yx;
  }
  bool was_on_its_side() const { return from_stored.xx == 0; }
};

// Judges by the extension alone.
bool is_photograph(const fs::path& path);

std::string read_photograph_file(const fs::path& path);
// Refuses a file that is damaged, truncated or too large. Grey becomes RGB, and alpha is dropped.
// With `as_stored`, the EXIF orientation is ignored.
Photograph decode_photograph(std::string_view bytes, const fs::path& source,
                             bool as_stored = false);

// stb decodes to slightly different pixels. It is used only to reproduce the data digest of
// checkpoints that were made with it.
enum class JpegDecoder : uint8_t { libjpeg, stb };

// Like decode_photograph, but transparent pixels become white.
Picture decode_on_white(std::string_view bytes, const fs::path& source,
                        JpegDecoder decoder = JpegDecoder::libjpeg);

inline Photograph read_photograph(const fs::path& path) {
  return decode_photograph(read_photograph_file(path), path);
}

struct DepthMap {
  int width, height;
  std::vector<uint16_t> values;
};

// Refuses anything but an intact 16-bit grey PNG.
DepthMap decode_depth_map(std::string_view bytes, const fs::path& source);

// Expands files and folders to a sorted list of photographs, without Ingot's own overlays. Warns of
// any other file in a folder, unless `expected` accepts it.
std::vector<fs::path> photographs_among(const std::vector<fs::path>& inputs,
                                        const std::function<bool(const fs::path&)>& expected);

}  // namespace ingot
