// Connected components of a label volume.
#pragma once

#include <array>

#include "models/segmentation/box.h"

namespace ingot::segmentation {

// Finds connected components by union-find over runs of equal labels. A component's root is its
// first run.
class Components {
 public:
  enum class Of : uint8_t { background_across_faces, labels_across_corners };
  struct Run {
    int first_voxel, begin, end, parent;
    uint8_t label;
    bool on_border;
  };

  Components(std::span<uint8_t> labels, const Index3& size, Of kind)
      : labels_(labels), reach_(kind == Of::labels_across_corners ? 1 : 0) {
    for_runs<uint8_t>(labels, size, [&](uint8_t label, const Box& run) {
      if (run.first[2] == 0) row_starts_.push_back(count());
      if ((label == 0) != (kind == Of::background_across_faces)) return;
      bool on_border = false;
      for (int a = 0; a < 3; ++a) on_border |= run.first[a] == 0 || run.end(a) == size[a];
      runs_.push_back(
          {int(flatten(run.first, size)), run.first[2], run.end(2), count(), label, on_border});
    });
    row_starts_.push_back(count());

    for (int row = 0; row < size[0] * size[1]; ++row) {
      const int y = row % size[1];
      if (y > 0) join_rows(row, row - 1);
      for (int dy = -reach_; dy <= reach_ && row >= size[1]; ++dy) {
        if (y + dy >= 0 && y + dy < size[1]) join_rows(row, row - size[1] + dy);
      }
    }
  }

  int count() const { return int(runs_.size()); }
  const Run& operator[](int run) const { return runs_[run]; }
  int root(int run) {
    while (runs_[run].parent != run) run = runs_[run].parent = runs_[runs_[run].parent].parent;
    return run;
  }
  void paint(int run, uint8_t label) const {
    std::fill_n(&labels_[runs_[run].first_voxel], runs_[run].end - runs_[run].begin, label);
  }

 private:
  void join_rows(int row, int earlier) {
    int first = row_starts_[earlier];
    const int end = row_starts_[earlier + 1];
    for (int run = row_starts_[row]; run < row_starts_[row + 1]; ++run) {
      while (first < end && runs_[first].end + reach_ <= runs_[run].begin) ++first;
      for (int other = first; other < end && runs_[other].begin < runs_[run].end + reach_;
           ++other) {
        if (runs_[other].label != runs_[run].label) continue;
        const auto [low, high] = std::minmax({root(run), root(other)});
        runs_[high].parent = low;
      }
    }
  }

  std::span<uint8_t> labels_;
  int reach_;
  std::vector<Run> runs_;
  std::vector<int> row_starts_;
};

struct ComponentSizes {
  explicit ComponentSizes(Components& runs) : voxels(runs.count()) {
    for (int i = 0; i < runs.count(); ++i) voxels[runs.root(i)] += runs[i].end - runs[i].begin;
    largest.fill(-1);
    for (int i = 0; i < runs.count(); ++i) {
      if (int& best = largest[runs[i].label]; best < 0 || voxels[i] > voxels[best]) best = i;
    }
  }

  std::vector<int> voxels;         // by root
  std::array<int, 256> largest{};  // the root of each label's largest component
};

}  // namespace ingot::segmentation
