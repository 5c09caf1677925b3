// Writes CT slices byte by byte, from the standard and with no library.
#pragma once

#include <map>

#include "io/volume/volume.h"

namespace ingot::test {

struct DicomSlice {
  struct Element {
    std::string type, value;
  };

  // A stored value is (value - intercept) / slope.
  DicomSlice(const Geometry& grid, int index, std::span<const float> voxels, double slope = 1,
             double intercept = 0);

  std::string bytes() const;

  bool explicit_types = true;
  std::map<uint32_t, Element> elements;  // by group and number
};

// Under names whose order is not that of the slices, each with another intercept.
void write_dicom_series(const fs::path& folder, const Geometry& grid,
                        std::span<const float> voxels);

}  // namespace ingot::test
