// A family's training on a given runtime, without the command line.
#pragma once

#include "launcher/cli/settings.h"
#include "launcher/training_loop.h"
#include "tests/support/scratch.h"

namespace ingot::test {

// Each assignment is KEY=VALUE, as --set takes it.
inline Settings recipe_with(const std::string& recipe,
                            const std::vector<std::string>& assignments = {}) {
  Arguments arguments;
  arguments.recipe = recipe;
  arguments.assignments = assignments;
  return settings_of(arguments);
}

// Its data is the folder's `data`.
inline Trainer trainer_for(Runtime& runtime, const Settings& settings, const Scratch& folder,
                           const ModelFile* checkpoint = nullptr) {
  return {checked_plan(settings, {folder / "data", folder / "cache", {}, &runtime, checkpoint}),
          runtime};
}

// Trains from the checkpoint `from`, if one is named, and saves to `to`.
inline ModelFile train_on(Runtime& runtime, const Settings& settings, const Scratch& folder,
                          const std::string& to, const std::string& from = {}) {
  const ModelFile checkpoint = from.empty() ? ModelFile{} : read_model(folder / from);
  Trainer trainer = trainer_for(runtime, settings, folder, from.empty() ? nullptr : &checkpoint);
  TrainingLoop loop(trainer, folder / to);
  if (!from.empty()) loop.restore(checkpoint);
  MetricsLog log(folder.path(), trainer.optimizer.steps_done());
  loop.run(&log);
  EXPECT_EQ(loop.steps_done(), trainer.plan.steps);
  return read_model(folder / to);
}

inline Trainer benchmark_of(Runtime& runtime, const Settings& settings,
                            const BenchmarkShape& shape) {
  return {family_of(settings).plan_benchmark(settings, shape, runtime), runtime};
}

}  // namespace ingot::test
