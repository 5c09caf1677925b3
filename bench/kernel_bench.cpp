// Times the ops of each family's layers, forward and backward, on the first GPU or else the CPU.
#include <benchmark/benchmark.h>

#include <cmath>

#include "bench/kernel_rows.h"
#include "engine/device_rates.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/plugin.h"

namespace ingot {
namespace {

HostTensor small_result(const Row& row, Runtime& runtime) {
  Case c(runtime, std::min(row.samples, 2), row.fitted({std::min(row.size[0], 18), 20, 18}));
  const Variable result = c.graph.output(row.build(c));
  Program(c.graph, runtime).run();
  return result.download();
}

// Against the plain graph on the CPU, which the tests hold to independent references.
bool computes_rightly(const Row& row, Runtime& runtime) {
  Runtime plain{cpu::open_device(), DType::f32, {.fuse = false}};
  const HostTensor want = small_result(row, plain);
  const HostTensor got = small_result(row, runtime);
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < want.values<float>().size(); ++i) {
    error += std::pow(got.values<float>()[i] - want.values<float>()[i], 2);
    norm += std::pow(want.values<float>()[i], 2);
  }
  return std::sqrt(error / norm) < (runtime.dtype == DType::bf16 ? 1e-2 : 1e-4);
}

void measure(benchmark::State& state, const Row& row, Runtime& runtime, const DeviceRates& rates) {
  if (!computes_rightly(row, runtime)) return state.SkipWithError("the result is wrong");
  Case c(runtime, row.samples, row.size);
  c.graph.output(row.build(c));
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

void run_benchmarks() {
  using Convolutions = DeviceOptions::Convolutions;
  const Gpus gpus;
  const bool on_gpu = gpus.count() > 0;
  const auto open = [&](Convolutions allowed) {
    Runtime runtime{on_gpu ? gpus.open(0, {.convolutions = allowed}) : cpu::open_device()};
    if (runtime.device->supports_bf16()) runtime.dtype = DType::bf16;
    return runtime;
  };
  Runtime own = open(Convolutions::own);
  Runtime library = open(Convolutions::library);
  const DeviceRates rates = measure_rates(*library.device, library.dtype);
  benchmark::AddCustomContext(
      "device", fmt::format("{}, in {}", own.device->description(), name_of(own.dtype)));

  std::vector<Row> rows = kernel_rows();
  for (Row& row : rows) {
    for (int& side : row.size) side = ceil_div(side, on_gpu ? 1 : 4);
    row.size = row.fitted(row.size);
    const auto add = [&](const char* ending, Runtime& runtime) {
      benchmark::RegisterBenchmark(
          fmt::format("{}/{}x{}{}", row.name, row.samples, fmt::join(row.size, "x"), ending)
              .c_str(),
          [&](benchmark::State& state) { measure(state, row, runtime, rates); })
          ->UseManualTime()
          ->Iterations(15)
          ->Unit(benchmark::kMillisecond);
    };
    const bool has_rival = row.has_own_kernel && own.dtype == DType::bf16;
    add(has_rival ? "/own" : "", own);
    if (has_rival) add("/library", library);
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
