// The slices that DICOM files hold, and the grid on which they make a volume.
#pragma once

#include <optional>

#include "io/volume/volume.h"

namespace ingot::formats {

struct DicomSlice {
  std::string name;  // its file's, and its frame's number
  Geometry plane;
  std::optional<int64_t> instance = {};  // InstanceNumber, unless its file has several frames
  size_t file = 0;                       // these two are indices
  int frame = 0;
  double slope = 1, intercept = 0;
};

// A DICOM file's header, as far as stacking needs it.
struct DicomFile {
  // `other` is a report, contours, a dose or a scout. A `capture` is a screen capture or another
  // secondary image, which counts only where there is no `scan`.
  enum class Kind : uint8_t { other, capture, scan };

  // Refuses a damaged file. One that is whole but cannot be stacked gets a `problem`.
  static DicomFile read(const fs::path& path);

  fs::path path;
  Kind kind = Kind::other;
  std::string series = {}, title = {}, patient_id = {};
  int frames = 1;
  bool is_enhanced = false;  // each frame has its own place and rescaling
  std::vector<DicomSlice> slices = {};
  std::string problem = {};
};

struct SliceStack {
  // Sorts the slices along their normal. Refuses any that do not make one stack, or that leave a
  // gap.
  explicit SliceStack(std::vector<DicomSlice> unsorted);

  // Interpolates the slices' voxels, which are in their order, onto `grid`.
  std::vector<float> evened(std::vector<float> voxels) const;

  std::vector<DicomSlice> slices;
  Geometry grid;               // sheared if the gantry was tilted
  std::vector<double> uneven;  // each slice's position in the grid, unless they coincide
};

}  // namespace ingot::formats
