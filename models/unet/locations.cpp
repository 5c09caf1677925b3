#include "models/unet/locations.h"

#include "kernels/core/random.h"

namespace ingot::unet {
namespace {

// Picks one voxel at random from each of `wanted` equal runs of a class's `count` voxels.
class LocationPicker {
 public:
  LocationPicker(int64_t count, int list)
      : count_(count),
        wanted_(std::max(std::min<int64_t>(count, 10'000), ceil_div<int64_t>(count, 100))),
        random_(0, 0, list, kernels::Use::locations) {
    aim();
  }

  void offer(int32_t voxel) {
    if (seen_++ != next_) return;
    picked.push_back(voxel);
    aim();
  }

  std::vector<int32_t> picked;

 private:
  void aim() {
    const int64_t run = std::ssize(picked);
    if (run == wanted_) return;
    const int64_t first = run * count_ / wanted_;
    next_ = first + random_.below(int((run + 1) * count_ / wanted_ - first));
  }

  int64_t count_, wanted_, seen_ = 0, next_ = -1;
  kernels::Random random_;
};

}  // namespace

Locations choose_locations(std::span<const int16_t> labels, const Targets& targets) {
  std::vector<std::vector<int>> lists(
      targets.labels_of_output.begin() + targets.first_foreground_output(),
      targets.labels_of_output.end());
  const size_t foreground = lists.size();
  if (targets.ignored_label >= 0) {  // it is the highest, so this list has all the others
    std::vector<int>& labelled = lists.emplace_back(targets.ignored_label);
    std::iota(labelled.begin(), labelled.end(), 0);
  }

  std::vector<int64_t> counts(targets.label_count);
  for (const int16_t label : labels) {
    if (label >= 0) ++counts[label];
  }
  std::vector<LocationPicker> pickers;
  std::vector<std::vector<int>> lists_of_label(targets.label_count);
  for (int list = 0; list < std::ssize(lists); ++list) {
    int64_t count = 0;
    for (const int label : lists[list]) {
      count += counts[label];
      lists_of_label[label].push_back(list);
    }
    pickers.emplace_back(count, list);
  }
  for (int32_t voxel = 0; voxel < std::ssize(labels); ++voxel) {
    if (labels[voxel] < 0) continue;
    for (const int list : lists_of_label[labels[voxel]]) pickers[list].offer(voxel);
  }

  Locations chosen;
  const auto append = [&](const std::vector<int32_t>& voxels) {
    chosen.voxels.insert(chosen.voxels.end(), voxels.begin(), voxels.end());
    chosen.list_ends.push_back(int32_t(chosen.voxels.size()));
  };
  append(pickers.size() > foreground ? pickers.back().picked : std::vector<int32_t>());
  for (size_t list = 0; list < foreground; ++list) {
    if (!pickers[list].picked.empty()) append(pickers[list].picked);
  }
  return chosen;
}

}  // namespace ingot::unet
