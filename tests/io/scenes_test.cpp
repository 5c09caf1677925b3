#include <boost/algorithm/string/replace.hpp>

#include "io/annotations/scenes/formats.h"
#include "io/documents.h"
#include "io/image/drawing.h"
#include "io/image/photograph.h"
#include "tests/support/oracle.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

constexpr const char* kCarLine =
    "Car 0.25 1 -1.5 10.5 20 110.5 70 1.5 1.75 4.25 -2.5 1.5 30.5 1.25";
constexpr const char* kP2Line = "P2: 700.5 0 600 35.025 0 710 170.5 7.1 0 0 1 0.003";

std::string with_replaced(const std::string& text, const char* from, const char* to) {
  return boost::replace_all_copy(text, from, to);
}

// As people save a line of numbers.
std::vector<std::string> savings_of(const std::string& line) {
  const std::string commas = with_replaced(line, ".", ",");
  return {line,
          "\xEF\xBB\xBF" + line + "\r\n\r\n",
          "\n  " + with_replaced(line, " ", "  ") + " \r",
          with_replaced(line, " ", "\t"),
          with_replaced(line, " ", ",") + ",,",
          with_replaced(line, " ", ", "),
          commas,
          with_replaced(commas, " ", ";"),
          '"' + with_replaced(line, " ", "\",\"") + '"',
          "# frame 1 2 3\n" + line + " # checked",
          "Export of the crossing\ntype x y z\n" + line};
}

TEST(KittiLabels, AreTheSameHoweverTheyAreSaved) {
  const Scratch folder;
  std::vector<std::string> texts = savings_of(kCarLine);
  texts.push_back(std::string(kCarLine) + " 0.93");
  for (const std::string& text : texts) {
    const std::vector<NamedObject> objects = read_kitti_labels(folder.write("a.txt", text));
    ASSERT_EQ(objects.size(), 1) << text;
    EXPECT_EQ(objects[0].object.truncation, 0.25F) << text;
    EXPECT_EQ(objects[0].object.occlusion, 1) << text;
    EXPECT_EQ(
        to_kitti_line(objects[0].name, objects[0].object),
        "Car 0.0 0 -1.50 10.50 20.00 110.50 70.00 1.50 1.75 4.25 -2.50 1.50 30.50 1.25 1.00\n")
        << text;
  }
  EXPECT_THAT(read_kitti_labels(folder.write("a.txt", "")), testing::IsEmpty());
}

TEST(KittiLabels, EachBadLineIsNamed) {
  const Scratch folder;
  const auto fault = [&](const std::string& text) {
    return refusal([&] { read_kitti_labels(folder.write("a.txt", text)); });
  };
  EXPECT_THAT(
      fault("Car 0 0 1\n" + std::string(kCarLine) + "\n\nCar\n"),
      mentions({"a.txt, line 1: has 4 values, and a label has 15", "a.txt, line 4: has 1 value,"}));
  for (const std::string& text :
       {std::string("no objects here"), std::string(R"([{"type": "Car", "box": {"x": "9"}}])"),
        "Car nan nan nan nan nan nan nan nan nan nan nan nan nan nan\n" + std::string(kCarLine)})
    EXPECT_THAT(fault(text), mentions({"line 1"})) << text;
  EXPECT_THAT(fault("Car"), mentions({"line 1"}));
  EXPECT_THAT(fault("big " + std::string(kCarLine)),
              mentions({"line 1", "\"Car\" for truncation"}));
  EXPECT_THAT(fault("big vehicle 0 0"), mentions({"line 1", "4 values"}));
  EXPECT_THAT(fault(std::string(kCarLine) + "\nend of file"), mentions({"line 2"}));
  EXPECT_THAT(fault(with_replaced(kCarLine, "Car", "0")), mentions({"class's name"}));
  EXPECT_THAT(fault(with_replaced(kCarLine, "30.5", "nan")), mentions({"\"nan\" for z"}));
  EXPECT_THAT(fault(with_replaced(kCarLine, "110.5", "8")), mentions({"ends before it starts"}));
  EXPECT_THAT(fault(with_replaced(kCarLine, "1.25", "71.6")), mentions({"radians"}));
}

TEST(Calibrations, P2IsFoundOnAnyLine) {
  const Scratch folder;
  std::vector<std::string> texts = savings_of(kP2Line);
  texts.push_back(fmt::format("{0}\n{0}\n{0}\n{0}\n", kP2Line));  // as DAIR-V2X has it
  texts.push_back("P0: 1 2 3\nP20: 4\n" + with_replaced(kP2Line, "P2: ", "p2=") +
                  "\nR0_rect: 1 0 0");
  for (const std::string& text : texts) {
    const Camera camera = read_calibration(folder.write("a.txt", text)).camera;
    EXPECT_THAT((same_bits<std::array<float, 9>>(camera)),
                testing::Pointwise(testing::FloatEq(), std::array{700.5F, 710.F, 600.F, 170.5F,
                                                                  0.05F, 0.01F, 0.F, -1.F, 0.F}))
        << text;
  }
  const auto fault = [&](const std::string& text) {
    return refusal([&] { read_calibration(folder.write("a.txt", text)); });
  };
  EXPECT_THAT(fault("P0: 1\nP1: 2\n"), mentions({"a.txt, line 2", "P2:"}));
  EXPECT_THAT(fault(""), mentions({"a.txt, line 1", "P2:"}));
  EXPECT_THAT(fault("\nP2: 700 0 600"), mentions({"a.txt, line 2", "3 values"}));
  EXPECT_THAT(fault(with_replaced(kP2Line, "600", "601") + "\n" + kP2Line),
              mentions({"line 2", "another P2"}));
  EXPECT_THAT(fault("P2: 700 0 0 0 710 0 600 170 1 0 0 0"), mentions({"row by row"}));
}

