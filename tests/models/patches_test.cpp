#include "engine/ops/augment/patches.h"

#include <gmock/gmock.h>

#include <numbers>
#include <set>

#include "engine/program.h"
#include "models/data/augmentation.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using kernels::LocationList;
using kernels::Patch;
using kernels::StoredCase;

// Worked by hand from the specification.
TEST(EnlargedPatch, AllowsForRotationAndScale) {
  EXPECT_EQ(enlarged_patch({128, 128, 128}), (Index3{205, 205, 205}));
  EXPECT_EQ(enlarged_patch({40, 56, 40}), (Index3{73, 80, 64}));
  EXPECT_EQ(enlarged_patch({20, 320, 256}), (Index3{20, 376, 376}));
  EXPECT_EQ(enlarged_patch({1, 56, 40}, /*planar=*/true), (Index3{1, 65, 65}));
  EXPECT_EQ(enlarged_patch({1, 48, 256}, /*planar=*/true), (Index3{1, 132, 301}));
}

class PatchDraws : public OnEveryTarget {
 protected:
  static constexpr Index3 kSize{30, 6, 20};
  static constexpr int kBatch = 4000;

  static kernels::PatchParams params() {
    return {9, kernels::Use::training_patch, kBatch, kBatch, {8, 8, 8}, {13, 12, 8}, false};
  }

  // Location 0 is a class of its own, 1 and 2 are another, and 3 is labelled background.
  std::vector<Patch> draw(const kernels::PatchParams& params,
                          const std::vector<StoredCase>& cases) {
    std::vector<int32_t> locations;
    for (const Index3& at : {Index3{0, 0, 0}, {20, 5, 9}, {29, 3, 19}, {10, 4, 10}})
      locations.push_back(int32_t(flatten(at, kSize)));
    Graph graph;
    const auto table = [&](const auto& rows) { return graph.constant(HostTensor::of(rows)); };
    const Variable drawn =
        graph.output(emit(ops::SamplePatches{params}, table(std::vector<int64_t>{3}), table(cases),
                          table(std::vector<LocationList>{{0, 1}, {1, 2}}), table(locations)));
    Program(graph, runtime_).run();
    const HostTensor bytes = drawn.download();
    return {bytes.values<Patch>().begin(), bytes.values<Patch>().end()};
  }

  static double share(const std::vector<Patch>& patches,
                      const std::function<bool(const Patch&)>& holds) {
    return double(std::ranges::count_if(patches, holds)) / double(patches.size());
  }
};

TEST_P(PatchDraws, BackgroundStartsCoverTheirRangeAndCasesAreUniform) {
  const auto patches = draw(params(), {{0, kSize, 2, 0, 2, {}}, {3600, kSize, 2, 0, 0, {}}});
  const std::array<std::pair<int, int>, 3> ranges{{{-3, 20}, {-3, -3}, {0, 12}}};
  for (int a = 0; a < 3; ++a) {
    std::set<int> starts;
    for (const Patch& patch : patches) starts.insert(patch.start[a]);
    EXPECT_EQ(std::pair(*starts.begin(), *starts.rbegin()), ranges[a]);
    EXPECT_EQ(starts.size(), ranges[a].second - ranges[a].first + 1);
  }
  EXPECT_NEAR(share(patches, [](auto& p) { return p.source.first_voxel == 0; }), 0.5, 0.03);
  EXPECT_EQ(share(patches, [](auto& p) { return p.warped || p.mirror_axes; }), 0);
}

TEST_P(PatchDraws, ForegroundSamplesPickAClassAndThenAVoxel) {
  kernels::PatchParams foreground = params();
  foreground.first_foreground_sample = 0;
  const auto patches = draw(foreground, {{0, kSize, 2, 0, 2, {3, 1}}});
  EXPECT_NEAR(share(patches, [](auto& p) { return p.start == Index3{-3, -3, 0}; }), 0.5, 0.03);
  EXPECT_NEAR(share(patches, [](auto& p) { return p.start == Index3{14, -1, 5}; }), 0.25, 0.03);
  EXPECT_NEAR(share(patches, [](auto& p) { return p.start == Index3{23, -3, 15}; }), 0.25, 0.03);
}

TEST_P(PatchDraws, WithAnIgnoreLabelTheOthersCentreOnLabelledVoxels) {
  kernels::PatchParams mixed = params();
  mixed.first_foreground_sample = kBatch / 2;
  EXPECT_EQ(share(draw(mixed, {{0, kSize, 2, 0, 0, {3, 1}}}),
                  [](auto& p) { return p.start == Index3{4, -2, 6}; }),
            1);
}

