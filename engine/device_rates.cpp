#include "engine/device_rates.h"

#include "engine/variable.h"
#include "kernels/catalog.h"

namespace ingot {
namespace {

double best_seconds(Device& device, const kernels::Kernel& kernel) {
  const Launch launch = device.prepare(kernel);
  const auto workspace = device.allocate(launch.workspace_bytes);
  return time_runs(device, device.record([&] { launch.enqueue(workspace.get()); }), 5).front();
}

}  // namespace

std::vector<double> time_runs(Device& device, const std::function<void()>& run, int count) {
  std::vector<std::unique_ptr<Stopwatch>> watches(count);
  std::ranges::generate(watches, [&] { return device.stopwatch(); });
  for (const auto& watch : watches) {
    watch->start();
    run();
    watch->stop();
  }
  std::vector<double> seconds;
  std::ranges::transform(watches, std::back_inserter(seconds), &Stopwatch::seconds);
  std::ranges::sort(seconds);
  return seconds;
}

DeviceRates measure_rates(Device& device, DType dtype) {
  constexpr int64_t kBytes = int64_t{1} << 28;
  const Variable from(device, {DType::u8, {kBytes}});
  const Variable to(device, from.type());
  const double copy =
      best_seconds(device, {kernels::CopyBytes{to.address(), from.address(), kBytes}});

  // It grows until it lasts long enough to fill the device.
  kernels::Convolution wide{kernels::Convolution::Pass::forward,
                            dtype,
                            {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}},
                            1,
                            {24, 24, 24},
                            128,
                            128,
                            from.address(),
                            from.address(),
                            to.address()};
  double seconds = best_seconds(device, {wide});
  for (; seconds < 0.01 && wide.samples < 16; seconds = best_seconds(device, {wide}))
    wide.samples *= 4;
  return {2 * kBytes / copy, wide.operations() / seconds};
}

}  // namespace ingot
