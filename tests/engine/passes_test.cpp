#include "engine/autograd.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/norm/instance_norm.h"
#include "engine/optimizer.h"
#include "engine/passes/fold_batch_norms.h"
#include "engine/passes/memory_plan.h"
#include "engine/program.h"
#include "kernels/cpu/cpu_device.h"
#include "layers/blocks.h"
#include "layers/segmentation_loss.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

constexpr Index3 kPassesSize{4, 6, 8};

int count_of(const Graph& graph, std::string_view op) {
  int count = 0;
  for (int id = 0; id < graph.size(); ++id) count += int(graph[id].op->name() == op);
  return count;
}

// A U-Net of two stages, with one training step.
struct SmallNet {
  Graph graph;
  ParameterStore store;
  Optimizer optimizer;

  SmallNet(Runtime& runtime, int width, const Index3& block = {2, 2, 2})
      : store(runtime.dtype),
        optimizer(*runtime.device, store, {{.schedule = {.peak_rate = 0.1}}}) {
    std::mt19937 random(3);
    const Variable image(*runtime.device, TensorType::activation(runtime.dtype, 2, kPassesSize, 2));
    image.upload(random_tensor(image.type().shape, random));
    const Scope root(graph, store);
    const auto unit = [&](const char* name, Value x, const Index3& stride = {1, 1, 1}) {
      x = conv(root / name / "conv", x, {width, {3, 3, 3}, stride});
      return leaky_relu(instance_norm(root / name / "norm", x), 0.01F);
    };
    const Value skip = unit("b", unit("a", graph.read(image)));
    const Value up =
        conv_transpose(root / "up", unit("c", skip, block), {.channels = width, .stride = block});
    const Value logits = conv(root / "head", unit("d", concatenate(up, skip)), {3});
    const Value labels = graph.constant(
        random_labels({2, kPassesSize[0], kPassesSize[1], kPassesSize[2]}, random, 0, 2));
    optimizer.minimise(dice_ce_loss(logits, labels, {3, {{0}, {1}, {2}}}, {}));
    store.initialise(1);
  }
};

class FusedAndPlain : public OnEveryTarget {};

TEST_P(FusedAndPlain, FoldedBatchNormsGiveTheSameValues) {
  std::mt19937 random(4);
  const Variable image(*runtime_.device, TensorType::activation(runtime_.dtype, 2, {1, 6, 8}, 3));
  image.upload(random_tensor(image.type().shape, random));
  ParameterStore store(runtime_.dtype);
  Graph graph;
  const Scope root(graph, store);
  const auto norm = [&](int index, Value x, float slope, Value residual = {}) {
    return batch_norm(root / "bn" / index, x,
                      {.slope = slope, .residual = residual, .training = false});
  };
  const auto convolve = [&](int index, Value x) {
    return conv(root / "conv" / index, x, {.channels = 5, .kernel = {1, 3, 3}, .bias = index != 1});
  };
  Value x = norm(9, graph.read(image), 0);
  for (int i = 0; i < 3; ++i) x = norm(i, convolve(i, x), std::array{0.F, 1.F, 0.1F}[i]);
  const Value shared = convolve(3, x);
  const Variable y = graph.output(norm(4, convolve(4, norm(3, shared, 0)), 0, shared));
  store.allocate(*runtime_.device);
  NamedTensors weights = store.save();
  for (auto& [name, tensor] : weights)
    tensor = random_tensor(tensor.shape(), random, name.ends_with("running_var") ? 1 : 0, 0.6F);
  store.load(weights);

  Program(graph, runtime_).run();
  const std::vector<double> plain = as_doubles(y.download());
  y.upload(HostTensor(DType::f32, y.type().shape));
  const Graph folded = fold_batch_norms(graph, store);
  Program(folded, runtime_).run();
  EXPECT_TRUE(close(as_doubles(y.download()), plain, runtime_.dtype == DType::bf16 ? 3e-2 : 1e-5));
  EXPECT_EQ(count_of(folded, "batch_statistics"), 0);
  EXPECT_EQ(count_of(folded, "batch_norm"),
            3);  // of the image, the shared one and the residual
}

