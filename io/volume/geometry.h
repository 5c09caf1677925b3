// Where a volume's voxels lie in the world.
#pragma once

#include <string>
#include <string_view>

#include "kernels/core/portable.h"

namespace ingot {

using Vector3 = std::array<double, 3>;

// Headers hold directions in single precision or a few decimals, which leaves them this far out.
constexpr double kRoundingDegrees = 0.006;

double dot(const Vector3& a, const Vector3& b);
Vector3 cross(const Vector3& a, const Vector3& b);
Vector3 difference(const Vector3& a, const Vector3& b);
double length(const Vector3& v);
Vector3 unit(const Vector3& v);
// The component that is largest in size.
int main_direction(const Vector3& v);

// Array axes are (z, y, x): the file's, slowest first. The world is ITK's: (x, y, z) in
// millimetres, rising towards the patient's left, back and head.
struct Geometry {
  Index3 size{1, 1, 1};
  Vector3 spacing{1, 1, 1};
  Vector3 origin{};  // the first voxel's centre
  std::array<Vector3, 3> axes{Vector3{0, 0, 1}, Vector3{0, 1, 0},
                              Vector3{1, 0, 0}};  // unit vectors

  Vector3 to_world(const Vector3& index) const;
  Vector3 to_index(const Vector3& point) const;
  // The array axis that runs most nearly along each of the world's. An oblique scan may have two
  // that are nearest to the same one. As in nibabel, the better aligned then has first choice.
  Index3 nearest_axes() const;
  int lateral_axis() const { return nearest_axes()[0]; }
  // Where the file's x, y and z axes point most nearly, as in "RAS": right, anterior, superior.
  std::string orientation() const;
  // How far two of its axes are from perpendicular, at most.
  double skew_degrees() const;
  // The smallest grid with perpendicular axes that covers this one, with the same slice planes.
  Geometry straightened() const;
  // The same voxels, with their axes exchanged and reversed to have that orientation. Unchanged if
  // `wanted` is not one.
  Geometry reoriented(const std::string& wanted) const;
  std::string text() const;
};

// Whether it is one of the 48 codes, such as "RAS" or "PIL".
bool is_orientation(std::string_view letters);

// The array axis that runs across the patient in that orientation.
int lateral_axis_of(std::string_view orientation);

// Where the voxels of a reoriented grid lie in an array on the grid that it was made from.
struct Strides {
  Strides(const Geometry& reoriented, const Geometry& stored);

  int64_t at(const Index3& index) const {
    return first + index[0] * steps[0] + index[1] * steps[1] + index[2] * steps[2];
  }

  int64_t first = 0;
  std::array<int64_t, 3> steps{};
};

// How far apart the two put the same voxel, at most, in units of the finest spacing.
double displacement(const Geometry& a, const Geometry& b);

// An affine map from the voxel indices of one grid to those of another.
class IndexMap {
 public:
  IndexMap(const Geometry& from, const Geometry& to);
  Vector3 operator()(const Index3& index) const;

 private:
  std::array<Vector3, 3> rows_{};
  Vector3 shift_{};
};

}  // namespace ingot
