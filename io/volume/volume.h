// Scans and masks in NIfTI, NRRD and MetaImage files, and DICOM series.
#pragma once

#include <optional>
#include <span>

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

constexpr int64_t kMaxVoxels = (int64_t{1} << 31) - 1;  // in one channel
constexpr int kMaxChannels = 256;

// What a file says of its grid. A mask written with it lies exactly on that file.
struct VolumeHeader {
  Geometry geometry;
  int rank = 3;                        // 2 for a single slice that was saved as an image
  std::optional<Geometry> sform = {};  // NIfTI's second transform, which other tools prefer
  std::string nifti = {};  // the header itself, with both its transforms and their codes
  std::optional<Vector3> disputed_spacing = {};  // the sform's, where pixdim gives another
};

struct Volume {
  VolumeHeader header;
  int channels = 1;
  std::vector<float> voxels = {};  // [channels, z, y, x]

  const Geometry& geometry() const { return header.geometry; }
  std::span<const float> channel(int index) const {
    const int64_t count = volume(geometry().size);
    return std::span(voxels).subspan(index * count, count);
  }
};

struct VolumeName {
  std::string stem;
  std::string ending;  // such as ".nii.gz", in the name's own letter case
};

// Nothing unless the name ends as a volume's does.
std::optional<VolumeName> split_volume_name(const fs::path& path);
// The file's name without that ending.
std::string volume_stem(const fs::path& file);

// Whether it is a folder with DICOM files directly in it. Such a folder is one volume.
bool is_dicom_series(const fs::path& path);
// That, or a file that is named as a volume is.
bool is_volume(const fs::path& path);

// Sorted. Warns of other entries, unless they are hidden or a volume's companions.
std::vector<fs::path> volumes_in(const fs::path& folder);

// The contents decide the format, whatever the name. A fourth axis, or a vector in each voxel,
// gives the channels. Refuses a damaged file, NaN or infinite voxels, and sizes past the limits.
Volume read_volume(const fs::path& path);
// The same without the voxels, and so without their checks.
Volume read_volume_header(const fs::path& path);

// Both are atomic, and the name decides the format. A mask is 8-bit if its values allow.
void write_mask(const fs::path& path, const VolumeHeader& header, std::span<const uint16_t> labels,
                bool replace = false);
void write_image(const fs::path& path, const VolumeHeader& header, std::span<const float> voxels);

}  // namespace ingot
