#include "tests/support/dicom.h"

#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

class Dicom : public testing::Test {
 protected:
  Dicom() : voxels_(volume(grid_.size)) {
    for (size_t i = 0; i < voxels_.size(); ++i) voxels_[i] = float(i) * 3.5F - 200;
    write_dicom_series(series_, grid_, voxels_);
  }

  DicomSlice slice(int index) const { return {grid_, index, voxels_, 0.5}; }
  // IM37 is the second slice.
  void replace_second(const std::string& bytes) const { folder_.write(series_ / "IM37", bytes); }
  std::string fault() const {
    return refusal([&] { read_volume(series_); });
  }

  Scratch folder_;
  fs::path series_ = folder_ / "série 1.2";
  Geometry grid_{{5, 3, 4},
                 {2.5, 0.75, 0.5},
                 {10, -20, 30},
                 {Vector3{0.6, 0, -0.8}, {0, -1, 0}, {0.8, 0, 0.6}}};
  std::vector<float> voxels_;
};

TEST_F(Dicom, SlicesAreOrderedByPositionAndEachIsRescaled) {
  DicomSlice implicit = slice(1);
  implicit.explicit_types = false;
  replace_second(implicit.bytes());
  const Volume image = read_volume(series_);
  EXPECT_EQ(image.voxels, voxels_);
  EXPECT_EQ(image.geometry().size, grid_.size);
  EXPECT_LT(displacement(image.geometry(), grid_), 1e-6);
}

TEST_F(Dicom, ATiltedGantryGivesAShearedGrid) {
  grid_.axes = {Vector3{0, 0, 1}, {0, 0.96, 0.28}, {1, 0, 0}};
  write_dicom_series(series_, grid_, voxels_);
  EXPECT_LT(displacement(read_volume(series_).geometry(), grid_), 1e-6);
}

TEST_F(Dicom, ScoutsContoursAndOtherFilesBesideTheSlicesArePassedOver) {
  DicomSlice scout = slice(0);
  scout.elements[0x00080008] = {"CS", "ORIGINAL\\PRIMARY\\LOCALIZER"};
  folder_.write(series_ / "scout.dcm", scout.bytes());
  DicomSlice contours = slice(0);
  contours.elements[0x00080016].value = "1.2.840.10008.5.1.4.1.1.481.3";
  contours.elements.erase(0x7FE00010);
  folder_.write(series_ / "RS.dcm", contours.bytes());
  folder_.write(series_ / "notes.txt", "contrast given");
  folder_.write(series_ / "._IM0", slice(0).bytes());
  EXPECT_EQ(read_volume(series_).voxels, voxels_);
}

TEST_F(Dicom, WhatIsNotOneEvenStackIsNamed) {
  DicomSlice other = slice(1);
  other.elements[0x0020000E].value = "1.2.3.5";
  other.elements[0x0008103E].value = "Arterial";
  folder_.write(series_ / "other", other.bytes());
  EXPECT_THAT(fault(), mentions({"2 DICOM series", "Portal venous", "5 slices", "Arterial"}));
  folder_.write(series_ / "other", slice(1).bytes());
  EXPECT_THAT(fault(), mentions({"IM37", "other", "one position"}));
  fs::remove(series_ / "other");

  for (const auto& [tag, element, cause] :
       {std::tuple{0x00280030, DicomSlice::Element{"DS", "1\\1"}, "differ in size, spacing"},
        {0x00280008, {"IS", "2"}, "several frames"},
        {0x00200032, {"DS", ""}, "no position"},
        {0x00280004, {"CS", "PALETTE COLOR"}, "not a grey image"},
        {0x00280010, {"US", "\xFF\xFF"}, "bytes of pixels"}}) {
    DicomSlice changed = slice(1);
    changed.elements[tag] = element;
    replace_second(changed.bytes());
    EXPECT_THAT(fault(), mentions({"IM37", cause}));
  }
  fs::remove(series_ / "IM37");
  EXPECT_THAT(fault(), mentions({"uneven", "from 2.5 to 5 mm", "after IM0"}));
  EXPECT_THAT(refusal([&] { read_volume(series_ / "IM0"); }), mentions({"series' folder"}));
}

