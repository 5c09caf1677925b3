#include "tests/support/process.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

void soak(const std::string& mode) {
  const Outcome outcome =
      Process(build_folder(), {mode, "data/test_files/format-1"}, {.program = "ingot_soak"})
          .finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");
}

TEST(LibrarySoak, TwoModelsRunOnTwoThreads) { soak("threads"); }

TEST(LibrarySoak, AThousandRoundsLeakNothing) { soak("rounds"); }

}  // namespace
}  // namespace ingot::test
