#include "models/segmentation/label_file.h"

#include "models/segmentation/dataset.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

class LabelFiles : public testing::Test {
 protected:
  // One row of six voxels, 2 mm apart.
  static constexpr Geometry kRow{{1, 1, 6}, {1, 1, 2}, {10, 0, 0}};

  // `voxels` are digits, with a voxel's layers side by side, as Slicer stores them.
  fs::path segmentation(const std::vector<Segment>& segments, std::string voxels, int layers = 1,
                        double origin = 10, int step = 2) const {
    const bool is_layered = layers > 1;
    std::string header = fmt::format(
        "NRRD0004\ntype: uchar\ndimension: {}\nspace: left-posterior-superior\nsizes: {}{} 1 1\n"
        "space directions: {}({},0,0) (0,1,0) (0,0,1)\nkinds: {}domain domain domain\n"
        "encoding: raw\nspace origin: ({},0,0)\n",
        3 + int(is_layered), is_layered ? fmt::format("{} ", layers) : "", voxels.size() / layers,
        is_layered ? "none " : "", step, is_layered ? "list " : "", origin);
    for (int index = 0; const Segment& one : segments) {
      header +=
          fmt::format("Segment{0}_Name:={1}\nSegment{0}_LabelValue:={2}\nSegment{0}_Layer:={3}\n",
                      index++, one.name, one.value, one.layer);
    }
    for (char& voxel : voxels) voxel = char(voxel - '0');
    return folder_.write("a.seg.nrrd", header + '\n' + voxels);
  }
  std::vector<int16_t> read(const fs::path& path, const VolumeHeader& image = {kRow}) const {
    return segmentation::LabelFile(path, scheme_).on_grid(image, "image.nii", {1});
  }
  std::string why_not(const fs::path& path, const VolumeHeader& image = {kRow}) const {
    return refusal([&] { read(path, image); });
  }

  Scratch folder_;
  segmentation::LabelScheme scheme_ = segmentation::LabelScheme::parse(
      {{"kidney_left", 1}, {"kidney_right", 2}, {"tumour", 3}}, nullptr);
};

TEST_F(LabelFiles, ACroppedSegmentationGoesBackToItsPlace) {
  const std::vector<Segment> segments{{"Segment_1", 1}, {"Segment_2", 2}};
  EXPECT_THAT(read(segmentation(segments, "102", 1, 14)), ElementsAre(0, 0, 1, 0, 2, 0));
  EXPECT_THAT(read(segmentation(segments, "102", 1, 14, -2)), ElementsAre(2, 0, 1, 0, 0, 0));
  EXPECT_THAT(read(segmentation(segments, "012", 1, 8)), ElementsAre(1, 2, 0, 0, 0, 0));
  EXPECT_THAT(read(segmentation({}, "0", 1, 0.3)), ElementsAre(0, 0, 0, 0, 0, 0));
  EXPECT_THAT(why_not(segmentation(segments, "102", 1, 8)), mentions({"reach outside image.nii"}));
  EXPECT_THAT(why_not(segmentation(segments, "102", 1, 15)),
              mentions({"does not lie on the grid"}));
}

TEST_F(LabelFiles, LayersAreMergedByNameUnlessTheyOverlap) {
  const std::vector<Segment> segments{{"Tumor", 1, 0}, {"right kidney", 2, 0}, {"Kidney L", 1, 1}};
  EXPECT_THAT(read(segmentation(segments, "102001", 2, 12)), ElementsAre(0, 3, 2, 1, 0, 0));
  EXPECT_THAT(why_not(segmentation(segments, "112001", 2)),
              mentions({"Tumor", "Kidney L", "overlap", "Subtract"}));
  EXPECT_THAT(why_not(segmentation({{"tumour", 1, 0}, {"kidney cyst", 1, 1}}, "1001", 2)),
              mentions({"kidney cyst", "kidney_left"}));
}

TEST_F(LabelFiles, NamesThatContradictTheDataSetAreRefused) {
  for (const char* name : {"Left kidney", "kidney L", "KIDNEY-LEFT", "Segment_3", ""})
    EXPECT_THAT(read(segmentation({{name, 1}, {"not drawn", 2}}, "1")),
                ElementsAre(1, 0, 0, 0, 0, 0))
        << name;
  for (const char* name : {"right kidney", "Kidney R", "tumor"})
    EXPECT_THAT(why_not(segmentation({{name, 1}}, "1")), mentions({name, "the data set gives"}));
  for (const char* name : {"spleen", "left kidney cyst", "left lung"})
    EXPECT_THAT(why_not(segmentation({{name, 1}}, "1")),
                mentions({name, "kidney_left", "one name"}));
}

TEST_F(LabelFiles, ARescaledLabelMayBeOffByItsOwnRounding) {
  // As nibabel stores the values 0 to 2 in eight bits.
  write_mask(folder_ / "a.nii", {kRow}, std::vector<uint16_t>{0, 127, 128, 255, 0, 0});
  std::string bytes = contents_of(folder_ / "a.nii");
  const float slope = 2.F / 255;
  std::memcpy(&bytes[112], &slope, sizeof slope);
  EXPECT_THAT(read(folder_.write("a.nii", bytes)), ElementsAre(0, 1, 1, 2, 0, 0));
  bytes.back() = 125;
  EXPECT_THAT(why_not(folder_.write("a.nii", bytes)), mentions({"not declared labels"}));
}

TEST_F(LabelFiles, EitherTransformOfTheImageCountsUnlessOneIsTheOtherFlipped) {
  const std::vector<uint16_t> values{0, 1, 2, 3, 0, 0};
  Geometry registered = kRow;
  registered.origin = {17, -12, 20};
  write_mask(folder_ / "scanner.nii", {kRow}, values);
  write_mask(folder_ / "registered.nii", {registered}, values);
  for (const char* name : {"scanner.nii", "registered.nii"})
    EXPECT_THAT(read(folder_ / name, {kRow, 3, registered, kRow}),
                testing::ElementsAreArray(values));
  EXPECT_THAT(why_not(folder_ / "scanner.nii", {kRow, 3, kRow.reoriented("RPS"), kRow}),
              mentions({"sforms"}));
}

TEST_F(LabelFiles, AFourthAxisIsNamedInAnImageAndInALabel) {
  const fs::path series = segmentation({}, "1001", 2);
  EXPECT_THAT(why_not(series), mentions({"2 channels", "merge them"}));
  EXPECT_THAT(refusal([&] { segmentation::read_case({"a", {series}}, {1}, scheme_); }),
              mentions({"2 channels or time points", "needs 1"}));
}

}  // namespace
}  // namespace ingot::test
