// The CUDA back end's decisions, against the engines that emulated_gpu/cudnn.cpp lists.
#include "engine/ops/conv/convolution.h"
#include "engine/program.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using Allowed = DeviceOptions::Convolutions;

constexpr Target kEmulatedCard{Target::Kind::emulated_gpu, DType::bf16};
constexpr ConvGeometry kCube{{3, 3, 3}, {1, 1, 1}, {1, 1, 1}};

class CudaDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = kEmulatedCard.why_absent(); !reason.empty())
      GTEST_SKIP() << reason;
    emulated_controls() = {};
  }
  void TearDown() override {
    if (!IsSkipped()) emulated_controls() = {};
  }

  static Graph convolution(DType dtype, const ConvGeometry& window, int width = 4,
                           int outputs = 8) {
    Graph graph;
    const Value x = graph.read(Variable(TensorType::activation(dtype, 1, {2, 3, width}, 8)));
    graph.output(emit(ops::Conv{window}, x,
                      graph.read(Variable(TensorType::filter(dtype, outputs, window.kernel, 8)))));
    return graph;
  }
  static std::vector<Graph> of_many_widths(DType dtype, int count) {
    std::vector<Graph> graphs;
    for (int width = 1; width <= count; ++width) graphs.push_back(convolution(dtype, kCube, width));
    return graphs;
  }
  static std::string plan_for(DeviceOptions options, DType dtype = DType::bf16,
                              const ConvGeometry& window = kCube,
                              Allowed allowed = Allowed::library) {
    options.convolutions = allowed;
    Runtime runtime{kEmulatedCard.open(options)};
    return Program(convolution(dtype, window), runtime).profile(1).at(0).plan;
  }
};

TEST_F(CudaDevice, RefusesAnOldCudnnAndSaysWhy) {
  emulated_controls().cudnn_version = 91402;
  EXPECT_THAT(refusal<std::runtime_error>([] { kEmulatedCard.open(); }),
              mentions({"9.14.2", "miscompute", "9.15"}));
  emulated_controls().cudnn_version = 91500;
  EXPECT_THAT(kEmulatedCard.open()->description(), HasSubstr("cuDNN 9.15.0"));
}

TEST_F(CudaDevice, TakesTheFastestPlanThatIsValidAndFits) {
  EXPECT_EQ(plan_for({}), "cudnn-8-engine-7");
}

TEST_F(CudaDevice, OurKernelsCompeteWithTheLibrariesByTiming) {
  emulated_controls().kernel_milliseconds = 0.001F;
  EXPECT_EQ(plan_for({}, DType::bf16, kCube, Allowed::fastest), "thin");
  emulated_controls().kernel_milliseconds = 1000;
  EXPECT_EQ(plan_for({}, DType::bf16, kCube, Allowed::fastest), "cudnn-8-engine-7");
  EXPECT_EQ(plan_for({}, DType::bf16, kCube, Allowed::own), "thin");
  EXPECT_EQ(plan_for({.deterministic = true}, DType::bf16, kCube, Allowed::fastest), "thin");
}

TEST_F(CudaDevice, LeavesToTheLibrariesWhatOurKernelsCannotDo) {
  const ConvGeometry strided{{3, 3, 3}, {2, 2, 2}, {1, 1, 1}};
  EXPECT_THAT(plan_for({}, DType::bf16, strided, Allowed::own), HasSubstr("cudnn"));
  EXPECT_THAT(plan_for({}, DType::f32, kCube, Allowed::own), HasSubstr("cudnn"));
  emulated_controls().shared_bytes = 1024;
  EXPECT_THAT(plan_for({}, DType::bf16, kCube, Allowed::own), HasSubstr("cudnn"));
}

TEST_F(CudaDevice, AHopperKernelRunsOnlyOnAHopperThatGetsItsSumsRight) {
  std::vector<std::string> warnings;
  const auto plan = [&](Allowed allowed = Allowed::fastest) {
    Runtime runtime{kEmulatedCard.open(
        {.convolutions = allowed, .warn = [&](const auto& text) { warnings.push_back(text); }})};
    const Program earlier(convolution(DType::bf16, kCube, 3, 16), runtime);
    return Program(convolution(DType::bf16, kCube, 4, 16), runtime).profile(1).at(0).plan;
  };
  EXPECT_EQ(plan(), "hopper");
  EXPECT_EQ(plan(Allowed::thin), "thin");
  for (const int capability : {80, 100}) {
    emulated_controls().compute_capability = capability;
    EXPECT_EQ(plan(), "thin");
  }
  EXPECT_THAT(warnings, testing::IsEmpty());

  emulated_controls() = {.transposes_wgmma = true};
  EXPECT_EQ(plan(), "thin");
  emulated_controls() = {.loads_only_ptx = true};
  EXPECT_EQ(plan(), "thin");
  EXPECT_THAT(warnings,
              testing::ElementsAre(mentions({"plan hopper", "8to16", "a plain sum gives"}),
                                   mentions({"plan hopper", "NoKernelImage"})));
}

