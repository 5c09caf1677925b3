// Masks of one row, worked by hand. tests/upstream compares random ones with nnU-Net.
#include "io/volume/volume.h"
#include "models/segmentation/scoring.h"
#include "tests/support/scratch.h"

namespace ingot::segmentation {
namespace {

std::vector<uint16_t> row_of(const std::string& digits) {
  std::vector<uint16_t> row;
  for (const char digit : digits) row.push_back(digit == '.' ? 0 : digit - '0');
  return row;
}

LabelScheme two_organs() {
  return LabelScheme::parse({{"background", 0}, {"liver", 1}, {"spleen", 2}}, nullptr);
}

Json choice_for(const std::string& label, const std::string& mask) {
  const test::Scratch folder;
  const SavedMask saved{folder / "mask.nii", folder / "label.nii"};
  write_mask(saved.mask, {{{1, 1, int(mask.size())}}}, row_of(mask));
  write_mask(saved.label, {{{1, 1, int(mask.size())}}}, row_of(label));
  write_summaries(folder.path(), {&saved, 1}, two_organs(), {});
  return postprocessing_in(read_document(folder / kPostprocessingFile)).value_or(Json());
}

TEST(Postprocessing, StepsApplyInOrderAndKeepTies) {
  const auto after = [](const std::string& digits, const ComponentSteps& steps) {
    std::vector<uint16_t> mask = row_of(digits);
    keep_largest(mask, {1, 1, int(mask.size())}, steps);
    return mask;
  };
  EXPECT_EQ(after("1122.111.2", {{1}, {2}}), row_of("..22.111.."));
  EXPECT_EQ(after("1122.111.2", {{1, 2}, {1}}), row_of("1122......"));
  EXPECT_EQ(after("1122.111.2", {{1}, {1, 2}}), row_of(".....111.."));
  EXPECT_EQ(after("11.11.1.2.", {{1}}), row_of("11.11...2."));
}

TEST(Postprocessing, IsChosenOnlyWhereItHelpsAndHarmsNoClass) {
  EXPECT_EQ(choice_for("11122.....", "11122.....").dump(), "[]");
  EXPECT_EQ(choice_for("11122.....", "11122..1.2").dump(), "[[1,2]]");
  EXPECT_EQ(choice_for("1111.22...", "1111.22.1.").dump(), "[1]");
  EXPECT_EQ(choice_for("111222......", "1112221..2..").dump(), "[[1,2],1]");
  EXPECT_EQ(choice_for("111.1.22..", "111.1.22.2").dump(), "[2]");
}

TEST(Postprocessing, ItsSettingTakesNamesAndValues) {
  const auto steps = [](const char* text) {
    return largest_component_steps({"prediction.keep_largest", Json::parse(text)}, two_organs());
  };
  EXPECT_EQ(steps(R"(["Foreground", "LIVER", 2, ["spleen", 1]])"),
            (ComponentSteps{{1, 2}, {1}, {2}, {2, 1}}));
  EXPECT_EQ(steps(R"("foreground")"), (ComponentSteps{{1, 2}}));
  for (const char* bad : {R"(["kidney"])", "[0]", "[3]", "[[]]", "true"})
    EXPECT_THAT(test::refusal([&] { steps(bad); }), test::mentions({"keep_largest", "spleen"}))
        << bad;
}

}  // namespace
}  // namespace ingot::segmentation
