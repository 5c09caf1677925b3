#include "kernels/cpu/simd/microkernels.h"

#include "kernels/cpu/simd/instantiate.h"

namespace ingot::cpu {
namespace {

#ifdef __AVX2__
constexpr std::string_view kBaselineName = "AVX2";
#else
constexpr std::string_view kBaselineName = "portable SIMD";
#endif

#ifdef __x86_64__
struct Avx512 {
  template <auto Function, class... Arguments>
  [[gnu::target("avx512f,avx512vl,fma")]] static void call(Arguments... arguments) {
    Function(arguments...);
  }
  static bool is_supported() {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl");
  }
};
#endif

}  // namespace

const Microkernels& microkernels_for([[maybe_unused]] DeviceOptions::InstructionSet cap) {
#ifdef __x86_64__
  static constexpr Microkernels kAvx512 = simd::instantiate<16, Avx512>("AVX-512");
  if (cap != DeviceOptions::InstructionSet::avx2 && Avx512::is_supported()) return kAvx512;
#endif
  static constexpr Microkernels kBaseline = simd::instantiate<8, simd::Baseline>(kBaselineName);
  return kBaseline;
}

}  // namespace ingot::cpu
