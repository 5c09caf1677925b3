// Times an all-reduce at each bucket size. Like `ingot train`, it can run under mpirun.
#include <CLI/CLI.hpp>

#include "engine/device_rates.h"
#include "launcher/cli/settings.h"
#include "launcher/failure.h"
#include "launcher/processes.h"
#include "launcher/ranks.h"
#include "models/recipes.h"

namespace ingot {
namespace {

constexpr int kRuns = 21;

void time_sums(Runtime& runtime, bool in_bf16) {
  if (!runtime.communicator)
    refuse("one rank has nothing to sum. Name several with --devices, or use mpirun");
  const ProcessGroup& group = runtime.group;
  if (group.is_first()) fmt::print("{:>12} {:>10} {:>10}\n", "bytes", "median ms", "bus GB/s");
  for (int64_t floats = 256; floats <= int64_t{1} << 24; floats *= 4) {
    const Variable bucket(*runtime.device, {DType::f32, {floats}});
    auto* values = reinterpret_cast<float*>(bucket.address());
    const std::function<void()> start = runtime.communicator->prepare({values, floats, in_bf16});
    const auto sum = [&] {
      start();
      runtime.communicator->join();
    };
    double seconds = 0;
    bucket.upload(HostTensor::of(std::vector<float>(floats, 1)));
    with_collectives(runtime, [&] {
      sum();
      require(std::ranges::count(bucket.download().values<float>(), float(group.size())) == floats,
              "the sum is wrong");
      bucket.upload(HostTensor(DType::f32, {floats}));
      seconds = time_runs(*runtime.device, sum, kRuns)[kRuns / 2];
    });
    // Bus bandwidth counts the bytes that each rank sends in a ring, to compare with a link's rate.
    const double sent =
        2.0 * (group.size() - 1) / group.size() * double(floats) * (in_bf16 ? 2 : 4);
    if (group.is_first())
      fmt::print("{:12} {:10.4f} {:10.2f}\n", 4 * floats, 1e3 * seconds, sent / seconds / 1e9);
  }
}

}  // namespace
}  // namespace ingot

int main(int count, char** words) try {
  using namespace ingot;
  Arguments arguments;
  arguments.recipe = kDefaultRecipe;
  CLI::App app{"Times an all-reduce by bucket size."};
  app.add_option("--devices", arguments.device.devices, "As for ingot train");
  app.add_option("--set", arguments.assignments,
                 "Such as run.send_bf16=true or run.transport=host");
  CLI11_PARSE(app, count, words);
  const Settings settings = settings_for_ranks(arguments);
  among_processes(&settings, [&](Processes* processes) {
    on_each_device(arguments.device, settings, processes,
                   [&](Runtime& runtime) { time_sums(runtime, settings["run.send_bf16"].flag()); });
  });
} catch (...) {
  return ingot::report_failure(std::current_exception());
}
