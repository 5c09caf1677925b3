#include "engine/device_rates.h"
#include "io/text.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/settings.h"
#include "launcher/processes.h"
#include "launcher/ranks.h"
#include "launcher/step_timing.h"
#include "models/training/trainer.h"

namespace ingot {
namespace {

// Returns a row for each kernel, starting with the one furthest above its roofline time.
Json profile_of(const Program& step, int repeats, const DeviceRates& rates) {
  std::vector<KernelProfile> kernels = step.profile(repeats);
  const auto floor = [&](const KernelProfile& k) {
    return rates.floor_seconds(k.bytes, k.operations);
  };
  std::ranges::sort(kernels, {}, [&](const KernelProfile& k) { return floor(k) - k.seconds; });
  Json rows = Json::array();
  for (const KernelProfile& k : kernels) {
    rows.push_back({{"op", k.op},
                    {"scope", k.scope},
                    {"result", k.result},
                    {"plan", k.plan},
                    {"ms", 1e3 * k.seconds},
                    {"floor_ms", 1e3 * floor(k)},
                    {"bytes", int64_t(k.bytes)},
                    {"operations", int64_t(k.operations)}});
  }
  return rows;
}

std::string as_text(const Json& result) {
  const auto number = [&](const char* key) { return result.at(key).get<double>(); };
  std::string text = fmt::format(
      "{:.3f} ms a step (median of {}, from {:.3f} to {:.3f}), {} at the peak, for {}\n",
      number("step_ms"), number("timed_steps"), number("fastest_ms"), number("slowest_ms"),
      format_bytes(number("peak_bytes")), result.at("shape").dump());
  if (!result.contains("kernels")) return text;
  text += fmt::format("\nFloors are at {:.0f} GB/s and {:.0f} GFLOP/s, both measured just now.\n\n",
                      number("bytes_per_second") / 1e9, number("operations_per_second") / 1e9);
  text += fmt::format("{:>9} {:>9} {:>9} {:>9}  {:<20} {:<24} {:<34} {}\n", "ms", "floor", "MB",
                      "GFLOP", "op", "result", "scope", "plan");
  for (const Json& row : result.at("kernels")) {
    const auto word = [&](const char* key) { return row.at(key).get<std::string>(); };
    text +=
        fmt::format("{:9.3f} {:9.3f} {:9.2f} {:9.2f}  {:<20} {:<24} {:<34} {}\n",
                    row.at("ms").get<double>(), row.at("floor_ms").get<double>(),
                    row.at("bytes").get<double>() / 1e6, row.at("operations").get<double>() / 1e9,
                    word("op"), word("result"), word("scope"), word("plan"));
  }
  return text;
}

void bench_rank(const Arguments& arguments, const Settings& settings, Runtime& runtime) {
  const Trainer trainer(
      family_of(settings).plan_benchmark(settings, {arguments.shape, arguments.classes}, runtime),
      runtime);
  const Program& step = *trainer.step;
  std::optional<int> wanted;
  if (arguments.steps) wanted = settings["steps"].integer(1, 100'000);
  StepTiming timing{};
  with_collectives(runtime, [&] { timing = time_steps(trainer, wanted); });

  const std::vector<double>& seconds = timing.seconds;
  Json result{{"step_ms", 1e3 * timing.median()},
              {"peak_bytes", trainer.peak_bytes()},
              {"device", runtime.device->description()},
              {"ranks", runtime.group.size()},
              {"precision", precision_name(runtime.dtype)},
              {"timed_steps", seconds.size()},
              {"fastest_ms", 1e3 * seconds.front()},
              {"slowest_ms", 1e3 * seconds.back()},
              {"arena_bytes", step.arena_bytes()},
              {"workspace_bytes", step.workspace_bytes()},
              {"gradient_bytes", trainer.optimizer.gradient_bytes()},
              {"loss", timing.last.loss}};
  result.update(trainer.plan.summary);
  if (arguments.profile) {
    const DeviceRates rates = measure_rates(*runtime.device, runtime.dtype);
    result.update({{"bytes_per_second", rates.bytes_per_second},
                   {"operations_per_second", rates.operations_per_second}});
    with_collectives(runtime, [&] {
      result["kernels"] = profile_of(step, std::clamp(int(seconds.size()) / 3, 1, 7), rates);
    });
  }
  if (runtime.group.is_first())
    print_result(arguments.json ? to_json_text(result) + '\n' : as_text(result));
}

}  // namespace

void bench(const Arguments& arguments) {
  const Settings settings = settings_for_ranks(arguments);
  among_processes(&settings, [&](Processes* processes) {
    on_each_device(arguments.device, settings, processes,
                   [&](Runtime& runtime) { bench_rank(arguments, settings, runtime); });
  });
}

}  // namespace ingot
