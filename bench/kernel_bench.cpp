// Times single layers, forward and backward, on the first GPU or else the CPU.
#include "bench/kernel_bench.h"

#include <benchmark/benchmark.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <random>

#include "engine/device_rates.h"
#include "kernels/core/plugin.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::bench {
namespace {

class RelativeError {
 public:
  void add(double got, double want) {
    error_ += (got - want) * (got - want);
    norm_ += want * want;
  }
  bool is_small(DType dtype) const {
    return std::sqrt(error_) <= (dtype == DType::bf16 ? 1e-2 : 1e-4) * std::sqrt(norm_);
  }

 private:
  double error_ = 0, norm_ = 0;
};

Case make_case(const Row& row, Runtime& runtime) {
  return {runtime, row.layer.samples, row.layer.size, row.pass.build};
}

// In a large tensor, a few wrong tiles would vanish in the overall error.
bool has_no_outlier(std::span<const float> got, std::span<const float> want) {
  double squares = 0;
  for (const double value : want) squares += value * value;
  const double typical = std::sqrt(squares / double(want.size()));
  return std::ranges::equal(got, want, [&](double a, double b) {
    return std::abs(a - b) <= 0.02 * (std::abs(b) + typical);
  });
}

// Compares with the unfused graph on the CPU, which the tests check against independent references.
// Convolutions are also spot-checked against a plain sum, or the CPU would only check itself.
bool is_correct(const Row& row, const Case& timed) {
  constexpr int kSpotChecks = 64;
  Runtime plain{cpu::open_device(), DType::f32, {.fuse = false}};
  const Case reference = make_case(row, plain);
  Program(reference.graph, plain).run();
  for (size_t output = 0; output < timed.outputs.size(); ++output) {
    const std::array tensors{timed.outputs[output].download(),
                             reference.outputs[output].download()};
    const std::span got = tensors[0].values<float>(), want = tensors[1].values<float>();
    RelativeError all;
    for (size_t i = 0; i < want.size(); ++i) all.add(got[i], want[i]);
    if (!all.is_small(timed.dtype())) return false;
    if (output > 0 || !row.pass.formula) continue;

    RelativeError spots;
    std::mt19937_64 random(1);
    for (int spot = 0; spot < kSpotChecks; ++spot) {
      const size_t i = random() % want.size();
      spots.add(want[i], row.pass.formula(reference, int64_t(i)));
    }
    if (!spots.is_small(DType::f32) || !has_no_outlier(got, want)) return false;
  }
  return true;
}

class Bench {
 public:
  bool on_gpu() const { return gpus_.count() > 0; }
  bool failed() const { return failed_; }

  void add(const Row& row) {
    try {
      Runtime shapes_only{nullptr, own_.dtype};
      make_case(row, shapes_only);
    } catch (const std::logic_error& error) {
      return fmt::print(stderr, "{} is left out: {}\n", row.name, error.what());
    }
    const auto add_on = [&](const char* ending, Runtime& runtime) {
      benchmark::RegisterBenchmark(
          (row.name + ending).c_str(),
          [this, row, &runtime](benchmark::State& state) { measure(state, row, runtime); })
          ->UseManualTime()
          ->Iterations(15)
          ->Unit(benchmark::kMillisecond);
    };
    const std::string plan = own_plan_for(row);
    if (plan != "thin" && plan != "hopper") return add_on("", own_);
    add_on("/own", own_);
    if (plan == "hopper") add_on("/thin", thin_);
    add_on("/library", library_);
  }

  void run() {
    benchmark::AddCustomContext(
        "device", fmt::format("{}, in {}", own_.device->description(), name_of(own_.dtype)));
    if (benchmark::RunSpecifiedBenchmarks() == 0) failed_ = true;
  }

 private:
  Runtime open(DeviceOptions::Convolutions allowed) const {
    Runtime runtime{on_gpu() ? gpus_.open(0, {.side_limit = 0, .convolutions = allowed})
                             : cpu::open_device()};
    if (runtime.device->supports_bf16()) runtime.dtype = DType::bf16;
    return runtime;
  }

  // Returns the plan that a row gets. That does not depend on the size, so one voxel is enough.
  std::string own_plan_for(const Row& row) {
    if (!row.pass.formula || row.layer.outputs > 32 || own_.dtype != DType::bf16) return {};
    const Case voxel(own_, 1, {1, 1, 1}, row.pass.build);
    return Program::untuned({voxel.graph}, own_).front().profile(1).front().plan;
  }

  void measure(benchmark::State& state, const Row& row, Runtime& runtime) {
    const Case c = make_case(row, runtime);
    const Program program(c.graph, runtime);
    program.run();
    if (is_correct(row, c)) return time(state, program, *runtime.device);
    failed_ = true;
    state.SkipWithError("the result is wrong");
  }

