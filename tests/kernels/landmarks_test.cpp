// What the op table cannot say of STAR's kernels: degenerate maps, known values, and the odds of
// draws.
#include "engine/autograd.h"
#include "engine/ops/landmarks/adaptive_wing.h"
#include "engine/ops/landmarks/faces.h"
#include "engine/program.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

class LandmarkKernels : public OnEveryTarget {
 protected:
  static constexpr int kMap = 16;

  struct Result {
    double loss;
    std::vector<double> gradient;
  };

  Result star_loss(const std::function<float(int x, int y)>& map,
                   const kernels::LandmarkParams& params) {
    std::vector<float> values(size_t{kMap} * kMap);
    for (int i = 0; i < kMap * kMap; ++i) values[i] = map(i % kMap, i / kMap);
    const auto type = TensorType::activation(runtime_.dtype, 1, {1, kMap, kMap}, 1);
    Graph graph;
    const Value heat = graph.read(Variable::constant(HostTensor::of(values, type.shape), type));
    const Value target =
        graph.constant(HostTensor::of<float>({0.3F, -0.2F}, {1, 2, 1}), Layout::channels);
    const Value loss = emit(ops::LandmarkLoss{params, 1}, emit(ops::MapMoments{}, heat), target);
    const Value one = graph.constant(HostTensor::of<float>({1}), Layout::channels);
    const Variable gradient = graph.output(gradients(loss, one, std::array{heat})[0]);
    const Variable value = graph.output(loss);
    Program(graph, runtime_).run();
    return {as_doubles(value.download())[0], as_doubles(gradient.download())};
  }
};

TEST_P(LandmarkKernels, DegenerateHeatMapsGiveFiniteGradients) {
  const std::map<std::string, std::function<float(int, int)>> maps{
      {"empty", [](int, int) { return 0.F; }},
      {"nearly empty", [](int x, int y) { return x == 3 && y == 4 ? 5e-7F : 0; }},
      {"barely not empty", [](int x, int y) { return x == 3 && y == 4 ? 2e-6F : 0; }},
      {"one pixel", [](int x, int y) { return x == 13 && y == 1 ? 63.F : 0; }},
      {"one pixel and a trace",
       [](int x, int y) { return x == 15 && y == 15 ? 60.F : (x == 0 && y == 0 ? 1e-4F : 0); }},
      {"a line", [](int x, int y) { return float(x == y); }},
      {"flat", [](int, int) { return 1.F; }},
      {"round",
       [](int x, int y) {
         return std::exp(-(std::pow(float(x) - 7.5F, 2.F) + std::pow(float(y) - 7.5F, 2.F)) / 8);
       }},
      {"round, off the centre",
       [](int x, int y) { return float(std::abs(x - 11) + std::abs(y - 4) == 1); }}};
  for (const auto& [name, map] : maps) {
    for (const int form : {0, 1, 2}) {
      const Result result = star_loss(map, {kernels::LandmarkParams::Form(form)});
      EXPECT_TRUE(std::isfinite(result.loss) && result.loss > 0) << name;
      EXPECT_TRUE(std::ranges::all_of(result.gradient, [](double g) { return std::isfinite(g); }))
          << name;
      EXPECT_EQ(std::ranges::count(result.gradient, 0) == int64_t{kMap} * kMap,
                name == "empty" || name == "nearly empty")
          << name;
    }
  }
  // No variance, so each axis's smooth L1 is divided by the root of 1e-5.
  EXPECT_NEAR(star_loss(maps.at("empty"), {}).loss, (0.295 + 0.195) / std::sqrt(1e-5), 1e-3);
}

TEST_P(LandmarkKernels, APointMapHasUpstreamsValues) {
  Graph graph;
  const Variable map = graph.output(
      emit(ops::PointMaps{256},
           graph.constant(HostTensor::of<float>({100.3F, 57.8F}, {1, 2, 1}), Layout::channels)));
  Program(graph, runtime_).run();
  const std::vector<double> values = as_doubles(map.download());
  EXPECT_NEAR(values[14 * 64 + 24], 0.2460, 5e-5);
  EXPECT_NEAR(values[14 * 64 + 25], 0.5456, 5e-5);
  EXPECT_NEAR(values[15 * 64 + 24], 0.0224, 5e-5);
  EXPECT_NEAR(values[15 * 64 + 25], 0.0497, 5e-5);
}

