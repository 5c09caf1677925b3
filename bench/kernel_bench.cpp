// Times each op of a U-Net's layers, forward and backward, on the first GPU or else the CPU.
#include <benchmark/benchmark.h>

#include <cmath>

#include "engine/autograd.h"
#include "engine/device_rates.h"
#include "engine/ops/augmentation.h"
#include "engine/ops/convolution.h"
#include "engine/ops/norm.h"
#include "engine/program.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/plugin.h"
#include "layers/segmentation_loss.h"

namespace ingot {
namespace {

// A graph over random inputs, which are exact in bf16 so that every device gets the same.
class Case {
 public:
  Case(Runtime& runtime, int side) : runtime_(runtime), size_{side, side, side} {}

  Value activation(int channels) {
    return input(TensorType::activation(runtime_.dtype, 2, size_, channels));
  }
  Value filter(int outputs, const Index3& kernel, int inputs) {
    return input(TensorType::filter(runtime_.dtype, outputs, kernel, inputs));
  }
  Value planes() { return input(ops::planes_type(2, 1, size_)); }
  Value labels(int classes) {
    HostTensor labels(DType::i16, ops::labels_type(2, size_).shape);
    for (int16_t& label : labels.values<int16_t>()) label = int16_t(random_.below(classes));
    return graph.constant(std::move(labels));
  }
  Value input(const TensorType& type) {
    HostTensor values(DType::f32, type.shape);
    for (float& value : values.values<float>()) value = float(Bf16(random_.uniform(-1, 1)));
    const Variable variable(*runtime_.device, type);
    variable.upload(values);
    return graph.read(variable);
  }
  Value gradient(Value y, Value x) { return gradients(y, input(y.type()), std::array{x}).front(); }

  Graph graph;

