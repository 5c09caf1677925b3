// The kernels whose results are random, judged by what must hold of every draw.
#include <set>

#include "engine/ops/segmentation/clicks.h"
#include "engine/program.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using Voxels = std::set<Index3>;

// The 8-connected components in the first of the slices across `axis` that hold the most.
std::vector<Voxels> components_of_worst_slice(const Voxels& errors, int axis) {
  std::map<int, Voxels> slices{{0, {}}};
  for (const Index3& at : errors) slices[at[axis]].insert(at);
  Voxels left =
      std::ranges::max_element(slices, {}, [](auto& s) { return s.second.size(); })->second;
  std::vector<Voxels> components;
  while (!left.empty()) {
    std::vector<Index3> found{left.extract(left.begin()).value()};
    for (size_t i = 0; i < found.size(); ++i) {
      for (int n = 0; n < 27; ++n) {
        const Index3 next{found[i][0] + n / 9 - 1, found[i][1] + n / 3 % 3 - 1,
                          found[i][2] + n % 3 - 1};
        if (left.erase(next) > 0) found.push_back(next);
      }
    }
    components.emplace_back(found.begin(), found.end());
  }
  return components;
}

Voxels where(const Index3& size, const auto& holds) {
  Voxels found;
  for (int64_t i = 0; i < volume(size); ++i) {
    if (holds(i)) found.insert(unflatten(i, size));
  }
  return found;
}

class RandomDraws : public OnEveryTarget {
 protected:
  // What `draw` gives at each of the first steps.
  std::vector<HostTensor> drawn(int steps, const std::function<Value(Value key)>& draw) {
    Graph graph;
    const Variable step({DType::i64, {1}});
    const Variable result = graph.output(draw(emit(ops::MakeKey{3, 5}, graph.read(step))));
    const Program program(graph, runtime_);
    std::vector<HostTensor> results;
    for (int64_t i = 0; i < steps; ++i) {
      step.upload(HostTensor::of<int64_t>({i}));
      program.run();
      results.push_back(result.download());
    }
    return results;
  }

  std::vector<HostTensor> clicks(const HostTensor& proposal, const HostTensor& labels,
                                 const kernels::ClickParams& params, int steps = 1) {
    return drawn(steps, [&](Value key) {
      return emit(ops::SimulateClicks{params}, key.graph->constant(proposal),
                  key.graph->constant(labels), key);
    });
  }

  HostTensor speckles(const Index3& size, int percent) {
    HostTensor mask(DType::i16, ops::labels_type(1, size).shape);
    for (int16_t& label : mask.values<int16_t>()) label = int16_t(int(random_() % 100) < percent);
    return mask;
  }

  std::mt19937 random_{11};
};

// With a click on every pixel, nothing is left to chance.
TEST_P(RandomDraws, ClicksFallInTheLargeComponentsOfEachWorstSlice) {
  for (const auto& [size, percent] : {std::pair{Index3{9, 21, 14}, 55},
                                      {{1, 30, 41}, 40},
                                      {{17, 1, 5}, 60},
                                      {{1, 1, 1}, 100},
                                      {{6, 7, 8}, 0}}) {
    const HostTensor proposal = speckles(size, percent / 2);
    const HostTensor labels = speckles(size, percent);
    const int smallest = volume(size) == 1 ? 1 : 4;
    const HostTensor got = clicks(proposal, labels, {smallest, 1})[0];
    for (const int background : {0, 1}) {
      const Voxels errors = where(size, [&](int64_t i) {
        return proposal.values<int16_t>()[i] == background &&
               labels.values<int16_t>()[i] != background;
      });
      Voxels wanted;
      for (int axis = 0; axis < 3; ++axis) {
        for (Voxels& component : components_of_worst_slice(errors, axis)) {
          if (std::ssize(component) >= smallest) wanted.merge(component);
        }
      }
      const auto plane = got.values<uint8_t>().subspan(background * volume(size));
      EXPECT_EQ(where(size, [&](int64_t i) { return plane[i] == 1; }), wanted) << size[0];
    }
  }
}

TEST_P(RandomDraws, AComponentGetsAClickForEachHundredPixelsEvenlySpread) {
  // Flat, so that the other two axes see only lines, which are too small.
  const Index3 size{1, 12, 29};
  HostTensor labels = speckles(size, 0);
  const auto in_wedge = [](const Index3& at) {
    return at[1] < 10 && at[2] < 2 * at[1] + 2;
  };  // 110
  for (int64_t i = 0; i < volume(size); ++i) {
    const Index3 at = unflatten(i, size);
    labels.values<int16_t>()[i] = int16_t(in_wedge(at) || at[1] == 11);  // and a line of 29
  }
  std::map<Index3, int> hits;
  constexpr int kSteps = 275;
  for (const HostTensor& got : clicks(speckles(size, 0), labels, {30, 100}, kSteps)) {
    const Voxels clicked = where(size, [&](int64_t i) { return got.values<uint8_t>()[i] == 1; });
    ASSERT_EQ(std::ranges::count(got.values<uint8_t>(), 1), 2);
    ASSERT_TRUE(clicked.size() == 2 && std::ranges::all_of(clicked, in_wedge));
    for (const Index3& at : clicked) ++hits[at];
  }
  const double expected = 2.0 * kSteps / 110;
  double chi_squared = expected * double(110 - hits.size());
  for (const auto& [at, count] : hits)
    chi_squared += (count - expected) * (count - expected) / expected;
  EXPECT_LT(chi_squared, 160.4);  // the 0.999 quantile, with 109 degrees of freedom
}

TEST_P(RandomDraws, EachAxisHasItsOwnScaleAngleAndMirror) {
  const auto matrices = [&](const kernels::AffineParams& params) {
    return drawn(200, [&](Value key) { return emit(ops::SampleAffine{params}, key); });
  };
  std::set<int> mirrorings;
  std::vector<double> scales;
  for (const HostTensor& matrix : matrices({0.8F, 1.25F, 0, 0.5F})) {
    const auto m = matrix.values<float>();
    EXPECT_EQ(std::ranges::count(m, 0), 6);
    EXPECT_NE(std::abs(m[0]), std::abs(m[4]));
    mirrorings.insert(int(m[0] < 0) + 2 * int(m[4] < 0) + 4 * int(m[8] < 0));
    for (const int i : {0, 4, 8}) scales.push_back(1 / std::abs(m[i]));
  }
  EXPECT_EQ(mirrorings.size(), 8);
  EXPECT_NEAR(std::ranges::min(scales), 0.803, 0.0031);
  EXPECT_NEAR(std::ranges::max(scales), 1.247, 0.0031);

  std::array<double, 3> widest{};
  for (const HostTensor& matrix : matrices({1, 1, 0.01F, 0})) {
    const auto m = matrix.values<float>();
    for (const int row : {0, 3, 6})
      EXPECT_NEAR(std::hypot(m[row], m[row + 1], m[row + 2]), 1, 1e-6);
    widest = {std::max<double>(widest[0], std::abs(m[5])),
              std::max<double>(widest[1], std::abs(m[2])),
              std::max<double>(widest[2], std::abs(m[1]))};
  }
  for (const double angle : widest) EXPECT_NEAR(angle, 0.01, 4e-4);
}

INGOT_ON_EVERY_TARGET(RandomDraws);

}  // namespace
}  // namespace ingot::test
