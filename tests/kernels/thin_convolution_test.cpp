#include "tests/kernels/convolution_check.h"

namespace ingot::test {
namespace {

using ThinConvolutions = Convolutions;

TEST_P(ThinConvolutions, EachWidthRunsOnOurKernelsEvenForOneVoxel) {
  for (const Index3& kernel : kKernels) {
    for (const int inputs : {1, 4, 16, 20, 64}) {
      for (const int outputs : {2, 4, 16, 32})
        check({2, {1, 1, 1}, inputs, outputs, kernel, {1, 1, 1}, outputs != 4}, "thin");
    }
  }
}

TEST_P(ThinConvolutions, MatchADirectSumOnRandomShapes) {
  for (int trial = 0; trial < (emulated() ? 240 : 720); ++trial) {
    ConvLayer layer{between(1, 3),
                    {},
                    one_of({1, 4, 8, 11, 16, 16, 20, 32, 40}),
                    one_of({2, 4, 9, 16, 16, 20, 32}),
                    kKernels[trial % 3],
                    {},
                    trial % 2 == 0};
    const int max_rows = (emulated() ? 250'000 : 1'000'000) / (layer.inputs * layer.outputs);
    do {
      for (int& length : layer.size) length = one_of({1, 2, 3, between(4, 12), between(13, 40)});
    } while (layer.samples * volume(layer.size) > std::min(max_rows, emulated() ? 1500 : 20'000));
    for (int& dilation : layer.dilation) dilation = one_of({1, 1, 2, 3, 4, 8, 16, 50});
    if (emulated()) {
      emulated_controls().last_thread_first = between(0, 1) == 1;
      emulated_controls().resident_blocks = between(1, 3);
    }
    check(layer);
  }
}

INGOT_ON_GPUS_IN_BF16(ThinConvolutions);

}  // namespace
}  // namespace ingot::test
