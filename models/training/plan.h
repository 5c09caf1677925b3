// What a run will do, worked out from its settings and its data before any device memory is taken.
// `ingot check` stops here, and `ingot train` and `ingot bench` hand the plan to a Trainer.
#pragma once

#include "engine/optimizer.h"
#include "models/config.h"
#include "models/data/provenance.h"
#include "models/model_file.h"

namespace ingot {

class Module;
class Trainer;

// The training settings that all families share.
struct TrainerConfig {
  explicit TrainerConfig(Schema& schema);

  // The setting `steps` wins over `epochs`, unless it is auto.
  int64_t total_steps(int64_t steps_per_epoch) const;
  // A short last batch is dropped or filled from the start of the epoch, as data.last_batch says.
  int batches_in(int cases, int batch) const {
    return std::max((drops_last ? cases : cases + batch - 1) / batch, 1);
  }

  uint64_t seed;
  std::optional<int> steps;
  int epochs = 1;
  int validate_every = 1;  // in epochs
  bool drops_last = true;
  fs::path pretrained;
  bool resumes_pretrained = false;  // continue from that model's step and optimizer state
  DataBudget data_budget;
  OptimizerOptions optimizer;  // RunPlan fits its schedule and its EMA to the run
  double warmup;               // as a fraction of the run
  int snapshot_every = 0;      // in epochs, for families that also write their upstream's files
  int log_every;
  double checkpoint_seconds;
  int max_skipped_steps;  // in a row
};

// Every problem that one pass over a data set has found.
class DataProblems : public InputError {
 public:
  DataProblems(const InputError& summary, std::vector<std::string> list)
      : InputError(summary), problems(std::move(list)) {}

  std::vector<std::string> problems;
};

struct RunContext {
  fs::path data;
  fs::path cache = {};  // this and the next two are empty when the data is only checked
  fs::path run = {};
  const Runtime* runtime = nullptr;
  const ModelFile* checkpoint = nullptr;  // set when the run resumes
  const ModelFile* pretrained = nullptr;  // set when a new run starts from another model
  PendingModels pending_models = {};

  int ranks() const { return runtime ? runtime->group.size() : 1; }
  // The model whose plan this run must follow, if any.
  const ModelFile* origin() const { return checkpoint ? checkpoint : pretrained; }
  // A run that began in format 1 keeps that version's behaviour, so that it gives the same bits.
  bool began_in_format_1() const { return first_format_version(checkpoint) == 1; }
  // A run that began before format 3 keeps its split, which did not look for copies or patients.
  bool checks_split() const { return first_format_version(checkpoint) >= 3; }
  // Returns the cases if the run checks its split, and otherwise none.
  std::span<const CaseId> checked(std::span<const CaseId> cases) const {
    return cases.first(checks_split() ? cases.size() : 0);
  }
  // Returns the checkpoint's global batch size, if any. A resumed run keeps it, so that an epoch
  // has the same steps on any number of devices.
  std::optional<int> stored_batch() const;
  // Returns the global batch size: the checkpoint's when resuming, and otherwise `wanted`, capped
  // at the number of cases and then raised to the number of ranks. Logs any change.
  int fit_batch(int wanted, int cases, const std::string& noun) const;
  // Throws DataProblems unless the list is empty.
  void require_none(const std::vector<std::string>& problems) const;
};

struct RunPlan {
  RunPlan(const TrainerConfig& settings, int batch_size, int64_t epoch_steps,
          std::optional<int64_t> length = {});
  // A benchmark has no data to give it a length, and its speed does not depend on one.
  static RunPlan for_benchmark(const TrainerConfig& settings, int batch_size) {
    return {settings, batch_size, 1000, 1000};
  }

  bool has_validation() const { return !cases.validation.empty(); }

  TrainerConfig config;
  int batch;  // over all ranks
  int64_t steps_per_epoch;
  int64_t steps;
  OptimizerOptions optimizer;
  int micro_batches = 1;  // whose gradients are accumulated in each step

  Json description;         // for the model file
  Json summary;             // what `check` prints, or what `bench` adds to its result
  std::string overview;     // one line on the data, for the start of the run
  std::string data_digest;  // changes with anything in the data that would change training
  // Converts a checkpoint's digest to the current method, for a family whose method has changed.
  std::function<std::string(const std::string&)> migrate_digest = std::identity();

  RunCases cases;
  std::vector<Provenance> stages;  // of earlier stages that this command adds to the model
  Json settings, provenance;       // for the model file; set by checked_plan

  bool validates_on_training = false;  // the validation pass runs even if none are
  std::string best_metric;  // keep the weights that minimise this metric; if empty, the last ones

  // For the out-of-memory message: what a sample is called, and the advice to give. With no advice,
  // OutOfMemory propagates.
  std::string noun, memory_cure;
  // Runs once on each rank, concurrently and after `plan_run` has returned, so it must own what it
  // captures. All allocation and tuning happens here, and none in a step.
  std::function<std::unique_ptr<Module>(Trainer&)> make_module;
};

}  // namespace ingot