  void time(benchmark::State& state, const Program& program, Device& device) {
    if (!rates_) rates_ = measure_rates(*library_.device, library_.dtype);
    double bytes = 0, operations = 0, floor = 0;
    for (const KernelProfile& kernel : program.profile(1)) {
      bytes += kernel.bytes;
      operations += kernel.operations;
      floor += rates_->floor_seconds(kernel.bytes, kernel.operations);
      if (!kernel.plan.empty()) state.SetLabel(kernel.plan);
    }

    // Writing this much between runs flushes every cache.
    constexpr size_t kSweepBytes = size_t{256} << 20;
    const auto sweep = device.allocate(kSweepBytes);
    const Launch flush = device.prepare(kernels::CopyBytes{sweep.get(), nullptr, kSweepBytes}, {});
    for ([[maybe_unused]] const auto& iteration : state) {
      flush.enqueue(nullptr);
      state.SetIterationTime(time_runs(device, [&] { program.run(); }, 1).front());
    }
    state.counters["floor_ms"] = 1e3 * floor;
    state.counters["bytes"] = {bytes, benchmark::Counter::kIsIterationInvariantRate};
    state.counters["flops"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
  }

  Gpus gpus_;
  Runtime own_ = open(DeviceOptions::Convolutions::own);
  Runtime thin_ = open(DeviceOptions::Convolutions::thin);
  Runtime library_ = open(DeviceOptions::Convolutions::library);
  std::optional<DeviceRates> rates_;
  bool failed_ = false;
};

struct ShapeFlags {
  std::vector<int> shape, kernel{3}, stride{1}, dilation{1};
  std::optional<int> outputs;

  void add_to(CLI::App& app) {
    constexpr int kLongest = 1 << 16, kWidestWindow = 64;
    CLI::Option* given =
        app.add_option("--shape", shape,
                       "N,C,D,H,W or N,C,H,W: times every kind of layer at this input")
            ->delimiter(',')
            ->expected(4, 5)
            ->check(CLI::Range(1, kLongest));
    app.add_option("--outputs", outputs, "Of the convolution; by default C")
        ->check(CLI::Range(1, kLongest))
        ->needs(given);
    const auto add_axes = [&](const char* name, std::vector<int>& values, const char* help) {
      app.add_option(name, values, help)
          ->delimiter(',')
          ->expected(1, 3)
          ->capture_default_str()
          ->check(CLI::Range(1, kWidestWindow))
          ->needs(given);
    };
    add_axes("--kernel", kernel, "The window of the convolution, and of window attention");
    add_axes("--stride", stride, "Like those beside it, one figure, or one for each axis");
    add_axes("--dilation", dilation, "The padding is half the kernel times this");
  }

  Layer layer() const {
    const size_t axes = shape.size() - 2;
    const auto along_axes = [&](const char* flag, std::span<const int> values) {
      if (values.size() != 1 && values.size() != axes)
        throw CLI::ValidationError(
            flag, fmt::format("give one figure, or one for each of the {} axes", axes));
      Index3 all{1, 1, 1};
      for (size_t a = 0; a < axes; ++a) all[3 - axes + a] = values[a % values.size()];
      return all;
    };
    const Layer layer{
        shape[0], along_axes("--shape", std::span(shape).subspan(2)), shape[1],
        outputs.value_or(shape[1]),
        ConvGeometry::centred(along_axes("--kernel", kernel), along_axes("--stride", stride),
                              along_axes("--dilation", dilation))};
    if (double(volume(layer.size)) * layer.samples * std::max(layer.channels, layer.outputs) >
        INT32_MAX)
      throw CLI::ValidationError("--shape", "a tensor may have at most 2^31 values");
    return layer;
  }
};

}  // namespace
}  // namespace ingot::bench

int main(int count, char** words) try {
  using namespace ingot::bench;
  CLI::App app{"Checks and times single layers: each family's, or with --shape every kind."};
  app.footer(
      "It also takes Google Benchmark's flags, such as --benchmark_filter=conv/ "
      "and\n--benchmark_format=json.");
  app.allow_extras();
  ShapeFlags flags;
  flags.add_to(app);
  std::optional<Layer> layer;
  try {
    app.parse(count, words);
    if (!flags.shape.empty()) layer = flags.layer();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  std::vector<std::string> others = app.remaining();
  std::vector<char*> rest{words[0]};
  for (std::string& word : others) rest.push_back(word.data());
  count = int(rest.size());
  benchmark::Initialize(&count, rest.data());
  if (benchmark::ReportUnrecognizedArguments(count, rest.data())) return 2;

  Bench bench;
  for (const Row& row : layer ? rows_at(*layer) : family_rows(bench.on_gpu() ? 1 : 4))
    bench.add(row);
  bench.run();
  return int(bench.failed());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