TEST_P(FusedAndPlain, GiveTheSameGradients) {
  for (const int width : {8, 5}) {
    std::vector<std::vector<double>> gradients;
    for (const Passes& passes : {Passes::none(), Passes{}}) {
      runtime_.passes = passes;
      const SmallNet net(runtime_, width);
      Program(net.graph, runtime_).run();
      gradients.push_back(as_doubles(net.store.gradients().download()));
    }
    // The plain graph stores, and so rounds, several values that the fused one keeps in registers.
    EXPECT_TRUE(close(gradients[1], gradients[0], runtime_.dtype == DType::bf16 ? 3e-2 : 1e-5))
        << width;
  }
}

// The emulated GPU runs its side stream as late as it may, and so finds memory that was given away.
TEST_P(FusedAndPlain, TheSideStreamChangesNoBit) {
  std::vector<HostTensor> gradients;
  for (const bool assign_streams : {false, true}) {
    runtime_.passes = {.assign_streams = assign_streams};
    const SmallNet net(runtime_, 8);
    const Program step(net.graph, runtime_);
    step.run();
    step.run();
    gradients.push_back(net.store.gradients().download());
  }
  EXPECT_TRUE(gradients[0] == gradients[1]);
}

INGOT_ON_EVERY_TARGET(FusedAndPlain);

// A step of SmallNet on a GPU in bf16, beside the same with every copy made and cuDNN's plans.
class StepsOnAGpu : public OnEveryTarget {
 protected:
  void TearDown() override {
    if (!IsSkipped() && emulated()) emulated_controls() = {};
  }
  bool emulated() const { return GetParam().kind == Target::Kind::emulated_gpu; }

  // Gives its ops.
  std::vector<KernelProfile> check(const DeviceOptions& options, int width,
                                   const Index3& block = {2, 2, 2}) const {
    SCOPED_TRACE(fmt::format("{} channels, blocks of {}", width, fmt::join(block, "x")));
    std::vector<NamedTensors> gradients;
    std::vector<KernelProfile> ops;
    for (const bool is_reference : {true, false}) {
      const DeviceOptions library{.deterministic = true,
                                  .convolutions = DeviceOptions::Convolutions::library};
      Runtime runtime{GetParam().open(is_reference ? library : options), DType::bf16};
      const SmallNet net(runtime, width, block);
      NamedTensors weights = net.store.save();
      std::mt19937 random(5);
      weights["up.bias"] = random_tensor({width}, random);
      net.store.load(weights);
      const Program step(net.graph, runtime);
      step.run();
      gradients.push_back(net.store.from_flat(net.store.gradients()));
      if (!is_reference) ops = step.profile(1);
    }
    for (const auto& [name, wanted] : gradients[0])
      EXPECT_TRUE(close(as_doubles(gradients[1].at(name)), as_doubles(wanted), 6e-2)) << name;
    return ops;
  }
  static int64_t copies_in(const std::vector<KernelProfile>& ops) {
    return std::ranges::count_if(ops, [](const KernelProfile& k) {
      return k.op.ends_with("_blocks") || k.op.ends_with("_channels") || k.op == "channel_sum";
    });
  }
};

TEST_P(StepsOnAGpu, OurKernelsNeedNoConcatenationSpreadingOrGathering) {
  using enum DeviceOptions::Convolutions;
  for (const int width : {8, 16, 24, 32}) {
    const Index3 block{width == 16 ? 1 : 2, 2, 2};
    EXPECT_EQ(copies_in(check({.deterministic = true}, width, block)), 0);
  }
  EXPECT_EQ(copies_in(check({.deterministic = true, .convolutions = thin}, 32)), 0);
  // Halves that end inside a pack are still joined, and their gradients taken apart.
  EXPECT_EQ(copies_in(check({.deterministic = true}, 5)), 3);
}

TEST_P(StepsOnAGpu, ALibrarysPlanMakesTheCopiesItself) {
  if (!emulated()) GTEST_SKIP() << "only the emulated GPU lets a test say which plan is fastest";
  emulated_controls().product_milliseconds = 1000;
  const std::vector<KernelProfile> ops = check({}, 8);
  EXPECT_EQ(copies_in(ops), 0);
  EXPECT_EQ(std::ranges::count(ops, "thin", &KernelProfile::plan), 0);
}

