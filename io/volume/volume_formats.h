// The per-format readers and writers behind volume.h. The caller adds the file's name to errors.
#pragma once

#include "io/volume/dicom_slices.h"
#include "io/volume/voxels.h"

namespace ingot::formats {

enum class Extent : uint8_t { header, everything };

// `start` is the beginning of the file, inflated.
bool is_nifti(std::string_view start);
Volume read_nifti(const fs::path& path, Extent extent);
std::string nifti_header(const VolumeHeader& header, Scalar scalar, bool single_file);
void write_nifti(const fs::path& path, const VolumeHeader& header, Scalar scalar,
                 const void* voxels);

Volume read_png(const fs::path& path, Extent extent);
void write_png(const fs::path& path, const Index3& size, Scalar scalar, const void* pixels);

bool is_tiff(std::string_view start);
Volume read_tiff(const fs::path& path, Extent extent);
void write_tiff(const fs::path& path, const Index3& size, Scalar scalar, const void* voxels);

bool is_dicom_file(const fs::path& path);
bool is_multi_frame(const fs::path& path);
std::vector<fs::path> dicom_volumes_in(const fs::path& folder);
Volume read_dicom(const fs::path& path, Extent extent);

// Passes each frame of each file to `take`. Frames must have this size. A classic file's values are
// rescaled, and an enhanced one's are as stored, since each of its frames has its own rescaling.
void decode_dicom(std::span<const DicomFile> files, const Index3& size,
                  const std::function<void(size_t file, int frame, std::span<const float>)>& take);

enum class ItkFormat : uint8_t { nrrd, meta_image, classic_dicom, enhanced_dicom };
Volume read_with_itk(const fs::path& path, ItkFormat format, Extent extent);
void write_with_itk(const fs::path& path, ItkFormat format, const VolumeHeader& header,
                    Scalar scalar, const void* voxels);

}  // namespace ingot::formats
