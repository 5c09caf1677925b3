// A folder of colour pictures, with or without their line drawings.
#pragma once

#include "io/config/settings.h"
#include "io/image/photograph.h"
#include "kernels/diffusion/hints.h"
#include "models/data/case_id.h"

namespace ingot::diffusion {

// Reads a picture as a viewer shows it: upright, with transparent pixels on white.
Picture read_picture(const fs::path& file, JpegDecoder decoder = JpegDecoder::libjpeg);

// Whether a folder's name says that it holds line drawings, or their colour pictures.
bool is_line_folder(const fs::path& folder);
bool is_colour_folder(const fs::path& folder);

struct ImagePair {
  std::string name;       // the colour picture's path within the data
  fs::path colour, line;  // `line` is empty if XDoG is to draw the lines
  bool validation = false;
  kernels::StoredPicture stored_colour = {}, stored_line = {};  // within the pair's bytes
  uint64_t digest = 0;                                          // of what training reads
  uint64_t image_digest = 0;                                    // of the whole colour picture
  int largest_side = 0;  // the limit on the colour picture's shorter side; 0 for none

  int64_t bytes() const { return 3 * stored_colour.pixels() + stored_line.pixels(); }
  int64_t max_pixels() const { return std::max(stored_colour.pixels(), stored_line.pixels()); }
  // Refuses files that have changed since the data set was read.
  void read_into(std::span<std::byte> to) const;
};

std::vector<CaseId> ids_of(std::span<const ImagePair> cases);

struct Dataset {
  // Decodes every picture, to find all problems. `lines` may name a folder outside `data`.
  Dataset(const fs::path& data, const fs::path& lines, int largest_side = 0);

  // Marks the validation cases: those in a test or validation folder if there is one. Otherwise it
  // marks the fraction `share`, rounded down but at least one, by a hash of their names.
  void hold_out(double share, bool keeps_copies_together);
  // Returns `digest` if a checkpoint's `stored` digest is that of the same files decoded by stb.
  // Otherwise returns `stored`.
  std::string migrate_digest(const std::string& stored) const;

  bool has_lines = false;
  std::vector<ImagePair> cases;
  std::vector<std::string> problems;
  std::string digest;
};

}  // namespace ingot::diffusion
