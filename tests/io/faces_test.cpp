#include "tests/support/faces.h"

#include <boost/algorithm/string.hpp>

namespace ingot::test {
namespace {

class FaceFiles : public testing::Test {
 protected:
  FaceFile read(const std::string& name, const std::string& text) const {
    const fs::path path = folder_.write(name, text);
    const std::optional<FaceFormat> format = face_format(path);
    return format ? read_faces(path, *format, 1) : FaceFile{{}, {"not recognised"}};
  }
  // All that was read, as text.
  std::string summary(const std::string& name, const std::string& text) const {
    const FaceFile file = read(name, text);
    std::string all = fmt::format("{}", fmt::join(file.problems, "\n"));
    for (const FaceRecord& face : file.faces) {
      all += face.image + ":";
      for (const auto& [x, y] : face.points) all += fmt::format(" {},{}", x, y);
      for (const auto& square : {face.crop, face.detected}) {
        if (square)
          all += fmt::format(" [{} {} {}]", square->centre.x, square->centre.y, square->side);
      }
      all += fmt::format("{};", fmt::join(face.tags, " "));
    }
    return all;
  }
  void expect_the_same_as_saved(const std::string& name, const std::string& clean,
                                bool has_lines) const {
    const auto with = [&](const char* from, const char* to) {
      return boost::replace_all_copy(clean, from, to);
    };
    std::vector<std::string> forms{with("\n", "\r\n"),     with("\n", "\r"),
                                   "\xEF\xBB\xBF" + clean, "\n" + with("\n", "\n\n"),
                                   with("\n", " \t\n"),    clean.substr(0, clean.size() - 1)};
    if (has_lines) {
      forms.insert(forms.end(),
                   {with("/", "\\"), "Faces, 2026\n" + clean, "# by Ann\n" + clean + "# the end\n",
                    "\xEF\xBB\xBFimage\tfive\tlandmarks\tscale\tcenter_w\tcenter_h\r\n\r\n" +
                        with("\n", "\r\n")});
    }
    for (const std::string& form : forms)
      EXPECT_EQ(summary(name, form), summary(name, clean)) << form;
  }
  static std::string wflw_row(const std::string& tail) {
    std::string row;
    for (int i = 0; i < 196; ++i) row += fmt::format("{}.5 ", i);
    return row + tail + "\n";
  }

