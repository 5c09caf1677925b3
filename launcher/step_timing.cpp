#include "launcher/step_timing.h"

#include "engine/device_rates.h"

namespace ingot {

StepTiming time_steps(const Trainer& trainer, std::optional<int> repeats) {
  constexpr double kTimingSeconds = 5;
  const Runtime& runtime = trainer.runtime;
  const auto timed = [&](int count) {
    return time_runs(*runtime.device, [&] { trainer.step->run(); }, count);
  };
  const double own = timed(1).front();  // also the warm-up
  const double first = std::stod(runtime.group.all_gather(fmt::format("{}", own)).front());
  StepTiming timing{timed(repeats.value_or(int(std::clamp(kTimingSeconds / first, 3.0, 51.0)))),
                    {}};
  const int64_t done = trainer.optimizer.steps_done();
  timing.last = trainer.optimizer.records(done - 1, done).front();
  // A skipped step omits the update, and would make the timing look too good.
  if (timing.last.skipped())
    throw std::runtime_error("the loss or its gradient is not finite, so the timing is void");
  return timing;
}

}  // namespace ingot
