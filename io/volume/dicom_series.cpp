// Reads a folder of DICOM slices as one volume. ITK decodes and rescales the pixels, but the slices
// are stacked here, since ITK's series reader ignores uneven spacing and gantry tilt.
#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "io/text.h"
#include "io/volume/dicom_header.h"
#include "io/volume/volume_formats.h"

namespace ingot::formats {
namespace {

// How far a slice may lie from its place on an even grid, as a fraction of the slice spacing. Files
// give positions to only a few decimals.
constexpr double kPositionTolerance = 0.05;
constexpr const char* kConverterCure = "Convert the series to NIfTI, with dcm2niix for example";

constexpr uint32_t kStorageClass = 0x00020002, kImageType = 0x00080008, kModality = 0x00080060,
                   kSeriesDescription = 0x0008103E, kPatientId = 0x00100020,
                   kThickness = 0x00180050, kSeries = 0x0020000E, kSeriesNumber = 0x00200011,
                   kPosition = 0x00200032, kDirections = 0x00200037, kSamples = 0x00280002,
                   kPhotometry = 0x00280004, kFrames = 0x00280008, kRows = 0x00280010,
                   kColumns = 0x00280011, kPixelSpacing = 0x00280030, kBits = 0x00280100,
                   kIntercept = 0x00281052, kSlope = 0x00281053;

struct Slice {
  fs::path path;
  std::string series, title;
  Geometry plane;
  std::string patient_id;
};

// Whether a storage class of PS3.4 holds images. That excludes waveforms, presentation states, raw
// data and registrations, reports, documents and radiotherapy objects.
bool is_image_class(const std::string& uid) {
  const std::string root = "1.2.840.10008.5.1.4.1.1.";
  return uid.empty() || (uid.starts_with(root) &&
                         std::ranges::none_of(std::array{"9.", "11.", "66.", "88.", "104.", "481."},
                                              [&](const char* kind) {
                                                return (uid + ".").starts_with(root + kind);
                                              }));
}

Geometry plane_of(const DicomHeader& tags) {
  const std::vector<double> position = tags.decimals(kPosition, 3);
  const std::vector<double> directions = tags.decimals(kDirections, 6);
  const std::vector<double> spacing = tags.decimals(kPixelSpacing, 2);  // rows, then columns
  const std::vector<double> thickness = tags.decimals(kThickness, 1);
  if (position.empty() || directions.empty() || spacing.empty())
    refuse(
        "has no position, orientation or pixel spacing. Move it away, or export the series again");
  const Vector3 along_row = unit({directions[0], directions[1], directions[2]});
  const Vector3 down_column = unit({directions[3], directions[4], directions[5]});
  const Geometry plane{
      {1, tags.unsigned_short(kRows), tags.unsigned_short(kColumns)},
      {!thickness.empty() && thickness[0] > 0 ? thickness[0] : 1, spacing[0], spacing[1]},
      {position[0], position[1], position[2]},
      {unit(cross(along_row, down_column)), down_column, along_row}};
  if (!std::isfinite(length(plane.to_world({1, 1, 1}))) || std::ranges::min(spacing) <= 0)
    refuse("has an impossible geometry: {}. Export it again", plane.text());
  return plane;
}

// Returns nothing for a file that is not a slice, such as a report, contours, a dose or a scout.
std::optional<Slice> slice_in(const fs::path& path) {
  const DicomHeader tags = DicomHeader::read(path);
  const auto is_a = [&](const char* type) {
    return tags.text(kImageType).find(type) != std::string::npos;
  };
  if (!tags.has_pixels && is_image_class(tags.text(kStorageClass)))
    refuse("is cut short before its pixels. Copy or export it again");
  if (!tags.has_pixels || tags.text(kModality) == "RTDOSE" || tags.text(kModality) == "SEG" ||
      is_a("LOCALIZER"))
    return std::nullopt;
  if (parse_number(tags.text(kFrames)).value_or(1) != 1 || is_a("MOSAIC"))
    refuse("holds several frames. {}", kConverterCure);
  if (tags.unsigned_short(kSamples) > 1 || !tags.text(kPhotometry).starts_with("MONOCHROME"))
    refuse("is not a grey image. Move it away, or export the scan itself");
  for (const uint32_t tag : {kIntercept, kSlope}) {
    if (!tags.text(tag).empty() && tags.decimals(tag, 1).empty())
      refuse("its rescaling has \"{}\", which is not a number. Export it again", tags.text(tag));
  }
  const Geometry plane = plane_of(tags);
  const uint64_t row_bytes = uint64_t(plane.size[2]) * tags.unsigned_short(kBits) / 8;
  const uint64_t wanted = row_bytes * plane.size[1];
  // Some scanners pad the pixel data, so up to one extra row is allowed.
  if (const uint64_t held = tags.plain_pixel_bytes.value_or(wanted);
      held < wanted || held > wanted + row_bytes) {
    refuse("holds {} bytes of pixels, and its header accounts for {}. {}", *tags.plain_pixel_bytes,
           wanted, kConverterCure);
  }
  return Slice{
      path, tags.text(kSeries),
      fmt::format("number {} \"{}\"", tags.text(kSeriesNumber), tags.text(kSeriesDescription)),
      plane, tags.text(kPatientId)};
}

std::vector<Slice> slices_in(const fs::path& folder) {
  std::map<std::string, std::vector<Slice>> by_series;
  for (const fs::path& path : visible_entries(folder)) {
    if (!is_dicom_file(path)) continue;
    if (const auto slice = with_context(path.filename(), [&] { return slice_in(path); }))
      by_series[slice->series].push_back(*slice);
  }
  if (by_series.empty()) refuse("its DICOM files hold no slices. Give the folder of one series");
  if (by_series.size() == 1) return by_series.begin()->second;
  std::vector<std::string> titles;
  titles.reserve(by_series.size());
  for (const auto& [series, slices] : by_series) {
    titles.push_back(fmt::format("{} ({} slices, such as {})", slices[0].title, slices.size(),
                                 slices[0].path.filename().string()));
  }
  refuse("holds {} DICOM series: {}. Put each in a folder of its own", titles.size(),
         short_list(titles));
}

void check_parallel(std::span<const Slice> slices) {
  for (const Slice& slice : slices) {
    Geometry moved = slice.plane;
    moved.origin = slices[0].plane.origin;
    if (moved.size != slices[0].plane.size || !(displacement(moved, slices[0].plane) < 0.1)) {
      refuse(
          "{} and {} differ in size, spacing or direction. Keep one stack of slices in the folder",
          slices[0].path.filename().string(), slice.path.filename().string());
    }
  }
}

// Returns the grid of slices that are sorted along their normal. If their positions do not follow
// that normal, as with a tilted gantry, the grid is sheared.
Geometry stacked(std::span<const Slice> slices) {
  Geometry grid = slices[0].plane;
  if (slices.size() == 1) return grid;
  const auto gap = [&](size_t from, size_t to) {
    return difference(slices[to].plane.origin, slices[from].plane.origin);
  };
  std::vector<double> steps;
  for (size_t i = 1; i < slices.size(); ++i) {
    if (steps.emplace_back(length(gap(i - 1, i))) > 1e-4) continue;
    refuse(
        "{} and {} lie at one position, as copies, echoes or phases do. Keep one of each position",
        slices[i - 1].path.filename().string(), slices[i].path.filename().string());
  }
  grid.size[0] = int(slices.size());
  grid.spacing[0] = length(gap(0, steps.size())) / double(steps.size());
  grid.axes[0] = unit(gap(0, steps.size()));
  for (size_t i = 0; i < slices.size(); ++i) {
    const Vector3 error = difference(grid.to_world({double(i), 0, 0}), slices[i].plane.origin);
    if (length(error) <= kPositionTolerance * grid.spacing[0]) continue;
    const auto widest = std::ranges::max_element(steps);
    refuse(
        "its slices are uneven: from {:.4g} to {:.4g} mm apart, with the widest gap after {}. Add "
        "any that are missing, or resample it to even slices",
        std::ranges::min(steps), *widest, slices[widest - steps.begin()].path.filename().string());
  }
  return grid;
}

}  // namespace

bool is_dicom_file(const fs::path& path) {
  std::error_code broken_link;
  if (!fs::is_regular_file(path, broken_link) || same_name(path.filename().string(), "DICOMDIR"))
    return false;
  // The extension counts too, so that a slice with a damaged prefix is reported and not skipped.
  return lowercase(path.extension()) == ".dcm" || has_dicom_prefix(path);
}

Volume read_dicom_series(const fs::path& folder, Extent extent) {
  std::vector<Slice> slices = slices_in(folder);
  check_parallel(slices);
  std::ranges::stable_sort(slices, {}, [normal = slices[0].plane.axes[0]](const Slice& slice) {
    return dot(normal, slice.plane.origin);
  });
  Volume result{{.geometry = stacked(slices), .patient_id = slices[0].patient_id}};
  const auto [depth, rows, columns] = result.geometry().size;
  set_dimensions(result, std::array<int64_t, 3>{columns, rows, depth}, 1);
  if (extent == Extent::header) return result;

  std::vector<fs::path> paths;
  std::ranges::transform(slices, std::back_inserter(paths), &Slice::path);
  result.voxels = read_dicom_pixels(paths, slices[0].plane.size);
  return result;
}

}  // namespace ingot::formats
