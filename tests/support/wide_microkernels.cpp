#include "tests/support/wide_microkernels.h"

#include "kernels/cpu/simd/instantiate.h"

namespace ingot::test {

const cpu::Microkernels& emulated_avx512() {
  static constexpr auto kWide = cpu::simd::instantiate<16, cpu::simd::Baseline>("emulated AVX-512");
  return kWide;
}

}  // namespace ingot::test
