// Training as a library call. It installs no signal handler, and reports failures as exceptions.
#pragma once

#include "launcher/devices.h"
#include "launcher/failure.h"
#include "models/model_file.h"

namespace ingot {

struct TrainRequest {
  Settings settings;  // a built-in recipe, with any overrides
  fs::path data;
  fs::path out;
  DeviceChoice device = {};
  bool resume = false;
  // A resumed run normally keeps its own value of each setting that is not overridden. With this,
  // it takes the recipe's.
  bool restates_settings = false;
};

// All are optional. None is called inside a step, and no two run at once. They may be called on
// another thread than the caller's.
struct Callbacks {
  std::function<void()> on_train_begin = {};  // once the data is loaded and the step is built
  std::function<void()> on_train_end = {};    // before the model is written and scored
  std::function<void(int64_t step, const Json& metrics)> on_metrics = {};
  std::function<void(const fs::path&)> on_checkpoint = {};
  // Receives each note and warning instead of standard error. Messages are process-wide, so only
  // one run at a time may set it.
  std::function<void(const std::string&)> on_message = {};
  // It is polled about four times a second. Once it returns true, the run saves and returns.
  std::function<bool()> should_stop = {};
  // Runs just before the process exits, which a stuck collective or a failure under MPI forces.
  FatalHandler on_fatal = {};
};

// Under mpirun, only the first process gets the paths and the metrics.
struct TrainResult {
  bool finished = false;  // false if should_stop ended it early
  int64_t steps = 0;
  fs::path checkpoint = {};
  fs::path model = {};  // these two are set once it has finished
  Json metrics = {};    // as `ingot evaluate` gives them
};

TrainResult train(const TrainRequest& request, const Callbacks& callbacks = {});

// Returns the settings that a run goes on with. Refuses changes that it cannot take.
Settings resumed_settings(const TrainRequest& request, const Settings& before, bool has_checkpoint);

struct DataCheck {
  std::vector<std::string> problems;
  Json plan = {};  // null if there are problems
  // The metadata of the model to be trained. Both are also null then.
  Json description = {};
  Json provenance = {};
};

// Runs every check that `train` makes before it touches a device or the cache. With a
// `checkpoint`, they are those of resuming it.
DataCheck check_training(Settings settings, const fs::path& data, PendingModels pending_models = {},
                         const ModelFile* checkpoint = nullptr);

}  // namespace ingot
