// Between volume.cpp and each format's reader. These refuse without naming the file.
#pragma once

#include "io/volume.h"

namespace ingot::formats {

enum class Scalar : uint8_t { u8, i8, u16, i16, u32, i32, u64, i64, f32, f64 };

constexpr size_t size_of(Scalar scalar) {
  return std::array<size_t, 10>{1, 1, 2, 2, 4, 4, 8, 8, 4, 8}[size_t(scalar)];
}

// Writes raw[i * stride] * slope + intercept for each element of `to`.
void to_floats(const std::byte* raw, Scalar scalar, int64_t stride, std::span<float> to,
               double slope = 1, double intercept = 0);

// Sets the size and channels from a file's axes, fastest first. Call it before allocating.
void set_dimensions(Volume& volume, std::span<const int64_t> dimensions, int64_t components);

enum class Extent : uint8_t { header, everything };

// `start` is the beginning of the file, inflated.
bool is_nifti(std::string_view start);
Volume read_nifti(const fs::path& path, Extent extent);
void write_nifti(const fs::path& path, const VolumeHeader& header, Scalar scalar,
                 const void* voxels);

bool is_dicom_file(const fs::path& path);
Volume read_dicom_series(const fs::path& folder, Extent extent);

// Each file is one slice of this size.
std::vector<float> read_dicom_pixels(std::span<const fs::path> files, const Index3& size);

enum class ItkFormat : uint8_t { nrrd, meta_image, dicom_slice };
Volume read_with_itk(const fs::path& path, ItkFormat format, Extent extent);
void write_with_itk(const fs::path& path, ItkFormat format, const VolumeHeader& header,
                    Scalar scalar, const void* voxels);

}  // namespace ingot::formats
