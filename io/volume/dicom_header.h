// Reads a DICOM file's top-level tags, and validates the file before ITK's GDCM sees it. GDCM
// trusts the lengths in a file: it allocates what they claim, aborts on some truncated files, and
// fills missing pixels with zeros.
#pragma once

#include <map>

#include "io/files.h"

namespace ingot::formats {

bool has_dicom_prefix(const fs::path& path);

struct DicomHeader {
  // Refuses a file in which an element runs past the end of its item, sequence or file.
  static DicomHeader read(const fs::path& path);

  // A tag is its group and then its element number, as in 0x00200032. These getters return an empty
  // value, or 0, for an absent tag.
  std::string text(uint32_t tag) const;
  std::vector<double> decimals(uint32_t tag, size_t count) const;  // empty unless it has this many
  int unsigned_short(uint32_t tag) const;

  std::map<uint32_t, std::string> short_values;
  bool big_endian = false;
  bool has_pixels = false;
  std::optional<uint64_t> plain_pixel_bytes;  // unset if the pixels are compressed
};

}  // namespace ingot::formats
