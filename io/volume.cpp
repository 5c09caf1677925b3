#include "io/volume.h"

#include <algorithm>
#include <cmath>

#include "io/console.h"
#include "io/gzip_file.h"
#include "io/text.h"
#include "io/volume_formats.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot {
namespace formats {

void to_floats(const std::byte* raw, Scalar scalar, int64_t stride, std::span<float> to,
               double slope, double intercept) {
  const auto convert = [&]<class T>(T value) {
    for (size_t i = 0; i < to.size(); ++i) {
      std::memcpy(&value, raw + i * stride * sizeof value, sizeof value);
      to[i] = float(double(value) * slope + intercept);
    }
  };
  switch (scalar) {
    case Scalar::u8:
      return convert(uint8_t{});
    case Scalar::i8:
      return convert(int8_t{});
    case Scalar::u16:
      return convert(uint16_t{});
    case Scalar::i16:
      return convert(int16_t{});
    case Scalar::u32:
      return convert(uint32_t{});
    case Scalar::i32:
      return convert(int32_t{});
    case Scalar::u64:
      return convert(uint64_t{});
    case Scalar::i64:
      return convert(int64_t{});
    case Scalar::f32:
      return convert(float{});
    case Scalar::f64:
      return convert(double{});
  }
}

void set_dimensions(Volume& volume, std::span<const int64_t> dimensions, int64_t components) {
  double voxels = 1;
  auto channels = double(components);
  int channel_axes = components > 1 ? 1 : 0;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    (axis < 3 ? voxels : channels) *= double(dimensions[axis]);
    if (axis >= 3 && dimensions[axis] > 1) ++channel_axes;
  }
  const std::string claimed = fmt::format("{}", fmt::join(dimensions, "x"));
  if (dimensions.size() < 2 || std::ranges::min(dimensions) < 1 || components < 1 ||
      channel_axes > 1) {
    refuse("has the size {}, which is not a volume with channels. Export a 3D or 4D image",
           claimed);
  }
  if (voxels > double(kMostVoxels) || channels > kMostChannels) {
    refuse("has the size {}, past the limits of {} voxels and {} channels. Crop or split it",
           claimed, kMostVoxels, kMostChannels);
  }
  if (const double bytes = voxels * channels * sizeof(float);
      bytes > double(cpu::available_memory())) {
    refuse("has the size {}, which needs {} of memory, more than is free. Crop or split it",
           claimed, format_bytes(bytes));
  }
  volume.channels = int(channels);
  volume.header.rank = std::min(int(dimensions.size()), 3);
  for (int axis = 0; axis < volume.header.rank; ++axis)
    volume.header.geometry.size[2 - axis] = int(dimensions[axis]);
}

}  // namespace formats

