// Our own convolution kernels against a direct sum. All values are small integers, so every sum is
// exact in any order, and a single misplaced term shows.
#include <gmock/gmock.h>

#include "engine/autograd.h"
#include "engine/ops/convolution.h"
#include "engine/ops/norm.h"
#include "engine/ops/relu.h"
#include "engine/program.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

struct Layer {
  int samples;
  Index3 size;
  int inputs, outputs;
  Index3 kernel, dilation;
  bool fused;  // with a ReLU before it, and a bias and a ReLU after

  Shape activation(int channels) const { return {samples, size[0], size[1], size[2], channels}; }
  Shape filter() const { return {outputs, kernel[0], kernel[1], kernel[2], inputs}; }
  std::string text() const {
    return fmt::format("{} to {} channels, {} x {}, kernel {}, dilation {}{}", inputs, outputs,
                       samples, fmt::join(size, "x"), fmt::join(kernel, "x"),
                       fmt::join(dilation, "x"), fused ? ", fused" : "");
  }
};

struct Operands {
  HostTensor x, w, bias, dy;
};

// Calls visit(element of x, element of w, element of y) for each product in the convolution.
void for_products(const Layer& layer, const auto& visit) {
  const int64_t voxels = volume(layer.size);
  const int64_t taps = volume(layer.kernel);
  for (int64_t row = 0; row < layer.samples * voxels; ++row) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      Index3 at = unflatten(row % voxels, layer.size);
      for (int a = 0; a < 3; ++a)
        at[a] += (unflatten(tap, layer.kernel)[a] - layer.kernel[a] / 2) * layer.dilation[a];
      if (!contains(layer.size, at)) continue;
      const int64_t source = row / voxels * voxels + flatten(at, layer.size);
      for (int o = 0; o < layer.outputs; ++o) {
        for (int i = 0; i < layer.inputs; ++i)
          visit(source * layer.inputs + i, (o * taps + tap) * layer.inputs + i,
                row * layer.outputs + o);
      }
    }
  }
}

// y, and the gradients of x, w and the bias.
std::vector<std::vector<double>> direct_sums(const Layer& layer, const Operands& given) {
  std::vector<double> x = as_doubles(given.x);
  std::vector<double> dy = as_doubles(given.dy);
  const std::vector<double> w = as_doubles(given.w);
  std::vector<double> y(dy.size());
  std::vector<double> dx(x.size());
  std::vector<double> dw(w.size());
  std::vector<double> bias_grad(layer.outputs);
  for (double& value : x) value = layer.fused ? std::max(value, 0.0) : value;
  for_products(layer, [&](int64_t i, int64_t k, int64_t o) { y[o] += x[i] * w[k]; });
  for (size_t o = 0; layer.fused && o < y.size(); ++o) {
    y[o] = std::max(y[o] + given.bias.values<float>()[o % layer.outputs], 0.0);
    dy[o] *= double(y[o] > 0);
    bias_grad[o % layer.outputs] += dy[o];
  }
  for_products(layer, [&](int64_t i, int64_t k, int64_t o) {
    if (!layer.fused || x[i] > 0) dx[i] += dy[o] * w[k];
    dw[k] += dy[o] * x[i];
  });
  if (layer.fused) return {y, dx, dw, bias_grad};
  return {y, dx, dw};
}

