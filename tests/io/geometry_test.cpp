// Seeded properties, over any size, spacing, place, rotation and handedness.
#include <random>
#include <set>

#include "tests/support/dicom.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

class AnyGeometry : public testing::Test {
 protected:
  Geometry draw() {
    const auto between = [&](double low, double high) {
      return std::uniform_real_distribution(low, high)(random_);
    };
    const auto vector = [&](double reach) {
      return Vector3{between(-reach, reach), between(-reach, reach), between(-reach, reach)};
    };
    Geometry grid{.origin = vector(500)};
    for (int a = 0; a < 3; ++a)
      grid.size[a] = 2 + int(random_() % 5), grid.spacing[a] = std::exp(between(-2, 2));
    grid.axes[2] = unit(vector(1));
    grid.axes[1] = unit(cross(grid.axes[2], vector(1)));
    grid.axes[0] =
        random_() % 2 == 0 ? cross(grid.axes[2], grid.axes[1]) : cross(grid.axes[1], grid.axes[2]);
    return grid;
  }
  // Each voxel holds its own index.
  static void expect_same_places(const Volume& image, const Geometry& grid) {
    ASSERT_EQ(std::ssize(image.voxels), volume(grid.size));
    const IndexMap map(image.geometry(), grid);
    for (int64_t i = 0; i < volume(grid.size); ++i) {
      const Index3 source = unflatten(int64_t(image.voxels[i]), grid.size);
      const Vector3 found = map(unflatten(i, image.geometry().size));
      for (int a = 0; a < 3; ++a) ASSERT_NEAR(found[a], source[a], 0.01);
    }
  }

  std::mt19937 random_{12};
};

TEST_F(AnyGeometry, EveryFormatKeepsEachVoxelInItsPlace) {
  for (int trial = 0; trial < 25; ++trial) {
    const Geometry grid = draw();
    SCOPED_TRACE(grid.text());
    std::vector<float> indices(volume(grid.size));
    std::iota(indices.begin(), indices.end(), 0.F);
    const Scratch folder;
    write_dicom_series(folder / "dicom", grid, indices);
    for (const char* name : {"a.nii.gz", "b.nrrd", "c.mha"})
      write_image(folder / name, {grid}, indices);
    ASSERT_EQ(volumes_in(folder.path()).size(), 4);
    for (const fs::path& path : volumes_in(folder.path()))
      expect_same_places(read_volume(path), grid);
  }
}

TEST_F(AnyGeometry, ReorientingOnlyRenumbersTheVoxels) {
  for (int trial = 0; trial < 200; ++trial) {
    const Geometry grid = draw();
    const std::string wanted = draw().orientation();
    const Geometry turned = grid.reoriented(wanted);
    ASSERT_EQ(turned.orientation(), wanted);
    const IndexMap map(turned, grid);
    std::set<int64_t> reached;
    for (int64_t i = 0; i < volume(turned.size); ++i) {
      const Vector3 at = map(unflatten(i, turned.size));
      const Index3 nearest{int(std::lround(at[0])), int(std::lround(at[1])),
                           int(std::lround(at[2]))};
      for (int a = 0; a < 3; ++a) ASSERT_NEAR(at[a], nearest[a], 1e-8);
      ASSERT_TRUE(contains(grid.size, nearest));
      ASSERT_EQ(Strides(turned, grid).at(unflatten(i, turned.size)), flatten(nearest, grid.size));
      reached.insert(flatten(nearest, grid.size));
    }
    ASSERT_EQ(std::ssize(reached), volume(grid.size));
  }
  EXPECT_EQ(Geometry().reoriented("SAR").orientation(), "SAR");
  const double half = std::sqrt(0.5);
  const Geometry diagonal{.axes = {Vector3{0, 0, 1}, {-half, half, 0}, {half, half, 0}}};
  EXPECT_EQ(diagonal.reoriented("PIR").reoriented("LPS").axes, diagonal.reoriented("LPS").axes);
}

}  // namespace
}  // namespace ingot::test
