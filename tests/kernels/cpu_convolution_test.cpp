#include "tests/kernels/convolution_check.h"

namespace ingot::test {
namespace {

class CpuConvolutions : public Convolutions {
 protected:
  int any_width() { return one_of({1, 2, 3, 6, 7, 8, 9, 16, 20, 24, 37, 56, 72}); }
};

int64_t products_of(const ConvLayer& layer) {
  return layer.samples * volume(layer.window().output_size(layer.size)) * volume(layer.kernel) *
         layer.inputs * layer.outputs;
}

TEST_P(CpuConvolutions, MatchADirectSumOnRandomShapes) {
  for (int trial = 0; trial < 200; ++trial) {
    ConvLayer layer{between(1, 3), {}, any_width(), any_width(), {}, {}, trial % 4 == 0};
    layer.padded = trial % 5 != 0;
    do {
      for (int a = 0; a < 3; ++a) {
        layer.size[a] = one_of({1, 2, between(3, 9), between(10, 30)});
        layer.kernel[a] = one_of({1, 2, 3, 3, a == 2 ? 7 : 1});
        layer.dilation[a] = one_of({1, 1, 1, 2, 5});
        layer.stride[a] = one_of({1, 1, 1, 2, 3});
      }
    } while (products_of(layer) == 0 || products_of(layer) > 200'000);
    check(layer);
  }
}

// Any axis may be the one that is summed directly, and it may have one slice.
TEST_P(CpuConvolutions, WinogradMatchesADirectSumOnRandomShapes) {
  int passes = 0;
  for (int trial = 0; trial < 100; ++trial) {
    ConvLayer layer{between(1, 3), {}, 0, 0, {3, 3, 3}, {}, trial % 3 == 0};
    const int slice_axis = between(0, 2);
    layer.kernel[slice_axis] = one_of({1, 3});
    do {
      layer.inputs = any_width(), layer.outputs = any_width();
      for (int a = 0; a < 3; ++a) {
        layer.size[a] = a == slice_axis ? one_of({1, 2, between(3, 30)}) : between(6, 19);
        layer.dilation[a] = one_of({1, 1, 1, 2, 3});
      }
    } while (products_of(layer) > 1'000'000);
    passes += int(std::ranges::count(check(layer), "winograd"));
  }
  EXPECT_GT(passes, 200);
}

TEST_P(CpuConvolutions, MatchADirectSumWhereTheWorkIsCutUp) {
  constexpr Index3 kOne{1, 1, 1};
  check({2, {26, 23, 24}, 4, 2, {3, 3, 3}, kOne, true}, "winograd");  // blocks of slices, and slabs
  check({1, {1, 6, 7}, 520, 136, {1, 3, 3}, kOne, false}, "winograd");  // parts of the filter
  check({2, {1, 9, 37}, 5, 3, {1, 3, 3}, {1, 20, 2}, false});           // a dilation past the size
  check({2, {1, 30, 31}, 9, 20, kOne, kOne, true}, "im2col");           // slabs
  check({1, {1, 4, 5}, 301, 330, kOne, kOne, true}, "im2col");  // parts of a tap, and of the result
  check({1, {5, 8, 9}, 24, 5, {3, 3, 3}, kOne, false, {2, 2, 2}}, "im2col");  // parts of a patch
}

// More threads split the channels more finely, which must not reorder any sum.
TEST_P(CpuConvolutions, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (const ConvLayer& layer : {ConvLayer{2, {5, 12, 13}, 72, 137, {3, 3, 3}, {1, 1, 1}, true},
                                 ConvLayer{1, {8, 12, 30}, 16, 32, {3, 3, 3}, {1, 1, 1}, true},
                                 ConvLayer{1, {1, 8, 8}, 300, 200, {1, 3, 3}, {1, 1, 1}, false},
                                 ConvLayer{2, {1, 31, 30}, 170, 97, {1, 1, 1}, {1, 1, 1}, true}}) {
    const ConvOperands given{
        random_tensor(layer.input(), random_), random_tensor(layer.filter(), random_),
        random_tensor({layer.outputs}, random_), random_tensor(layer.output(), random_)};
    const auto on_threads = [&](int threads) {
      runtime_ = {GetParam().open({.threads = threads})};
      return compute(layer, given).results;
    };
    const auto alone = on_threads(1);
    for (const int threads : {3, 64})
      EXPECT_TRUE(on_threads(threads) == alone) << layer.text() << " on " << threads;
  }
}

// Small integers would hide a poor choice of interpolation points.
TEST_P(CpuConvolutions, WinogradRoundsLittleMoreThanADirectSum) {
  const ConvLayer layer{1, {6, 12, 12}, 32, 32, {3, 3, 3}, {1, 1, 1}, false};
  const ConvOperands given{random_tensor(layer.input(), random_),
                           random_tensor(layer.filter(), random_),
                           {},
                           random_tensor(layer.output(), random_)};
  const auto results = compute(layer, given).results, expected = direct_sums(layer, given);
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(close(results[i], expected[i], 2e-6)) << "result " << i;
}

INSTANTIATE_TEST_SUITE_P(, CpuConvolutions, testing::ValuesIn(cpu_targets()),
                         [](const auto& instance) { return instance.param.name(); });

}  // namespace
}  // namespace ingot::test
