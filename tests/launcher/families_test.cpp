// What the U-Net's tests show of every run and prediction, for the other families.
#include "io/image/photograph.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

class OtherFamilies : public Commands {
 protected:
  OtherFamilies() { fs::create_directory_symlink(test_files() / "format-1", folder_ / "old"); }

  Points points_in(const std::string& name, int origin) const {
    return read_faces(folder_ / name, FaceFormat::pts, origin).faces.at(0).points;
  }
};

TEST_F(OtherFamilies, TheThreadCountChangesNoBit) {
  for (const auto& [run, flags] : {std::pair{"rnet", "rnet --data old/data --steps 302"},
                                   {"phtrans", "phtrans-fine --data old/data --steps 152"},
                                   {"star", "star-tiny --data old/faces --steps 42"}}) {
    std::vector<NamedTensors> weights;
    for (const int threads : {1, 5}) {
      const std::string out = fmt::format("{}-{}", run, threads);
      fs::copy(folder_ / "old" / run, folder_ / out);
      succeeds(fmt::format("train {} --resume --out {} --set run.threads={}", flags, out, threads));
      weights.push_back(read_model(folder_ / out / "last.safetensors").weights);
    }
    EXPECT_TRUE(weights[0] == weights[1]) << run;
  }
}

TEST_F(OtherFamilies, StarGoesOnPastABadPhotograph) {
  const std::string whole = file("old/faces/face_0.png");
  folder_.write("in/a.png", whole.substr(0, 100));
  folder_.write("in/._b.png", "");
  folder_.write("in/b.png", whole);
  fails(2, "predict old/star in --out points", {"a.png: failed", "b.png: wrote", "1 of 2"});
  EXPECT_THAT(names_in("points"), testing::Each(testing::StartsWith("b")));
}

TEST_F(OtherFamilies, StarWritesPointsInTheFrameAndFromTheOriginThatAreSet) {
  const Picture upright = read_photograph(folder_ / "old/faces/face_0.png").picture;
  Picture turned = upright;
  std::ranges::reverse(turned.pixels);
  folder_.write("upright.png", png_of(upright));
  folder_.write("turned.png", png_of(turned, 3));
  succeeds("predict old/star upright.png turned.png --out a");
  succeeds("predict old/star turned.png --out b --set data.frame=stored --set data.pts_origin=0");
  EXPECT_EQ(file("a/turned.pts"), file("a/upright.pts"));
  const Points seen = points_in("a/turned.pts", 1);
  const Points stored = points_in("b/turned.pts", 0);
  ASSERT_EQ(stored.size(), 5);
  for (size_t i = 0; i < stored.size(); ++i) {
    EXPECT_NEAR(seen.at(i).x + stored[i].x, upright.width - 1, 2e-3);
    EXPECT_NEAR(seen.at(i).y + stored[i].y, upright.height - 1, 2e-3);
  }
}

}  // namespace
}  // namespace ingot::test
