#include "io/annotations/clicks.h"

#include "io/volume/npy.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

class Clicks : public testing::Test {
 protected:
  // 10 x 20 x 30 in the file's order, which runs to the left, to the front and to the head.
  static constexpr Geometry kGrid{
      {30, 20, 10}, {3, 2, 0.5}, {-5, 40, 100}, {{{0, 0, 1}, {0, -1, 0}, {1, 0, 0}}}};

  // Each as its kind and its voxel, in the file's order.
  std::vector<std::string> read(const std::string& name, const std::string& text) const {
    std::vector<std::string> found;
    for (const Click& click : read_clicks(folder_.write(name, text))) {
      const Vector3 at = click.index_in(kGrid);
      found.push_back(fmt::format("{} {:.6g} {:.6g} {:.6g}", click.foreground ? "+" : "-", at[2],
                                  at[1], at[0]));
    }
    return found;
  }
  std::string why_not(const std::string& name, const std::string& text) const {
    return refusal([&] { read(name, text); });
  }

  Scratch folder_;
};

TEST_F(Clicks, EveryWayToWriteThemGivesTheSameVoxels) {
  const auto same = ElementsAre("+ 1 2 3", "- 9 19 0.5");
  for (
      const char* json :
      {R"({"coordinates": "voxel", "foreground": [[1, 2, 3]], "background": [[9, 19, 0.5]]})",
       R"({"coordinates": "voxel", "fg": [["1", "2", "3"]], "bg": [["9", 19, "0.5"]]})",
       R"({"FG": [[-4.5, 36, 109]], "bg": [[-0.5, 2, 101.5]], "Coordinates": "LPS"})",
       R"({"coordinates": "ras", "foreground": [[4.5, -36, 109]], "background": [[0.5, -2, 101.5]]})"}) {
    EXPECT_THAT(read("clicks.JSON", json), same) << json;
  }
  for (const char* csv :
       {"i,j,k,label\n1,2,3,foreground\n9,19,0.5,background\n",
        "\xEF\xBB\xBF\"Label\";\"K\";\"J\";\"I\"\r\n\"FG\";3;2;1\r\n;;;\r\nBG;0,5;19;9",
        "Clicks for case 7, by A. N.\n\ni\tj\tk\tlabel\t\n1\t2\t3\t1\t\n\n9\t19\t.5\t0\t\n",
        "# i j k label\r1.0e+00  2 3 1\r# the rest\r9 19 0.5 0\r",
        "label,l,p,s,note\nfg,-4.5,36,109,\"left, deep\"\nbg,\u22120.5,+2,101.5\n",
        "r | a | s | label\n4.5 | -36 | 109 | fg\nr | a | s | label\n0.5 | -2 | 101.5 | bg\n",
        "id,i,j,k,label\n#1,1,2,3,1.000e+00\n#comment\n#2,9,19,0.5,0.000e+00\n",
        ("label,R (mm),A (mm),S (mm),defined\n"
         "fg-1,4.5,-36,109,1\nfg-2,0,0,0,0\nBg_12,0.5,-2,101.5,1"),
        "x,y,z,label,coordinates\n1,2,3,fg,voxel\n0.5,-2,101.5,bg,RAS\n"}) {
    EXPECT_THAT(read("clicks.csv", csv), same) << csv;
  }
}

TEST_F(Clicks, NotesBesideThemChangeNothing) {
  EXPECT_THAT(
      read("a.json", R"({"coordinates": "voxel", "foreground": [[1, 2, 3]], "remarks": "by Ann",
                                 "score": NaN, "history": [{"by": "Bo"}], "affine": [[1, 0, 0, 0]]})"),
      ElementsAre("+ 1 2 3"));
  EXPECT_THAT(
      read("a.csv",
           "note,i,j,k,label\r\n\"two\r\n4,5,6,fg\r\nlines\",1,2,3,fg\r\n\"5\"\" long\",3,2,1,bg"),
      ElementsAre("+ 1 2 3", "- 3 2 1"));
}

TEST_F(Clicks, SlicersMarkupsAreInTheirOwnCoordinates) {
  const auto markups = [](const char* type, const char* label) {
    return fmt::format(
        R"({{"markups": [{{"type": "{}", "coordinateSystem": "RAS", "controlPoints": [
        {{"label": "{}", "position": [4.5, -36, 109]}},
        {{"label": "bg-1", "position": "", "positionStatus": "undefined"}}]}},
      {{"controlPoints": [{{"label": "Background-2", "position": [-0.5, 2, 101.5]}}]}}]}})",
        type, label);
  };
  EXPECT_THAT(read("a.mrk.json", markups("Fiducial", "fg-1")),
              ElementsAre("+ 1 2 3", "- 9 19 0.5"));
  EXPECT_THAT(why_not("a.mrk.json", markups("Fiducial", "F-1")), mentions({"point 1", "F-1"}));
  EXPECT_THAT(why_not("a.mrk.json", markups("Line", "fg-1")), mentions({"Line", "point list"}));
}

