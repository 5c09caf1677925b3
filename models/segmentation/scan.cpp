#include "models/segmentation/scan.h"

#include <cmath>

#include "engine/error.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/interpolation.h"

namespace ingot::segmentation {
namespace {

constexpr double kRepairableDegrees = 0.2;

// Calls visit(index in `to`, the same place as indices of `from`) for every voxel of `to`.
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

// What the sheared volume does not cover is 0, which later counts as outside the scan.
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

void straighten(Case& scan, const std::string& subject, const ReadingRules& rules) {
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
  if (!rules.resample_sheared) {
    refuse(
        "{}: is sheared by {:.2g} degrees, as by a tilted gantry. Pass --set "
        "data.resample_sheared=true",
        subject, skew);
  }
  const Geometry straight = geometry.straightened();
  if (double(volume(straight.size)) >
      std::min(8.0 * double(volume(geometry.size)), double(kMostVoxels))) {
    refuse("{}: is sheared by {:.2g} degrees, too much to resample. Export it again", subject,
           skew);
  }
  scan.image = regrid_linear(scan.image, straight);
  if (!scan.labels.empty()) scan.labels = regrid_nearest<int16_t>(scan.labels, geometry, straight);
}

void reorient(Case& scan, const std::string& subject, const ReadingRules& rules) {
  const Geometry stored = scan.image.geometry();
  if (rules.orientation.empty() || stored.orientation() == rules.orientation) return;
  if (rules.reorient) {
    turn(scan.image, stored.reoriented(rules.orientation));
    if (!scan.labels.empty())
      scan.labels = regrid_nearest<int16_t>(scan.labels, stored, scan.image.geometry());
  } else {
    scan.warnings.push_back(orientation_warning(subject, stored.orientation(), rules.orientation) +
                            ", or pass --set data.reorient=true");
  }
}

}  // namespace

ReadingRules ReadingRules::from(const Settings& settings, int channels,
                                const std::string& orientation) {
  return {channels, settings.flag("data.ignore_header_mismatch"),
          settings.flag("data.resample_sheared"), orientation};
}

Case conformed(Volume image, std::vector<int16_t> labels, const std::string& subject,
               const ReadingRules& rules) {
  Case scan{image.header, std::move(image), std::move(labels)};
  reorient(scan, subject, rules);
  straighten(scan, subject, rules);
  return scan;
}

void turn(Volume& image, const Geometry& turned) {
  if (turned.orientation() == image.geometry().orientation()) return;
  std::vector<float> voxels;
  voxels.reserve(image.voxels.size());
  for (int channel = 0; channel < image.channels; ++channel) {
    const std::vector<float> plane =
        regrid_nearest(image.channel(channel), image.geometry(), turned);
    voxels.insert(voxels.end(), plane.begin(), plane.end());
  }
  image = {{turned}, image.channels, std::move(voxels)};
}

std::string orientation_warning(const std::string& subject, const std::string& found,
                                const std::string& usual) {
  return fmt::format(
      "{}: stored as {}, where the training data is mostly {}. The network sees voxels in their "
      "stored order, so reorient to {} for the best result",
      subject, found, usual, usual);
}

int case_threads() { return std::min(cpu::usable_cores(), 8); }

bool was_straightened(const Case& scan) {
  return scan.source.geometry.skew_degrees() >= kRepairableDegrees;
}

std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan) {
  if (!was_straightened(scan) &&
      scan.image.geometry().orientation() == scan.source.geometry.orientation())
    return mask;
  return regrid_nearest<uint16_t>(mask, scan.image.geometry(), scan.source.geometry);
}

}  // namespace ingot::segmentation
