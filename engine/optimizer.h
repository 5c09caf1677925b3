#pragma once

#include "engine/parameters.h"
#include "kernels/optimizer/optimizer.h"

namespace ingot {

struct OptimizerOptions {
  UpdateParams params;
  float weight_decay = 0;
  bool decay_vectors = true;  // applies weight decay to biases and norm weights
  // With several ranks, gradients are all-reduced in buckets of at least this size.
  size_t bucket_bytes = size_t{16} << 20;
  bool sends_bf16 = false;
  double ema_half_life = 0;  // in steps; 0 keeps no moving average of the weights
  bool decay_biases = true;  // applies weight decay to every "*bias", whatever its shape

  // Optional filters on parameter names. A frozen parameter gets no gradient, and so costs no
  // backward pass. A pausable one is subject to `Optimizer::pause`.
  using Selection = std::function<bool(const std::string& name)>;
  Selection frozen = {};
  Selection pausable = {};
};

// Owns the optimizer's state on the device. A step with a non-finite loss or gradient is skipped:
// it only advances the step counter.
class Optimizer {
 public:
  // At most this many steps may run between calls of `records`, which reads a ring buffer.
  static constexpr int kRecordCapacity = 256;

  Optimizer(Device& device, ParameterStore& store, const OptimizerOptions& options);

  // Appends the backward pass and the update to the loss's graph. The first call allocates the
  // store, in the order in which gradients complete. A parameter with no gradient is never decayed.
  // With several ranks, `loss` must be that of the global batch: see ops/collectives.h.
  void minimise(Value loss);

  // Gradient accumulation: appends the backward pass to one sample's graph, and adds its gradients
  // to a running sum.
  void accumulate(Value loss);
  // Returns a graph that updates with the mean accumulated gradient, and clears the sum. `samples`
  // counts those of all ranks; this rank may have had none.
  Graph update_with_mean(int samples);

  // The first element of this variable is the index of the next step.
  const Variable& step_counter() const { return counters_; }
  double rate_at(int64_t step) const { return options_.params.schedule.rate(step); }
  // `steps_done` and `records` synchronise with the device.
  int64_t steps_done() const;
  std::vector<StepRecord> records(int64_t first_step, int64_t end_step) const;

  // Pauses or resumes the pausable parameters, and synchronises with the device. Paused parameters
  // keep their values and moments, and have their own count for Adam's bias correction.
  void pause(bool paused);

  const ParameterStore& store() const { return store_; }
  // Returns the moving average of the weights, which the caller must initialise. It is null if none
  // is kept, or before the store is allocated.
  ParameterStore* ema() { return ema_ ? &*ema_ : nullptr; }

  // Downloads the trained prefix of the flat weight buffer, in storage order.
  HostTensor trained_weights() const;
  NamedTensors save() const;
  void load(const NamedTensors& state);
  // Sets the step counter, and so the learning rate. The moments and Adam's update count stay.
  void skip_to(int64_t step);
  size_t bytes() const;
  size_t gradient_bytes() const { return store_.gradients().type().bytes(); }

 private:
  using Gradients = std::map<const Parameter*, Value>;

  Gradients differentiate(Value loss);
  void all_reduce_in_buckets(const Gradients& gradients) const;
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
