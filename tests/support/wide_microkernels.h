#pragma once

#include "kernels/cpu/simd/microkernels.h"

namespace ingot::test {

// The microkernels at AVX-512's width and tile sizes, in instructions that every processor has.
const cpu::Microkernels& emulated_avx512();

}  // namespace ingot::test
