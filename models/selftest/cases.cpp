#include "models/selftest/cases.h"

namespace ingot::selftest {

// The widths are those that choose a GPU's kernels: thin, Hopper's or a library's. No rate warms
// up, since the first update would then be nothing.
std::vector<Case> cases() {
  const auto changes = [](const std::string& yaml) {
    return parse_yaml("schedule.warmup: 0\n" + yaml, "the self-test");
  };
  const std::string phtrans = R"(
network:
  window: [2, 2, 4]
  strides: [[2, 2, 2], [1, 2, 2]]
  kernels: [[3, 3, 3], [3, 3, 3], [3, 3, 3]]
  convolution_only_stages: 1
  depths: [2, 2]
  heads: [4, 4]
prediction.largest_components: false
)";
  return {
      {"unet", changes("plan.features: [32, 64]"), {{2, 1, 8, 8, 8}, 11}, {8, 8, 11}},
      {"pnet", changes(""), {{1, 1, 9, 10, 18}, {}}, {7, 12, 17}},
      {"rnet", changes("clicks.smallest_error: 1"), {{1, 4, 6, 8, 16}, {}}, {6, 9, 14}},
      {"phtrans-coarse", changes(phtrans), {{1, 1, 4, 8, 16}, {}}, {9, 12, 20}},
      {"phtrans-fine", changes(phtrans), {{1, 1, 8, 16, 16}, {}}, {9, 20, 20}},
      {"star",
       changes(R"(
network: {stacks: 2, levels: 1, channels: 32}
prediction.refinements: 0
)"),
       {{4, 3, 32, 32}, 68},
       {1, 48, 40}},
      {"monouni",
       changes(R"(
network: {channels: [16, 16, 32, 32, 32, 64], head_channels: 32, slots: 8}
prediction.threshold: 0
)"),
       {{2, 3, 64, 128}, {}},
       {1, 90, 160}},
      {"anime-diffusion",
       changes(R"(
network: {width: 32, multipliers: [1, 2], blocks: 1, groups: 8}
prediction.steps: 2
)"),
       {{2, 7, 16, 16}, {}},
       {1, 24, 24}},
  };
}

}  // namespace ingot::selftest