TEST_P(PatchDraws, TransformsAreScaledRotationsAtTheirRates) {
  for (const bool in_plane : {false, true}) {
    const kernels::PatchParams warping{9,
                                       kernels::Use::training_patch,
                                       kBatch,
                                       kBatch,
                                       {8, 8, 8},
                                       {8, 12, 12},
                                       in_plane,
                                       0.2F,
                                       std::numbers::pi_v<float> / 6,
                                       0.3F,
                                       0.7F,
                                       1.4F,
                                       5};
    const auto patches = draw(warping, {{0, kSize, 2, 0, 0, {}}});
    const auto dot = [](const Patch& p, int a, int b) {
      return std::inner_product(p.transform[a].begin(), p.transform[a].end(),
                                p.transform[b].begin(), 0.0);
    };
    for (const Patch& p : patches) {
      const double scale = std::sqrt(dot(p, 2, 2));
      ASSERT_THAT(scale, testing::AllOf(testing::Ge(0.699), testing::Le(1.401)));
      ASSERT_NEAR(std::abs(dot(p, 0, 1)) + std::abs(dot(p, 1, 2)) + std::abs(dot(p, 0, 2)), 0,
                  1e-5);
      ASSERT_NEAR(std::sqrt(dot(p, 0, 0)), in_plane ? 1 : scale, 1e-5);
      ASSERT_LE(std::abs(p.transform[2][0]),
                in_plane ? 0 : 0.5001 * scale);  // the sine of the middle angle
    }
    EXPECT_NEAR(share(patches, [](auto& p) { return p.transform[2][1] != 0; }), 0.2, 0.03);
    EXPECT_NEAR(share(patches, [&](auto& p) { return std::abs(dot(p, 2, 2) - 1) > 1e-5; }), 0.3,
                0.03);
    EXPECT_NEAR(share(patches, [](auto& p) { return p.warped; }), 1 - 0.8 * 0.7, 0.03);
    for (const unsigned axes : {0U, 1U, 4U, 5U}) {
      EXPECT_NEAR(share(patches, [&](auto& p) { return p.mirror_axes == axes; }), 0.25, 0.03);
    }
  }
}

INGOT_ON_EVERY_TARGET(PatchDraws);

class Batches : public OnEveryTarget {
 protected:
  // Volume `i` has the value 1 + label + 10 i, and label 1 in one half and 2 in the other.
  std::pair<HostTensor, HostTensor> batch(int64_t step, const Augmentation& augmentation) {
    PatchStore store(*runtime_.device, {1}, int64_t{2} * 6 * 8 * 10);
    for (int i = 0; i < 2; ++i) {
      std::vector<float> image;
      std::vector<int16_t> labels;
      for (int v = 0; v < 6 * 8 * 10; ++v) {
        labels.push_back(int16_t(1 + v % 10 / 5));
        image.push_back(float(1 + labels.back() + 10 * i));
      }
      store.add({{6, 8, 10}, image, labels});
    }
    Graph graph;
    const Value counter = graph.constant(HostTensor::of<int64_t>({step}));
    const Batch made = training_batch(
        [&](const kernels::PatchParams& params) {
          return store.crop(counter, std::array{1}, params, {0, 1, 2});
        },
        counter, {1, Shard::of(16, 0, 1), {8, 8, 8}, 0.33, {0, 1, 2}, {1}, runtime_.dtype},
        augmentation);
    const Variable image = graph.output(made.image);
    const Variable labels = graph.output(made.labels);
    Program(graph, runtime_).run();
    return {image.download(), labels.download()};
  }
};

TEST_P(Batches, ImagesAndLabelsComeFromThePoolAndStayAligned) {
  const auto [image, labels] = batch(0, {.mirror_axes = 7});
  std::set<std::pair<int, float>> pairs;
  for (size_t i = 0; i < image.values<float>().size(); ++i)
    pairs.emplace(labels.values<int16_t>()[i], image.values<float>()[i]);
  EXPECT_EQ(pairs, (std::set<std::pair<int, float>>{{0, 0}, {1, 12}, {2, 13}}));
}

TEST_P(Batches, DependOnTheStepAloneAndAreZeroOutsideTheMask) {
  const Augmentation everything{1, 1, 1, 1, 1, 1, 1, 1, 1, 7};
  const auto first = batch(5, everything);
  EXPECT_TRUE(batch(5, everything) == first);
  EXPECT_FALSE(batch(6, everything) == first);
  for (size_t i = 0; i < first.first.values<float>().size(); ++i) {
    ASSERT_TRUE(std::isfinite(first.first.values<float>()[i]));
    ASSERT_EQ(first.first.values<float>()[i] == 0, first.second.values<int16_t>()[i] == 0);
  }
}

INGOT_ON_EVERY_TARGET(Batches);

}  // namespace
}  // namespace ingot::test
