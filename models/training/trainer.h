// The one trainer. As in PyTorch Lightning, a family supplies a Module with its loss, data and
// validation. The Trainer owns the parameters, the optimizer and its EMA, gradient accumulation,
// the validation schedule, the best weights and the checkpoint.
#pragma once

#include "engine/program.h"
#include "layers/scope.h"
#include "models/training/plan.h"

namespace ingot {

struct MicroBatch {
  int64_t step;
  int index;  // within the step
};

struct EpochEnd {
  int64_t steps_done;
  bool is_whole;  // false if the run ends partway through the epoch
  bool is_last;
};

// A family's part in one rank's run. Its constructor makes the step's inputs with Trainer::input
// and calls Trainer::compile. Every rank makes the same calls, and must get the same metrics.
class Module {
 public:
  explicit Module(Trainer& trainer) : trainer_(trainer) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // `load` and `step` only enqueue work. Micro-batches are numbered through the whole run, and
  // `load` must depend on that number and the seed alone.
  virtual void load(int64_t /*batch*/) {}
  virtual void step(const MicroBatch& part);

  // Returns metrics on the validation cases. With `ema` it uses the EMA's weights.
  virtual Json validate(const EpochEnd& /*epoch*/, bool /*ema*/) { return Json::object(); }

  // Sets a new run's first weights. The model is null without --pretrained.
  virtual void start_from(const ModelFile* pretrained);
  // Adds what a model file holds beside the parameters, such as upstream's buffers.
  virtual void complete(ModelFile& /*model*/, int64_t /*steps_done*/) const {}

  // The remaining hooks are for state that changes from epoch to epoch. on_train_start runs before
  // a new run's first step. It may enqueue collectives, but must not allocate.
  virtual void on_train_start() {}
  // Runs at the end of each epoch, before validation, and returns metrics on the training data.
  virtual Json training_metrics(const EpochEnd& /*epoch*/) { return Json::object(); }
  virtual int64_t epochs_done(int64_t steps_done) const;
  virtual void on_epoch_end(const EpochEnd& /*epoch*/) {}
  virtual void save_state(ModelFile& /*checkpoint*/) const {}
  virtual void load_state(const ModelFile& /*checkpoint*/) {}
  // Runs for resume_pretrained, once the weights and the optimizer state are loaded.
  virtual void continue_from(const ModelFile& /*pretrained*/) {}

 protected:
  Trainer& trainer_;
};

class Trainer {
 public:
  // Builds the plan's module, with random weights.
  Trainer(RunPlan run_plan, Runtime& own_runtime);
  Trainer(const Trainer&) = delete;  // its module refers to it
  Trainer& operator=(const Trainer&) = delete;

  // Allocates one of the step's inputs.
  Variable input(const TensorType& type);
  // Builds the step from a function that returns the global batch's loss. With several
  // micro-batches, the function must return only this rank's part of the loss.
  void compile(const std::function<Value(const Scope&)>& loss);
  void run_step(const MicroBatch& part) const;

  // A run begins with exactly one of these two calls.
  void start_from(const ModelFile* pretrained);
  void restore(const ModelFile& checkpoint);

  Module& module() const { return *module_; }
  // Validates if that is due, keeps the best weights, and returns the epoch's metrics.
  Json end_epoch(int64_t steps_done);

  ModelFile current_model() const { return model_of(store.save(), optimizer.steps_done()); }
  // Returns the best weights if the plan keeps any, and otherwise the current ones.
  ModelFile final_model() const;
  // Returns all that `restore` needs.
  ModelFile checkpoint() const;
  // Returns the device memory of the weights, gradients, optimizer state, inputs, arena and
  // workspaces.
  size_t peak_bytes() const;

  const RunPlan plan;
  Runtime& runtime;
  const Shard shard;  // this rank's part of the batch
  ParameterStore store;
  Optimizer optimizer;
  Graph step_graph;  // before any pass has fused its layers
  std::optional<Program> step;
  size_t input_bytes = 0;

 private:
  struct Best {
    Json summary;  // the step, the metric and whether the weights are the EMA's
    NamedTensors weights;
  };

  ModelFile model_of(NamedTensors weights, int64_t steps_done) const;
  void load_parameters(NamedTensors weights) const;
  void continue_from(const ModelFile& pretrained);
  void validate(const EpochEnd& epoch, bool ema, Json& metrics);

  std::optional<Program> update_;  // applies the accumulated gradient
  std::optional<Best> best_;
  std::unique_ptr<Module> module_;
};

// Fills a benchmark's input with values from `draw()`.
template <class T = float>
void fill_with(const Variable& input, const auto& draw) {
  HostTensor tensor(std::is_same_v<T, float> ? DType::f32 : input.type().dtype, input.type().shape);
  for (T& value : tensor.values<T>()) value = T(draw());
  input.upload(tensor);
}

// Fills a segmentation benchmark's inputs with normal noise and random labels.
void fill_at_random(const Variable& image, const Variable& labels, uint64_t seed, int classes);

}  // namespace ingot