namespace {

using formats::Extent;
using formats::ItkFormat;
using formats::Scalar;

Volume read_by_contents(const fs::path& path, Extent extent) {
  if (is_dicom_series(path)) return formats::read_dicom_series(path, extent);
  if (formats::is_dicom_file(path))
    refuse("is one file of a DICOM series. Give the series' folder");
  const std::string start = GzipReader(path).read_text(2048);
  if (formats::is_nifti(start)) return formats::read_nifti(path, extent);
  if (start.starts_with("NRRD")) return formats::read_with_itk(path, ItkFormat::nrrd, extent);
  if (start.find("NDims") != std::string::npos)
    return formats::read_with_itk(path, ItkFormat::meta_image, extent);
  refuse("is {}. Export it as NIfTI, NRRD or MetaImage",
         start.empty() ? "empty" : "not a volume in a known format");
}

void check_values(const Volume& volume) {
  const Geometry& geometry = volume.geometry();
  const auto usable = [](double spacing) { return std::isfinite(spacing) && spacing > 0; };
  const Vector3 far = geometry.to_world({1, 1, 1});
  if (!std::ranges::all_of(geometry.spacing, usable) || !std::isfinite(far[0] + far[1] + far[2]) ||
      geometry.skew_degrees() > 80) {
    refuse("has an impossible geometry: {}. Export it again", geometry.text());
  }
  const auto bad = std::ranges::count_if(volume.voxels, [](float v) { return !std::isfinite(v); });
  if (bad > 0)
    refuse("{} of its voxels are NaN or infinite. Replace them, with 0 for example", bad);
}

void write_volume(const fs::path& path, const VolumeHeader& header, Scalar scalar,
                  const void* voxels, bool replace) {
  const auto name = split_volume_name(path);
  if (!name) refuse("{}: does not end as a volume's name does. Use .nii.gz", path.string());
  const std::string ending = lowercase(name->ending);
  if ((ending == ".mhd" || ending == ".nhdr") && name->stem.find('%') != std::string::npos) {
    refuse("{}: in this format a % in the name stands for a slice's number. Rename the scan",
           path.string());
  }
  const auto write = [&](const fs::path& partial) {
    if (ending == ".nrrd" || ending == ".nhdr") {
      formats::write_with_itk(partial, ItkFormat::nrrd, header, scalar, voxels);
    } else if (ending == ".mha" || ending == ".mhd") {
      formats::write_with_itk(partial, ItkFormat::meta_image, header, scalar, voxels);
    } else {
      return formats::write_nifti(partial, header, scalar, voxels);
    }
    try {  // ITK's writers can miss a full disk
      read_by_contents(partial, Extent::everything);
    } catch (const InputError&) {
      throw std::runtime_error(
          fmt::format("cannot write all of {}. Check that the disk has room", path.string()));
    }
  };
  publish(path, write, replace);
}

}  // namespace

std::optional<VolumeName> split_volume_name(const fs::path& path) {
  const std::string name = path.filename();
  for (const std::string_view ending :
       {".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr"}) {
    if (name.size() > ending.size() && lowercase(name).ends_with(ending)) {
      const size_t cut = name.size() - ending.size();
      return VolumeName{name.substr(0, cut), name.substr(cut)};
    }
  }
  return std::nullopt;
}

std::string volume_stem(const fs::path& file) {
  const auto name = split_volume_name(file);
  return name ? name->stem : file.filename().string();
}

bool is_dicom_series(const fs::path& path) {
  return fs::is_directory(path) &&
         std::ranges::any_of(visible_entries(path), formats::is_dicom_file);
}

bool is_volume(const fs::path& path) { return split_volume_name(path) || is_dicom_series(path); }

std::vector<fs::path> volumes_in(const fs::path& folder) {
  std::vector<fs::path> volumes;
  std::vector<std::string> skipped;
  for (const fs::path& entry : visible_entries(folder)) {
    const auto ends_it = [name = lowercase(entry)](const char* ending) {
      return name.ends_with(ending);
    };
    if (is_volume(entry)) {
      volumes.push_back(entry);
    } else if (std::ranges::none_of(std::array{".img", ".raw", ".raw.gz", ".zraw", ".json", ".db"},
                                    ends_it)) {
      skipped.push_back(entry.filename());
    }
  }
  if (!skipped.empty()) {
    warn(fmt::format("{}: skipping what is not named as a volume is: {}", folder.string(),
                     short_list(skipped)));
  }
  return volumes;
}

Volume read_volume(const fs::path& path) {
  return about(path, [&] {
    Volume volume = read_by_contents(path, Extent::everything);
    check_values(volume);
    return volume;
  });
}

Volume read_volume_header(const fs::path& path) {
  return about(path, [&] { return read_by_contents(path, Extent::header); });
}

void write_mask(const fs::path& path, const VolumeHeader& header, std::span<const uint16_t> labels,
                bool replace) {
  require(std::ssize(labels) == volume(header.geometry.size), "the mask does not fit its header");
  if (std::ranges::max(labels) > UINT8_MAX)
    return write_volume(path, header, Scalar::u16, labels.data(), replace);
  const std::vector<uint8_t> narrow(labels.begin(), labels.end());
  write_volume(path, header, Scalar::u8, narrow.data(), replace);
}

void write_image(const fs::path& path, const VolumeHeader& header, std::span<const float> voxels) {
  require(std::ssize(voxels) == volume(header.geometry.size), "the image does not fit its header");
  write_volume(path, header, Scalar::f32, voxels.data(), false);
}

}  // namespace ingot
