#include "models/segmentation/label_file.h"

#include <cmath>

#include "io/text.h"
#include "io/volume/segments.h"
#include "models/segmentation/box.h"
#include "models/segmentation/segment_names.h"

namespace ingot::segmentation {
namespace {

constexpr double kRoundingVoxels = 0.1;

bool coincide(const Geometry& a, const Geometry& b) {
  return a.size == b.size && displacement(a, b) < kRoundingVoxels;
}

// Whether `given` is another grid that the file may stand for.
bool is_alternative(const VolumeHeader& header, const Geometry& given) {
  if (const auto repaired = header.geometry.repaired(); repaired && coincide(*repaired, given))
    return true;
  // If the transforms are flips of each other, a tool has flipped the voxels and updated only one,
  // and nothing says which.
  const auto &qform = header.qform, &sform = header.sform;
  return qform && sform && !coincide(qform->reoriented(sform->orientation()), *sform) &&
         (coincide(*qform, given) || coincide(*sform, given));
}

Index3 rounded(const Vector3& index) {
  Index3 nearest{};
  for (int a = 0; a < 3; ++a) nearest[a] = int(std::lround(std::clamp(index[a], -1e6, 1e6)));
  return nearest;
}

// Returns the voxels of `grid` that lie nearest to those of `part`.
Box box_in(const Geometry& grid, const Geometry& part) {
  const Geometry turned = part.reoriented(grid.orientation());
  return {rounded(grid.to_index(turned.origin)), turned.size};
}

Geometry part_of(Geometry grid, const Box& box) {
  grid.origin = grid.to_world({double(box.first[0]), double(box.first[1]), double(box.first[2])});
  grid.size = box.size;
  return grid;
}

void merge_layers(Volume& mask, const LabelScheme& scheme) {
  const std::vector<Segment>& segments = mask.header.segments;
  const std::vector<int> values = values_of_layered(segments, scheme);
  std::map<std::pair<int, float>, size_t> segment_at;
  for (size_t s = 0; s < segments.size(); ++s)
    segment_at[{segments[s].layer, segments[s].value}] = s;
  std::vector<float> merged(volume(mask.geometry().size));
  for (int layer = 0; layer < mask.channels; ++layer) {
    for (size_t i = 0; const float stored : mask.channel(layer)) {
      float& value = merged[i++];
      if (stored == 0) continue;
      const auto found = segment_at.find({layer, stored});
      if (found == segment_at.end())
        refuse("its layer {} holds {}, which is no segment's value. Save it again", layer, stored);
      const auto own = float(values[found->second]);
      if (value != 0 && value != own) {
        refuse(
            "its segments \"{:.40}\" and \"{:.40}\" overlap, and a voxel has one label. Subtract "
            "one from the other, with Slicer's Logical operators",
            segments[std::ranges::find(values, int(value)) - values.begin()].name,
            segments[found->second].name);
      }
      value = own;
    }
  }
  mask.voxels = std::move(merged);
}

[[noreturn]] void refuse_values(const std::map<float, int64_t>& unknown, bool are_all) {
  std::vector<std::string> counts;
  counts.reserve(unknown.size());
  for (const auto& [value, count] : unknown)
    counts.push_back(fmt::format("{} ({} voxel{})", value, count, count == 1 ? "" : "s"));
  const bool fractional =
      std::ranges::any_of(unknown, [](auto& u) { return u.first != std::nearbyint(u.first); });
  const char* cure = fractional ? "Resample masks by nearest neighbour"
                                : "Declare them in a dataset.json, or correct the mask";
  refuse("holds values that are not declared labels: {}{}. {}", short_list(counts),
         are_all ? "" : " at least",
         are_all ? cure : "It looks like an image: check that image and label are not swapped");
}

std::vector<int16_t> to_labels(const Volume& mask, const LabelScheme& scheme) {
  constexpr size_t kMaxListed = 50;
  std::vector<int16_t> label_of(scheme.values.back() + 1, -1);
  for (size_t label = 0; label < scheme.values.size(); ++label)
    label_of[scheme.values[label]] = int16_t(label);
  // A library that stores a mask as rescaled integers moves each value by up to half a step.
  const double step = mask.header.value_step;
  const auto tolerance = float(1e-3 + (step < 1 ? step / 2 : 0));

  std::vector<int16_t> labels(mask.voxels.size());
  std::map<float, int64_t> unknown;
  for (size_t i = 0; i < labels.size(); ++i) {
    const float value = mask.voxels[i];
    const float whole = std::nearbyint(value);
    const bool close =
        std::abs(value - whole) < tolerance && whole >= 0 && whole < float(label_of.size());
    labels[i] = close ? label_of[size_t(whole)] : int16_t{-1};
    if (labels[i] < 0 && (unknown.size() < kMaxListed || unknown.contains(value))) ++unknown[value];
  }
  if (!unknown.empty()) refuse_values(unknown, unknown.size() < kMaxListed);
  return labels;
}

}  // namespace

void check_same_grid(const VolumeHeader& first, const fs::path& first_path,
                     const VolumeHeader& other, const fs::path& other_path,
                     const ReadOptions& options) {
  const bool lacks_grid =
      first.is_picture && other.is_picture && !(first.has_spacing && other.has_spacing);
  const auto compare = [&](const Geometry& wanted, const Geometry& given, const char* which) {
    const bool same_size = wanted.size == given.size;
    if ((same_size && (options.ignore_header_mismatch || lacks_grid)) || coincide(wanted, given) ||
        is_alternative(first, given))
      return;
    const char* other_cure = "";
    if (same_size)
      other_cure = ", or, if only its header is wrong, pass --set data.ignore_header_mismatch=true";
    if (wanted.skew_degrees() >= kRepairableDegrees && given.skew_degrees() < kRoundingDegrees)
      other_cure = ", which is sheared. `ingot predict --format nrrd` writes masks that lie on it";
    refuse(
        "{}: does not lie on the grid of {}{}. Resample it onto that grid{}\n    it has: {}\n    "
        "wanted: {}",
        other_path.string(), first_path.string(), which, other_cure, given.text(), wanted.text());
  };
  compare(first.geometry, other.geometry, "");
  // A tool that flips a mask may update its sform and leave its qform as it was.
  if (first.sform && other.sform)
    compare(*first.sform, *other.sform, ", going by their sforms, though their qforms agree");
}

LabelFile::LabelFile(fs::path path, Volume mask, const LabelScheme& scheme)
    : path_(std::move(path)), header_(mask.header) {
  with_context(path_, [&] {
    const bool is_layered = mask.channels > 1;
    if (is_layered && header_.is_picture)
      refuse(
          "is in colour, and a label holds each class's value. Save it in grey, or with a palette "
          "of colours whose indices are those values");
    if (is_layered && header_.segments.empty()) {
      refuse(
          "has {} channels, and a label has one. If each is a class, merge them into one map of "
          "values. Otherwise check that it is not an image",
          mask.channels);
    }
    if (is_layered) merge_layers(mask, scheme);
    labels_ = to_labels(mask, scheme);
    if (is_layered || header_.segments.empty()) return;
    std::vector<bool> is_drawn(UINT16_MAX + 1);
    for (const int16_t label : labels_) is_drawn[scheme.values[label]] = true;
    for (const Segment& segment : header_.segments) {
      if (is_drawn[segment.value]) check_segment_name(segment, scheme);
    }
  });
}

bool LabelFile::is_cropped_from(const Geometry& grid) const {
  if (header_.segments.empty() && !lowercase(path_).ends_with(kSlicerEnding)) return false;
  const Geometry& own = header_.geometry;
  // With nothing drawn, Slicer saves one voxel that lies anywhere.
  return (volume(own.size) == 1 && labels_[0] == 0) ||
         coincide(part_of(grid, box_in(grid, own)), own.reoriented(grid.orientation()));
}

std::vector<int16_t> LabelFile::on_grid(const VolumeHeader& grid, const fs::path& grid_path,
                                        const ReadOptions& options) && {
  const Index3& size = grid.geometry.size;
  const bool is_taken_as_stored = options.ignore_header_mismatch && header_.geometry.size == size;
  if (is_taken_as_stored || !is_cropped_from(grid.geometry)) {
    check_same_grid(grid, grid_path, header_, path_, options);
    return std::move(labels_);
  }
  const IndexMap to_grid(header_.geometry, grid.geometry);
  std::vector<int16_t> whole(volume(size));
  for (int64_t i = 0; i < std::ssize(labels_); ++i) {
    if (labels_[i] == 0) continue;
    const Index3 at = rounded(to_grid(unflatten(i, header_.geometry.size)));
    if (!contains(size, at)) {
      refuse("{}: has segments that reach outside {}. Check that it was drawn on that scan",
             path_.string(), grid_path.string());
    }
    whole[flatten(at, size)] = labels_[i];
  }
  return whole;
}

VolumeHeader common_grid(const LabelFile& label, const LabelFile& mask) {
  constexpr double kLargestUnion = 1 << 29;  // masks that lie farther apart are not of one scan
  const Geometry &first = label.header().geometry, &second = mask.header().geometry;
  if (mask.header().sform && is_alternative(mask.header(), first)) return mask.header();
  if (!label.is_cropped_from(second) || volume(second.size) == 1) return label.header();
  if (volume(first.size) == 1 || !mask.is_cropped_from(first)) return mask.header();
  Box both = box_in(first, second);
  both.include({{}, first.size});
  if (double(both.size[0]) * both.size[1] * both.size[2] > kLargestUnion) return label.header();
  return {part_of(first, both)};
}

}  // namespace ingot::segmentation
