// Digests of images, the bootstrap, and the matching of lesions.
#include <numeric>

#include "models/segmentation/scoring.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

TEST(ImageDigests, IgnoreTheOrderOfAxesAndNoticeAnyOtherChange) {
  Volume image{{{{2, 3, 4}}}, 1, std::vector<float>(24)};
  std::iota(image.voxels.begin(), image.voxels.end(), 0);
  const auto digest = [](const Volume& v) { return image_digest(v.voxels, v.geometry().size); };
  // Stored models hold digests, so these values may never change.
  EXPECT_EQ(digest(image), 0xC25EC1EE0251FEBA);
  EXPECT_EQ(image_digest(Picture{2, 1, {{1, 2, 3}, {4, 5, 6}}}), 0xC295BAC18671FC4A);
  for (const char* orientation : {"RAS", "PIL", "SLA", "IRP"}) {
    Volume turned = image;
    segmentation::reorient(turned, image.geometry().reoriented(orientation));
    EXPECT_NE(turned.voxels, image.voxels);
    EXPECT_EQ(digest(turned), digest(image)) << orientation;
  }
  std::set<uint64_t> others{digest(image), image_digest(image.voxels, {1, 6, 4})};
  for (size_t i = 0; i < image.voxels.size(); ++i) {
    Volume changed = image;
    changed.voxels[i] = std::nextafter(changed.voxels[i], 99.F);
    others.insert(digest(changed));
  }
  std::ranges::rotate(image.voxels, image.voxels.begin() + 1);
  others.insert(digest(image));
  EXPECT_EQ(others.size(), 27);
}

TEST(CaseGroups, JoinCopiesAndPatientsTransitively) {
  const std::vector<CaseId> cases{{"a", 1, "p"}, {"b", 2, "q"}, {"c", 3},   {"d", 2, "r"},
                                  {"e", 4, "r"}, {"f", 4, "p"}, {"unread"}, {"also unread"}};
  EXPECT_THAT(groups_of(cases), testing::ElementsAre(0, 0, 2, 0, 0, 0, 6, 7));
}

TEST(Bootstrap, MatchesTheNormalIntervalAndDrawsGroupsWhole) {
  constexpr int kCases = 400;
  std::vector<double> values(kCases);
  std::vector<size_t> alone(kCases), fours(kCases);
  for (size_t i = 0; i < kCases; ++i)
    values[i] = double(i / 4 % 2), alone[i] = i, fours[i] = i / 4 * 4;
  // The standard error of the mean is 0.5 over the root of the number of independent values.
  for (const auto& [groups, error] : {std::pair{alone, 0.025}, {fours, 0.05}}) {
    const auto [low, high] = bootstrap_interval(mean_statistic(values), groups).value();
    EXPECT_NEAR(low, 0.5 - 1.96 * error, 0.2 * error);
    EXPECT_NEAR(high, 0.5 + 1.96 * error, 0.2 * error);
  }
  EXPECT_FALSE(bootstrap_interval(mean_statistic(values), std::vector<size_t>(kCases)));
}

TEST(Overlays, NameTheirPlaneAndSidesHoweverTheScanIsStored) {
  // In this LPS volume, three voxels of axial slice 1 lie at the patient's front and left.
  Volume stored{{{{4, 8, 8}}}, 1, std::vector<float>(256)};
  for (const Index3& at : {Index3{1, 0, 7}, {1, 0, 6}, {1, 1, 7}})
    stored.voxels[flatten(at, stored.geometry().size)] = 1;
  for (const char* orientation : {"LPS", "RAS", "PIL"}) {
    const segmentation::Case scan =
        segmentation::conformed(stored, {stored.voxels.begin(), stored.voxels.end()}, "scan",
                                {.channels = 1, .orientation = orientation});
    const Figure figure = segmentation::overlay("", scan, scan.labels, scan.labels);
    EXPECT_EQ(figure.detail, "axial slice 1 of 0 to 3") << orientation;
    EXPECT_EQ(figure.sides, "RLAP");
    const Picture& picture = figure.panels[0].second;
    EXPECT_NE(picture.pixels[picture.width - 1], Colour{})
        << "the top right corner, " << orientation;
    EXPECT_EQ(picture.pixels.front(), Colour{});
    EXPECT_EQ(picture.pixels.back(), Colour{});
  }
}

std::array<double, 3> lesions_in(const std::string& labelled, const std::string& predicted,
                                 double least_iou) {
  const auto row = [](const std::string& text) {
    std::vector<int16_t> labels;
    for (const char c : text) labels.push_back(int16_t(c == '.' ? 0 : c - '0'));
    return labels;
  };
  const auto scheme =
      segmentation::LabelScheme::parse({{"a", 1}, {"b", 2}, {"ignore", 3}}, nullptr);
  const auto [found, made, real] = segmentation::lesion_overlaps(
      row(labelled), row(predicted), {1, 1, int(labelled.size())}, scheme.targets, least_iou)[0];
  return {found, made, real};
}

TEST(Lesions, ArePairedOneToOneAndAsOftenAsPossible) {
  using testing::ElementsAre;
  EXPECT_THAT(lesions_in("11.11.11", "11111111", 0.1), ElementsAre(1, 1, 3));
  EXPECT_THAT(lesions_in("11111111", "11.11.11", 0.1), ElementsAre(1, 3, 1));
  // Taking the largest overlap first would leave only one pair.
  EXPECT_THAT(lesions_in("111111.1", "1.111111", 0.1), ElementsAre(2, 2, 2));
  EXPECT_THAT(lesions_in("1.111111", "111111.1", 0.1), ElementsAre(2, 2, 2));
  EXPECT_THAT(lesions_in("1111", "11..", 0.5), ElementsAre(1, 1, 1));
  EXPECT_THAT(lesions_in("1111", "1...", 0.5), ElementsAre(0, 1, 1));
  EXPECT_THAT(lesions_in("11.22.33", "22.11.11", 0), ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace ingot::test
