// A user's clicks on a scan, as a JSON or CSV file lists them. docs/deepigeos.md shows both.
#pragma once

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

struct Click {
  enum class Coordinates : uint8_t { voxel, ras, lps };

  bool foreground;
  Coordinates coordinates;
  Vector3 position;   // voxel indices (i, j, k), fastest axis first, or millimetres
  std::string place;  // where its file lists it, for messages

  // Returns the position as array indices (z, y, x). Refuses a click outside the volume.
  Vector3 index_in(const Geometry& grid) const;
};

// Refuses a file that does not say which coordinates it uses.
std::vector<Click> read_clicks(const fs::path& path);

}  // namespace ingot