 private:
  Runtime& runtime_;
  Index3 size_;
  kernels::Random random_{1, 0, 0, kernels::Use::synthetic_data};
};

using Build = std::function<Value(Case&)>;

HostTensor result_of(const Build& build, Runtime& runtime, int side) {
  Case c(runtime, side);
  const Variable result = c.graph.output(build(c));
  Program(c.graph, runtime).run();
  return result.download();
}

// Against the plain graph on the CPU, which the tests hold to independent references.
bool computes_rightly(const Build& build, Runtime& runtime) {
  Runtime plain{cpu::open_device(), DType::f32, {.fuse = false}};
  const HostTensor want = result_of(build, plain, 12);
  const HostTensor got = result_of(build, runtime, 12);
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < want.values<float>().size(); ++i) {
    error += std::pow(got.values<float>()[i] - want.values<float>()[i], 2);
    norm += std::pow(want.values<float>()[i], 2);
  }
  return std::sqrt(error / norm) < (runtime.dtype == DType::bf16 ? 1e-2 : 1e-4);
}

void measure(benchmark::State& state, const Build& build, Runtime& runtime,
             const DeviceRates& rates) {
  if (!computes_rightly(build, runtime)) return state.SkipWithError("the result is wrong");
  Case c(runtime, int(state.range(0)));
  c.graph.output(build(c));
  const Program program(c.graph, runtime);
  double bytes = 0;
  double operations = 0;
  double floor = 0;
  for (const KernelProfile& kernel : program.profile(1)) {
    bytes += kernel.bytes;
    operations += kernel.operations;
    floor += rates.floor_seconds(kernel.bytes, kernel.operations);
    if (!kernel.plan.empty()) state.SetLabel(kernel.plan);
  }

  // Writing this much between runs empties every cache.
  constexpr size_t kSweepBytes = size_t{256} << 20;
  const auto sweep = runtime.device->allocate(kSweepBytes);
  const Launch flush =
      runtime.device->prepare({kernels::CopyBytes{sweep.get(), nullptr, kSweepBytes}});
  for ([[maybe_unused]] const auto& iteration : state) {
    flush.enqueue(nullptr);
    state.SetIterationTime(time_runs(*runtime.device, [&] { program.run(); }, 1).front());
  }
  state.counters["floor_ms"] = 1e3 * floor;
  state.counters["bytes"] = {bytes, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["flops"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
}

struct Row {
  std::string name;
  int stage;  // of the U-Net: each halves the side
  Build build;
};

void add_convolution(std::vector<Row>& rows, int stage, int inputs, int outputs, int taps,
                     int stride) {
  const Window window{{taps, taps, taps}, {stride, stride, stride}, {taps / 2, taps / 2, taps / 2}};
  for (const int pass : {0, 1, 2}) {
    const auto build = [=](Case& c) {
      const Value x = c.activation(inputs);
      const Value w = c.filter(outputs, window.kernel, inputs);
      const Value y = emit(ops::Conv{window}, x, w);
      return pass == 0 ? y : c.gradient(y, pass == 1 ? x : w);
    };
    rows.push_back({fmt::format("conv_{}to{}_k{}_s{}/{}", inputs, outputs, taps, stride,
                                std::array{"forward", "input_grad", "filter_grad"}[pass]),
                    stage, build});
  }
}

std::vector<Row> all_rows() {
  std::vector<Row> rows;
  add_convolution(rows, 0, 1, 32, 3, 1);
  add_convolution(rows, 0, 32, 32, 3, 1);
  add_convolution(rows, 0, 64, 32, 3, 1);
  add_convolution(rows, 0, 32, 64, 3, 2);
  add_convolution(rows, 0, 32, 4, 1, 1);
  add_convolution(rows, 1, 64, 64, 3, 1);
  add_convolution(rows, 1, 64, 256, 1, 1);
  add_convolution(rows, 2, 128, 128, 3, 1);
  for (const bool backward : {false, true}) {
    const std::string pass = backward ? "/with_gradient" : "/forward";
    rows.push_back({"norm_activation_32" + pass, 0, [=](Case& c) {
                      const Value x = c.activation(32);
                      const Value weight = c.input(TensorType::vector(32));
                      const Value normal = emit(
                          ops::Normalize{}, x, emit(ops::NormStatistics{1e-5F}, x), weight, weight);
                      const Value y = emit(ops::LeakyRelu{0.01F}, normal);
                      return backward ? c.gradient(y, x) : y;
                    }});
    rows.push_back({"dice_entropy_4" + pass, 0, [=](Case& c) {
                      const Value logits = c.activation(4);
                      const Value loss =
                          dice_entropy_loss(logits, c.labels(4), {4, {{0}, {1}, {2}, {3}}}, false);
                      return backward ? c.gradient(loss, logits) : loss;
                    }});
  }
  rows.push_back({"spread_blocks_32", 1, [](Case& c) {
                    return emit(ops::SpreadBlocks{{2, 2, 2}, 32}, c.activation(256));
                  }});
  rows.push_back({"gamma", 0, [](Case& c) {
                    return emit(ops::AugmentIntensity{{kernels::Use::gamma, 1, 0}}, c.planes(),
                                c.graph.constant(HostTensor::of<int64_t>({0})));
                  }});
  return rows;
}

void run_benchmarks() {
  const Gpus gpus;
  Runtime runtime{gpus.count() > 0 ? gpus.open(0, {}) : cpu::open_device()};
  if (runtime.device->supports_bf16()) runtime.dtype = DType::bf16;
  const DeviceRates rates = measure_rates(*runtime.device, runtime.dtype);
  benchmark::AddCustomContext(
      "device", fmt::format("{}, in {}", runtime.device->description(), name_of(runtime.dtype)));
  for (const Row& row : all_rows()) {
    benchmark::RegisterBenchmark(
        row.name.c_str(),
        [&, row](benchmark::State& state) { measure(state, row.build, runtime, rates); })
        ->ArgName("side")
        ->Arg((gpus.count() > 0 ? 128 : 32) >> row.stage)
        ->UseManualTime()
        ->Iterations(15)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace ingot

int main(int count, char** words) {
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  try {
    ingot::run_benchmarks();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
