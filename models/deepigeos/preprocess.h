// Resamples and crops a case to the network's grid, and maps masks and clicks between the two
// grids.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/annotations/clicks.h"
#include "io/volume/geometry.h"
#include "models/segmentation/box.h"
#include "models/segmentation/scan.h"

namespace ingot::deepigeos {

// The grid that the networks see: a scan's axes in the nearest RAS order, resampled to cubic
// voxels. Its array axes are upstream's (X, Y, Z), so Z is the fastest.
class NetworkGrid {
 public:
  // Refuses a grid with more voxels than any volume may have.
  NetworkGrid(const Geometry& source, double spacing);

  // Returns the grid cropped to `box`. Masks are 0 outside the box.
  NetworkGrid cropped(const segmentation::Box& box) const;

  const Index3& size() const { return box_.size; }
  const segmentation::Box& box() const { return box_; }
  const Index3& whole_size() const { return whole_size_; }

  // These two resample from the source's grid. Voxels past its edge are 0.
  std::vector<float> trilinear(std::span<const float> image) const;
  std::vector<int16_t> nearest(std::span<const int16_t> labels) const;
  // Returns the voxel at a position in the source, or nothing if that is outside the crop.
  std::optional<Index3> voxel_at(const Vector3& source_index) const;
  // Returns where a voxel's centre lies in the source.
  Vector3 source_index(const Index3& voxel) const;

  // Resamples a mask back to the source's grid, by nearest neighbour.
  std::vector<uint16_t> on_source(std::span<const int16_t> mask) const;
  // Returns the mapping of `on_source` as a table of offsets, for kernels::GatherMask.
  std::vector<int32_t> source_offsets() const;

 private:
  struct Axis {
    int source_axis;
    bool reversed;
    double step;  // in source voxels
  };
  struct Taps {
    bool inside;
    std::array<int64_t, 2> offsets;
    float upper_weight;
  };

  std::array<std::vector<Taps>, 3> taps(bool interpolate) const;
  std::array<std::vector<Taps>, 3> taps_back() const;
  int place_along(int axis, double source_index) const;

  Index3 source_size_, whole_size_{};
  segmentation::Box box_;
  std::array<Axis, 3> axes_{};
};

// Refuses a spacing whose unit must be wrong for a network of that `spacing`.
void check_unit(const Geometry& source, double spacing);

// The image keeps the scan's intensities: it is normalised on the device, after augmentation.
struct Sample {
  Index3 size;
  std::vector<float> image;
  std::vector<int16_t> labels;  // 0 or 1; empty if the case has none
};

// Drops the scan's other channels, and makes its labels binary. Refuses an image that cannot be
// normalised.
void reduce_to_channel(segmentation::Case& scan, int channel);

Sample resampled(const segmentation::Case& reduced, const NetworkGrid& grid);
// Returns the click's index in a [2, size] mask of foreground and background clicks. Returns
// nothing for a click outside the crop, with a warning if it is a foreground click.
std::optional<int64_t> click_index(const Click& click, const segmentation::Case& scan,
                                   const NetworkGrid& grid);

struct CroppedSample {
  NetworkGrid grid;
  Sample sample;
};

// Crops to the bounding box of the image's positive voxels.
CroppedSample cropped(const Sample& whole, const NetworkGrid& grid);

}  // namespace ingot::deepigeos
