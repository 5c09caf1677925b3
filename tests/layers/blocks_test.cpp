#include "layers/blocks.h"

#include "engine/autograd.h"
#include "engine/program.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/engine/references.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

reference::Tensor reference_of(const HostTensor& tensor) {
  reference::Tensor result(tensor.shape());
  std::ranges::copy(as_doubles(tensor), result.values.begin());
  return result;
}

class Blocks : public OnEveryTarget {};

// With channel counts that need padding, which the oracles' do not.
TEST_P(Blocks, ConvTransposeIsPyTorchs) {
  std::mt19937 random(5);
  const Variable input(*runtime_.device, TensorType::activation(runtime_.dtype, 2, {2, 3, 4}, 11));
  ParameterStore store(runtime_.dtype);
  Graph graph;
  const Variable output = graph.output(
      conv_transpose(Scope(graph, store), graph.read(input), {.channels = 5, .stride = {2, 1, 3}}));
  const NamedTensors weights{{"weight", random_tensor({11, 5, 2, 1, 3}, random)},
                             {"bias", random_tensor({5}, random)}};
  store.allocate(*runtime_.device);
  store.load(weights);
  input.upload(random_tensor(input.type().shape, random));
  Program(graph, runtime_).run();

  const reference::Tensor x = reference_of(input.download());
  const reference::Tensor w = reference_of(weights.at("weight"));
  std::vector<double> want;
  reference::tabulate({2, 4, 3, 12, 5}, [&](const Shape& at) {
    Real sum = weights.at("bias").values<float>()[at[4]];
    for (int c = 0; c < 11; ++c)
      sum += x[{at[0], at[1] / 2, at[2], at[3] / 3, c}] * w[{c, at[4], at[1] % 2, 0, at[3] % 3}];
    return want.emplace_back(sum.value());
  });
  EXPECT_TRUE(
      close(as_doubles(output.download()), want, runtime_.dtype == DType::bf16 ? 4e-3 : 1e-6));
  EXPECT_TRUE(store.save() == weights);
}

TEST_P(Blocks, BatchNormOfSlotsIsThatOfTheFilledOnesAlone) {
  constexpr int64_t kEach = int64_t{3} * 3 * 11;
  std::mt19937 random(6);
  const HostTensor x = random_tensor({4, 1, 3, 3, 11}, random, 2);
  const HostTensor dy = random_tensor(x.shape(), random);
  // The result, the gradients of x and the weight, and the running variance.
  const auto normalise = [&](int64_t first, int64_t count, const std::vector<int32_t>& slots) {
    Graph graph;
    ParameterStore store(runtime_.dtype);
    const auto part = [&](const HostTensor& all) {
      const auto own = all.values<float>().subspan(first * kEach, count * kEach);
      const Shape shape{count, 1, 3, 3, 11};
      return graph.read(
          Variable::constant(HostTensor::of(std::vector(own.begin(), own.end()), shape),
                             {runtime_.dtype, shape, Layout::channels}));
    };
    const Value input = part(x);
    const Value y = batch_norm(
        Scope(graph, store), input,
        {.slope = 0,
         .slots = slots.empty() ? Value{} : graph.constant(HostTensor::of(slots, {2, 2, 2}))});
    std::vector outputs{graph.output(y)};
    for (const Value& gradient :
         gradients(y, part(dy), std::array{input, graph.find(store.parameters()[0].value)}))
      outputs.push_back(graph.output(gradient));
    store.allocate(*runtime_.device);
    store.initialise(0);
    Program(graph, runtime_).run();
    return std::array{as_doubles(outputs[0].download()), as_doubles(outputs[1].download()),
                      as_doubles(outputs[2].download()),
                      as_doubles(store.save().at("running_var"))};
  };
  const auto masked = normalise(0, 4, {-1, 0, 5, 0, 0, 1, -1, 0});
  auto alone = normalise(1, 2, {});
  for (size_t i = 0; i < alone.size(); ++i) {
    if (i < 2) alone[i].insert(alone[i].begin(), kEach, 0), alone[i].resize(4 * kEach);
    EXPECT_TRUE(close(masked[i], alone[i], runtime_.dtype == DType::bf16 ? 2e-3 : 1e-5)) << i;
  }
  const auto empty = normalise(0, 4, {-1, 0, -1, 0, -1, 0, -1, 0});
  for (size_t i = 0; i < empty.size(); ++i)
    EXPECT_EQ(empty[i], std::vector(empty[i].size(), i < 3 ? 0.0 : 1.0));
}

INGOT_ON_EVERY_TARGET(Blocks);

TEST(Initialisation, IsHesWithPyTorchsFanIn) {
  const auto device = cpu::open_device();
  ParameterStore store(DType::f32);
  Graph graph;
  const Scope root(graph, store);
  const Value x = graph.read(Variable(TensorType::activation(DType::f32, 1, {2, 2, 2}, 60)));
  instance_norm(root / "norm", conv(root / "conv", x, {50, {1, 3, 3}}));
  conv_transpose(root / "up", x, {.channels = 30, .stride = {2, 2, 2}});
  store.allocate(*device);
  store.initialise(7);
  const NamedTensors weights = store.save();
  const auto mean_square = [&](const char* name) {
    const std::vector<double> v = as_doubles(weights.at(name));
    return std::inner_product(v.begin(), v.end(), v.begin(), 0.0) / double(v.size());
  };
  EXPECT_NEAR(mean_square("conv.weight") * 60 * 9, 2, 0.08);
  EXPECT_NEAR(mean_square("up.weight") * 30 * 8, 2, 0.08);
  EXPECT_EQ(mean_square("norm.weight"), 1);
  EXPECT_EQ(mean_square("norm.bias") + mean_square("conv.bias"), 0);
}

TEST(BatchNorm, ABiasBeforeItMovesOnlyTheRunningMean) {
  Runtime runtime{cpu::open_device()};
  std::mt19937 random(1);
  const HostTensor image = random_tensor({3, 1, 4, 5, 2}, random);
  const auto results = [&](bool hide_the_bias) {
    ParameterStore store(DType::f32);
    Graph graph;
    const Scope root(graph, store);
    Value x = conv(root / "conv", graph.constant(image, Layout::channels),
                   {.channels = 3, .uniform_init = true});
    if (hide_the_bias) x = leaky_relu(x, 1);
    const std::array outputs{graph.output(batch_norm(root / "bn", x)),
                             graph.output(batch_norm(root / "bn", x, {.training = false}))};
    store.allocate(*runtime.device);
    store.initialise(3);
    Program(graph, runtime).run();
    return std::array{as_doubles(outputs[0].download()), as_doubles(outputs[1].download()),
                      as_doubles(store.save().at("bn.running_mean"))};
  };
  for (const int part : {0, 1, 2})
    EXPECT_TRUE(close(results(false)[part], results(true)[part], 1e-6)) << part;
}

TEST(DeepSupervision, WeightsHalveAndStayFiniteWithOneHead) {
  EXPECT_EQ(deep_supervision_weights(4), (std::vector{4 / 7.0, 2 / 7.0, 1 / 7.0, 0.0}));
  EXPECT_EQ(deep_supervision_weights(2), (std::vector{1.0, 0.0}));
  EXPECT_EQ(deep_supervision_weights(1), std::vector{1.0});
}

}  // namespace
}  // namespace ingot::test
