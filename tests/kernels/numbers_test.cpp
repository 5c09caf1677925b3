#include <gtest/gtest.h>

#include "kernels/core/dtype.h"
#include "kernels/core/random.h"
#include "kernels/elementwise/activations.h"
#include "kernels/optimizer/schedule.h"

namespace ingot::kernels {
namespace {

TEST(Philox, GivesTheAuthorsKnownAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0), (Words4{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822),
            (Words4{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST(Random, EachPartOfItsKeyChangesTheStream) {
  const float first = Random(1, 2, 3, Use::noise, 4).uniform();
  EXPECT_EQ(first, Random(1, 2, 3, Use::noise, 4).uniform());
  for (Random other : {Random(9, 2, 3, Use::noise, 4), Random(1, 9, 3, Use::noise, 4),
                       Random(1, 2, 9, Use::noise, 4), Random(1, 2, 3, Use::blur, 4),
                       Random(1, 2, 3, Use::noise, 9)}) {
    EXPECT_NE(first, other.uniform());
  }
}

TEST(Random, NormalValuesHaveTheNormalMoments) {
  constexpr int kCount = 200'000;
  const Random random(5, 0, 0, Use::noise);
  std::array<double, 4> moments{};
  for (int i = 0; i < kCount; ++i) {
    for (int power = 1; power <= 4; ++power)
      moments[power - 1] += std::pow(random.normal_at(i), power) / kCount;
  }
  EXPECT_NEAR(moments[0], 0, 0.01);
  EXPECT_NEAR(moments[1], 1, 0.01);
  EXPECT_NEAR(moments[2], 0, 0.03);
  EXPECT_NEAR(moments[3], 3, 0.08);
}

TEST(Logarithms, AreWithinRoundingOfTheLibrarys) {
  for (int step = 0; step < 8000; ++step) {
    const float x = 0.5F * std::pow(0.99F, float(step));
    EXPECT_NEAR(log_of_positive(Float8{} + x)[3] / std::log(double{x}), 1, 3e-7) << x;
    EXPECT_NEAR(log1p_of_small(Float8{} + x)[3] / std::log1p(double{x}), 1, 3e-7) << x;
  }
}

TEST(Bf16, RoundsToNearestAndTiesToEven) {
  EXPECT_EQ(float(Bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(float(Bf16(1 + 0x1.8p-7F)), 1 + 0x1p-6F);
  EXPECT_EQ(float(Bf16(-1 - 0x1.1p-8F)), -1 - 0x1p-7F);
  EXPECT_EQ(float(Bf16(INFINITY)), INFINITY);
  EXPECT_TRUE(std::isnan(float(Bf16(same_bits<float>(0xFFFFFFFFU)))));
  EXPECT_TRUE(std::isnan(float(Bf16(same_bits<float>(0x7F800001U)))));
}

TEST(Schedule, PolynomialLevelsAreNnUnetsEpochs) {
  const Schedule schedule{.curve = Schedule::Curve::polynomial,
                          .peak_rate = 0.01,
                          .steps = 250'000,
                          .levels = 1000,
                          .power = 0.9};
  for (const int epoch : {0, 1, 499, 999}) {
    for (const int within : {0, 249}) {
      EXPECT_DOUBLE_EQ(schedule.rate(epoch * 250 + within),
                       0.01 * std::pow(1 - epoch / 1000.0, 0.9));
    }
  }
}

TEST(Schedule, CosineFollowsItsWarmUp) {
  const Schedule schedule{.curve = Schedule::Curve::cosine,
                          .peak_rate = 3,
                          .final_rate = 1,
                          .steps = 110,
                          .warmup_steps = 10};
  EXPECT_DOUBLE_EQ(schedule.rate(0), 0.3);
  EXPECT_DOUBLE_EQ(schedule.rate(10), 3);
  EXPECT_DOUBLE_EQ(schedule.rate(60), 2);
  EXPECT_DOUBLE_EQ(schedule.rate(500), 1);
}

// torch.optim.lr_scheduler.StepLR(step_size=5, gamma=0.5), over 50 epochs of 7 steps.
TEST(Schedule, StepsCutTheRateAfterEachPeriod) {
  const Schedule schedule{
      .curve = Schedule::Curve::steps, .peak_rate = 1, .steps = 350, .factor = 0.5, .period = 0.1};
  for (int step = 0; step < 350; ++step)
    EXPECT_EQ(schedule.rate(step), std::ldexp(1, -(step / 7 / 5))) << step;
}

TEST(Schedule, MilestonesCutTheRate) {
  const Schedule schedule{.curve = Schedule::Curve::milestones,
                          .peak_rate = 1,
                          .steps = 100,
                          .factor = 0.5,
                          .milestone_count = 2,
                          .milestones = {0.7, 0.9}};
  EXPECT_EQ(schedule.rate(69), 1);
  EXPECT_EQ(schedule.rate(70), 0.5);
  EXPECT_EQ(schedule.rate(99), 0.25);
}

}  // namespace
}  // namespace ingot::kernels
