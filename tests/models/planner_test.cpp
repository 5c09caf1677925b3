#include "models/unet/planner.h"

#include <gtest/gtest.h>

#include <random>

namespace ingot::unet {
namespace {

std::string axes_of(const Plan& plan, Index3 Stage::* member) {
  std::vector<std::string> words;
  for (const Stage& stage : plan.stages)
    words.push_back(fmt::format("{}", fmt::join(stage.*member, "")));
  return fmt::format("{}", fmt::join(words, " "));
}

Plan plan_for(const Vector3& spacing, const Index3& size, int cases, int labels,
              const PlanRequest& request = {},
              PlannedConfiguration configuration = PlannedConfiguration::fullres) {
  return make_plan(std::vector<CaseFingerprint>(cases, {spacing, size, size}), {"MRI"}, labels,
                   request, configuration);
}

TEST(Planner, GivesUpstreamsPlans) {
  struct Row {
    Vector3 spacing;
    Index3 size;
    int cases, labels;
    Index3 patch;
    int batch;
    const char *strides, *kernels;
    int64_t cost;
    bool batch_dice;
  };
  for (const Row& row : {Row{{1, 1, 1},
                             {36, 50, 35},
                             260,
                             3,
                             {40, 56, 40},
                             9,
                             "111 222 222 222",
                             "333 333 333 333",
                             19'174'400,
                             false},
                         Row{{1, 1, 1},
                             {138, 169, 138},
                             484,
                             4,
                             {128, 128, 128},
                             2,
                             "111 222 222 222 222 222",
                             "333 333 333 333 333 333",
                             454'893'568,
                             false},
                         Row{{1.37, 1.25, 1.25},
                             {115, 320, 232},
                             20,
                             2,
                             {80, 192, 160},
                             2,
                             "111 222 222 222 222 122",
                             "333 333 333 333 333 333",
                             528'211'200,
                             false},
                         Row{{3.6, 0.625, 0.625},
                             {20, 320, 319},
                             32,
                             3,
                             {20, 320, 256},
                             2,
                             "111 122 122 222 222 122 122",
                             "133 133 333 333 333 333 333",
                             483'315'200,
                             false},
                         Row{{2.5, 0.8, 0.8},
                             {97, 512, 512},
                             50,
                             14,
                             {40, 224, 192},
                             2,
                             "111 122 222 222 222 122",
                             "133 333 333 333 333 333",
                             481'447'680,
                             true}}) {
    SCOPED_TRACE(row.cases);
    const Plan plan = plan_for(row.spacing, row.size, row.cases, row.labels);
    EXPECT_EQ(plan.patch, row.patch);
    EXPECT_EQ(plan.batch, row.batch);
    EXPECT_EQ(axes_of(plan, &Stage::stride), row.strides);
    EXPECT_EQ(axes_of(plan, &Stage::kernel), row.kernels);
    EXPECT_EQ(feature_map_size(plan, row.labels), row.cost);
    EXPECT_EQ(plan.batch_dice, row.batch_dice);
  }
}

// tests/upstream/test_nnunet_planners.py asks nnU-Net for these, on its large cases.
TEST(Planner, GivesUpstreamsPlansForEveryPreset) {
  using enum PlannedConfiguration;
  const std::vector<CaseFingerprint> cases{{{1.25, 0.75, 0.75}, {420, 400, 440}, {420, 400, 440}},
                                           {{1.5, 0.75, 0.75}, {380, 400, 440}, {380, 400, 440}}};
  struct Row {
    Planner planner;
    Index3 patch;
    int slices_in_batch;
    size_t configurations;
  };
  for (const Row& row :
       {Row{Planner::plain, {128, 128, 128}, 16, 4}, Row{Planner::resenc_m, {128, 128, 128}, 16, 4},
        Row{Planner::resenc_l, {192, 192, 192}, 46, 4},
        Row{Planner::resenc_xl, {192, 256, 256}, 68, 2}}) {
    const PlanRequest request{.planner = row.planner};
    EXPECT_EQ(configurations_for(cases, 3, request).size(), row.configurations);
    EXPECT_EQ(make_plan(cases, {"MRI"}, 3, request, fullres).patch, row.patch);
    const Plan flat = make_plan(cases, {"MRI"}, 3, request, slices);
    EXPECT_EQ(flat.patch, (Index3{1, 448, 448}));
    EXPECT_EQ(flat.batch, row.slices_in_batch);
  }
}

TEST(Planner, PutsTheCoarsestAxisFirst) {
  const Plan plan = plan_for({0.625, 0.625, 3.6}, {320, 319, 20}, 32, 3);
  EXPECT_EQ(plan.preprocessing.transpose, (Index3{2, 0, 1}));
  EXPECT_EQ(plan.patch, (Index3{20, 320, 256}));
}

TEST(Planner, AVeryCoarseAxisTakesItsTenthPercentile) {
  std::vector<CaseFingerprint> cases;
  for (int i = 0; i <= 10; ++i) cases.push_back({{2.0 + i, 1, 1}, {10, 64, 64}, {10, 64, 64}});
  EXPECT_EQ(make_plan(cases, {"MRI"}, 2, {}).preprocessing.spacing, (Vector3{3, 1, 1}));
  cases[0].spacing[0] = cases[1].spacing[0] = 0.5;
  EXPECT_EQ(make_plan(cases, {"MRI"}, 2, {}).preprocessing.spacing, (Vector3{1 + 1e-5, 1, 1}));
}

TEST(Planner, ChoosesNormalisationByNameAndCrop) {
  CaseFingerprint c{{1, 1, 1}, {20, 20, 20}, {14, 20, 20}, {{}, std::vector<float>(201), {}}};
  std::iota(c.ct_quantiles[1].begin(), c.ct_quantiles[1].end(), -50.F);
  const auto channels =
      make_plan(std::array{c}, {"T2", "Ct", "noNorm"}, 2, {}).preprocessing.channels;
  EXPECT_TRUE(channels[0].scheme == Normalisation::Scheme::z_score && channels[0].masked);
  EXPECT_DOUBLE_EQ(channels[1].lowest, -49);
  EXPECT_DOUBLE_EQ(channels[1].highest, 149);
  EXPECT_DOUBLE_EQ(channels[1].mean, 50);
  EXPECT_DOUBLE_EQ(channels[1].stddev, std::sqrt((201.0 * 201 - 1) / 12));
  EXPECT_EQ(channels[2].scheme, Normalisation::Scheme::none);
}

TEST(Planner, EnlargesAPatchThatTheStridesDoNotDivide) {
  EXPECT_EQ(plan_for({1, 1, 1}, {40, 40, 40}, 5, 2, {.patch = Index3{36, 50, 35}}).patch,
            (Index3{40, 56, 40}));
}

TEST(Planner, AnyDataGivesANetworkThatCanBeBuilt) {
  std::mt19937 random(6);
  const auto spread = [&](double highest) {
    return std::pow(highest, std::uniform_real_distribution<>()(random));
  };
  for (int i = 0; i < 400; ++i) {
    const Vector3 spacing{0.1 * spread(100), 0.1 * spread(100), 0.1 * spread(100)};
    const Index3 size{int(spread(900)), int(spread(900)), int(spread(900))};
    const PlanRequest request{0.01 * spread(3000),
                              i % 2 == 0 ? std::vector{8, 16, 32} : std::vector<int>{}};
    const Plan plan = plan_for(spacing, size, 10, 3, request);
    const Description description{
        {"MRI"}, segmentation::LabelScheme::parse({{"a", 1}}, nullptr), plan};
    ASSERT_NO_THROW(Description::from_json(description.to_json())) << description.to_json();
    ASSERT_LE(feature_map_size(plan, 3), 7e7 * request.memory_gb.value_or(0))
        << description.to_json();
  }
}

}  // namespace
}  // namespace ingot::unet