TEST_F(Clicks, ThereMayBeNone) {
  EXPECT_THAT(read("a.json", R"({"coordinates": "voxel", "foreground": [], "background": null})"),
              ElementsAre());
  EXPECT_THAT(read("a.csv", "i,j,k,label\n"), ElementsAre());
}

TEST_F(Clicks, CoordinatesAreNeverGuessed) {
  EXPECT_THAT(why_not("a.json", R"({"foreground": [[1, 2, 3]]})"),
              mentions({"a.json", "does not state"}));
  EXPECT_THAT(why_not("a.json", R"({"coordinates": "world"})"), mentions({"ras", "lps", "DICOM"}));
  EXPECT_THAT(why_not("a.csv", "x,y,z,label\n1,2,3,fg"),
              mentions({"does not say what x, y and z are"}));
  EXPECT_THAT(why_not("a.csv", "i,j,k,r,a,s,label"), mentions({"two sets"}));
  EXPECT_THAT(why_not("a.csv", "i,j,k,label,coordinates\n1,2,3,fg,ras"),
              mentions({"line 2", "other coordinates"}));
  EXPECT_THAT(why_not("a.csv", "1,2,3,fg"), mentions({"no header"}));
}

TEST_F(Clicks, AFaultNamesItsLineAndCause) {
  const auto row = [&](const std::string& text) {
    return why_not("a.csv", "i,j,k,label\n\n" + text);
  };
  EXPECT_THAT(row("10,2,3,fg"),
              mentions({"a.csv, line 3", "outside the volume", "(10, 2, 3)", "(9, 19, 29)"}));
  EXPECT_THAT(row("1,-1,3,fg"), mentions({"outside the volume"}));
  EXPECT_THAT(row("1,2,3,5,fg"), mentions({"line 3", "5 cells", "decimal comma"}));
  EXPECT_THAT(row("1,,3,fg"), mentions({"\"j\"", "must be a number"}));
  EXPECT_THAT(row("#N/A,2,3,fg"), mentions({"#N/A", "must be a number"}));
  EXPECT_THAT(why_not("a.fcsv", ""), mentions({"3D Slicer", ".mrk.json"}));
  EXPECT_THAT(row("1,nan,3,fg"), mentions({"must be a number"}));
  EXPECT_THAT(row("1,2,3,-1"), mentions({"foreground or background"}));
  EXPECT_THAT(row("1,2,3"), mentions({"foreground or background"}));
  EXPECT_THAT(why_not("a.csv", std::string("i\0,\0j\0", 6)), mentions({"UTF-8"}));
  EXPECT_THAT(why_not("a.json", R"({"coordinates": "voxel", "foreground": [1, 2, 3]})"),
              mentions({"foreground click 1", "three numbers"}));
  EXPECT_THAT(why_not("a.json", R"({"coordinates": "voxel", "forground": []})"),
              mentions({"forground"}));
}

std::string npy(const std::string& fields, const std::string& elements) {
  const std::string header = "{" + fields + ", }   \n";
  return std::string("\x93NUMPY\x01\0", 8) + char(header.size()) + '\0' + header + elements;
}

TEST_F(Clicks, AVolumeIsReadInEitherOrderAndAnyWidth) {
  const auto mask = [&](const std::string& type, const std::string& rest, const std::string& one,
                        size_t at) {
    std::string elements(6 * one.size(), '\0');
    elements.replace(at * one.size(), one.size(), one);
    return read_npy_mask(folder_.write("a.npy", npy("'descr': '" + type + "', " + rest, elements)),
                         {1, 2, 3});
  };
  const auto fourth = ElementsAre(0, 0, 0, 1, 0, 0);
  const std::string rows = "'fortran_order': False, 'shape': (1, 2, 3)";
  EXPECT_THAT(mask("|b1", rows, "\1", 3), fourth);
  EXPECT_THAT(mask(">i2", rows, std::string("\0\1", 2), 3), fourth);
  EXPECT_THAT(mask("<f4", "'fortran_order': True, 'shape': (1, 1, 2, 3)",
                   std::string("\0\0\x80\x3F", 4), 1),
              fourth);

  EXPECT_THAT(refusal([&] { mask("|u1", rows, "\2", 3); }), mentions({"other than 0 and 1"}));
  EXPECT_THAT(refusal([&] { mask("<i2", rows, "\1", 3); }), mentions({"not as long"}));
  EXPECT_THAT(refusal([&] { mask("|O", rows, "\1", 3); }), mentions({"booleans or numbers"}));
  EXPECT_THAT(refusal([&] { mask("|b1", "'fortran_order': False, 'shape': (3, 2, 1)", "\1", 3); }),
              mentions({"(3, 2, 1)", "(1, 2, 3)"}));
  EXPECT_THAT(refusal([&] { read_npy_mask(folder_.write("b.npy", "PK"), {1, 1, 1}); }),
              mentions({"not a .npy"}));
}

}  // namespace
}  // namespace ingot::test
