#include "engine/device_rates.h"

#include "engine/variable.h"
#include "kernels/conv/convolution.h"

namespace ingot {
namespace {

// A GPU draws less power on zeros, and then runs faster than it ever does on data.
void fill_with_noise(const Variable& variable) {
  constexpr int64_t kPiece = 1 << 20;
  HostTensor noise(DType::f32, {kPiece});
  kernels::Random random(0, 0, 0, kernels::Use::synthetic_data);
  for (float& value : noise.values<float>()) value = random.uniform(-1, 1);
  const Variable piece({variable.type().dtype, {kPiece}});
  for (int64_t first = 0; first < variable.type().stored_elements(); first += kPiece) {
    piece.place_in(variable, first);
    piece.upload(noise);
  }
}

double best_seconds(Device& device, const kernels::KernelCall& kernel) {
  const Launch launch = device.prepare(kernel, {});
  const auto workspace = device.allocate(launch.workspace_bytes);
  return time_runs(device, device.capture([&] { launch.enqueue(workspace.get()); }), 5).front();
}

}  // namespace

std::vector<double> time_runs(Device& device, const std::function<void()>& run, int count) {
  std::vector<std::unique_ptr<DeviceTimer>> timers(count);
  std::ranges::generate(timers, [&] { return device.make_timer(); });
  for (const auto& timer : timers) {
    timer->start();
    run();
    timer->stop();
  }
  std::vector<double> seconds;
  std::ranges::transform(timers, std::back_inserter(seconds), &DeviceTimer::seconds);
  std::ranges::sort(seconds);
  return seconds;
}

DeviceRates measure_rates(Device& device, DType dtype) {
  constexpr int64_t kBytes = int64_t{1} << 28;
  const Variable from(device, {dtype, {kBytes / int64_t(size_of(dtype))}});
  fill_with_noise(from);
  const Variable to(device, from.type());
  const double copy =
      best_seconds(device, {kernels::CopyBytes{to.address(), from.address(), kBytes}});

  // The batch grows until the convolution runs long enough to saturate the device.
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
  while (seconds < 0.01 && wide.samples < 16) {
    wide.samples *= 4;
    seconds = best_seconds(device, {wide});
  }
  return {2 * kBytes / copy, wide.operations() / seconds};
}

}  // namespace ingot