TEST(GroundPlanes, GiveTheUpwardUnitNormal) {
  const Scratch folder;
  std::vector<std::string> texts = savings_of("0.0 -0.96 -0.28 7.5");
  texts.insert(texts.end(), {"0 1.92 0.56 -15", "# Plane\nWidth 4\nHeight 1\n0 -0.96 -0.28 1.6"});
  for (const std::string& text : texts) {
    const auto [x, y, z] = read_ground(folder.write("a.txt", text));
    EXPECT_THAT((std::array{x, y, z}),
                testing::Pointwise(testing::FloatEq(), std::array{0.F, -0.96F, -0.28F}))
        << text;
  }
  for (const auto& [text, words] : {std::pair{"0 0 1 5", "nowhere near"},
                                    {"0 0 0 0", "nowhere near"},
                                    {"0 -1 0", "3 values"},
                                    {"", "no plane"}})
    EXPECT_THAT(refusal([&] { read_ground(folder.write("a.txt", text)); }),
                mentions({"a.txt", words}));
}

// Its height axis points down, and its length axis is at a yaw of 90 degrees on a pitched ground.
constexpr const char* kMfastText =
    R"({"intrinsic": {"fx": 1000, "fy": 1000, "cx": 400, "cy": "300"},
  "extrinsic": {"rotation": [1, 0, 0, 0, 1, 0, 0, 0, 1], "translation": {"x": 9, "y": 9, "z": 9}},
  "objects": [{"class": "van", "box2d": {"cx": 0.5, "cy": 0.25, "w": 0.125, "h": 0.25},
    "box3d": {"size": {"width": 1.75, "height": 2, "length": 4.5}, "translation": {"x": 1, "y": 2, "z": 30},
              "rotation": [[0, -1, 0], [0.28, 0, 0.96], [-0.96, 0, 0.28]]}}]})";

TEST(MfastLabels, BecomeKittisWithTheGroundThatTheyStandOn) {
  const Scratch folder;
  const std::string flat =
      with_replaced(with_replaced(with_replaced(kMfastText, "[[", "["), "]]", "]"), "], [", ", ");
  for (const std::string& text : {std::string(kMfastText), flat}) {
    const MfastLabel label = read_mfast_label(folder.write("a.json", text), 800, 600);
    EXPECT_FLOAT_EQ(label.camera.up.z, -0.28F);
    EXPECT_EQ(
        to_kitti_line(label.objects.at(0).name, label.objects.at(0).object),
        "van 0.0 0 1.57 350.00 75.00 450.00 225.00 2.00 1.75 4.50 1.00 2.96 30.28 1.57 1.00\n");
  }
  const auto fault = [&](const char* from, const char* to) {
    return refusal([&] {
      read_mfast_label(folder.write("a.json", with_replaced(kMfastText, from, to)), 800, 600);
    });
  };
  EXPECT_THAT(fault("intrinsic", "camera"), mentions({"a.json", "no \"intrinsic\""}));
  EXPECT_THAT(fault("\"length\"", "\"depth\""), mentions({"object 1", "size", "no \"length\""}));
  EXPECT_THAT(fault("0.125", "100"), mentions({"object 1", "fractions"}));
  EXPECT_THAT(fault("[0, -1, 0]", "[0, -5, 0]"), mentions({"unit vectors"}));
}

TEST(DepthMaps, AreSixteenBitGrey) {
  const fs::path roads = test_files() / "format-1/roads";
  const std::string bytes = contents_of(roads / "box3d_depth_dense/000.png");
  const DepthMap map = decode_depth_map(bytes, "a.png");
  EXPECT_EQ(map.values.size(), 320 * 180);
  EXPECT_NEAR(map.values[80 * 320 + 100] / 256.0, 15, 2);
  EXPECT_THAT(refusal([&] { decode_depth_map(contents_of(roads / "image_2/000.png"), "a.png"); }),
              mentions({"a.png", "only 8 bits"}));
  EXPECT_THAT(refusal([&] { decode_depth_map(bytes.substr(0, 200), "a.png"); }),
              mentions({"cut short"}));
}

TEST(Lines, AreDrawnOnlyWhereTheyCrossThePicture) {
  Picture picture{5, 3, std::vector<Colour>(15)};
  draw_line(picture, {-1e6F, 1}, {1e6F, 1}, 0.5F, {200, 0, 0});
  draw_line(picture, {NAN, 0}, {2, 2}, 0.5F, {0, 200, 0});
  draw_line(picture, {9, -4}, {9, 4}, 0.5F, {0, 200, 0});
  for (int i = 0; i < 15; ++i) {
    EXPECT_NEAR(picture.pixels[i][0], i / 5 == 1 ? 200 : 0, 20) << i;
    EXPECT_EQ(picture.pixels[i][1], 0) << i;
  }
}

}  // namespace
}  // namespace ingot::test
