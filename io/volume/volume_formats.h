// The per-format readers and writers behind volume.h. The caller adds the file's name to errors.
#pragma once

#include "io/volume/voxels.h"

namespace ingot::formats {

enum class Extent : uint8_t { header, everything };

// `start` is the beginning of the file, inflated.
bool is_nifti(std::string_view start);
Volume read_nifti(const fs::path& path, Extent extent);
void write_nifti(const fs::path& path, const VolumeHeader& header, Scalar scalar,
                 const void* voxels);

bool is_dicom_file(const fs::path& path);
Volume read_dicom_series(const fs::path& folder, Extent extent);

// Decodes and concatenates DICOM slices, each of which must have this size.
std::vector<float> read_dicom_pixels(std::span<const fs::path> files, const Index3& size);

enum class ItkFormat : uint8_t { nrrd, meta_image, dicom_slice };
Volume read_with_itk(const fs::path& path, ItkFormat format, Extent extent);
void write_with_itk(const fs::path& path, ItkFormat format, const VolumeHeader& header,
                    Scalar scalar, const void* voxels);

}  // namespace ingot::formats