class FaceDraws : public LandmarkKernels {
 protected:
  std::vector<kernels::FaceSample> draws(const kernels::FaceParams& params, int samples,
                                         int64_t step) {
    Graph graph;
    const std::vector<kernels::StoredFace> faces(samples, {0, 0, 0, {300, 200}, 128, 1});
    const Variable drawn =
        graph.output(emit(ops::SampleFaces{params}, graph.constant(HostTensor::of<int64_t>({step})),
                          graph.constant(HostTensor::of(faces))));
    Program(graph, runtime_).run();
    const HostTensor bytes = drawn.download();
    return {bytes.values<kernels::FaceSample>().begin(), bytes.values<kernels::FaceSample>().end()};
  }

  static constexpr kernels::FaceAugmentation kOdds{1,    0.5F, 0.3F, 0.1F, 0.05F,
                                                   0.4F, 0.3F, 0.2F, 0.2F, 0.2F};
};

TEST_P(FaceDraws, FollowTheirOdds) {
  using Draw = const kernels::FaceSample&;
  const auto all = draws({1, 256, 0, kOdds}, 40'000, 0);
  const auto mean = [&](const auto& of) {
    return std::transform_reduce(all.begin(), all.end(), 0.0, std::plus(),
                                 [&](Draw d) { return double(of(d)); }) /
           40'000;
  };
  const auto stddev = [&](const auto& of) {
    return std::sqrt(mean([&](Draw d) { return std::pow(of(d), 2); }));
  };
  EXPECT_NEAR(mean([](Draw d) { return d.mirrored; }), 0.5, 0.025);
  EXPECT_NEAR(mean([](Draw d) { return d.hole[2] >= d.hole[0]; }), 0.4, 0.025);
  EXPECT_NEAR(mean([](Draw d) { return d.blur > 1; }), 0.3 * (1 - 2 / 12.8), 0.025);
  EXPECT_NEAR(mean([](Draw d) { return d.gamma < 1; }), 0.1, 0.015);
  EXPECT_NEAR(mean([](Draw d) { return d.gamma > 1; }), 0.1, 0.015);
  EXPECT_NEAR(mean([](Draw d) { return d.noise; }), 0.2 * 0.25, 0.006);
  EXPECT_NEAR(mean([](Draw d) { return d.grey; }), 0.2, 0.02);
  EXPECT_NEAR(stddev([](Draw d) { return std::atan2(-d.to_crop.xy, d.to_crop.yy); }), 0.3, 0.012);
  EXPECT_NEAR(stddev([](Draw d) { return std::hypot(d.to_crop.xy, d.to_crop.yy) / 2 - 1; }), 0.1,
              0.004);
  EXPECT_NEAR(stddev([](Draw d) { return d.to_crop({300, 200}).y - 127.5; }), 12.75, 0.5);
  for (Draw d : all) {
    EXPECT_EQ(d.mirrored, d.to_crop.xx * d.to_crop.yy < d.to_crop.xy * d.to_crop.yx);
    const kernels::Point2 back = d.to_picture(d.to_crop({280, 230}));
    EXPECT_NEAR(back.x, d.mirrored ? 279 : 280, 1e-3);  // as COFW's is
    EXPECT_NEAR(back.y, 230, 1e-3);
  }
}

TEST_P(FaceDraws, DependOnTheSampleAndNotOnItsRank) {
  const auto whole = draws({1, 256, 0, kOdds}, 5, 6);
  const auto part = draws({1, 256, 3, kOdds}, 2, 6);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(part[i].face, i);
    EXPECT_EQ(part[i].to_crop.x0, whole[3 + i].to_crop.x0);
  }
  EXPECT_NE(draws({1, 256, 0, kOdds}, 5, 10)[0].to_crop.x0, whole[0].to_crop.x0);

  kernels::FaceAugmentation none = kOdds;
  none.any = 0;
  const kernels::Point2 corner = draws({1, 256, 0, none}, 1, 6)[0].to_crop({236, 136});
  EXPECT_EQ(std::pair(corner.x, corner.y), std::pair(-0.5F, -0.5F));
}

INGOT_ON_EVERY_TARGET(LandmarkKernels);
INGOT_ON_EVERY_TARGET(FaceDraws);

}  // namespace
}  // namespace ingot::test