TEST_F(CudaDevice, SaysWhenTheDriverMustCompileAndRefusesACardThatIsTooOld) {
  const auto warning_on = [](int capability) {
    emulated_controls().compute_capability = capability;
    std::string warning;
    kEmulatedCard.open({.warn = [&](const std::string& text) { warning = text; }});
    return warning;
  };
  for (const int capability : {75, 89, 90, 103}) EXPECT_EQ(warning_on(capability), "");
  EXPECT_THAT(warning_on(120), mentions({"sm_100", "is sm_120", "half a minute", "./run build"}));
  EXPECT_THAT(refusal<std::runtime_error>([&] { warning_on(70); }),
              mentions({"sm_75", "is sm_70", "--devices cpu"}));
}

TEST_F(CudaDevice, AWrongPlanIsNamedAndNeverCached) {
  const Scratch cache;
  std::vector<std::string> warnings;
  const DeviceOptions options{.plan_cache = cache.path(),
                              .warn = [&](const std::string& text) { warnings.push_back(text); }};
  const auto cached = [&] {
    std::string all;
    for (const auto& entry : fs::recursive_directory_iterator(cache.path())) {
      if (entry.is_regular_file()) all += contents_of(entry.path());
    }
    return all;
  };
  EXPECT_EQ(plan_for(options), "cudnn-8-engine-7");
  emulated_controls().wrong_engine = 7;  // as after a new driver
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(plan_for(options), "cudnn-6-engine-5");
    EXPECT_EQ(cached(), "cudnn-6-engine-5\n");
  }
  EXPECT_THAT(warnings, testing::ElementsAre(mentions({"cudnn-8-engine-7", "forward-bf16-8to8",
                                                       "Emulated GPU", "a plain sum gives"})));
}

TEST_F(CudaDevice, AWrongPlanLosesWhereNothingIsTimedToo) {
  emulated_controls().wrong_engine = 6;
  int warnings = 0;
  const DeviceOptions options{.deterministic = true,
                              .convolutions = Allowed::library,
                              .warn = [&](const std::string& /*text*/) { ++warnings; }};
  EXPECT_EQ(plan_for(options), "cudnn-8-engine-7");
  Runtime runtime{kEmulatedCard.open(options)};
  for (const Program& program : Program::untuned(of_many_widths(DType::bf16, 5), runtime))
    EXPECT_EQ(program.profile(1).at(0).plan, "cudnn-8-engine-7");
  EXPECT_EQ(warnings, 2);  // one for all sizes
}

TEST_F(CudaDevice, PreparingTouchesNoneOfAProgramsVariables) {
  Runtime runtime{kEmulatedCard.open({})};
  Graph graph;
  const auto ones = [&](const TensorType& type) {
    return Variable::constant(
        HostTensor::of(std::vector(element_count(type.shape), 1.F), type.shape), type);
  };
  const std::array variables{ones(TensorType::activation(DType::bf16, 1, {2, 3, 4}, 8)),
                             ones(TensorType::filter(DType::bf16, 8, kCube.kernel, 8)),
                             ones(TensorType::activation(DType::bf16, 1, {2, 3, 4}, 8))};
  graph.write(emit(ops::Conv{kCube}, graph.read(variables[0]), graph.read(variables[1])),
              variables[2]);
  const Program program(graph, runtime);
  for (const Variable& variable : variables) {
    const HostTensor held = variable.download();
    EXPECT_EQ(std::ranges::count(held.values<float>(), 1), element_count(held.shape()));
  }
}

TEST_F(CudaDevice, ALibrarysFailureIsGivenInItsOwnWordsAndNotBlamedOnTheWorkspace) {
  emulated_controls().libraries_fail = true;
  const std::string failure = refusal<std::runtime_error>([] { plan_for({}, DType::bf16, {}); });
  EXPECT_THAT(failure, mentions({"no plan computes", "cublasLtMatmulAlgoGetHeuristic",
                                 "CUBLAS_STATUS_NOT_INITIALIZED", "cudnnBackendFinalize",
                                 "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED: an emulated reason"}));
  EXPECT_THAT(failure, testing::Not(HasSubstr("workspace")));
}

