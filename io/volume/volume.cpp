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

std::string ending_of(const fs::path& file) {
  const auto name = split_volume_name(file);
  return name ? lowercase(name->ending) : "";
}

Volume read_by_contents(const fs::path& path, Extent extent) {
  announce_reading(path);
  if (is_dicom(path)) return formats::read_dicom(path, extent);
  const std::string start = GzipReader(path).read_text(2048);
  if (formats::is_nifti(start)) return formats::read_nifti(path, extent);
  if (start.starts_with("\x89PNG")) return formats::read_png(path, extent);
  if (formats::is_tiff(start)) return formats::read_tiff(path, extent);
  if (start.starts_with("NRRD")) return formats::read_with_itk(path, ItkFormat::nrrd, extent);
  if (start.find("NDims") != std::string::npos)
    return formats::read_with_itk(path, ItkFormat::meta_image, extent);
  refuse("is {}. Export it as NIfTI, NRRD or MetaImage, or a picture as PNG or TIFF",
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
  require(ending != ".png" || header.geometry.size[0] == 1, "a PNG holds one slice");
  if (ending != kSlicerEnding) header.segments.clear();
  const auto write = [&](const fs::path& partial) {
    if (is_nifti_name(path)) return formats::write_nifti(partial, header, scalar, voxels);
    if (ending == ".png") return formats::write_png(partial, header.geometry.size, scalar, voxels);
    if (is_picture_name(path))
      return formats::write_tiff(partial, header.geometry.size, scalar, voxels);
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
  for (const std::string_view ending : {".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha",
                                        ".mhd", ".hdr", ".hdr.gz", ".png", ".tif", ".tiff"}) {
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
  return ending_of(file).starts_with(".nii") || ending_of(file).starts_with(".hdr");
}

bool is_picture_name(const fs::path& file) {
  return ending_of(file) == ".png" || ending_of(file).starts_with(".tif");
}

bool is_detached_header(const fs::path& file) {
  const std::string ending = ending_of(file);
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
  if (!std::ranges::all_of(volumes, is_picture_name)) {
    std::vector<std::string> pictures;
    for (const fs::path& volume : volumes) {
      if (is_picture_name(volume)) pictures.push_back(volume.filename());
    }
    if (std::erase_if(volumes, is_picture_name) > 0)
      warn(fmt::format("{}: skipping the pictures beside its volumes: {}", folder.string(),
                       short_list(pictures)));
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

Volume read_mask(const fs::path& path) {
  Volume mask = read_volume(path);
  const auto is_grey = [](const auto& colour) {
    return std::ranges::count(colour, colour[0]) == 3;
  };
  if (std::ranges::all_of(mask.header.palette, is_grey)) fit_picture(mask, 1);
  return mask;
}

void fit_picture(Volume& picture, int wanted) {
  if (!picture.header.is_picture) return;
  const int64_t pixels = volume(picture.geometry().size);
  if (const auto palette = std::exchange(picture.header.palette, {}); !palette.empty()) {
    picture.voxels.resize(pixels * (picture.channels = 3));
    for (int64_t i = 3 * pixels; i-- > 0;)
      picture.voxels[i] = palette[size_t(picture.voxels[i % pixels])][i / pixels];
  }
  const auto last = picture.channel(picture.channels - 1);
  if (picture.channels > wanted && (picture.channels == 2 || picture.channels == 4) &&
      last[0] > 0 && std::ranges::count(last, last[0]) == pixels)
    --picture.channels;
  if (wanted == 1 && picture.channels == 3 &&
      std::ranges::equal(picture.channel(0), picture.channel(1)) &&
      std::ranges::equal(picture.channel(0), picture.channel(2)))
    picture.channels = 1;
  picture.voxels.resize(pixels * picture.channels);
}

std::vector<fs::path> files_of_volume(const fs::path& path) {
  if (fs::is_directory(path)) {
    std::vector<fs::path> files = files_under(path);
    std::erase_if(files, std::not_fn(formats::is_dicom_file));
    return files;
  }
  if (is_dicom(path) || ending_of(path) == ".png") return {path};
  std::vector<fs::path> files = read_volume_header(path).header.companions;
  files.insert(files.begin(), path);
  return files;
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

std::string nifti_mask_header(const VolumeHeader& header) {
  return formats::nifti_header(header, formats::Scalar::u8, /*single_file=*/true);
}

}  // namespace ingot
