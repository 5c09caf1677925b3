// Scans and masks in NIfTI, NRRD and MetaImage files, and DICOM series.
#pragma once

#include <optional>
#include <span>

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

constexpr int64_t kMaxVoxels = (int64_t{1} << 31) - 1;  // in one channel
constexpr int kMaxChannels = 256;

// A file's description of its grid. A mask that is written with it overlays that file exactly.
struct VolumeHeader {
  Geometry geometry;
  int rank = 3;                        // 2 for a single slice that was saved as an image
  std::optional<Geometry> sform = {};  // NIfTI's second transform, which other tools prefer
  std::string nifti = {};              // the raw NIfTI header, with both transforms and their codes
  std::optional<Vector3> disputed_spacing = {};  // the sform's, if pixdim disagrees
  std::string patient_id = {};                   // DICOM's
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

// Returns nothing unless the name has the extension of a volume format.
std::optional<VolumeName> split_volume_name(const fs::path& path);
// Returns the file's name without any such extension.
std::string volume_stem(const fs::path& file);

// Whether the path is a folder that directly holds DICOM files. Such a folder is one volume.
bool is_dicom_series(const fs::path& path);
// Whether the path is a DICOM series, or has the extension of a volume format.
bool is_volume(const fs::path& path);

// Lists a folder's volumes in sorted order. Warns of other entries, except hidden files and
// companions such as .raw and .json.
std::vector<fs::path> volumes_in(const fs::path& folder);

// Detects the format from the contents, not the name. A fourth axis, or a vector in each voxel,
// becomes the channels. Refuses a damaged file, NaN or infinite voxels, and sizes past the limits.
Volume read_volume(const fs::path& path);
// Like read_volume, but neither reads nor checks the voxels.
Volume read_volume_header(const fs::path& path);

// Both write atomically, in the format that the name implies. A mask is 8-bit if its labels fit.
void write_mask(const fs::path& path, const VolumeHeader& header, std::span<const uint16_t> labels,
                bool replace = false);
void write_image(const fs::path& path, const VolumeHeader& header, std::span<const float> voxels);

}  // namespace ingot
