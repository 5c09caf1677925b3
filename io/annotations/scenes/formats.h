// The files that describe one frame of a road: KITTI's, which Rope3D shares, and M-fast's.
#pragma once

#include "io/annotations/camera.h"
#include "io/files.h"

namespace ingot {

// Its `kind` is not set. One with a size that is not above zero has no 3D box.
struct NamedObject {
  std::string name;
  RoadObject object;

  bool has_3d_box() const { return std::min({object.height, object.width, object.length}) > 0; }
};

struct Calibration {
  Camera camera;
  std::string focal_as_written;  // which names the camera's mask
};

// Each refuses with the file and the line. The labels' lists every bad line.
std::vector<NamedObject> read_kitti_labels(const fs::path& path);
Calibration read_calibration(const fs::path& path);
Position read_ground(const fs::path& path);

// With its score.
std::string to_kitti_line(const std::string& name, const RoadObject& object);

struct MfastLabel {
  Camera camera;  // its ground is the one that the objects stand on
  std::vector<NamedObject> objects;
};

// The frame's size is that of its image.
MfastLabel read_mfast_label(const fs::path& path, int width, int height);

}  // namespace ingot
