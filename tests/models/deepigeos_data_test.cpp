#include <random>

#include "models/deepigeos/dataset.h"
#include "models/deepigeos/preprocess.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using deepigeos::NetworkGrid;
using testing::ElementsAre;

// One of the 48 ways to store a volume.
Geometry stored(int way, const Index3& size, const Vector3& spacing) {
  Index3 order{0, 1, 2};
  for (int i = 0; i < way / 8; ++i) std::ranges::next_permutation(order);
  Geometry grid{{}, {}, {}, {}};
  for (int a = 0; a < 3; ++a) {
    const int world = order[a];
    const double sign = (way >> a & 1) != 0 ? -1 : 1;
    grid.size[a] = size[world];
    grid.spacing[a] = spacing[world];
    grid.axes[a][world] = sign;
    grid.origin[world] = -sign * (size[world] - 1) * spacing[world] / 2;
  }
  return grid;
}

std::vector<float> field_on(const Geometry& grid, const auto& of_point) {
  std::vector<float> values;
  for (int64_t i = 0; i < volume(grid.size); ++i) {
    const Index3 at = unflatten(i, grid.size);
    values.push_back(float(of_point(grid.to_world({double(at[0]), double(at[1]), double(at[2])}))));
  }
  return values;
}

TEST(NetworkGrid, AnyStoredOrderGivesOneRasVolume) {
  for (int way = 0; way < 48; ++way) {
    const Geometry source = stored(way, {4, 10, 3}, {2, 0.5, 1});
    const NetworkGrid grid(source, 1);
    ASSERT_EQ(grid.size(), (Index3{8, 5, 3}));
    const auto ramp = [](const Vector3& lps) { return -100 * lps[0] - 10 * lps[1] + lps[2]; };
    const std::vector<float> image = grid.trilinear(field_on(source, ramp));
    for (int64_t i = 0; i < std::ssize(image); ++i) {
      const auto [x, y, z] = unflatten(i, grid.size());
      // The outermost centres lie beyond the source's, where its edge is extended.
      EXPECT_NEAR(image[i], 100 * std::clamp(x - 3.5, -3.0, 3.0) + 10 * (y - 2) + (z - 1), 1e-4)
          << way;
    }
  }
}

TEST(NetworkGrid, AMaskComesBackAndAClickFindsItsVoxel) {
  std::mt19937 random(3);
  for (int way = 0; way < 48; ++way) {
    const Geometry source = stored(way, {4, 7, 3}, {2, 1.3, 1});
    const NetworkGrid grid(source, 1);
    std::vector<int16_t> labels(volume(source.size));
    for (int16_t& label : labels) label = int16_t(1 + random() % 999);
    const std::vector<int16_t> resampled = grid.nearest(labels);
    EXPECT_TRUE(std::ranges::equal(grid.on_source(resampled), labels)) << way;
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      const auto [z, y, x] = unflatten(i, source.size);
      const Index3 voxel = grid.voxel_at({double(z), double(y), double(x)}).value();
      EXPECT_EQ(resampled[flatten(voxel, grid.size())], labels[i]);
    }
  }
}

TEST(NetworkGrid, SizesRoundUpButNotForAHeadersPrecision) {
  EXPECT_EQ(NetworkGrid(stored(0, {240, 10, 1}, {1.0000001, 1.01, 0.2}), 1).size(),
            (Index3{240, 11, 1}));
  EXPECT_THAT(refusal([] { NetworkGrid(stored(0, {240, 240, 155}, {1000, 1000, 1000}), 1); }),
              mentions({"too large", "spacing in its header"}));
}

TEST(NetworkGrid, EachAxisOfADiagonalScanIsUsedOnce) {
  Geometry source{{2, 3, 4}};
  source.axes = {
      {{0, 0, 1}, {-std::sqrt(0.5), std::sqrt(0.5), 0}, {std::sqrt(0.5), std::sqrt(0.5), 0}}};
  EXPECT_EQ(volume(NetworkGrid(source, 1).size()), 24);
}

