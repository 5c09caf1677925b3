// A DICOM file's top-level tags. ITK's GDCM trusts the lengths in a file: it allocates what they
// claim, aborts on some that are cut short, and fills missing pixels with zeros.
#pragma once

#include <map>

#include "io/files.h"

namespace ingot::formats {

bool has_dicom_prefix(const fs::path& path);

struct DicomHeader {
  // Refuses a file with an element that does not end inside what holds it.
  static DicomHeader read(const fs::path& path);

  // A tag is its group and then its number, as in 0x00200032. Each is empty, or 0, if it is absent.
  std::string text(uint32_t tag) const;
  std::vector<double> decimals(uint32_t tag, size_t count) const;  // empty unless it has this many
  int unsigned_short(uint32_t tag) const;

  std::map<uint32_t, std::string> short_values;
  bool big_endian = false;
  bool has_pixels = false;
  std::optional<uint64_t> plain_pixel_bytes;  // nothing if they are compressed
};

}  // namespace ingot::formats
