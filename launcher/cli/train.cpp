// The commands `train` and `check`.
#include <array>
#include <atomic>
#include <csignal>

#include "io/console.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/results.h"
#include "launcher/cli/settings.h"

namespace ingot {
namespace {

// While it exists, SIGINT and SIGTERM only set a flag. So does a second signal, because schedulers
// often send one to the process and one to its group.
class StopSignals {
 public:
  StopSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i)
      previous_[i] = std::signal(kSignals[i], [](int) { received = true; });
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
  }

  static inline std::atomic<bool> received;

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM};
  std::array<void (*)(int), kSignals.size()> previous_{};
};

}  // namespace

TrainRequest train_request(const Arguments& arguments, Settings settings) {
  return {std::move(settings), arguments.data,   arguments.out,
          arguments.device,    arguments.resume, arguments.restates_settings};
}

void run_training(const Arguments& arguments) {
  // Outside the training loop there is nothing to save, so a signal ends the program as usual.
  std::optional<StopSignals> signals;
  const TrainResult result =
      train(train_request(arguments, settings_for_ranks(arguments)),
            {.on_train_begin = [&] { signals.emplace(); },
             .on_train_end = [&] { signals.reset(); },
             .should_stop = [] { return StopSignals::received.exchange(false); }});
  if (!result.finished && !result.checkpoint.empty())
    throw std::runtime_error(fmt::format(
        "interrupted at step {}, which is saved. Pass --resume to go on", result.steps));
}

void check(const Arguments& arguments) {
  const DataCheck result = check_training(settings_of(arguments), arguments.data);
  if (arguments.json)
    print_result(to_json_text({{"problems", result.problems}, {"plan", result.plan}}) + '\n');
  refuse_problems(arguments.data, result.problems);
  if (!arguments.json) print_result(to_yaml_text(result.plan));
  note("{} has no problems", arguments.data.string());
}

}  // namespace ingot
