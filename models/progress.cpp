#include "models/progress.h"

#include "models/batch_counters.h"

namespace ingot {
namespace {

constexpr const char* kOptimizerPrefix = "optimizer.";

// Batch norm counts the steps, in a model as in a checkpoint.
int64_t batches_tracked(const ModelFile& model) {
  for (const auto& [name, tensor] : model.weights) {
    if (name.ends_with(kBatchCounter) && tensor.dtype() == DType::i64 && !tensor.bytes().empty())
      return tensor.values<int64_t>()[0];
  }
  return 0;
}

}  // namespace

ModelFile with_progress(ModelFile checkpoint, const Optimizer& optimizer, int64_t steps_per_epoch) {
  checkpoint.training_tensors.merge(with_prefix(optimizer.save(), kOptimizerPrefix));
  checkpoint.training_state["steps_per_epoch"] = steps_per_epoch;
  return checkpoint;
}

NamedTensors optimizer_state(const ModelFile& model) {
  return under_prefix(model.training_tensors, kOptimizerPrefix);
}

int64_t steps_done_by(const ModelFile& model, int64_t steps_per_epoch) {
  const auto count = [](const Json* value) {
    return value ? std::clamp<int64_t>(value->get<int64_t>(), 0, INT32_MAX) : 0;
  };
  // A converted model has upstream's count of epochs, whose steps were of another size.
  if (const Json* epoch = find_member(model.description, "epoch"))
    return count(epoch) * steps_per_epoch;
  const int64_t steps = std::clamp<int64_t>(batches_tracked(model), 0, INT32_MAX);
  const int64_t then = count(find_member(model.training_state, "steps_per_epoch"));
  return then > 0 ? steps * steps_per_epoch / then : steps;
}

}  // namespace ingot
