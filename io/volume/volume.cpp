#include "io/volume/volume.h"

#include <algorithm>

#include "io/console.h"
#include "io/text.h"
#include "io/volume/gzip_file.h"
#include "io/volume/volume_formats.h"

namespace ingot {
namespace {

using formats::Extent;
using formats::ItkFormat;
using formats::Scalar;

Volume read_by_contents(const fs::path& path, Extent extent) {
  announce_reading(path);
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
  return with_context(path, [&] {
    Volume volume = read_by_contents(path, Extent::everything);
    formats::check_values(volume);
    return volume;
  });
}

Volume read_volume_header(const fs::path& path) {
  return with_context(path, [&] { return read_by_contents(path, Extent::header); });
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
