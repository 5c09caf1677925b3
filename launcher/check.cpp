#include "io/console.h"
#include "launcher/commands.h"
#include "launcher/devices.h"
#include "launcher/recipes.h"
#include "launcher/results.h"
#include "launcher/training_loop.h"
#include "models/pretrained.h"

namespace ingot {

DataCheck check_training(const Arguments& arguments, PendingModels pending_models) {
  const Settings settings = with_changes(recipe_defaults(arguments), arguments);
  static_cast<void>(LoopOptions(settings));
  static_cast<void>(DeviceSettings(settings));
  const CheckRequest request{arguments.data, std::move(pending_models)};
  DataCheck result;
  collect_errors(result.problems, [&] {
    result = family_of(settings).check(with_pretrained_mirroring(settings, request.pending_models),
                                       request);
  });
  return result;
}

void check(const Arguments& arguments) {
  const DataCheck result = check_training(arguments);
  if (arguments.json)
    print_result(to_json_text({{"problems", result.problems}, {"plan", result.plan}}) + '\n');
  refuse_problems(arguments.data, result.problems);
  if (!arguments.json) print_result(to_yaml_text(result.plan));
  note("{} has no problems", arguments.data.string());
}

}  // namespace ingot
