// Stacks DICOM slices, since ITK's series reader ignores uneven spacing and gantry tilt. See
// dicom_slices.h.
#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "io/volume/dicom_slices.h"

namespace ingot::formats {
namespace {

// Returns how far a slice may lie from its place, in millimetres. Some files give positions to only
// one decimal.
double position_tolerance(double spacing) {
  return std::max(0.05 * spacing, std::min(0.11, 0.3 * spacing));
}

void check_parallel(std::span<const DicomSlice> slices) {
  for (const DicomSlice& slice : slices) {
    Geometry moved = slice.plane;
    moved.origin = slices[0].plane.origin;
    if (moved.size != slices[0].plane.size || !(displacement(moved, slices[0].plane) < 0.1)) {
      refuse(
          "{} and {} differ in size, spacing or direction. Keep one stack of slices in the folder",
          slices[0].name, slice.name);
    }
  }
}

// Returns the index of a step at which slices are missing, if any. A protocol that changes its
// spacing keeps the new one for several slices, and numbers them on without a break.
std::optional<size_t> missing_at(std::span<const DicomSlice> slices,
                                 std::span<const double> steps) {
  constexpr double kWider = 1.7;  // a lost slice doubles a step, give or take the round-off
  constexpr size_t kShortestRun = 3;
  const auto numbers_apart = [&](size_t step) {
    const auto &first = slices[step].instance, &second = slices[step + 1].instance;
    return first && second ? std::abs(double(*second) - double(*first)) : 0;
  };
  struct Run {
    size_t first, length;
    double step;
  };
  std::vector<Run> runs;
  size_t numbered_on = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    numbered_on += numbers_apart(i) == 1;
    if (runs.empty() ||
        std::abs(steps[i] - runs.back().step) > 2 * position_tolerance(runs.back().step))
      runs.push_back({i, 0, steps[i]});
    ++runs.back().length;
  }
  std::vector<double> sorted(steps.begin(), steps.end());
  std::ranges::sort(sorted);
  const auto is_long = [](const Run& run) { return run.length >= kShortestRun; };
  double before = 0;  // this and `after` are the steps of the nearest long runs
  for (auto run = runs.begin(), next = run; run != runs.end(); ++run) {
    if (next <= run) next = std::find_if(run + 1, runs.end(), is_long);
    const double after = next == runs.end() ? 0 : next->step;
    const double usual =
        before + after > 0 ? std::max(before, after) : sorted[(sorted.size() - 1) / 2];
    const bool is_protocol =
        is_long(*run) && (before == 0 || after == 0 || numbers_apart(run->first) == 1);
    if (run->step > kWider * usual && !is_protocol) return run->first;
    if (is_long(*run)) before = run->step;
  }
  const double narrowest = std::ranges::min(steps);
  for (size_t i = 0; 2 * numbered_on >= steps.size() && i < steps.size(); ++i) {
    // The numbers of two acquisitions may lie far apart, so they must account for the step.
    if (const double apart = numbers_apart(i);
        apart > 1 && steps[i] > kWider * narrowest && steps[i] / apart > narrowest / kWider)
      return i;
  }
  return std::nullopt;
}

// Returns the finest spacing that the series keeps for two steps in a row. A lone short step is
// only where two acquisitions meet.
double finest_spacing(std::span<const double> steps, double mean) {
  double finest = mean;
  for (size_t i = 1; i < steps.size(); ++i)
    finest = std::min(finest, std::max(steps[i - 1], steps[i]));
  return std::max(finest, mean / 8);  // which bounds the memory
}

}  // namespace

SliceStack::SliceStack(std::vector<DicomSlice> unsorted) : slices(std::move(unsorted)) {
  check_parallel(slices);
  const Vector3 normal = slices[0].plane.axes[0];
  std::ranges::stable_sort(
      slices, {}, [&](const DicomSlice& slice) { return dot(normal, slice.plane.origin); });
  grid = slices[0].plane;
  if (slices.size() == 1) return;
  const auto offset = [&](size_t i) { return difference(slices[i].plane.origin, grid.origin); };
  std::vector<double> steps;
  for (size_t i = 1; i < slices.size(); ++i) {
    if (steps.emplace_back(length(difference(offset(i), offset(i - 1)))) > 1e-4) continue;
    refuse(
        "{} and {} lie at one position, as copies, echoes or phases do. Keep one of each position",
        slices[i - 1].name, slices[i].name);
  }
  const Vector3 whole = offset(steps.size());
  grid.size[0] = int(slices.size());
  grid.spacing[0] = length(whole) / double(steps.size());
  grid.axes[0] = unit(whole);
  const double tolerance = position_tolerance(grid.spacing[0]);
  // In a short stack, round-off alone can look like a tilt.
  if (grid.skew_degrees() >= kRepairableDegrees && length(cross(whole, normal)) <= tolerance)
    grid.axes[0] = normal;

  bool is_even = true;
  for (size_t i = 0; i < slices.size(); ++i) {
    if (!(length(cross(offset(i), grid.axes[0])) <= 2 * tolerance)) {
      refuse("{} lies to the side of the other slices. Keep one stack of slices in the folder",
             slices[i].name);
    }
    is_even = is_even && std::abs(length(offset(i)) - double(i) * grid.spacing[0]) <= tolerance;
  }
  if (is_even) return;
  if (const std::optional<size_t> gap = missing_at(slices, steps)) {
    refuse(
        "its slices are uneven, from {:.4g} to {:.4g} mm apart, as if some were missing after {}. "
        "Add them",
        std::ranges::min(steps), std::ranges::max(steps), slices[*gap].name);
  }
  grid.size[0] = int(std::lround(length(whole) / finest_spacing(steps, grid.spacing[0]))) + 1;
  grid.spacing[0] = length(whole) / (grid.size[0] - 1);
  for (size_t i = 0; i < slices.size(); ++i) uneven.push_back(length(offset(i)) / grid.spacing[0]);
}

std::vector<float> SliceStack::evened(std::vector<float> voxels) const {
  if (uneven.empty()) return voxels;
  const size_t area = size_t(grid.size[1]) * grid.size[2];
  std::vector<float> even(grid.size[0] * area);
  for (size_t z = 0, below = 0; z < size_t(grid.size[0]); ++z) {
    while (below + 2 < uneven.size() && uneven[below + 1] <= double(z)) ++below;
    const auto weight = float(
        std::clamp((double(z) - uneven[below]) / (uneven[below + 1] - uneven[below]), 0.0, 1.0));
    for (size_t i = 0; i < area; ++i)
      even[z * area + i] =
          std::lerp(voxels[below * area + i], voxels[(below + 1) * area + i], weight);
  }
  return even;
}

}  // namespace ingot::formats
