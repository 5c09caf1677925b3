#include "kernels/cpu/simd/microkernels.h"

#include "tests/support/tensors.h"
#include "tests/support/wide_microkernels.h"

namespace ingot::test {
namespace {

// Every size of register tile, at addresses and pitches that no aligned move could take.
TEST(Microkernels, GemmMatchesAPlainSumAndWritesNothingElse) {
  using enum DeviceOptions::InstructionSet;
  constexpr int kDepth = 3, kBatch = 2, kPitch = 139, kMostRows = 17;
  std::mt19937 random(2);
  std::vector<float> a(1 + kBatch * kMostRows * kDepth), b(1 + kBatch * kDepth * kPitch),
      before(1 + kMostRows * kPitch);
  for (auto* values : {&a, &b, &before})
    std::ranges::generate(*values, [&] { return float(random() % 9); });

  for (const auto* simd :
       {&cpu::microkernels_for(avx2), &cpu::microkernels_for(avx512), &emulated_avx512()}) {
    for (int rows = 1; rows <= kMostRows; ++rows) {
      for (int columns = 8; columns < kPitch; columns += 8) {
        const bool accumulates = random() % 2 == 0;
        std::vector<float> c = before, expected = before;
        simd->gemm({.rows = rows,
                    .columns = columns,
                    .depth = kDepth,
                    .a = &a[1],
                    .a_row = kDepth,
                    .b = &b[1],
                    .b_row = kPitch,
                    .c = &c[1],
                    .c_row = kPitch,
                    .accumulates = accumulates,
                    .batch = kBatch,
                    .a_batch = int64_t{kMostRows} * kDepth});
        for (int i = 0; i < rows * columns; ++i) {
          const int row = i / columns, column = i % columns;
          float& sum = expected[1 + row * kPitch + column];
          if (!accumulates) sum = 0;
          for (int k = 0; k < kBatch * kDepth; ++k)
            sum += a[1 + (k / kDepth * kMostRows + row) * kDepth + k % kDepth] *
                   b[1 + k * kPitch + column];
        }
        ASSERT_TRUE(c == expected) << simd->name << ", " << rows << " by " << columns;
      }
    }
  }
}

TEST(Microkernels, TheSettingCapsTheInstructionSet) {
  EXPECT_NE(cpu::microkernels_for(DeviceOptions::InstructionSet::avx2).name, "AVX-512");
  EXPECT_EQ(cpu::microkernels_for(DeviceOptions::InstructionSet::avx2).panel, 16);
}

}  // namespace
}  // namespace ingot::test
