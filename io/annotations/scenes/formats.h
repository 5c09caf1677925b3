// Label and calibration files for road scenes: KITTI's, which Rope3D also uses, and M-fast's.
#pragma once

#include "io/annotations/camera.h"
#include "io/files.h"

namespace ingot {

// An object with its class's name. `object.class_id` is not set.
struct NamedObject {
  std::string name;
  RoadObject object;

  bool has_3d_box() const { return std::min({object.height, object.width, object.length}) > 0; }
};

struct Calibration {
  Camera camera;
  std::string focal_as_written;  // the text of fx, which names the camera's mask file
};

// These name the file and the line when they refuse. read_kitti_labels lists up to ten bad lines.
std::vector<NamedObject> read_kitti_labels(const fs::path& path);
Calibration read_calibration(const fs::path& path);
Position read_ground(const fs::path& path);

// Formats a detection as a line of a KITTI label file, with its score.
std::string to_kitti_line(const std::string& name, const RoadObject& object);

struct MfastLabel {
  Camera camera;  // its ground normal is the mean of the objects' up axes
  std::vector<NamedObject> objects;
};

// Takes the image's size, because M-fast's 2D boxes are fractions of it.
MfastLabel read_mfast_label(const fs::path& path, int width, int height);

}  // namespace ingot