class ThinConvolutions : public OnEveryTarget {
 protected:
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }
  int one_of(const std::vector<int>& values) { return values[random_() % values.size()]; }

  HostTensor signs(const Shape& shape) {
    HostTensor tensor(DType::f32, shape);
    for (float& value : tensor.values<float>()) value = float(between(-1, 1));
    return tensor;
  }

  // With `plan`, each pass that it serves must have run on it.
  void check(const Layer& layer, const std::string& plan = {}) {
    SCOPED_TRACE(layer.text());
    const Operands given{signs(layer.activation(layer.inputs)), signs(layer.filter()),
                         signs({layer.outputs}), signs(layer.activation(layer.outputs))};
    Graph graph;
    const auto uploaded = [&](const HostTensor& values, DType dtype,
                              Layout layout = Layout::channels) {
      const Variable variable(*runtime_.device, {dtype, values.shape(), layout});
      variable.upload(values);
      return graph.read(variable);
    };
    Window window{layer.kernel, {1, 1, 1}, {}, layer.dilation};
    for (int a = 0; a < 3; ++a) window.padding[a] = layer.kernel[a] / 2 * layer.dilation[a];
    std::vector<Value> wanted{uploaded(given.x, DType::bf16),
                              uploaded(given.w, DType::bf16, Layout::filter)};
    Value y =
        emit(ops::Conv{window}, layer.fused ? emit(ops::Relu{}, wanted[0]) : wanted[0], wanted[1]);
    if (layer.fused)
      y = emit(ops::Relu{},
               emit(ops::AddBias{}, y, wanted.emplace_back(uploaded(given.bias, DType::f32))));
    std::vector<Variable> results{graph.output(y)};
    for (const Value& gradient : gradients(y, uploaded(given.dy, DType::bf16), wanted))
      results.push_back(graph.output(gradient));

    const Program program(graph, runtime_);
    for (const Variable& result : results)
      result.upload_at(0, std::vector<std::byte>(result.type().bytes(), std::byte{0xFF}));
    program.run();
    const auto expected = direct_sums(layer, given);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(close(as_doubles(results[i].download()), expected[i], 0)) << "result " << i;
    if (plan.empty()) return;
    const int passes = plan == "hopper" && layer.inputs <= 8 ? 2 : 3;  // an image has no gradient
    EXPECT_EQ(std::ranges::count(program.profile(1), plan, &KernelProfile::plan), passes);
  }

  bool emulated() const { return GetParam().kind == Target::Kind::emulated_gpu; }
  void TearDown() override {
    if (!IsSkipped() && emulated()) emulated_controls() = {};
  }

  static constexpr std::array<Index3, 3> kKernels{{{3, 3, 3}, {3, 3, 1}, {1, 1, 1}}};
  std::mt19937 random_{7};
};

TEST_P(ThinConvolutions, EachWidthRunsOnOurKernelsEvenForOneVoxel) {
  for (const Index3& kernel : kKernels) {
    for (const int inputs : {1, 4, 16, 20, 64}) {
      for (const int outputs : {2, 4, 16, 32})
        check({2, {1, 1, 1}, inputs, outputs, kernel, {1, 1, 1}, outputs != 4}, "thin");
    }
  }
}