  Scratch folder_;
};

TEST_F(FaceFiles, StarsTsv) {
  const std::string clean =
      "a/b "
      "c.jpg\t1,2,3,4,5,6,7,8,9,10\t1.5,2,3,4\t0.5\t10\t20\n./rawImages/d/"
      "e.png\t1,2,3,4,5,6,7,8,9,10\t5,6,7,8\t1\t2\t3\t0.0,1.0\n";
  const std::string wanted = "a/b c.jpg: 1.5,2 3,4 [10 20 100];d/e.png: 5,6 7,8 [2 3 200]tag_2;";
  EXPECT_EQ(summary("x.tsv", clean), wanted);
  expect_the_same_as_saved("x.tsv", clean, true);
  EXPECT_EQ(summary("x.csv", boost::replace_all_copy(clean, "\t", ";")), wanted);
  EXPECT_EQ(summary("x.csv", "a/b c.jpg,\"1,2,3,4,5,6\",\"1.5,2,3,4\",\"0,5\",10,20\n,,,,,\n"),
            wanted.substr(0, wanted.find(';') + 1));
}

TEST_F(FaceFiles, WflwsLists) {
  const std::string clean =
      wflw_row("10 20 50 80 0 1 0 0 0 1 51--Dresses/a b.jpg") + wflw_row("7/c.jpg");
  const FaceFile file = read("list.txt", clean);
  ASSERT_EQ(file.faces.size(), 2);
  EXPECT_EQ(file.faces[0].points.at(97).y, 195.5F);
  EXPECT_THAT(summary("list.txt", clean),
              mentions({"51--Dresses/a b.jpg: 0.5,1.5 ", " [30 50 60]expression blur;7/c.jpg: "}));
  expect_the_same_as_saved("list.txt", clean, true);
}

TEST_F(FaceFiles, PtsFilesCountFromOne) {
  const std::string clean = "version: 1\nn_points:  2\n{\n1 1\n10.5 20.25\n}\n";
  EXPECT_EQ(summary("a.pts", clean), ": 0,0 9.5,19.25;");
  expect_the_same_as_saved("a.pts", clean, true);
  for (const char* form : {"1 1\n10.5 20.25\n", "N_POINTS : 2\n{\n1,1\n10.5, 20.25\n}",
                           "{\n1\t1\n10,5;20,25\n}\n", "{\n1e0 +1\n10,5 20,25\n}\n"})
    EXPECT_EQ(summary("A.PTS", form), ": 0,0 9.5,19.25;") << form;
  EXPECT_EQ(summary("a.pts", to_pts_text({{0, 0}, {9.5F, 19.25F}}, 1)), ": 0,0 9.5,19.25;");
}

TEST_F(FaceFiles, DlibsXmlOrdersPartsByNumber) {
  std::string parts;
  std::string wanted = "a/b.jpg:";
  for (int i = 0; i < 11; ++i) {
    parts.insert(0, fmt::format("<part name='{0}' x='{0}' y='7'/>\n", i));
    wanted += fmt::format(" {},7", i);
  }
  const std::string clean =
      "<dataset><images>\n<image file='a\\b.jpg'>\n<box top='2' left='1' width='4' height='6'>\n" +
      parts +
      "</box>\n<box top='0' left='0' width='0' height='0' "
      "ignore='1'/></image></images></dataset>\n";
  EXPECT_EQ(summary("a.xml", clean), wanted + " [3 5 6];");
  expect_the_same_as_saved("a.xml", clean, false);
  for (const auto& [from, to] : {std::pair{"name='", "name='p"}, {"' x=", "0' x="}})
    EXPECT_EQ(summary("a.xml", boost::replace_all_copy(clean, from, to)), wanted + " [3 5 6];")
        << to;
}

TEST_F(FaceFiles, DlibsPartsMustHaveTheSameNamesInEveryFace) {
  const auto with_third = [&](const std::vector<int>& names) {
    std::string text = "<dataset><images>";
    for (const std::vector<int>& face : {{36, 45}, {45, 36}, names}) {
      text += "\n<image file='a.jpg'><box top='2' left='1' width='4' height='6'>";
      for (const int name : face) text += fmt::format("<part name='{0}' x='{0}' y='7'/>", name);
      text += "</box></image>";
    }
    return summary("a.xml", text + "</images></dataset>");
  };
  EXPECT_EQ(with_third({45}), "a.jpg: 36,7 45,7 [3 5 6];a.jpg: 36,7 45,7 [3 5 6];a.jpg: [3 5 6];");
  EXPECT_THAT(with_third({36, 46}), mentions({"line 4", "\"46\", which most faces lack"}));
}

TEST_F(FaceFiles, CocoKeypoints) {
  const std::string clean = R"({"images": [{"id": 7, "file_name": "a\\b.jpg"}],
"annotations": [{"image_id": 7.0, "keypoints": [1, 2, 2, 3, 4, 0], "bbox": [1, 2, 4, 6]},
{"image_id": "7", "keypoints": [1, 2, 2, 0, 0, 0]}, {"image_id": 7, "iscrowd": 1}]}
)";
  EXPECT_EQ(summary("a.json", clean), "a/b.jpg: 1,2 3,4 [3 5 6];a/b.jpg:;");
  expect_the_same_as_saved("a.json", clean, false);
  for (const char* placeholder : {"[0, 0, 0, 0]", "[-1, -1, -1, -1]", "[NaN, NaN, NaN, NaN]"}) {
    EXPECT_EQ(summary("a.json", boost::replace_all_copy(clean, "[1, 2, 4, 6]", placeholder)),
              "a/b.jpg: 1,2 3,4;a/b.jpg:;");
  }
  for (const char* flag : {"\"1\"", "true", "\"True\"", "1.0"}) {
    const std::string other = boost::replace_last_copy(clean, "1", flag);
    EXPECT_EQ(summary("a.json", other), summary("a.json", clean)) << flag;
  }
  EXPECT_EQ(summary("a.json", boost::to_upper_copy(clean)), "A/B.JPG: 1,2 3,4 [3 5 6];A/B.JPG:;");
}

