// Finds the DICOM volumes in a folder, and reads one. ITK decodes the pixels.
#include <algorithm>
#include <set>

#include "engine/error.h"
#include "io/text.h"
#include "io/volume/dicom_header.h"
#include "io/volume/dicom_slices.h"
#include "io/volume/volume_formats.h"

namespace ingot::formats {
namespace {

using Kind = DicomFile::Kind;

// Returns the images that lie directly in a folder: its scans or, if it has none, its captures.
std::vector<DicomFile> images_in(const fs::path& folder) {
  std::vector<DicomFile> files;
  Kind best = Kind::capture;
  for (const fs::path& path : visible_entries(folder)) {
    if (is_dicom_file(path)) best = std::max(best, files.emplace_back(DicomFile::read(path)).kind);
  }
  std::erase_if(files, [&](const DicomFile& file) { return file.kind != best; });
  return files;
}

std::map<std::string, std::vector<const DicomFile*>> by_series(std::span<const DicomFile> files) {
  std::map<std::string, std::vector<const DicomFile*>> all;
  for (const DicomFile& file : files) all[file.series].push_back(&file);
  return all;
}

// Returns the volumes that lie directly in a folder. A faulty one counts, so that it is reported.
std::vector<fs::path> own_volumes(const fs::path& folder) {
  std::vector<DicomFile> files;
  try {
    files = images_in(folder);
  } catch (const InputError&) {
    return {folder};
  }
  const auto is_only_a_picture = [](const DicomFile& file) {
    return file.kind == Kind::capture && file.slices.empty();
  };
  if (std::ranges::all_of(files, is_only_a_picture)) return {};
  if (by_series(files).size() == 1 ||
      std::ranges::any_of(files, [](const DicomFile& file) { return file.frames == 1; }))
    return {folder};
  std::vector<fs::path> paths;
  std::ranges::transform(files, std::back_inserter(paths), &DicomFile::path);
  return paths;
}

std::vector<DicomFile> files_of_volume(const fs::path& path) {
  if (!fs::is_directory(path)) {
    const DicomFile file = DicomFile::read(path);
    if (file.frames == 1 && file.problem.empty())
      refuse("is one file of a DICOM series. Give the series' folder");
    return {file};
  }
  std::vector<DicomFile> files = images_in(path);
  if (!files.empty() && (files[0].kind == Kind::scan || !files[0].slices.empty())) return files;
  const std::vector<fs::path> below = dicom_volumes_in(path);
  if (below.size() == 1)
    return fs::is_directory(below[0]) ? images_in(below[0]) : files_of_volume(below[0]);
  if (below.empty()) return files;
  std::vector<std::string> names;
  names.reserve(below.size());
  for (const fs::path& one : below) names.push_back(one.lexically_relative(path));
  refuse("holds {} DICOM series: {}. Keep one in this folder", names.size(), short_list(names));
}

void check_one_series(std::span<const DicomFile> files) {
  for (const DicomFile& file : files) {
    if (!file.problem.empty()) refuse("{}", file.problem);
  }
  if (files.empty() || files[0].slices.empty())
    refuse("its DICOM files hold no slices. Give the folder of a scan");
  std::vector<std::string> titles;
  for (const auto& [series, own] : by_series(files)) {
    size_t slices = 0;
    for (const DicomFile* file : own) slices += file->slices.size();
    titles.push_back(fmt::format("{} ({} slices, such as {})", own[0]->title, slices,
                                 own[0]->path.filename().string()));
  }
  if (titles.size() > 1) {
    refuse("holds {} DICOM series: {}. Put each in a folder of its own", titles.size(),
           short_list(titles));
  }
}

}  // namespace

bool is_dicom_file(const fs::path& path) {
  std::error_code broken_link;
  if (!fs::is_regular_file(path, broken_link) || same_name(path.filename().string(), "DICOMDIR"))
    return false;
  // The extension counts too, so that a slice with a damaged prefix is reported and not skipped.
  const std::string extension = lowercase(path.extension());
  if (extension == ".dcm" || has_dicom_prefix(path)) return true;
  // Raw voxels may start with any bytes, so a file of another kind is never taken by them.
  const bool names_no_kind =
      extension == ".ima" || extension == ".dicom" ||
      std::ranges::none_of(extension, [](unsigned char c) { return std::isalpha(c); });
  return names_no_kind && starts_with_element(path);
}

bool is_multi_frame(const fs::path& path) {
  try {
    return is_dicom_file(path) && DicomFile::read(path).frames > 1;
  } catch (const InputError&) {
    return false;
  }
}

std::vector<fs::path> dicom_volumes_in(const fs::path& folder) {
  std::set<fs::path> folders;
  for (const fs::path& file : files_under(folder)) {
    if (!folders.contains(file.parent_path()) && is_dicom_file(file))
      folders.insert(file.parent_path());
  }
  std::vector<fs::path> volumes;
  for (const fs::path& one : folders)
    std::ranges::move(own_volumes(one), std::back_inserter(volumes));
  return volumes;
}

Volume read_dicom(const fs::path& path, Extent extent) {
  const std::vector<DicomFile> files = files_of_volume(path);
  check_one_series(files);
  std::vector<DicomSlice> all;
  for (size_t index = 0; index < files.size(); ++index) {
    for (const DicomSlice& slice : files[index].slices) all.emplace_back(slice).file = index;
  }
  const SliceStack stack(std::move(all));
  Volume result{{.geometry = stack.grid, .patient_id = files[0].patient_id}};
  const auto [depth, rows, columns] = stack.grid.size;
  set_dimensions(result, std::array<int64_t, 3>{columns, rows, depth}, 1);
  if (extent == Extent::header) return result;

  std::map<std::pair<size_t, int>, size_t> place_of;
  for (const DicomSlice& slice : stack.slices)
    place_of.emplace(std::pair{slice.file, slice.frame}, place_of.size());
  const size_t area = size_t(rows) * columns;
  std::vector<float> voxels(stack.slices.size() * area);
  decode_dicom(
      files, {1, rows, columns}, [&](size_t file, int frame, std::span<const float> pixels) {
        const auto place = place_of.find({file, frame});
        if (place == place_of.end()) return;  // a scout's frame
        const DicomSlice& slice = stack.slices[place->second];
        std::ranges::transform(pixels, &voxels[place->second * area], [&](float value) {
          return files[file].is_enhanced ? float(value * slice.slope + slice.intercept) : value;
        });
      });
  result.voxels = stack.evened(std::move(voxels));
  return result;
}

}  // namespace ingot::formats