TEST_P(StepsOnAGpu, GiveTheRightGradientsBesideAWrongPlanAndAWrongStatistic) {
  if (!emulated()) GTEST_SKIP() << "only the emulated GPU takes planted faults";
  emulated_controls() = {.skips_shuffles = true, .wrong_engine = 7};
  std::vector<std::string> warnings;
  const std::vector<KernelProfile> ops =
      check({.warn = [&](const std::string& text) { warnings.push_back(text); }}, 16);
  EXPECT_THAT(warnings, testing::Contains(mentions({"plan hopper", "the mean of channel"})));
  for (const char* pass : {"forward", "input-grad", "filter-grad"})
    EXPECT_THAT(warnings, testing::Contains(mentions({"cudnn-8-engine-7", pass, "s2x2x2"})));
  EXPECT_EQ(std::ranges::count(ops, "cudnn-8-engine-7", &KernelProfile::plan), 0);
}

INGOT_ON_GPUS_IN_BF16(StepsOnAGpu);

class PassesOnCpu : public testing::Test {
 protected:
  Runtime runtime_{cpu::open_device()};
  SmallNet net_{runtime_, 8};
};

TEST_F(PassesOnCpu, PruningDropsTheImagesGradient) {
  EXPECT_EQ(count_of(prune(net_.graph), "conv_dgrad"), count_of(net_.graph, "conv_dgrad") - 1);
}

TEST_F(PassesOnCpu, FusionLeavesNoPassThatANormCouldDo) {
  const Graph fused = prune(fuse_norms(net_.graph));
  for (const char* op : {"leaky_relu", "leaky_relu_grad", "add"})
    EXPECT_EQ(count_of(fused, op), 0) << fused.text();
  EXPECT_EQ(count_of(fused, "instance_norm"), 4);
  EXPECT_EQ(count_of(fused, "add_bias"), 1);     // the head's
  EXPECT_EQ(count_of(fused, "channel_sum"), 2);  // the head's and the upsampling's
}

TEST_F(PassesOnCpu, EachConvolutionFindsTheStatisticsOfItsNorm) {
  const Graph optimised = optimise(net_.graph, {}, *runtime_.device);
  EXPECT_EQ(count_of(optimised, "norm_statistics"), 0) << optimised.text();
  EXPECT_EQ(count_of(optimised, "conv") + count_of(optimised, "fused_conv"), 5);
}

TEST_F(PassesOnCpu, OnlySmallGradientsTakeTheSideStream) {
  const auto overlapped_wgrads = [&](size_t limit) {
    const Graph graph = optimise(net_.graph, {}, *runtime_.device, limit);
    int count = 0;
    for (int id = 0; id < graph.size(); ++id) {
      if (graph[id].op->name() != "stream_wait") continue;
      const int started = graph[id].inputs[0];
      bool overlaps = false;
      for (int other = started; other < id; ++other)
        overlaps |= graph[other].op->name().ends_with("dgrad");
      count += int(overlaps && graph[started].op->name().ends_with("wgrad"));
    }
    return count;
  };
  const size_t activation = TensorType::activation(DType::f32, 2, kPassesSize, 8).bytes();
  EXPECT_EQ(overlapped_wgrads(3 * activation), 5);  // all but the last, which nothing follows
  EXPECT_EQ(overlapped_wgrads(3 * activation / 2),
            2);  // the upsampling's and the strided one
  EXPECT_EQ(overlapped_wgrads(0), 0);
}

TEST_F(PassesOnCpu, ConcatenationCopiesOnlyWhatAConvolutionAlsoReads) {
  runtime_.passes.fuse = false;
  const auto kernels = Program(fuse_norms(net_.graph), runtime_).profile(1);
  EXPECT_EQ(std::ranges::count(kernels, "slice_channels", &KernelProfile::op), 0);
  EXPECT_EQ(std::ranges::count(kernels, "write", &KernelProfile::op), 0);
  ASSERT_EQ(std::ranges::count(kernels, "concat_channels", &KernelProfile::op), 1);
  EXPECT_EQ(std::ranges::find(kernels, "concat_channels", &KernelProfile::op)->bytes,
            2 * TensorType::activation(DType::f32, 2, kPassesSize, 8).bytes());
}

TEST_F(PassesOnCpu, ConvolutionsReadNormsConcatenationsAndBlocksInPlace) {
  const Graph optimised = optimise(net_.graph, {.recompute = false}, *runtime_.device);
  for (const char* op : {"concat_channels", "depth_to_space", "space_to_depth", "channel_sum"})
    EXPECT_EQ(count_of(optimised, op), 0) << optimised.text();
  EXPECT_EQ(count_of(optimised, "instance_norm"), 1);  // the skip, which is half of an input
}

