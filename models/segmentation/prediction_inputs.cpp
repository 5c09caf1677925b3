#include "models/segmentation/prediction_inputs.h"

#include "io/console.h"
#include "io/text.h"
#include "io/volume/segments.h"
#include "models/segmentation/names.h"

namespace ingot::segmentation {
namespace {

// Each volume, with the text that goes before its name.
using PrefixedVolumes = std::map<fs::path, std::string>;

// 3D Slicer saves one beside its scan.
bool is_segmentation(const fs::path& file) { return lowercase(file).ends_with(kSlicerEnding); }

PrefixedVolumes volumes_under(const fs::path& folder) {
  std::map<fs::path, std::vector<fs::path>> series_by_entry;
  for (const fs::path& series : dicom_volumes_in(folder)) {
    const fs::path below = (series / "").lexically_relative(folder / "");
    series_by_entry[*below.begin()].push_back(below.parent_path());
  }
  PrefixedVolumes volumes;
  // Slices that lie beside a volume are what it was converted from.
  const bool is_series =
      series_by_entry.erase(".") > 0 &&
      std::ranges::none_of(visible_entries(folder), [](const fs::path& entry) {
        return split_volume_name(entry) && !is_segmentation(entry) && !is_picture_name(entry);
      });
  if (is_series)
    volumes[fs::absolute(folder / "").lexically_normal().parent_path()];  // "." has no name
  for (const fs::path& entry : is_series ? std::vector<fs::path>() : volumes_in(folder)) {
    if (!fs::is_directory(entry) && !is_segmentation(entry)) volumes[entry];
  }
  for (const auto& [entry, all] : series_by_entry) {
    for (const fs::path& series : all) {
      std::string& prefix = volumes[folder / (all.size() == 1 ? entry : series)];
      for (const fs::path& part : all.size() == 1 ? fs::path() : series.parent_path())
        prefix += part.string() + '_';
    }
  }
  return volumes;
}

PrefixedVolumes volumes_among(const std::vector<fs::path>& inputs) {
  PrefixedVolumes all;
  for (const fs::path& input : inputs) {
    if (!fs::exists(input)) refuse("{}: does not exist. Check the path", input.string());
    PrefixedVolumes volumes;
    if (fs::is_directory(input)) {
      volumes = volumes_under(input);
    } else if (split_volume_name(input) || is_dicom(input)) {
      volumes[input];
    }
    if (volumes.empty() && is_dicom(input))
      refuse("{}: its DICOM files hold no slices. Give the folder of a scan", input.string());
    if (volumes.empty()) {
      refuse(
          "{}: is not a volume, nor a folder with any. Give DICOM, or files whose names end in "
          ".nii.gz, .nii, .nrrd, .nhdr, .mha, .mhd, .hdr, .png or .tif",
          input.string());
    }
    for (const auto& [path, prefix] : volumes) all.emplace(path.lexically_normal(), prefix);
  }
  return all;
}

bool has_channels(const Volume& file, int channels) {
  const bool is_colour =
      !file.header.palette.empty() || (file.header.is_picture && file.channels == 4);
  return file.channels == channels || (is_colour && channels == 3);
}

// Whether files such as `scan_0007` are whole scans with a number, and not the channels of `scan`.
bool are_numbered_scans(const CaseFiles& group, int channels) {
  const bool from_zero = volume_stem(group.images[0]) == group.name + "_0000";
  if (volume_stem(group.images[0]) == group.name && group.images.size() == 1) return false;
  if (from_zero && (group.images.size() == 1 || std::ssize(group.images) == channels)) return false;
  try {
    if (channels > 1 && !has_channels(read_volume_header(group.images[0]), channels)) return false;
  } catch (const InputError&) {
    return false;  // its job reports why
  }
  if (from_zero) {
    warn(fmt::format(
        "{}_0000 and the rest are taken as {} scans, since each has all of the model's channels",
        group.name, group.images.size()));
  }
  return true;
}

}  // namespace

std::vector<CaseFiles> cases_among(const std::vector<fs::path>& inputs, int channels) {
  const PrefixedVolumes volumes = volumes_among(inputs);
  std::vector<fs::path> paths;
  for (const auto& [path, prefix] : volumes) paths.push_back(path);
  std::vector<CaseFiles> cases;
  for (const CaseFiles& group : group_channels(paths)) {
    if (!are_numbered_scans(group, channels)) {
      cases.push_back(group);
      continue;
    }
    for (const fs::path& image : group.images) cases.push_back({volume_stem(image), {image}});
  }
  for (CaseFiles& files : cases) files.name.insert(0, volumes.at(files.images[0]));
  return cases;
}

void check_names(const CaseFiles& files, const ReadOptions& options) {
  if (!may_be_lone_channel(files, options)) check_channel_numbers(files);
  if (files.images.size() == 1)
    check_same_modality(files.images[0], files.name, options.channel_name);
}

std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& options) {
  std::vector<std::string> problems;
  for (const CaseFiles& files : cases_among(inputs, options.channels)) {
    collect_errors(problems, [&] {
      check_names(files, options);
      if (is_picture_name(files.images[0])) return;  // only its pixels show how many channels count
      int channels = 0;
      for (const fs::path& image : files.images) channels += read_volume_header(image).channels;
      check_channel_count(files, channels, options);
    });
  }
  return problems;
}

Volume read_one_scan(const std::vector<fs::path>& inputs,
                     const std::vector<std::string>& channel_names, const ReadOptions& options) {
  const std::vector<CaseFiles> cases = cases_among(inputs, options.channels);
  CaseFiles files = cases.at(0);
  if (cases.size() == 1) {
    check_names(files, options);
  } else if (cases.size() == inputs.size() && std::ssize(inputs) == options.channels) {
    files.images = inputs;
    const auto is_numbered = [](const CaseFiles& one) {
      return !one.name.ends_with(volume_stem(one.images[0]));
    };
    if (std::ranges::any_of(cases, is_numbered)) {
      std::ranges::sort(files.images, {}, &fs::path::filename);
      check_channel_numbers(files);
    }
    for (size_t i = 0; i < std::min(channel_names.size(), inputs.size()); ++i) {
      if (other_modality(volume_stem(files.images[i]), channel_names[i]))
        refuse("{}: is given as the channel {}. List the files in the model's order: {}",
               files.images[i].string(), channel_names[i], fmt::join(channel_names, ", "));
    }
  } else if (inputs.size() > 1 && options.channels > 1) {
    refuse(
        "the model takes {} channels, and these files are not those of one scan. Give one file for "
        "each, in the order {}",
        options.channels, fmt::join(channel_names, ", "));
  } else {
    refuse("there are {} scans, such as {} and {}. Give one at a time", cases.size(), cases[0].name,
           cases[1].name);
  }
  Volume image = read_channels(files, options);
  std::ranges::for_each(check_header(image.header, files.images[0], options), warn);
  return image;
}

}  // namespace ingot::segmentation
