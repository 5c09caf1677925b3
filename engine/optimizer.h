#pragma once

#include "engine/parameters.h"
#include "kernels/optimizer/optimizer.h"

namespace ingot {

struct OptimizerOptions {
  UpdateParams params;
  float weight_decay = 0;
  bool decay_vectors = true;  // biases and norm weights
  // With several ranks, the gradient is summed in slices of at least this size as it completes.
  size_t bucket_bytes = size_t{16} << 20;
  bool sends_bf16 = false;
  double ema_half_life = 0;  // in steps, of a moving average of the weights; 0 keeps none
  bool decay_biases = true;  // those whose names end in "bias", whatever their shape

  // Either may be empty. A frozen parameter gets no gradient, and so costs no backward pass.
  using Selection = std::function<bool(const std::string& name)>;
  Selection frozen = {};
  Selection pausable = {};
};

// A step whose loss or gradient is not finite changes nothing but the step counter.
class Optimizer {
 public:
  // How many steps may run between two calls of `records`.
  static constexpr int kRecordCapacity = 256;

  Optimizer(Device& device, ParameterStore& store, const OptimizerOptions& options);

  // Adds the backward pass and the update to the loss's graph. The first call allocates the store,
  // in the order in which gradients complete. A parameter with no gradient is never decayed.
  // With several ranks, the loss is the whole batch's: see ops/collectives.h.
  void minimise(Value loss);

  // For a batch whose samples run one by one. The first adds the backward pass to a sample's graph,
  // and adds its gradient to a running sum. The second updates with the mean over the samples of
  // all ranks, of which this one may have had none, and clears the sum.
  void accumulate(Value loss);
  Graph update_with_mean(int samples);

  // Its first element is the number of the step that runs next.
  const Variable& step_counter() const { return counters_; }
  double rate_at(int64_t step) const { return options_.params.schedule.rate(step); }
  // These wait for the device.
  int64_t steps_done() const;
  std::vector<StepRecord> records(int64_t first_step, int64_t end_step) const;

  // While they are paused, the pausable parameters keep their values and their moments, and Adam
  // counts their steps apart. It waits for the device.
  void pause(bool paused);

  const ParameterStore& store() const { return store_; }
  // Null if none is kept, or before the store is allocated. The caller gives it its first values.
  ParameterStore* ema() { return ema_ ? &*ema_ : nullptr; }

  // What updates have changed of the store, as it lies there.
  HostTensor trained_weights() const;
  NamedTensors save() const;
  void load(const NamedTensors& state);
  // Moves along the schedule. The moments, and Adam's count of its updates, stay as they are.
  void skip_to(int64_t step);
  size_t bytes() const;
  size_t gradient_bytes() const { return store_.gradients().type().bytes(); }

 private:
  using Gradients = std::map<const Parameter*, Value>;

  Gradients differentiate(Value loss);
  void send_in_buckets(const Gradients& gradients) const;
  void update(Value loss);
  void allocate(std::span<const Parameter* const> trained);

  Device& device_;
  ParameterStore& store_;
  OptimizerOptions options_;
  Variable counters_, records_, decay_, group_, in_group_;
  std::map<std::string, Variable> moments_;
  std::optional<ParameterStore> ema_;
  Variable gradient_sum_, loss_sum_{TensorType::scalar()};
};

}  // namespace ingot
