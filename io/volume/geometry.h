// Where a volume's voxels lie in the world.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernels/core/portable.h"

namespace ingot {

using Vector3 = std::array<double, 3>;

// The angular tolerance for directions, which headers store as float32 or to a few decimals.
constexpr double kRoundingDegrees = 0.006;

// Axes that are closer than this to perpendicular are taken to be so, and are not resampled.
constexpr double kRepairableDegrees = 0.2;

double dot(const Vector3& a, const Vector3& b);
Vector3 cross(const Vector3& a, const Vector3& b);
Vector3 difference(const Vector3& a, const Vector3& b);
double length(const Vector3& v);
Vector3 unit(const Vector3& v);
// Returns the index of the component with the largest magnitude.
int main_direction(const Vector3& v);

// Array axes are (z, y, x): the file's, slowest first. The world is ITK's: (x, y, z) in
// millimetres, rising towards the patient's left, back and head.
struct Geometry {
  Index3 size{1, 1, 1};
  Vector3 spacing{1, 1, 1};
  Vector3 origin{};  // the first voxel's centre
  // The world direction of each array axis, as a unit vector.
  std::array<Vector3, 3> axes{Vector3{0, 0, 1}, Vector3{0, 1, 0}, Vector3{1, 0, 0}};

  Vector3 to_world(const Vector3& index) const;
  Vector3 to_index(const Vector3& point) const;
  // Returns the array axis nearest to each world axis. If two axes of an oblique scan are nearest
  // to the same one, the better aligned gets it, as in nibabel.
  Index3 nearest_axes() const;
  int lateral_axis() const { return nearest_axes()[0]; }
  // Returns where the file's x, y and z axes point, as in "RAS": right, anterior, superior.
  std::string orientation() const;
  // Returns the largest deviation of any two axes from a right angle.
  double skew_degrees() const;
  // The smallest grid with perpendicular axes that covers this one, with the same slice planes.
  Geometry straightened() const;
  // If the axes are only slightly skewed, returns this grid with perpendicular ones. That is what
  // the NIfTI mask of such a scan has, since ITK opens no sheared NIfTI file.
  std::optional<Geometry> repaired() const;
  // Returns this grid with its axes permuted and flipped to the `wanted` orientation, or unchanged
  // if that is not a valid code.
  Geometry reoriented(const std::string& wanted) const;
  std::string text() const;
};

// Whether the letters are one of the 48 orientation codes, such as "RAS" or "PIL".
bool is_orientation(std::string_view letters);

// Returns the array axis that runs from left to right, or the reverse, in that orientation.
int lateral_axis_of(std::string_view orientation);

// Maps an index of a reoriented grid to its offset in the array that was stored on the original.
struct Strides {
  Strides(const Geometry& reoriented, const Geometry& stored);

  int64_t at(const Index3& index) const {
    return first + index[0] * steps[0] + index[1] * steps[1] + index[2] * steps[2];
  }

  int64_t first = 0;
  std::array<int64_t, 3> steps{};
};

// Returns how far apart two grids put the same voxel, at most, in units of a's finest spacing.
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