TEST(DeepIgeosSamples, TheCropIsTightAroundThePositiveVoxels) {
  const Geometry source = Geometry{{3, 2, 2}}.reoriented("RAS");
  const auto [grid, box] = deepigeos::cropped(
      {{2, 2, 3}, {-1, 0, 0, 0, 0, 0, 0, 5, -2, 0, 0, 7}, {1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1}},
      NetworkGrid(source, 1));
  EXPECT_EQ(box.size, (Index3{1, 2, 2}));
  EXPECT_THAT(box.image, ElementsAre(5, -2, 0, 7));
  EXPECT_THAT(box.labels, ElementsAre(1, 0, 0, 1));
  // The file's fastest axis is the network's slowest.
  EXPECT_THAT(grid.on_source(std::vector<int16_t>{1, 2, 3, 4}),
              ElementsAre(0, 0, 0, 0, 0, 1, 0, 3, 0, 2, 0, 4));
  EXPECT_THAT(grid.source_offsets(), ElementsAre(-1, 0, 1, 0, 2, -1, 0));
  EXPECT_EQ(grid.voxel_at({2, 0, 1}), (Index3{0, 0, 1}));
  EXPECT_EQ(grid.voxel_at({0, 0, 1}), std::nullopt);
}

TEST(DeepIgeosSamples, AnImageThatCannotBeNormalisedIsRefused) {
  const auto why_not = [](const std::vector<float>& voxels) {
    segmentation::Case scan{{}, {{{{1, 1, 3}}}, 2, {1, 2, 3, voxels[0], voxels[1], voxels[2]}}};
    return refusal([&] { deepigeos::reduce_to_channel(scan, 1); });
  };
  EXPECT_THAT(why_not({7, 7, 7}), mentions({"is constant", "7"}));
  EXPECT_THAT(why_not({0, 1, 1}), mentions({"constant where it is above 0", "mask"}));
  EXPECT_THAT(why_not({0, -1, -2}), mentions({"no voxel above 0"}));
}

// The expected names are from CPython's random.seed(1111) and random.shuffle.
TEST(Brats, FoldZeroIsUpstreamsSplit) {
  const auto folds = [](int count) {
    std::vector<std::string> names(count);
    for (int i = 0; i < count; ++i) names[i] = fmt::format("{:04}", i);
    return deepigeos::upstream_folds(names);
  };
  EXPECT_THAT(folds(2).at(0).validation, ElementsAre("0000"));
  EXPECT_THAT(folds(12).at(0).validation, ElementsAre("0003", "0005", "0011"));
  EXPECT_THAT(folds(12).at(4).validation, ElementsAre("0006", "0008"));
  const Split whole = folds(1251).at(0);
  EXPECT_EQ(whole.training.size(), 1000);
  int sum = 0;
  for (const std::string& name : whole.validation) sum += std::stoi(name);
  EXPECT_EQ(sum, 151737);
}

TEST(Brats, BothYearsNamesAreReadAndEachGapIsListed) {
  const Scratch folder;
  for (const char* file :
       {"Train/a/a_FLAIR.nii.gz", "Train/a/a_t1.nii.gz", "Train/a/a_seg.nii.gz",
        "Train/a/._a_flair.nii.gz", "Train/HGG/b/b-t2f.nii", "Train/HGG/b/b-seg.nii",
        "Train/__MACOSX/a/a_flair.nii", "Train/notes/read.txt", "Train/c/c_flair.nii.gz",
        "Train/d/scan.nii", "Train/e/e_flair.nii", "Train/e/e_flair.nii.gz", "Train/names.csv",
        "test/f/f_flair.nii.gz"}) {
    folder.write(file, "");
  }
  const segmentation::Dataset dataset = deepigeos::open_brats(folder.path(), "flair");
  ASSERT_EQ(dataset.cases.size(), 2);
  EXPECT_EQ(dataset.cases[0].images.at(0).filename(), "a_FLAIR.nii.gz");
  EXPECT_EQ(dataset.cases[1].label.filename(), "b-seg.nii");
  EXPECT_THAT(dataset.problems,
              ElementsAre(mentions({"c_seg"}), mentions({"d_flair"}), mentions({"holds both"})));
  fs::create_symlink("absent", folder / "Train/g");
  EXPECT_THAT(refusal([&] { deepigeos::open_brats(folder.path(), "flair"); }),
              mentions({"Train/g", "link to nothing"}));
}

}  // namespace
}  // namespace ingot::test
