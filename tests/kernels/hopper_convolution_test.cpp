#include <gmock/gmock.h>

#include "engine/ops/norm/instance_norm.h"
#include "tests/kernels/convolution_check.h"

namespace ingot::test {
namespace {

// Under --deterministic a card takes its Hopper kernels, if it has any, for all that they serve.
class HopperConvolutions : public Convolutions {
 protected:
  void SetUp() override {
    Convolutions::SetUp();
    if (IsSkipped() || emulated()) return;
    if (runtime_.device->description().find("sm_90") == std::string::npos)
      GTEST_SKIP() << "this GPU is not a Hopper";
  }
  void vary_the_card() {
    if (!emulated()) return;
    emulated_controls().last_thread_first = between(0, 1) == 1;
    emulated_controls().resident_blocks = between(1, 2);
  }
};

TEST_P(HopperConvolutions, EachWidthMatchesADirectSum) {
  for (const int inputs : {1, 16, 29, 64}) {
    for (const int outputs : {13, 32})
      check({2, {2, 3, 1}, inputs, outputs, kKernels[0], {1, 1, 1}, false}, "hopper");
  }
}

TEST_P(HopperConvolutions, MatchADirectSumOnRandomShapes) {
  for (int trial = 0; trial < (emulated() ? 16 : 160); ++trial) {
    ConvLayer layer{between(1, 3), {},        8 << trial % 4, 16 << trial / 4 % 2,
                    kKernels[0],   {1, 1, 1}, false};
    do {
      for (int& length : layer.size) length = one_of({1, 2, between(3, 12), between(13, 40)});
    } while (layer.samples * volume(layer.size) > (emulated() ? 300 : 4000));
    vary_the_card();
    check(layer);
  }
}

// The mean is far from zero, as after a ReLU and a filter whose weights do not cancel.
TEST_P(HopperConvolutions, FindTheStatisticsOfWhatTheyStore) {
  for (const int outputs : {13, 32}) {
    vary_the_card();
    const ConvLayer layer{3, {5, 9, 18}, 8, outputs, kKernels[0], {1, 1, 1}, false};
    Graph graph;
    const auto random_input = [&](const Shape& shape, Layout layout) {
      const Variable variable(*runtime_.device, {DType::bf16, shape, layout});
      variable.upload(random_tensor(shape, random_, 1));
      return graph.read(variable);
    };
    const Value x = random_input(layer.input(), Layout::channels);
    const Value y =
        emit(ops::Conv{layer.window()}, x, random_input(layer.filter(), Layout::filter));
    const Variable statistics = graph.output(emit(ops::NormStatistics{1e-5F}, y));
    const Variable stored = graph.output(y);
    const Program program(graph, runtime_);
    program.run();

    const std::vector<double> values = as_doubles(stored.download());
    const std::vector<double> found = as_doubles(statistics.download());
    const int64_t voxels = volume(layer.size);
    for (int64_t i = 0; i < int64_t{layer.samples} * outputs; ++i) {
      const auto mean_of = [&](const auto& function) {
        double sum = 0;
        for (int64_t v = 0; v < voxels; ++v)
          sum += function(values[(i / outputs * voxels + v) * outputs + i % outputs]);
        return sum / double(voxels);
      };
      const double mean = mean_of(std::identity());
      const double stddev =
          std::sqrt(mean_of([&](double value) { return std::pow(value - mean, 2); }) + 1e-5);
      const int64_t at = i / outputs * 2 * outputs + i % outputs;
      EXPECT_NEAR(found[at], mean, 1e-5 * stddev);
      EXPECT_NEAR(found[at + outputs] * stddev, 1, 1e-5);
    }
    EXPECT_THAT(program.profile(1),
                testing::ElementsAre(testing::Field(&KernelProfile::plan, "hopper")));
  }
}

INGOT_ON_GPUS_IN_BF16(HopperConvolutions);

}  // namespace
}  // namespace ingot::test
