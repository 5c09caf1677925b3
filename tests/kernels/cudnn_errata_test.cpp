#include "kernels/cuda/conv/cudnn_errata.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

// The installed cuDNN shows only the first of these rules: see deviceless_test.cpp.
TEST(CudnnErrata, BanEachEngineOnlyWhereItFails) {
  using cuda::is_banned;
  using enum kernels::Convolution::Pass;
  EXPECT_TRUE(is_banned(23, dgrad, true, {92800, 130601, 90}));
  EXPECT_FALSE(is_banned(23, dgrad, false, {92800, 130601, 90}));
  EXPECT_FALSE(is_banned(23, forward, true, {91500, 130100, 90}));

  EXPECT_TRUE(is_banned(5, forward, false, {92301, 130100, 86}));
  EXPECT_FALSE(is_banned(5, forward, false, {92300, 130100, 86}));
  EXPECT_FALSE(is_banned(5, forward, false, {92400, 130100, 86}));
  EXPECT_FALSE(is_banned(5, forward, false, {92301, 130100, 89}));

  for (const int engine : {58, 63}) {
    EXPECT_TRUE(is_banned(engine, wgrad, false, {92300, 130600, 120}));
    EXPECT_FALSE(is_banned(engine, wgrad, false, {92300, 130601, 120}));
    EXPECT_FALSE(is_banned(engine, wgrad, false, {92200, 130100, 120}));
    EXPECT_FALSE(is_banned(engine, wgrad, false, {92300, 130100, 100}));
  }
}

}  // namespace
}  // namespace ingot::test
