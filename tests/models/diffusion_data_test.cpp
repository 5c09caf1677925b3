#include <stb/stb_image_write.h>

#include "models/diffusion/dataset.h"
#include "models/diffusion/family.h"
#include "models/diffusion/sampler.h"
#include "tests/support/artworks.h"

namespace ingot::test {
namespace diffusing {

using namespace diffusion;

TEST(ThinPlate, PassesThroughItsKnotsAndMeetsItsSideConditions) {
  const kernels::ThinPlate plate = thin_plate({0.35F, 0.6F}, {-0.2F, 0.13F});
  EXPECT_NEAR(plate(0.15F, 0.15F), 0.2, 1e-5);
  EXPECT_NEAR(plate(0.73F, 0.73F), -0.13, 1e-5);
  std::array<double, 3> moments{};
  for (int i = 0; i < 6; ++i) {
    if (i < 4) {
      EXPECT_NEAR(plate(plate.knot(i, 0), plate.knot(i, 1)), 0, 1e-5);
    }
    moments[0] += plate.weights[i];
    for (const int axis : {0, 1}) moments[1 + axis] += plate.weights[i] * plate.knot(i, axis);
  }
  EXPECT_THAT(moments, testing::Each(testing::DoubleNear(0, 1e-5)));
}

TEST(ThinPlate, EveryDrawHasTwoKnotsAndMovesThemByHundredths) {
  std::set<float> filters;
  for (int sample = 0; sample < 3000; ++sample) {
    const kernels::DiffusionSample subject = draw_sample({5, 1, sample});
    filters.insert(subject.filter.narrow[0]);
    ASSERT_GT(std::abs(subject.warp.diagonal[0] - subject.warp.diagonal[1]), 0.009);
    for (const float knot : subject.warp.diagonal) {
      const float moved = 100 * subject.warp(knot, knot);
      ASSERT_NEAR(moved, std::round(moved), 0.05);
      ASSERT_LE(std::abs(moved), 25.05);
      ASSERT_NEAR(100 * knot + moved, 50, 20.05);
    }
  }
  EXPECT_EQ(filters.size(), 3);
}

TEST(LineFilters, ReachAsFarAsOpenCvs) {
  const auto reach = [](const auto& taps) {
    return std::ranges::count_if(taps, [](float t) { return t > 0; }) - 1;
  };
  for (const auto& [tenths, narrow, wide] : {Index3{3, 1, 4}, Index3{4, 2, 6}, Index3{5, 2, 7}}) {
    const kernels::LineFilter filter = line_filter(tenths / 10.0);
    EXPECT_EQ(reach(filter.narrow), narrow);
    EXPECT_EQ(reach(filter.wide), wide);
    EXPECT_NEAR(2 * std::accumulate(filter.wide.begin(), filter.wide.end(), 0.F) - filter.wide[0],
                1, 1e-6);
  }
}

class Artworks : public testing::Test {
 protected:
  void write(const std::vector<std::string>& names) const {
    for (const std::string& name : names) folder_.write(name, to_png(drawn_artwork(1)));
  }
  std::vector<std::string> pairs_in(const std::string& data, const std::string& lines = "") const {
    diffusion::Dataset dataset(folder_ / data, lines.empty() ? fs::path() : folder_ / lines);
    dataset.hold_out(0, /*keeps_copies_together=*/true);
    EXPECT_THAT(dataset.problems, testing::IsEmpty());
    std::vector<std::string> pairs;
    for (const ImagePair& one : dataset.cases) {
      pairs.push_back(fmt::format("{} {}{}", one.name,
                                  one.line.lexically_relative(folder_.path()).string(),
                                  one.validation ? " held" : ""));
    }
    return pairs;
  }

  Scratch folder_;
};

TEST_F(Artworks, ArePairedInEveryLayout) {
  using testing::ElementsAre;
  write({"plain/a.png", "plain/more/b.JPG", "plain/._a.png", "up/train/reference/1.png",
         "up/train/condition/1.png", "up/test/x/Reference/1.jpg", "up/test/x/Condition/1.png",
         "other/colours/1.png", "other/colours/1.jpg", "other/Sketches/1.png",
         "other/Sketches/1.jpg", "inner/1.png", "inner/ink/1.png"});
  folder_.write("plain/a.pts", "");
  EXPECT_THAT(pairs_in("plain"), ElementsAre("a.png ", "more/b.JPG "));
  EXPECT_THAT(pairs_in("up"), ElementsAre("test/x/Reference/1.jpg up/test/x/Condition/1.png held",
                                          "train/reference/1.png up/train/condition/1.png"));
  EXPECT_THAT(pairs_in("up/train/reference/", "up/train/condition/"),
              ElementsAre("1.png up/train/condition/1.png"));
  EXPECT_THAT(pairs_in("other"), ElementsAre("colours/1.jpg other/Sketches/1.jpg",
                                             "colours/1.png other/Sketches/1.png"));
  EXPECT_THAT(pairs_in("inner", "inner/ink"), ElementsAre("1.png inner/ink/1.png"));
}

TEST_F(Artworks, AllProblemsAreFoundInOnePass) {
  write({"d/reference/lonely.png", "d/condition/stray.png", "d/condition/cut.png",
         "d/reference/tall.png"});
  folder_.write("d/reference/cut.png", to_png(drawn_artwork(1)).substr(0, 60));
  folder_.write("d/condition/tall.png", to_png(drawn_artwork(1, true, 20, 30)));
  EXPECT_THAT(diffusion::Dataset(folder_ / "d", {}).problems,
              testing::ElementsAre(mentions({"lonely.png", "no line drawing"}),
                                   mentions({"stray.png", "no colour picture"}),
                                   mentions({"cut.png", "cut short"}),
                                   mentions({"tall.png", "20x30", "24x20"})));
}

TEST_F(Artworks, InkOnATransparentSheetIsInkOnWhite) {
  const std::array<uint8_t, 12> pixels{0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 0, 128};
  ASSERT_NE(stbi_write_png((folder_ / "a.png").c_str(), 3, 1, 4, pixels.data(), 0), 0);
  EXPECT_THAT(read_picture(folder_ / "a.png").pixels,
              testing::ElementsAre(Colour{0, 0, 0}, Colour{255, 255, 255}, Colour{255, 127, 127}));
}

TEST(PictureScores, FollowTheirDefinitionsOnFlatPictures) {
  const auto flat = [](uint8_t level, int side = 12) {
    return Picture{side, side, std::vector<Colour>(size_t(side) * side, {level, level, level})};
  };
  EXPECT_NEAR(psnr(flat(100), flat(151)), 20 * std::log10(5), 1e-9);
  EXPECT_NEAR(psnr(flat(7), flat(7)), 100, 1e-9);
  EXPECT_NEAR(ssim(flat(100), flat(150)),
              (2 * 100 * 150 + 6.5025) / (100 * 100 + 150 * 150 + 6.5025), 1e-9);
  EXPECT_NEAR(ssim(drawn_artwork(2), drawn_artwork(2)), 1, 1e-9);
  EXPECT_TRUE(std::isnan(ssim(flat(1, 10), flat(1, 10))));
}

}  // namespace diffusing
}  // namespace ingot::test
