// What the launcher knows of a model family. A family, in turn, knows nothing of devices or flags.
#pragma once

#include "engine/optimizer.h"
#include "engine/program.h"
#include "io/report.h"
#include "io/settings.h"
#include "models/model.h"

namespace ingot {

struct DataSource {
  fs::path folder;
  fs::path cache;
};

// One training run of one family: its data, network, loss and validation.
class Task {
 public:
  virtual ~Task() = default;

  virtual Optimizer& optimizer() = 0;
  virtual int64_t total_steps() const = 0;
  virtual int64_t steps_per_epoch() const = 0;

  // Both only enqueue work. The batch depends on the seed and the optimizer's step counter alone.
  virtual void prepare_batch() = 0;
  virtual void train_step() = 0;
  // Validates after this many steps, and gives figures by name.
  virtual Json end_epoch(int64_t steps_done) = 0;

  virtual bool holds_cases_out() const = 0;
  // What prediction needs.
  virtual Model model() const = 0;
  // That, and all that `restore` needs beside the optimizer's state.
  virtual Model checkpoint() const = 0;
  virtual void restore(const Model& checkpoint) = 0;
};

// A whole training step on random data.
struct Workload {
  std::shared_ptr<const Program> step;
  const Optimizer* optimizer;  // lives as long as `step`
  size_t persistent_bytes;     // weights, gradients, optimizer state and the batch
  Json details;
};

struct WorkloadShape {
  Shape input;  // as the family's upstream orders it; empty for the family's usual one
  std::optional<int> classes;
};

struct DataCheck {
  std::vector<std::string> problems;
  Json plan;  // null if there are problems
};

struct Evaluation {
  Json figures;  // the family's headline figure comes first
  Report report;
};

enum class Split : uint8_t { all, validation };

struct PredictionRequest {
  std::vector<fs::path> inputs;
  fs::path out;
  bool overwrite;
};

// One prediction to be made. Each can fail without stopping the others.
struct PredictionJob {
  std::string name;
  std::function<fs::path()> run;  // gives what it wrote
};

class Family {
 public:
  virtual ~Family() = default;

  virtual DataCheck check(const Settings& settings, const fs::path& data) const = 0;
  virtual std::unique_ptr<Task> make_task(const Settings& settings, const DataSource& data,
                                          Runtime& runtime) const = 0;
  virtual Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                                 Runtime& runtime) const = 0;

  // `settings` are the model's own, with the user's changes.
  virtual std::vector<PredictionJob> predict(const Model& model, const Settings& settings,
                                             const PredictionRequest& request,
                                             Runtime& runtime) const = 0;
  virtual Evaluation evaluate(const Model& model, const Settings& settings, const fs::path& data,
                              Split split, Runtime& runtime) const = 0;
};

// Refuses a name that is not in the registry.
const Family& family_named(const std::string& name);

}  // namespace ingot
