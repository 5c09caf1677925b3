#include "models/segmentation/scan.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>

#include "engine/error.h"
#include "io/console.h"
#include "kernels/core/interpolation.h"
#include "kernels/cpu/thread_pool.h"
#include "models/inference_session.h"
#include "models/segmentation/box.h"

namespace ingot::segmentation {
namespace {

// Calls visit(flat index in `to`, continuous index in `from`) for every voxel of `to`.
void for_voxels(const Geometry& to, const Geometry& from, const auto& visit) {
  const IndexMap map(to, from);
  for (int64_t i = 0; i < volume(to.size); ++i) visit(i, map(unflatten(i, to.size)));
}

template <class T>
std::vector<T> regrid_nearest(std::span<const T> values, const Geometry& from, const Geometry& to) {
  std::vector<T> result(volume(to.size));
  for_voxels(to, from, [&](int64_t i, const Vector3& at) {
    const Index3 nearest{int(std::lround(at[0])), int(std::lround(at[1])), int(std::lround(at[2]))};
    if (contains(from.size, nearest)) result[i] = values[flatten(nearest, from.size)];
  });
  return result;
}

// Voxels that the sheared volume does not cover are 0, which later counts as outside the scan.
Volume regrid_linear(const Volume& image, const Geometry& to) {
  const Index3& size = image.geometry().size;
  Volume result{{to}, image.channels, std::vector<float>(image.channels * volume(to.size))};
  for_voxels(to, image.geometry(), [&](int64_t i, const Vector3& at) {
    const kernels::Neighbours around({float(at[0]), float(at[1]), float(at[2])});
    for (int channel = 0; channel < image.channels; ++channel) {
      float sum = 0;
      float covered = 0;
      for (int corner = 0; corner < kernels::Neighbours::kCount; ++corner) {
        if (!contains(size, around.at(corner))) continue;
        sum += around.weight(corner) * image.channel(channel)[flatten(around.at(corner), size)];
        covered += around.weight(corner);
      }
      if (covered >= 0.5F) result.voxels[channel * volume(to.size) + i] = sum / covered;
    }
  });
  return result;
}

// Copies in cubes that fit the CPU's cache, because the source's rows may run across the result's.
template <class T>
void copy_reoriented(const T* from, const Geometry& stored, T* to, const Geometry& target) {
  constexpr int kSide = 32;
  const Strides source(target, stored);
  const Index3& size = target.size;
  const Index3 cubes{ceil_div(size[0], kSide), ceil_div(size[1], kSide), ceil_div(size[2], kSide)};
  for (int64_t index = 0; index < volume(cubes); ++index) {
    Box cube{unflatten(index, cubes)};
    for (int a = 0; a < 3; ++a) {
      cube.first[a] *= kSide;
      cube.size[a] = std::min(kSide, size[a] - cube.first[a]);
    }
    cube.for_rows([&](const Index3& start) {
      const T* const read = from + source.at(start);
      T* const written = to + flatten(start, size);
      for (int x = 0; x < cube.size[2]; ++x) written[x] = read[x * source.steps[2]];
    });
  }
}

// `values` has one or more channels.
template <class T>
void reorient_values(std::vector<T>& values, const Geometry& stored, const Geometry& target) {
  if (target.orientation() == stored.orientation()) return;
  std::vector<T> result(values.size());
  for (size_t first = 0; first < values.size(); first += volume(stored.size))
    copy_reoriented(&values[first], stored, &result[first], target);
  values = std::move(result);
}

void straighten(Case& scan, const std::string& subject, const ReadOptions& options) {
  const Geometry geometry = scan.image.geometry();
  const double skew = geometry.skew_degrees();
  if (skew < kRoundingDegrees) return;
  if (skew < kRepairableDegrees) {
    scan.warnings.push_back(
        fmt::format("{}: its axes are {:.2g} degrees from perpendicular, and are taken to be "
                    "perpendicular",
                    subject, skew));
    return;
  }
  if (!options.resample_sheared) {
    refuse(
        "{}: is sheared by {:.2g} degrees, as by a tilted gantry, and data.resample_sheared is "
        "false. Set it to true",
        subject, skew);
  }
  const Geometry straight = geometry.straightened();
  if (double(volume(straight.size)) >
      std::min(8.0 * double(volume(geometry.size)), double(kMaxVoxels))) {
    refuse("{}: is sheared by {:.2g} degrees, too much to resample. Export it again", subject,
           skew);
  }
  scan.image = regrid_linear(scan.image, straight);
  if (scan.labels.empty()) return;
  scan.sheared_labels =
      std::exchange(scan.labels, regrid_nearest<int16_t>(scan.labels, geometry, straight));
  reorient_values(scan.sheared_labels, geometry, scan.source.geometry);
}

void check_not_blank(const Volume& image) {
  for (int channel = 0; channel < image.channels; ++channel) {
    if (!is_constant(image.channel(channel))) return;
  }
  refuse("is constant: every voxel is {}. Check that it is the right file", image.voxels[0]);
}

}  // namespace

std::string orientation_of(const Setting& setting, const std::string& stored_orientation) {
  if (setting.is_auto()) return stored_orientation;
  const std::string given = boost::to_upper_copy(setting.text());
  if (!is_orientation(given))
    setting.reject("auto, or where the x, y and z axes point, as in RAS or LPS");
  if (!stored_orientation.empty() && given != stored_orientation)
    setting.reject(fmt::format("auto or {}, which the model was trained in", stored_orientation));
  return given;
}

void check_spacing(const Vector3& spacing, const Vector3& expected) {
  for (int a = 0; a < 3; ++a) {
    if (std::max(spacing[a] / expected[a], expected[a] / spacing[a]) <= kMaxSpacingRatio) continue;
    refuse(
        "its spacing of {:.4g} mm is over {} times from the model's {:.4g} mm. Check the unit in "
        "its header",
        fmt::join(spacing, "x"), kMaxSpacingRatio, fmt::join(expected, "x"));
  }
}

std::vector<std::string> check_header(const VolumeHeader& header, const std::string& subject,
                                      const ReadOptions& options) {
  if (options.needs_spacing && !header.has_spacing) {
    refuse(
        R"({}: has no spacing, and the model works in millimetres. Give it as NIfTI, or as a TIFF beside a NAME.json such as {{"spacing": [2, 0.5, 0.5]}})",
        subject);
  }
  if (!header.disputed_spacing) return {};
  return {fmt::format(
      "{}: its pixdim gives a spacing of {:.4g} mm, and its sform {:.4g} mm. As in ITK, pixdim "
      "counts",
      subject, fmt::join(header.geometry.spacing, "x"), fmt::join(*header.disputed_spacing, "x"))};
}

Case conformed(Volume image, std::vector<int16_t> labels, const std::string& subject,
               const ReadOptions& options) {
  Case scan{image.header, std::move(image), std::move(labels)};
  const Geometry& stored = scan.source.geometry;
  scan.warnings = check_header(scan.source, subject, options);
  const Geometry target = scan.source.is_picture ? stored : stored.reoriented(options.orientation);
  with_context(subject, [&] {
    const bool labelled_empty = !scan.labels.empty() && std::ranges::max(scan.labels) == 0;
    if (!labelled_empty && !options.accepts_blank) check_not_blank(scan.image);
    if (options.expected_spacing) check_spacing(target.spacing, *options.expected_spacing);
  });
  reorient(scan.image, target);
  reorient_values(scan.labels, stored, target);
  straighten(scan, subject, options);
  return scan;
}

Case case_in_memory(Volume image, const ReadOptions& options) {
  Case scan = conformed(std::move(image), {}, kScanInMemory, options);
  std::ranges::for_each(scan.warnings, warn);
  return scan;
}

void reorient(Volume& image, const Geometry& target) {
  if (target.orientation() == image.geometry().orientation()) return;
  reorient_values(image.voxels, image.geometry(), target);
  image.header = {.geometry = target,
                  .segments = std::move(image.header.segments),
                  .value_step = image.header.value_step};
}

int case_threads() { return std::min(cpu::usable_cores(), 8); }

bool was_straightened(const Case& scan) {
  return scan.source.geometry.skew_degrees() >= kRepairableDegrees;
}

std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan) {
  if (was_straightened(scan))
    return regrid_nearest<uint16_t>(mask, scan.image.geometry(), scan.source.geometry);
  reorient_values(mask, scan.image.geometry(), scan.source.geometry);
  return mask;
}

std::vector<int16_t> source_labels(const Case& scan) {
  if (was_straightened(scan)) return scan.sheared_labels;
  std::vector<int16_t> labels = scan.labels;
  reorient_values(labels, scan.image.geometry(), scan.source.geometry);
  return labels;
}

void binarise_labels(Case& scan) {
  for (std::vector<int16_t>* labels : {&scan.labels, &scan.sheared_labels})
    std::ranges::replace_if(*labels, std::identity(), int16_t{1});
}

}  // namespace ingot::segmentation
