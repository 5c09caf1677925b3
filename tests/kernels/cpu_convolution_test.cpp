#include "kernels/cpu/conv/providers.h"
#include "tests/kernels/convolution_check.h"

namespace ingot::test {
namespace {

using CpuConvolutions = Convolutions;

TEST_P(CpuConvolutions, MatchADirectSumOnRandomShapes) {
  const std::vector widths{1, 2, 3, 6, 7, 8, 9, 16, 20, 24, 37};
  for (int trial = 0; trial < 200; ++trial) {
    ConvLayer layer{between(1, 3), {}, one_of(widths), one_of(widths), {}, {}, trial % 4 == 0};
    layer.padded = trial % 5 != 0;
    const auto voxels = [&] {
      return layer.samples * volume(layer.window().output_size(layer.size));
    };
    do {
      for (int a = 0; a < 3; ++a) {
        layer.size[a] = one_of({1, 2, between(3, 9), between(10, 30)});
        layer.kernel[a] = one_of({1, 2, 3, 3, a == 2 ? 7 : 1});
        layer.dilation[a] = one_of({1, 1, 1, 2, 5});
        layer.stride[a] = one_of({1, 1, 1, 2, 3});
      }
    } while (voxels() == 0 ||
             voxels() * volume(layer.kernel) * layer.inputs * layer.outputs > 200'000);
    check(layer);
  }
}

// More blocks of voxels than slabs, and more panels than one job takes.
TEST_P(CpuConvolutions, MatchADirectSumWhereTheWorkIsCutUp) {
  check({2, {9, 20, 21}, 2, 3, {3, 3, 3}, {1, 1, 1}, false});
  check({1, {3, 8, 9}, 24, 5, {3, 3, 3}, {1, 1, 1}, false});
}

// Most shapes have one provider. A pointwise one has two, and the second is used only when asked
// for.
TEST_P(CpuConvolutions, EachProviderCanBeForced) {
  for (const cpu::ConvProvider& provider : cpu::kConvProviders) {
    runtime_ = {GetParam().open({.cpu_convolution = std::string(provider.name)})};
    check({2, {3, 5, 7}, 9, 20, {1, 1, 1}, {1, 1, 1}, true});
    const kernels::Convolution pointwise{{}, DType::f32, {}, 1, {1, 1, 8}, 8, 8, {}, {}, {}};
    EXPECT_EQ(runtime_.device->prepare(pointwise, {}).plan, provider.name);
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuConvolutions, testing::Values(Target{Target::Kind::cpu, DType::f32}),
                         [](const auto& instance) { return instance.param.name(); });

}  // namespace
}  // namespace ingot::test
