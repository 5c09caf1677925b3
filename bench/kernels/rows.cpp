#include "bench/kernels/rows.h"

#include "bench/kernels/comparison.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::bench {
namespace {

Runtime open_with(const Devices& devices, int threads, DeviceOptions::Convolutions allowed) {
  DeviceOptions options = devices.options();
  options.threads = threads;
  options.side_limit = 0;
  options.convolutions = allowed;
  options.plan_cache.clear();
  return devices.open(0, options);
}

Runtime& runtime_of(const Row& row) {
  if (row.kernel == "library") return row.target->library;
  return row.kernel == "thin" ? row.target->thin : row.target->own;
}

// With so few values for each mean, dx is all rounding error.
void require_checkable(const Problem& problem) {
  if (problem.fused == Problem::Fused::statistics)
    require(volume(index_of(problem.conv.out_size)) >= 4, "statistics take at least four voxels");
  if (!problem.is_norm()) return;
  const TensorType mean = (problem.is_backward() ? problem.inputs()[3] : problem.outputs()[1]).type;
  require(element_count(problem.inputs()[0].type.shape) >= 4 * element_count(mean.shape),
          "a norm takes at least four values for each mean");
}

// Returns the names of Ingot's rows. On a GPU, a convolution may have several.
std::vector<std::string> own_kernels(Problem problem, Target& target) {
  if (!problem.is_convolution() || !target.is_gpu()) return {"own"};
  if (problem.dtype != INGOT_BF16) return {"library"};
  // The choice does not depend on the size, so one output voxel is enough to ask.
  ingot_conv& c = problem.conv;
  c.batch = 1;
  for (int a = 0; a < 3; ++a)
    c.size[a] = std::max((c.kernel[a] - 1) * c.dilation[a] + 1 - 2 * c.padding[a], 1);
  assign(c.out_size, problem.window().output_size(index_of(c.size)));
  std::string plan;
  try {
    plan = untuned_plan(problem, target.own);
  } catch (const std::runtime_error&) {
    return {"library"};  // no kernel of ours took it, and cuDNN may refuse so small a problem
  }
  if (plan == "hopper") return {"own", "thin", "library"};
  if (plan == "thin") return {"own", "library"};
  return {"library"};
}

std::vector<double> cold_runs(Device& device, std::optional<int> runs,
                              const std::function<void()>& prepare,
                              const std::function<void()>& run) {
  constexpr int kMostRuns = 15, kFewestRuns = 3;
  constexpr double kEnoughSeconds = 2;
  constexpr size_t kSweepBytes = size_t{256} << 20;  // writing this much empties every cache
  const auto sweep = device.allocate(kSweepBytes);
  const Launch flush = device.prepare(kernels::CopyBytes{sweep.get(), nullptr, kSweepBytes}, {});
  std::vector<double> seconds;
  double total = 0;
  while (std::ssize(seconds) < runs.value_or(total < kEnoughSeconds ? kMostRuns : kFewestRuns)) {
    prepare();
    flush.enqueue(nullptr);
    total += seconds.emplace_back(time_runs(device, run, 1).front());
  }
  std::ranges::sort(seconds);
  return seconds;
}

// These layers' reference is the unfused graph on the CPU, which the tests check independently.
Measurement measure_other_layer(const Row& row, std::optional<int> runs) {
  Runtime& runtime = runtime_of(row);
  const Case timed = row.workload.build(runtime);
  const Program program(timed.graph, runtime);
  program.run();
  Runtime plain{cpu::open_device(), DType::f32, {.fuse = false}};
  const Case reference = row.workload.build(plain);
  Program(reference.graph, plain).run();
  double error = 0;
  for (size_t i = 0; i < timed.outputs.size(); ++i) {
    const HostTensor got = timed.outputs[i].download(), wanted = reference.outputs[i].download();
    error = std::max(error, overall_error(fmt::format("output {}", i), got, wanted, runtime.dtype));
  }
  const std::vector<double> seconds =
      cold_runs(*runtime.device, runs, [] {}, [&] { program.run(); });
  Measurement result{seconds, row.target->is_gpu() ? std::optional(error) : std::nullopt};
  for (const KernelProfile& step : program.profile(1)) {
    result.bytes += step.bytes;
    result.operations += step.operations;
  }
  return result;
}

}  // namespace

Target::Target(const Devices& devices, const std::string& device_name, int cpu_threads,
               std::optional<DType> dtype, std::optional<DeviceRates> rates)
    : own(open_with(devices, cpu_threads, DeviceOptions::Convolutions::own)),
      thin(open_with(devices, cpu_threads, DeviceOptions::Convolutions::thin)),
      library(open_with(devices, cpu_threads, DeviceOptions::Convolutions::library)),
      threads(cpu_threads > 0 ? cpu_threads : cpu::usable_cores()),
      description(own.device->description()),
      rates_(rates) {
  if (dtype == DType::bf16 && !own.device->supports_bf16())
    refuse("--dtype bf16: {} computes only in float32", description);
  if (dtype) own.dtype = thin.dtype = library.dtype = *dtype;
  name = fmt::format("{}/{}", precision_name(own.dtype),
                     is_gpu() ? fmt::format("gpu{}", parse_integer(device_name).value_or(0))
                              : fmt::format("cpu{}", threads));
}

const DeviceRates& Target::rates() {
  if (!rates_) rates_ = measure_rates(*library.device, library.dtype);
  return *rates_;
}