TEST_F(Dicom, FilesWithNoPreambleAreRead) {
  for (const bool explicit_types : {true, false}) {
    DicomSlice second = slice(1);
    second.explicit_types = explicit_types;
    const std::string bytes = second.bytes();
    for (const size_t start : {size_t{132}, bytes.find(std::string("\x08\0\x16\0", 4))}) {
      replace_second(bytes.substr(start));
      EXPECT_EQ(read_volume(series_).voxels, voxels_) << explicit_types << start;
    }
  }
}

// Slices whose every voxel holds ten times their height.
class DicomHeights : public testing::Test {
 protected:
  static Volume read(const std::vector<double>& heights, bool numbered = true) {
    const Scratch folder;
    for (size_t i = 0; i < heights.size(); ++i) {
      DicomSlice slice({{1, 2, 2}, {1, 1, 1}, {0, 0, heights[i]}}, 0,
                       std::vector(4, float(10 * heights[i])));
      slice.elements[0x00200013].value = numbered ? std::to_string(i + 1) : "";
      folder.write(std::to_string(i), slice.bytes());
    }
    return read_volume(folder.path());
  }
};

TEST_F(DicomHeights, UnevenSlicesAreResampledAtTheFinerSpacing) {
  const Volume head = read({0, 2.5, 5, 7.5, 12.5, 17.5, 22.5});
  EXPECT_EQ(head.geometry().spacing[0], 2.5);
  ASSERT_EQ(head.geometry().size[0], 10);
  for (size_t z = 0; z < 10; ++z) EXPECT_FLOAT_EQ(head.voxels[4 * z], 25.F * float(z));
}

TEST_F(DicomHeights, RoundOffIsNoGap) {
  const Volume scan = read({0, 0.6, 1.3, 1.9, 2.5, 3.1, 3.8, 4.4, 5});
  EXPECT_EQ(scan.geometry().spacing[0], 0.625);
  EXPECT_EQ(scan.voxels.at(8), 13);
}

TEST_F(DicomHeights, MissingSlicesAreRefusedWhateverTheirNumbers) {
  for (const std::vector<double>& heights : {std::vector<double>{0, 1, 2, 3, 5, 6, 7, 8},
                                             {0, 2, 3, 4, 5},
                                             {0, 1, 2, 3, 5, 8, 9, 10, 11}}) {
    for (const bool numbered : {true, false})
      EXPECT_THAT(refusal([&] { read(heights, numbered); }), mentions({"missing"}))
          << heights.size();
  }
  EXPECT_THAT(refusal([&] { read({0, 1, 2, 3, 5, 7, 9, 10, 11, 12}, false); }),
              mentions({"missing"}));
}

// The last, since without it the series would still be even.
TEST_F(Dicom, ASliceThatIsCutShortIsRefusedWhereverItEnds) {
  fs::remove(series_ / "IM47");
  const std::string whole = slice(4).bytes();
  for (size_t kept = 0; kept < whole.size(); ++kept) {
    folder_.write(series_ / "last.dcm", whole.substr(0, kept));
    ASSERT_THAT(fault(), mentions({"last.dcm"})) << kept;
  }
}

TEST_F(Dicom, NoChangedByteEndsTheProcess) {
  const std::string whole = slice(1).bytes();
  int refused = 0;
  for (size_t at = 128; at < whole.size(); at += 9) {
    std::string bytes = whole;
    bytes[at] = char(bytes[at] ^ 1 << at % 8);
    folder_.write("alone/slice.dcm", bytes);
    refused +=
        int(refusal([&] { read_volume(folder_ / "alone"); }).find("alone") != std::string::npos);
  }
  EXPECT_GT(refused, 10);
}

}  // namespace
}  // namespace ingot::test
