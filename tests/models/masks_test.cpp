// Components and surface scores. tests/interop compares the scores with another implementation.
#include <gmock/gmock.h>

#include <random>

#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scoring.h"
#include "models/segmentation/surfaces.h"

namespace ingot::segmentation {
namespace {

std::vector<Index3> flood(const std::vector<uint8_t>& labels, const Index3& size, int64_t start,
                          int max_steps) {
  std::vector<Index3> found{unflatten(start, size)};
  for (size_t next = 0; next < found.size(); ++next) {
    for (int tap = 0; tap < 27; ++tap) {
      Index3 at = found[next];
      int steps = 0;
      for (int a = 0; a < 3; ++a) {
        at[a] += unflatten(tap, {3, 3, 3})[a] - 1;
        steps += at[a] != found[next][a];
      }
      if (steps <= max_steps && contains(size, at) && labels[flatten(at, size)] == labels[start] &&
          std::ranges::count(found, at) == 0)
        found.push_back(at);
    }
  }
  return found;
}

TEST(Components, MatchAFloodFillOnRandomMasks) {
  std::mt19937 random(3);
  for (int round = 0; round < 40; ++round) {
    const Index3 size{1 + int(random() % 5), 1 + int(random() % 5), 1 + int(random() % 6)};
    std::vector<uint8_t> labels(volume(size));
    for (uint8_t& label : labels) label = random() % 4 == 0 ? 0 : uint8_t(1 + random() % 5);
    std::vector<uint8_t> filled = labels;
    std::map<uint8_t, std::vector<Index3>> largest;
    for (int64_t i = 0; i < volume(size); ++i) {
      const std::vector<Index3> own = flood(labels, size, i, labels[i] == 0 ? 1 : 3);
      if (own.size() > largest[labels[i]].size()) largest[labels[i]] = own;
      const auto is_inner = [&](const Index3& at) {
        return contains(
            {std::max(size[0] - 2, 0), std::max(size[1] - 2, 0), std::max(size[2] - 2, 0)},
            {at[0] - 1, at[1] - 1, at[2] - 1});
      };
      if (labels[i] == 0 && std::ranges::all_of(own, is_inner)) filled[i] = 1;
    }
    std::vector<uint8_t> kept(labels.size());
    for (const auto& [label, voxels] : largest) {
      for (const Index3& at : voxels) kept[flatten(at, size)] = label;
    }
    std::vector<uint8_t> copy = labels;
    keep_largest_components(copy, size);
    EXPECT_EQ(copy, kept);
    fill_holes(labels, size);
    EXPECT_EQ(labels, filled);
  }
}

TEST(Components, ThoseOverAShareOfTheLargestMayStay) {
  std::vector<uint8_t> row{1, 0, 1, 1, 1, 1, 0, 1, 1};
  keep_largest_components(row, {1, 1, 9}, 0.25);
  EXPECT_THAT(row, testing::ElementsAre(0, 0, 1, 1, 1, 1, 0, 1, 1));
}

TEST(Surfaces, ElementsHaveTheAreasOfTheirTriangles) {
  const auto cube = surface_element_areas({1, 1, 1});
  EXPECT_EQ(cube[0] + cube[255], 0);
  EXPECT_DOUBLE_EQ(cube[0b1], std::sqrt(3) / 8);
  EXPECT_DOUBLE_EQ(cube[0b1001], std::sqrt(3) / 4);
  EXPECT_DOUBLE_EQ(cube[0b111], 0.5 + 3 * std::sqrt(3) / 8);
  EXPECT_DOUBLE_EQ(cube[0b10111], 3 * std::sqrt(3) / 4);
  const auto box = surface_element_areas({5, 3, 2});
  EXPECT_DOUBLE_EQ(box[0x0F], 6);
  EXPECT_DOUBLE_EQ(box[0x33], 10);
  EXPECT_DOUBLE_EQ(box[0xAA], 15);
  EXPECT_DOUBLE_EQ(box[0b11], std::hypot(2.5, 1.5) * 2);
}

// A slab across the volume, from one slice up to another.
std::vector<int16_t> slab(int first, int end, int16_t label) {
  std::vector<int16_t> labels(size_t{20} * 30 * 30);
  std::fill(&labels[size_t{900} * first], &labels[size_t{900} * end], label);
  return labels;
}

FlareScores scores_of(const std::vector<int16_t>& labelled, const std::vector<int16_t>& predicted,
                      int label, std::optional<double> tolerance = {}) {
  return flare_scores(labelled, predicted, {.size = {20, 30, 30}, .spacing = {2, 0.5, 0.7}},
                      flare_scheme(14), tolerance)
      .at(label - 1);
}

TEST(Surfaces, FollowFlaresRules) {
  const auto expect = [](const FlareScores& got, const FlareScores& want) {
    EXPECT_DOUBLE_EQ(got.dice, want.dice);
    EXPECT_DOUBLE_EQ(got.nsd, want.nsd);
    EXPECT_THAT(got.hd95, testing::NanSensitiveDoubleEq(want.hd95));
  };
  expect(scores_of(slab(2, 8, 1), slab(2, 10, 1), 1),
         {12 / 14.0, 1, 4});                                        // within the liver's 5 mm
  EXPECT_LT(scores_of(slab(2, 8, 3), slab(2, 10, 3), 3).nsd, 0.9);  // and not the spleen's 3
  EXPECT_EQ(scores_of(slab(2, 8, 3), slab(2, 10, 3), 3, 4).nsd, 1);
  expect(scores_of(slab(2, 8, 1), slab(2, 10, 1), 2), {1, 1, NAN});
  expect(scores_of(slab(2, 8, 1), slab(2, 8, 2), 1), {0, 0, NAN});
  expect(scores_of(slab(2, 8, 1), slab(2, 8, 2), 2), {0, 0, NAN});
  expect(scores_of(slab(2, 8, 1), slab(7, 13, 1), 1, 100), {1 / 6.0, 0, 10});
  expect(scores_of(slab(4, 9, 5), slab(0, 8, 5), 5),
         {1, 1, 0});  // the aorta, without its last slice
  expect(scores_of(slab(4, 5, 5), slab(0, 8, 5), 5), {1, 1, 0});
}

}  // namespace
}  // namespace ingot::segmentation