TEST_F(PassesOnCpu, SharingAndRecomputingEachShrinkTheArena) {
  const Graph fused = prune(fuse_norms(net_.graph));
  EXPECT_LT(plan_memory(fused, true).arena_bytes, plan_memory(fused, false).arena_bytes * 2 / 3);
  EXPECT_LT(plan_memory(recompute(fused), true).arena_bytes, plan_memory(fused, true).arena_bytes);
}

TEST_F(PassesOnCpu, GradientsLieInTheOrderInWhichTheyComplete) {
  std::map<int64_t, std::string> by_offset;
  for (const Parameter& parameter : net_.store.parameters())
    by_offset[parameter.offset] = parameter.spec.name;
  EXPECT_EQ(by_offset.begin()->second, "head.bias");
  EXPECT_EQ(by_offset.rbegin()->second, "a.conv.weight");
}

TEST(Graph, AShapeErrorNamesTheOpItsScopeAndTheShapes) {
  Graph graph;
  const Value x = graph.read(Variable(TensorType::activation(DType::f32, 1, kPassesSize, 3)));
  const Value w =
      graph.read(Variable(TensorType::filter(DType::f32, 8, {1, 1, 1}, 5), "stem.conv.weight"));
  EXPECT_THAT(refusal<std::logic_error>([&] { emit(ops::Conv{}, x, w); }),
              mentions({"conv(f32[1,4,6,8,3], f32[8,1,1,1,5])", "'stem.conv'", "does not fit"}));
}

TEST(Autograd, NamesAnOpThatHasNoRule) {
  Graph graph;
  const std::array x{graph.read(Variable(TensorType::vector(3)))};
  const Value y = emit(ops::ChannelSum{}, x[0]);
  EXPECT_THAT(refusal<std::logic_error>([&] { gradients(y, y, x); }),
              mentions({"channel_sum has no gradient rule"}));
}

// Views, overwriting and reuse, in combinations that no network has yet.
std::vector<HostTensor> run_random_graph(unsigned seed, Runtime& runtime) {
  std::mt19937 random(seed);
  Graph graph;
  const auto fresh = [&](const TensorType& type) {
    return graph.constant(random_tensor(type.shape, random), type.layout);
  };
  const auto activation = [&](int channels) {
    return fresh(TensorType::activation(DType::f32, 2, {1, 2, 3}, channels));
  };
  const std::array inputs{activation(8), activation(8), activation(3)};
  std::vector<Value> values(inputs.begin(), inputs.end());
  const auto recent = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 4)];
  };
  while (values.size() < 20) {
    const Value a = recent();
    const Value b = recent();
    const int channels = a.type().channels();
    const unsigned choice = random() % 5;
    if (choice == 0) values.push_back(emit(ops::LeakyRelu{0.5F}, a));
    if (choice == 1 && a.type() == b.type()) values.push_back(emit(ops::Add{}, a, b));
    if (choice == 2 && channels < 30) values.push_back(emit(ops::ConcatChannels{}, a, b));
    if (choice == 3)
      values.push_back(
          emit(ops::Conv{}, a, fresh(TensorType::filter(DType::f32, 8, {1, 1, 1}, channels))));
    if (choice == 4) {
      const Value weight = fresh(TensorType::vector(channels));
      values.push_back(
          emit(ops::InstanceNorm{}, a, emit(ops::NormStatistics{1e-5F}, a), weight, weight));
    }
  }
  std::vector<Variable> outputs{graph.output(values.back()),
                                graph.output(values[random() % values.size()])};
  for (const Value& gradient : gradients(values.back(), fresh(values.back().type()), inputs)) {
    if (gradient) outputs.push_back(graph.output(gradient));
  }
  const Program program(graph, runtime);
  program.run();
  program.run();  // which differs if the first run changed an input
  std::vector<HostTensor> results;
  std::ranges::transform(outputs, std::back_inserter(results), &Variable::download);
  return results;
}

TEST(MemoryPlan, ChangesNoBitOfRandomGraphs) {
  Runtime plain{cpu::open_device({.threads = 1}), DType::f32, Passes::none()};
  Runtime planned{cpu::open_device({.threads = 1}), DType::f32, {.fuse = false}};
  for (unsigned seed = 0; seed < 300; ++seed) {
    ASSERT_TRUE(run_random_graph(seed, planned) == run_random_graph(seed, plain))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace ingot::test