TEST_F(FaceFiles, XmlInAnotherLetterCaseIsNotPassedOver) {
  EXPECT_THAT(summary("a.xml", "<Dataset><Images/></Dataset>"), mentions({"a.xml", "lower case"}));
}

TEST_F(FaceFiles, AVeryLongLineIsOneProblem) {
  std::string line;
  for (int i = 0; i < 50'000; ++i) line += "a/ ";
  EXPECT_THAT(read("list_98pt.txt", wflw_row("a.jpg") + line).problems,
              testing::ElementsAre(mentions({"line 2"})));
}

TEST_F(FaceFiles, EveryBadFaceIsNamedByItsLine) {
  const FaceFile tsv = read("train.tsv",
                            "a.jpg\t1,2\t1,2,3\t1\t2\t3\n\nb.jpg\t\t1,2,3,4\t0\t2\t3\nc.jpg\t\t1,"
                            "nan\t1\t2\t3\nd.jpg\t1\ne.jpg\t\t1,2,3,4\t1\t2\t3\nstray\n");
  EXPECT_THAT(tsv.problems,
              testing::ElementsAre(mentions({"train.tsv, line 1", "3 coordinates"}),
                                   mentions({"line 3", "no size"}), mentions({"line 4", "\"nan\""}),
                                   mentions({"line 5", "2 columns"}), mentions({"line 7"})));
  EXPECT_EQ(tsv.faces.size(), 1);
  EXPECT_THAT(
      read("a.txt", wflw_row("1 2 a.jpg") + wflw_row("5 5 5 9 0 0 0 0 0 0 a.jpg")).problems,
      testing::ElementsAre(mentions({"line 1", "198 numbers"}), mentions({"line 2", "no size"})));
  EXPECT_THAT(summary("a.pts", "version: 1\nn_points: 3\n{\n1 2\n3 4\n}\n"),
              mentions({"a.pts, line 2", "says 3", "has 2"}));
  EXPECT_THAT(summary("a.pts", "{\n1 2\n3 4 5\n}\n"), mentions({"line 3"}));
  EXPECT_THAT(summary("a.pts", "{\n1 2\n3 4"), mentions({"cut short"}));
  EXPECT_THAT(summary("a.xml",
                      "<dataset><images>\n<image file='a'>\n<box top='1' left='1' width='0' "
                      "height='4'/></image></images></dataset>"),
              mentions({"a.xml, line 3", "no size"}));
  EXPECT_THAT(summary("a.xml", "<dataset>\n<images>\n<image"),
              mentions({"line 3", "not valid XML"}));
  EXPECT_THAT(summary("a.json", R"({"images": [], "annotations": [{"id": 9, "image_id": 4}]})"),
              mentions({"annotation 1 (id 9)", "image_id 4"}));
  EXPECT_THAT(summary("a.json", R"({"images": [)"), mentions({"not valid JSON"}));
}

TEST_F(FaceFiles, OtherFilesAreNotTakenForAnnotations) {
  for (const auto& [name, text] : {std::pair{"README.txt", "See a.jpg, 1, 2, 3, 4, 5, 6."},
                                   {"people.csv", "a.jpg,1,2,3,4,5,6\n"},
                                   {"dataset.json", "{}"},
                                   {"voc.xml", "<annotation/>"}}) {
    EXPECT_EQ(summary(name, text), "not recognised");
  }
}

}  // namespace
}  // namespace ingot::test