TEST_F(CudaDevice, KeepsFloat32OffTheTensorCores) {
  EXPECT_EQ(plan_for({}, DType::f32), "cudnn-7-engine-6");
}

TEST_F(CudaDevice, OffersPointwiseConvolutionsToCublas) {
  EXPECT_EQ(plan_for({}, DType::bf16, {}), "cublaslt-1");
}

TEST_F(CudaDevice, KeepsToTheWorkspaceLimit) {
  EXPECT_EQ(plan_for({.workspace_limit = 256}), "cudnn-6-engine-5");
}

TEST_F(CudaDevice, Float32MayAlsoTakeTheSizeOfItsTensors) {
  EXPECT_EQ(plan_for({.workspace_limit = 4096 - 1536}, DType::f32), "cudnn-7-engine-6");
}

TEST_F(CudaDevice, PassesOverAPlanThatDoesNotFitInFreeMemory) {
  EXPECT_EQ(plan_for({.workspace_limit = size_t{1} << 41}), "cudnn-8-engine-7");
}

TEST_F(CudaDevice, ADeterministicRunTakesTheFirstRepeatablePlanWhateverIsCached) {
  const Scratch cache;
  plan_for({.plan_cache = cache.path()});
  EXPECT_EQ(plan_for({.deterministic = true, .plan_cache = cache.path()}), "cudnn-7-engine-6");
}

TEST_F(CudaDevice, ACachedPlanIsTheOnlyOneBuilt) {
  const Scratch cache;
  const DeviceOptions options{.plan_cache = cache.path()};
  const auto plans_built = [&] {
    emulated_controls().plans_built = 0;
    EXPECT_EQ(plan_for(options), "cudnn-8-engine-7");
    return emulated_controls().plans_built;
  };
  const int all = plans_built();
  EXPECT_GT(all, 1);
  EXPECT_EQ(plans_built(), 1);

  for (const auto& entry : fs::recursive_directory_iterator(cache.path())) {
    if (entry.is_regular_file())
      std::ofstream(entry.path()) << "cudnn-2-engine-1";  // it does not build
  }
  EXPECT_EQ(plans_built(), all);
  emulated_controls().cudnn_version = 92000;
  EXPECT_EQ(plans_built(), all);
}

TEST_F(CudaDevice, AFallbackPlanIsNeverSilent) {
  std::string warning;
  EXPECT_THAT(
      plan_for({.workspace_limit = 256, .warn = [&](const std::string& text) { warning = text; }},
               DType::f32),
      HasSubstr("fallback"));
  EXPECT_THAT(warning, mentions({"forward-f32-8to8-1x2x3x4", "fallback", "run.workspace_mb"}));
}

TEST_F(CudaDevice, ARunIsOneGraphLaunchAndNoAllocation) {
  Runtime runtime{kEmulatedCard.open({})};
  const Program program(convolution(DType::bf16, kCube), runtime);
  emulated_controls() = {};
  program.run();
  EXPECT_EQ(emulated_controls().graph_launches, 1);
  EXPECT_EQ(emulated_controls().direct_launches, 0);
  EXPECT_EQ(emulated_controls().allocations, 0);
}

TEST_F(CudaDevice, TheLibrarysPlansForChangingSizesAreBounded) {
  Runtime runtime{kEmulatedCard.open({.max_plans = 3})};
  const std::vector<Program> programs = Program::untuned(of_many_widths(DType::f32, 9), runtime);
  EXPECT_EQ(emulated_controls().plans_alive, 3);
  emulated_controls().allocations = 0;
  for (const Program& program : programs)
    EXPECT_EQ(program.profile(1).at(0).plan, "cudnn-7-engine-6");
  EXPECT_EQ(emulated_controls().plans_alive, 3);
  EXPECT_EQ(emulated_controls().allocations, 0);  // which could deadlock beside a collective
}

TEST_F(CudaDevice, SaysHowMuchItCouldNotAllocate) {
  emulated_controls().memory_bytes = size_t{1} << 20;
  const auto device = kEmulatedCard.open();
  EXPECT_THAT(refusal<OutOfMemory>([&] { device->allocate(size_t{300} << 20); }),
              HasSubstr("300 MiB"));
  EXPECT_NE(device->allocate(1000), nullptr);
}

TEST(Plugin, AMissingOneMeansNoGpuAndSaysWhy) {
  const Gpus gpus("libingot_absent.so");
  EXPECT_EQ(gpus.count(), 0);
  EXPECT_THAT(gpus.why_none(), HasSubstr("libingot_absent.so"));
}

}  // namespace
}  // namespace ingot::test
