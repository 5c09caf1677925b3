#include "io/volume/volume.h"

#include <algorithm>

#include "io/console.h"
#include "io/text.h"
#include "io/volume/gzip_file.h"
#include "io/volume/segments.h"
#include "io/volume/volume_formats.h"

namespace ingot {
namespace {

using formats::Extent;
using formats::ItkFormat;
using formats::Scalar;

// Such as the labels.txt and the volumes.csv that `ingot predict` writes.
bool is_table_of_masks(const std::string& name) {
  return (name.find("labels") != std::string::npos && name.ends_with(".txt")) ||
         (name.find("volumes") != std::string::npos && name.ends_with(".csv"));
}

Volume read_by_contents(const fs::path& path, Extent extent) {
  announce_reading(path);
  if (is_dicom(path)) return formats::read_dicom(path, extent);
  const std::string start = GzipReader(path).read_text(2048);
  if (formats::is_nifti(start)) return formats::read_nifti(path, extent);
  if (start.starts_with("NRRD")) return formats::read_with_itk(path, ItkFormat::nrrd, extent);
  if (start.find("NDims") != std::string::npos)
    return formats::read_with_itk(path, ItkFormat::meta_image, extent);
  refuse("is {}. Export it as NIfTI, NRRD or MetaImage",
         start.empty() ? "empty" : "not a volume in a known format");
}

void write_volume(const fs::path& path, VolumeHeader header, Scalar scalar, const void* voxels,
                  bool replace,
                  const std::function<void(const fs::path&)>& before_publishing = {}) {
  const auto name = split_volume_name(path);
  if (!name) refuse("{}: does not end as a volume's name does. Use .nii.gz", path.string());
  const std::string ending = lowercase(name->ending);
  if ((ending == ".mhd" || ending == ".nhdr") && name->stem.find('%') != std::string::npos) {
    refuse("{}: in this format a % in the name stands for a slice's number. Rename the scan",
           path.string());
  }
  if (ending != kSlicerEnding) header.segments.clear();
  const auto write = [&](const fs::path& partial) {
    if (is_nifti_name(path)) return formats::write_nifti(partial, header, scalar, voxels);
    formats::write_with_itk(partial,
                            ending.starts_with(".mh") ? ItkFormat::meta_image : ItkFormat::nrrd,
                            header, scalar, voxels);
    try {  // ITK's writers can miss a full disk
      read_by_contents(partial, Extent::everything);
    } catch (const InputError&) {
      throw std::runtime_error(
          fmt::format("cannot write all of {}. Check that the disk has room", path.string()));
    }
  };
  publish(
      path,
      [&](const fs::path& partial) {
        write(partial);
        if (before_publishing) before_publishing(partial);
      },
      replace);
}

}  // namespace

std::optional<VolumeName> split_volume_name(const fs::path& path) {
  const std::string name = path.filename();
  for (const std::string_view ending :
       {".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".hdr.gz"}) {
    if (name.size() > ending.size() && lowercase(name).ends_with(ending)) {
      const size_t cut = name.size() - ending.size();
      return VolumeName{name.substr(0, cut), name.substr(cut)};
    }
  }
  return std::nullopt;
}

std::string volume_stem(const fs::path& file) {
  const auto name = split_volume_name(file);
  if (name) return name->stem;
  const bool is_dcm = lowercase(file.extension()) == ".dcm" && !fs::is_directory(file);
  return is_dcm ? file.stem() : file.filename();
}

bool is_dicom(const fs::path& path) {
  if (!fs::is_directory(path)) return formats::is_dicom_file(path);
  return std::ranges::any_of(files_under(path), formats::is_dicom_file);
}

bool is_volume(const fs::path& path) {
  return split_volume_name(path) ||
         (fs::is_directory(path) ? is_dicom(path) : formats::is_multi_frame(path));
}

std::vector<fs::path> dicom_volumes_in(const fs::path& folder) {
  return formats::dicom_volumes_in(folder);
}

bool is_nifti_name(const fs::path& file) {
  const auto name = split_volume_name(file);
  const std::string ending = name ? lowercase(name->ending) : "";
  return ending.starts_with(".nii") || ending.starts_with(".hdr");
}

bool is_detached_header(const fs::path& file) {
  const auto name = split_volume_name(file);
  const std::string ending = name ? lowercase(name->ending) : "";
  return ending.starts_with(".hdr") || ending == ".nhdr" || ending == ".mhd";
}

std::vector<fs::path> volumes_in(const fs::path& folder) {
  std::vector<fs::path> volumes;
  std::vector<std::string> skipped;
  for (const fs::path& entry : visible_entries(folder)) {
    const auto ends_it = [name = lowercase(entry)](const char* ending) {
      return name.ends_with(ending);
    };
    if (is_volume(entry)) {
      volumes.push_back(entry);
    } else if (std::ranges::none_of(std::array{".img", ".img.gz", ".raw", ".raw.gz", ".zraw",
                                               ".json", ".db", "/dicomdir"},
                                    ends_it) &&
               !is_table_of_masks(entry.filename())) {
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
    formats::clear_surrounding_nan(volume);
    formats::check_values(volume);
    return volume;
  });
}

Volume read_volume_header(const fs::path& path) {
  return with_context(path, [&] { return read_by_contents(path, Extent::header); });
}

void write_mask(const fs::path& path, const VolumeHeader& header, std::span<const uint16_t> labels,
                bool replace, const std::function<void(const fs::path&)>& before_publishing) {
  require(std::ssize(labels) == volume(header.geometry.size), "the mask does not fit its header");
  if (std::ranges::max(labels) > UINT8_MAX)
    return write_volume(path, header, Scalar::u16, labels.data(), replace, before_publishing);
  const std::vector<uint8_t> narrow(labels.begin(), labels.end());
  write_volume(path, header, Scalar::u8, narrow.data(), replace, before_publishing);
}

void write_image(const fs::path& path, const VolumeHeader& header, std::span<const float> voxels) {
  require(std::ssize(voxels) == volume(header.geometry.size), "the image does not fit its header");
  write_volume(path, header, Scalar::f32, voxels.data(), false);
}

}  // namespace ingot