Rows::Rows(std::vector<ingot_kernel> user_kernels, std::optional<int> runs)
    : user_kernels_(std::move(user_kernels)), runs_(runs) {
  std::set<std::string> names{"own", "thin", "library"};
  for (const ingot_kernel& kernel : user_kernels_) {
    if (!names.insert(kernel.name).second)
      refuse("the kernel name {} is taken, by Ingot or by another of yours. Rename it",
             kernel.name);
  }
}

void Rows::add(Workload workload, Target& target) {
  if (!problem_names_.insert(workload.name + '/' + target.name).second) return;
  std::optional<Problem>& problem = workload.problem;
  if (problem) {
    problem->device = target.is_gpu() ? INGOT_CUDA : INGOT_CPU;
    problem->dtype = target.own.dtype == DType::bf16 ? INGOT_BF16 : INGOT_F32;
    problem->threads = target.threads;
  }
  std::vector<ingot_kernel> takers = user_kernels_;
  std::erase_if(takers, [&](const ingot_kernel& kernel) {
    return !problem || problem->fused != Problem::Fused::nothing || kernel.supports(&*problem) == 0;
  });
  if (takers.empty() && !user_kernels_.empty()) return;
  try {
    require(workload.left_out.empty(), "{}", workload.left_out);
    if (problem) {
      require_own_kernel(*problem);
      require_checkable(*problem);
    } else {
      Runtime shapes_only{nullptr, target.own.dtype};
      workload.build(shapes_only);
    }
  } catch (const std::logic_error& error) {
    left_out.try_emplace({workload.description.at("layer"), error.what()}, workload.name);
    return;
  }
  for (const std::string& name :
       problem ? own_kernels(*problem, target) : std::vector<std::string>{"own"})
    all.push_back({workload, &target, name});
  for (const ingot_kernel& kernel : takers) all.push_back({workload, &target, kernel.name, kernel});
}

const TestCase& Rows::test_case(const Row& row, size_t index) {
  if (std::exchange(cached_name_, row.problem_name()) != row.problem_name()) cached_.clear();
  while (cached_.size() <= index)
    cached_.push_back(make_test_case(*row.workload.problem, cached_.size()));
  return cached_[index];
}

double Rows::checked_error(const Row& row, Kernel& kernel, size_t index) {
  const Problem& problem = *row.workload.problem;
  const TestCase& test = test_case(row, index);
  const std::vector<TensorSpec> specs = problem.outputs();
  double error = 0;
  for (size_t i = 0; const HostTensor& got : kernel.compute(test.inputs)) {
    const Shape matrix{problem.matmul.m, problem.matmul.n};
    // A masked token attends to few others, so its values are several times the usual size.
    const bool by_token = i == 0 && !problem.is_convolution() && !problem.is_norm();
    check_each_value(specs[i].name, problem.op == INGOT_MATMUL ? matrix : got.shape(), got,
                     test.outputs[i], problem.storage(), by_token);
    error = std::max(error, overall_error(specs[i].name, got, test.outputs[i], problem.storage()));
    ++i;
  }
  return error;
}

Measurement Rows::measure_problem(const Row& row) {
  const Problem& problem = *row.workload.problem;
  Runtime& runtime = runtime_of(row);
  const std::unique_ptr<Kernel> kernel = row.user
                                             ? make_user_kernel(*row.user, problem, *runtime.device)
                                             : make_own_kernel(problem, runtime);
  double error = checked_error(row, *kernel, 0);
  const auto check_again = [&](size_t index, const char* when) {
    try {
      if (row.user) error = std::max(error, checked_error(row, *kernel, index));
    } catch (const WrongKernel& wrong) {
      throw WrongKernel(fmt::format(
          "is right at first, so it may remember an earlier call. {} it {}", when, wrong.what()));
    }
  };
  check_again(1, "With new inputs");
  const std::vector<double> seconds =
      cold_runs(*runtime.device, runs_, [&] { kernel->prepare_run(); }, [&] { kernel->run(); });
  check_again(0, "After more calls");
  return {.seconds = seconds,
          .error = error,
          .bytes = problem.bytes(),
          .operations = problem.operations(),
          .plan = kernel->plan()};
}

void Rows::measure(Row& row) {
  row.measured.reset();
  if (!fatal_row_.empty()) {
    row.failure = "not run, since the GPU is unusable after " + fatal_row_;
    return;
  }
  try {
    const DeviceRates& rates = row.target->rates();
    Measurement result =
        row.workload.problem ? measure_problem(row) : measure_other_layer(row, runs_);
    result.floor_seconds = rates.floor_seconds(result.bytes, result.operations);
    result.is_memory_bound = result.floor_seconds > rates.floor_seconds(0, result.operations);
    row.measured = std::move(result);
  } catch (const WrongKernel& wrong) {
    row.failure = fmt::format("wrong, and not timed: it {}", wrong.what());
  } catch (const std::exception& error) {  // such as an error of CUDA's, or a lack of memory
    row.failure = fmt::format("failed: {}", error.what());
  }
  // On a GPU, a fault such as a bad address lasts until the process ends.
  try {
    runtime_of(row).device->synchronize();
  } catch (const std::runtime_error&) {
    fatal_row_ = row.name();
  }
}

std::optional<double> Rows::ingot_seconds(const Row& row) const {
  std::optional<double> best;
  for (const Row& other : all) {
    if (!other.user && other.measured && other.target == row.target &&
        other.workload.name == row.workload.name)
      best = std::min(best.value_or(INFINITY), other.measured->median());
  }
  return best;
}

}  // namespace ingot::bench
