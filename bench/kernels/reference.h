// Inputs for a problem, with the right answer. That is worked out in float64 from the definitions
// in ingot/kernel.h, and shares no code with any of Ingot's kernels.
#pragma once

#include "bench/kernels/problem.h"

namespace ingot::bench {

struct TestCase {
  std::vector<HostTensor> inputs, outputs;  // in float, and with no padding
};

// Returns uniform values that use all the digits of `dtype`, and no more.
HostTensor noise(const Shape& shape, DType dtype, uint64_t seed, float low = -1, float high = 1);

TestCase make_test_case(const Problem& problem, uint64_t seed);

}  // namespace ingot::bench
