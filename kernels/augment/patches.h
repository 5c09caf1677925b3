// Samples and crops training patches from a data set in device memory. Crop, rotation, scale and
// mirror together cost one interpolation.
#pragma once

#include <algorithm>

#include "kernels/core/interpolation.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The label of voxels outside a scan, or outside its nonzero mask.
constexpr int16_t kOutsideLabel = -1;

// A range of `SamplePatches::locations`, the voxel indices of one class in one case.
struct LocationList {
  int64_t first;
  int32_t count;
};

struct StoredCase {
  int64_t first_voxel;  // multiply by the channels for its offset in the images or the labels
  Index3 size;
  int32_t lateral_axis;  // the patient's left-right axis
  int32_t first_list;
  int32_t list_count;     // one for each class that the case contains
  LocationList labelled;  // empty unless the data set has an ignore label
};

struct PatchParams {
  uint64_t seed;
  Use use;
  int batch;
  int first_foreground_sample;
  Index3 size;
  Index3 crop;    // the enlarged region that a rotated patch may read
  bool in_plane;  // rotate and scale only within the slices of axis 0
  float rotation_probability = 0;
  float largest_angle = 0;
  float scale_probability = 0;
  float smallest_scale = 1;
  float largest_scale = 1;
  unsigned mirror_axes = 0;
  int first_sample = 0;  // this rank's first sample in the global batch
};

struct Patch {
  StoredCase source;
  Index3 start;  // of the crop
  Matrix3 transform;
  uint32_t mirror_axes;
  uint32_t warped;
};

struct SamplePatches {
  static constexpr std::string_view name = "sample_patches";
  PatchParams params;
  Patch* patches;
  const int64_t* step;
  const StoredCase* cases;
  int case_count;
  const LocationList* lists;
  const int32_t* locations;
};

struct CropImages {
  static constexpr std::string_view name = "crop_images";
  PatchParams params;
  int channels;
  float* planes;
  const Patch* patches;
  const float* images;
};

struct CropLabels {
  static constexpr std::string_view name = "crop_labels";
  PatchParams params;
  int16_t* out;
  const Patch* patches;
  const int16_t* labels;
  const int16_t* opposite;  // each label's partner on the other side of the body, or itself
  int channels = 1;         // of each case's labels
  int channel = 0;          // the one to crop
};

// Zeroes the chosen channels wherever the label is kOutsideLabel.
struct MaskOutside {
  static constexpr std::string_view name = "mask_outside";
  int samples;
  int channels;
  int64_t voxels;
  float* planes;
  const int16_t* labels;
  const uint8_t* chosen;
};

struct OutsideToBackground {
  static constexpr std::string_view name = "outside_to_background";
  int64_t count;
  int16_t* to;
  const int16_t* from;
};

}  // namespace ingot::kernels
