// JPEG and PNG files, made upright.
#pragma once

#include "io/files.h"
#include "io/image/picture.h"
#include "kernels/core/pictures.h"

namespace ingot {

constexpr std::string_view kOverlayEnding = ".overlay.png";

struct Photograph {
  Picture picture;
  kernels::Affine2 from_stored;  // takes a point of the pixels as they lie in the file to `picture`
  int orientation;               // EXIF's, in which 1 is upright

  bool was_mirrored() const {
    return from_stored.xx * from_stored.yy < from_stored.xy * from_stored.yx;
  }
  bool was_on_its_side() const { return from_stored.xx == 0; }
};

// By its name alone.
bool is_photograph(const fs::path& path);

std::string read_photograph_file(const fs::path& path);
// Refuses what is damaged, cut short or too large. Grey becomes colour, and transparency is
// dropped. `as_stored` leaves the pixels as they lie in the file, whatever its orientation.
Photograph decode_photograph(std::string_view bytes, const fs::path& source,
                             bool as_stored = false);

// stb rounds differently. It serves only to recognise the data of checkpoints made with it.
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

// Refuses anything but a whole PNG of one 16-bit channel.
DepthMap decode_depth_map(std::string_view bytes, const fs::path& source);

// The photographs that the inputs are or hold, sorted, and without those that Ingot drew. It warns
// of other files in a folder, unless they are `expected`.
std::vector<fs::path> photographs_among(const std::vector<fs::path>& inputs,
                                        const std::function<bool(const fs::path&)>& expected);

}  // namespace ingot
