// Reads a DICOM file's tags, and validates the file before ITK's GDCM sees it. GDCM
// trusts the lengths in a file: it allocates what they claim, aborts on some truncated files, and
// fills missing pixels with zeros.
#pragma once

#include <map>

#include "io/files.h"

namespace ingot::formats {

// Whether the file starts with DICOM's preamble and prefix.
bool has_dicom_prefix(const fs::path& path);
// Whether it starts with one of the first elements that a file with no preamble would have.
bool starts_with_element(const fs::path& path);

struct DicomHeader {
  using Values = std::map<uint32_t, std::string>;

  // Refuses a file in which an element runs past the end of its item, sequence or file.
  static DicomHeader read(const fs::path& path);

  // A tag is its group and then its element number, as in 0x00200032. These getters return an empty
  // value, or 0, for an absent tag. An enhanced file's tags are looked up in the frame's functional
  // groups first, and then in the shared ones.
  std::string text(uint32_t tag, size_t frame = 0) const;
  // Returns nothing unless the tag has `count` numbers.
  std::vector<double> decimals(uint32_t tag, size_t count, size_t frame = 0) const;
  int unsigned_short(uint32_t tag) const;

  Values short_values;
  Values shared;  // this and the next are an enhanced file's functional groups
  std::vector<Values> frames;
  bool big_endian = false;
  bool has_pixels = false;
  std::optional<uint64_t> plain_pixel_bytes;  // unset if the pixels are compressed
};

}  // namespace ingot::formats
