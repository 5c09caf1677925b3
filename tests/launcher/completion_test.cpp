#include "tests/support/process.h"

namespace ingot::test {
namespace {

// A line that ends in a space starts another word.
std::vector<std::string> completed(const std::string& line) {
  std::vector<std::string> typed = words("--complete " + line);
  if (line.ends_with(' ')) typed.emplace_back();
  const Outcome outcome = Process(".", typed).finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::istringstream lines(outcome.out);
  return {std::istream_iterator<std::string>(lines), {}};
}

TEST(Completion, OffersCommandsRecipesFlagsAndSettings) {
  using testing::ElementsAre;
  EXPECT_THAT(completed("e"), ElementsAre("evaluate", "export"));
  EXPECT_THAT(completed("--v"), ElementsAre("--version"));
  EXPECT_THAT(completed("train unet-r"),
              ElementsAre("unet-resenc-l", "unet-resenc-m", "unet-resenc-xl"));
  EXPECT_THAT(completed("train --resume st"), ElementsAre("star", "star-tiny"));
  EXPECT_THAT(completed("export run --s"), ElementsAre("--set", "--samples"));
  EXPECT_THAT(completed("evaluate run --split "), ElementsAre("unseen", "val", "test", "all"));
  EXPECT_THAT(completed("train star --set prediction.r"), ElementsAre("prediction.refinements="));
  EXPECT_THAT(completed("train unet --set prediction.r"), ElementsAre());
  EXPECT_THAT(completed("evaluate run --split=v"), ElementsAre("--split=val"));
  EXPECT_THAT(completed("evaluate run --split = v"), ElementsAre("val"));
  EXPECT_THAT(completed("evaluate run --split ="), ElementsAre("unseen", "val", "test", "all"));
  for (const char* wants_a_file : {"predict ", "train unet ", "train --data ", "nonsense --"})
    EXPECT_THAT(completed(wants_a_file), ElementsAre()) << wants_a_file;
}

}  // namespace
}  // namespace ingot::test