TEST_P(ThinConvolutions, MatchADirectSumOnRandomShapes) {
  for (int trial = 0; trial < (emulated() ? 240 : 720); ++trial) {
    Layer layer{between(1, 3),
                {},
                one_of({1, 4, 8, 11, 16, 16, 20, 32, 40}),
                one_of({2, 4, 9, 16, 16, 20, 32}),
                kKernels[trial % 3],
                {},
                trial % 2 == 0};
    const int most_rows = (emulated() ? 250'000 : 1'000'000) / (layer.inputs * layer.outputs);
    do {
      for (int& length : layer.size) length = one_of({1, 2, 3, between(4, 12), between(13, 40)});
    } while (layer.samples * volume(layer.size) > std::min(most_rows, emulated() ? 1500 : 20'000));
    for (int& dilation : layer.dilation) dilation = one_of({1, 1, 2, 3, 4, 8, 16, 50});
    if (emulated()) {
      emulated_controls().last_thread_first = between(0, 1) == 1;
      emulated_controls().resident_blocks = between(1, 3);
    }
    check(layer);
  }
}

// Under --deterministic a card takes its Hopper kernels, if it has any, for all that they serve.
class HopperConvolutions : public ThinConvolutions {
 protected:
  void SetUp() override {
    ThinConvolutions::SetUp();
    if (IsSkipped() || emulated()) return;
    if (runtime_.device->description().find("sm_90") == std::string::npos)
      GTEST_SKIP() << "this GPU is not a Hopper";
  }
  void vary_the_card() {
    if (!emulated()) return;
    emulated_controls().last_thread_first = between(0, 1) == 1;
    emulated_controls().resident_blocks = between(1, 2);
  }
};

TEST_P(HopperConvolutions, EachWidthMatchesADirectSum) {
  for (const int inputs : {1, 16, 29, 64}) {
    for (const int outputs : {13, 32})
      check({2, {2, 3, 1}, inputs, outputs, kKernels[0], {1, 1, 1}, false}, "hopper");
  }
}

TEST_P(HopperConvolutions, MatchADirectSumOnRandomShapes) {
  for (int trial = 0; trial < (emulated() ? 16 : 160); ++trial) {
    Layer layer{between(1, 3), {},        8 << trial % 4, 16 << trial / 4 % 2,
                kKernels[0],   {1, 1, 1}, false};
    do {
      for (int& length : layer.size) length = one_of({1, 2, between(3, 12), between(13, 40)});
    } while (layer.samples * volume(layer.size) > (emulated() ? 300 : 4000));
    vary_the_card();
    check(layer);
  }
}

// The mean is far from zero, as after a ReLU and a filter whose weights do not cancel.
TEST_P(HopperConvolutions, FindTheStatisticsOfWhatTheyStore) {
  for (const int outputs : {13, 32}) {
    vary_the_card();
    const Layer layer{3, {5, 9, 18}, 8, outputs, kKernels[0], {1, 1, 1}, false};
    Graph graph;
    const auto random_input = [&](const Shape& shape, Layout layout) {
      const Variable variable(*runtime_.device, {DType::bf16, shape, layout});
      variable.upload(random_tensor(shape, random_, 1));
      return graph.read(variable);
    };
    const Value x = random_input(layer.activation(layer.inputs), Layout::channels);
    const Value y = emit(ops::Conv{{kKernels[0], {1, 1, 1}, {1, 1, 1}}}, x,
                         random_input(layer.filter(), Layout::filter));
    const Variable statistics = graph.output(emit(ops::NormStatistics{1e-5F}, y));
    const Variable stored = graph.output(y);
    const Program program(graph, runtime_);
    program.run();

    const std::vector<double> values = as_doubles(stored.download());
    const std::vector<double> found = as_doubles(statistics.download());
    const int64_t voxels = volume(layer.size);
    for (int64_t i = 0; i < int64_t{layer.samples} * outputs; ++i) {
      const auto mean_of = [&](const auto& function) {
        double sum = 0;
        for (int64_t v = 0; v < voxels; ++v)
          sum += function(values[(i / outputs * voxels + v) * outputs + i % outputs]);
        return sum / double(voxels);
      };
      const double mean = mean_of(std::identity());
      const double deviation =
          std::sqrt(mean_of([&](double value) { return std::pow(value - mean, 2); }) + 1e-5);
      const int64_t at = i / outputs * 2 * outputs + i % outputs;
      EXPECT_NEAR(found[at], mean, 1e-5 * deviation);
      EXPECT_NEAR(found[at + outputs] * deviation, 1, 1e-5);
    }
    EXPECT_THAT(program.profile(1),
                testing::ElementsAre(testing::Field(&KernelProfile::plan, "hopper")));
  }
}

INSTANTIATE_TEST_SUITE_P(, HopperConvolutions,
                         testing::Values(Target{Target::Kind::emulated_gpu, DType::bf16},
                                         Target{Target::Kind::gpu, DType::bf16}),
                         [](const auto& instance) { return instance.param.name(); });
INSTANTIATE_TEST_SUITE_P(, ThinConvolutions,
                         testing::Values(Target{Target::Kind::emulated_gpu, DType::bf16},
                                         Target{Target::Kind::gpu, DType::bf16}),
                         [](const auto& instance) { return instance.param.name(); });

}  // namespace
}  // namespace ingot::test
