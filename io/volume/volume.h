// Scans and masks in NIfTI, NRRD, MetaImage, PNG and TIFF files, and DICOM series.
#pragma once

#include <optional>
#include <span>

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

constexpr int64_t kMaxVoxels = (int64_t{1} << 31) - 1;  // in one channel
constexpr int kMaxChannels = 256;

// One class of a mask, as 3D Slicer lists it.
struct Segment {
  std::string name;
  int value;
  int layer = 0;  // segments that may overlap lie in different channels
  std::array<uint8_t, 3> colour = {};
};

// A file's description of its grid. A mask that is written with it overlays that file exactly.
struct VolumeHeader {
  Geometry geometry;
  int rank = 3;  // 2 for a single slice that was saved as an image
  std::optional<Geometry> sform = {},
                          qform = {};  // NIfTI's two transforms, of which `geometry` is one
  std::string nifti = {};              // the raw NIfTI header, with both transforms and their codes
  std::optional<Vector3> disputed_spacing = {};  // the sform's, if pixdim disagrees
  std::string patient_id = {};                   // DICOM's
  std::vector<Segment> segments = {};            // only an NRRD holds these
  double value_step = 0;    // between the values that a file of rescaled integers can hold
  bool is_picture = false;  // a PNG or a TIFF, which has no orientation
  bool has_spacing = true;  // if not, the spacing is 1
  std::vector<std::array<uint8_t, 3>> palette = {};  // a PNG's, whose voxels are indices into it
  std::vector<fs::path> companions = {};  // other files that hold its voxels or its spacing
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

// Whether an output path stands for one volume, and not for a folder.
inline bool names_one_volume(const fs::path& out) {
  return split_volume_name(out) && !fs::is_directory(out);
}

// Whether the path is a DICOM file, or a folder that holds any at any depth.
bool is_dicom(const fs::path& path);
// Whether the path has the extension of a volume format, or is a multi-frame DICOM file or a folder
// of DICOM files. Such a folder is one volume, and must hold one series.
bool is_volume(const fs::path& path);
// Returns the folder of each series at any depth, or its file where multi-frame files of several
// series share a folder. Series of scouts, screen captures, contours or reports are left out.
std::vector<fs::path> dicom_volumes_in(const fs::path& folder);
// Whether the name has one of NIfTI's extensions.
bool is_nifti_name(const fs::path& file);
// Whether the name has the extension of PNG or TIFF.
bool is_picture_name(const fs::path& file);
// Whether the file is only a header, with its voxels in another file.
bool is_detached_header(const fs::path& file);

// Lists a folder's volumes in sorted order. Warns of other entries, except hidden files and
// companions such as .raw and .json. Pictures beside other volumes, such as screenshots, do not
// count.
std::vector<fs::path> volumes_in(const fs::path& folder);

// Detects the format from the contents, not the name. A fourth axis, or a vector in each voxel,
// becomes the channels. NaN around the scan becomes 0. Refuses a damaged file, any other NaN,
// infinite voxels, and sizes past the limits.
Volume read_volume(const fs::path& path);
// Like read_volume, but neither reads nor checks the voxels.
Volume read_volume_header(const fs::path& path);
// Like read_volume, but a picture that is grey in all but its format has one channel, and a palette
// of colours is left unapplied.
Volume read_mask(const fs::path& path);
// Applies a picture's palette. Then, while it has more than the `wanted` channels, drops those that
// say nothing: an alpha channel that is constant, and the colours of a grey picture.
void fit_picture(Volume& picture, int wanted);

// Returns the files that hold a volume, without reading its voxels.
std::vector<fs::path> files_of_volume(const fs::path& path);

// Both write atomically, in the format that the name implies. A mask is 8-bit if its labels fit.
// `before_publishing` gets the finished file while it still has a temporary path.
void write_mask(const fs::path& path, const VolumeHeader& header, std::span<const uint16_t> labels,
                bool replace = false,
                const std::function<void(const fs::path&)>& before_publishing = {});
void write_image(const fs::path& path, const VolumeHeader& header, std::span<const float> voxels);
// Returns the header that an 8-bit mask on this grid has in a .nii file.
std::string nifti_mask_header(const VolumeHeader& header);

}  // namespace ingot
