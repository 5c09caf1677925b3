#include "models/training/trainer.h"

#include <boost/algorithm/string/replace.hpp>

#include "io/console.h"
#include "kernels/core/random.h"
#include "models/training/pretrained.h"

namespace ingot {
namespace {

constexpr const char* kOptimizerPrefix = "optimizer.";
constexpr const char* kBestPrefix = "best.";

// Returns how far a stored model was trained, converted to the steps of a run with
// `steps_per_epoch`, or 0 if its file does not say.
int64_t steps_done_by(const ModelFile& model, int64_t steps_per_epoch) {
  const auto count = [](const Json* value) {
    return value ? std::clamp<int64_t>(value->get<int64_t>(), 0, INT32_MAX) : 0;
  };
  // A converted model has upstream's count of epochs, whose steps were of another size.
  if (const Json* epoch = find_member(model.description, "epoch"))
    return count(epoch) * steps_per_epoch;
  // Otherwise a batch norm has counted the steps.
  const auto counter = std::ranges::find_if(model.weights, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    return name.ends_with(kBatchCounter) && tensor.dtype() == DType::i64 && !tensor.bytes().empty();
  });
  if (counter == model.weights.end()) return 0;
  const int64_t steps = std::clamp<int64_t>(counter->second.values<int64_t>()[0], 0, INT32_MAX);
  const int64_t then = count(find_member(model.training_state, "steps_per_epoch"));
  return then > 0 ? steps * steps_per_epoch / then : steps;
}

}  // namespace

void Module::step(const MicroBatch& part) { trainer_.run_step(part); }

void Module::start_from(const ModelFile* pretrained) {
  if (pretrained) trainer_.store.load(with_pretrained(trainer_.store.save(), *pretrained));
}

int64_t Module::epochs_done(int64_t steps_done) const {
  return steps_done / trainer_.plan.steps_per_epoch;
}

Trainer::Trainer(RunPlan run_plan, Runtime& own_runtime)
    : plan(std::move(run_plan)),
      runtime(own_runtime),
      shard(runtime.group.shard_of(plan.batch)),
      store(runtime.dtype),
      optimizer(*runtime.device, store, plan.optimizer) {
  try {
    module_ = plan.make_module(*this);
  } catch (const OutOfMemory& error) {
    if (plan.memory_cure.empty()) throw;
    refuse("{} {}s at once are too many for {}: {}. {}", shard.count, plan.noun,
           runtime.device->description(), error.what(), plan.memory_cure);
  }
  store.initialise(plan.config.seed);
  if (const ParameterStore* ema = optimizer.ema()) ema->initialise(plan.config.seed);
}

Variable Trainer::input(const TensorType& type) {
  input_bytes += type.bytes();
  return {*runtime.device, type};
}

void Trainer::compile(const std::function<Value(const Scope&)>& loss) {
  if (const Value value = loss(Scope(step_graph, store)); plan.micro_batches > 1) {
    optimizer.accumulate(value);
  } else {
    optimizer.minimise(value);
  }
  step.emplace(step_graph, runtime);
  if (plan.micro_batches > 1)
    update_.emplace(optimizer.update_with_mean(plan.micro_batches), runtime);
}

void Trainer::run_step(const MicroBatch& part) const {
  step->run();
  if (update_ && part.index + 1 == plan.micro_batches) update_->run();
}

void Trainer::start_from(const ModelFile* pretrained) {
  module_->start_from(pretrained);
  if (!pretrained) return;
  if (const ParameterStore* ema = optimizer.ema()) ema->load(store.save());
  if (plan.config.resumes_pretrained) continue_from(*pretrained);
}

void Trainer::continue_from(const ModelFile& pretrained) {
  const std::string source = pretrained.source;
  const int64_t done = with_model_context(
      pretrained, [&] { return steps_done_by(pretrained, plan.steps_per_epoch); });
  if (done >= plan.steps) {
    refuse(
        "{}: has done {} steps, and this run has {}. Make the run longer, or start anew from its "
        "weights with --pretrained",
        source, done, plan.steps);
  }
  const NamedTensors state = under_prefix(pretrained.training_tensors, kOptimizerPrefix);
  try {
    if (!state.empty()) optimizer.load(state);
  } catch (const InputError& error) {
    refuse("{}: its optimizer does not fit this run: {}. Start anew with --pretrained", source,
           error.what());
  }
  optimizer.skip_to(done);
  with_model_context(pretrained, [&] { module_->continue_from(pretrained); });
  note("training goes on from step {} of {}, with {} optimizer", done, plan.steps,
       state.empty() ? "a new" : "the checkpoint's");
}

void Trainer::restore(const ModelFile& checkpoint) {
  with_model_context(checkpoint, [&] {
    optimizer.load(under_prefix(checkpoint.training_tensors, kOptimizerPrefix));
    if (plan.migrate_digest(checkpoint.training_state.at("data_digest")) != plan.data_digest)
      refuse(
          "it was trained on other data, or another split of it. Give the same --data, or start a "
          "new run");
    if (const Json* best = find_member(checkpoint.training_state, "best")) {
      if (!best->at("step").is_number_integer() || !best->at(plan.best_metric).is_number())
        refuse("its record of the best weights is damaged. Restore it from a copy");
      // Loading them refuses damaged weights now, and not at the end of the run.
      load_parameters(under_prefix(checkpoint.training_tensors, kBestPrefix));
      best_ = {*best, store.save()};
    }
    load_parameters(checkpoint.weights);
    module_->load_state(checkpoint);
  });
}

// Loads only the parameters, and ignores the tensors that Module::complete added to the file.
void Trainer::load_parameters(NamedTensors weights) const {
  NamedTensors own;
  for (const Parameter& parameter : store.parameters())
    own.insert(weights.extract(parameter.spec.name));
  store.load(own);
}

Json Trainer::end_epoch(int64_t steps_done) {
  const EpochEnd epoch{steps_done, steps_done % plan.steps_per_epoch == 0,
                       steps_done == plan.steps};
  Json metrics = module_->training_metrics(epoch);
  if ((plan.has_validation() || plan.validates_on_training) &&
      (epoch.is_last || module_->epochs_done(steps_done) % plan.config.validate_every == 0)) {
    validate(epoch, false, metrics);
    if (optimizer.ema()) validate(epoch, true, metrics);
  }
  module_->on_epoch_end(epoch);
  return metrics;
}

void Trainer::validate(const EpochEnd& epoch, bool ema, Json& metrics) {
  const Json own = module_->validate(epoch, ema);
  for (const auto& [name, value] : own.items())
    metrics[ema ? boost::replace_first_copy(name, "validation_", "validation_ema_") : name] = value;
  if (plan.best_metric.empty()) return;
  const double value = own.at(plan.best_metric);
  if (!(value < (best_ ? best_->summary.at(plan.best_metric).get<double>() : INFINITY))) return;
  best_ = {{{"step", epoch.steps_done}, {plan.best_metric, value}},
           (ema ? *optimizer.ema() : store).save()};
  if (optimizer.ema()) best_->summary["ema"] = ema;
}

ModelFile Trainer::model_of(NamedTensors weights, int64_t steps_done) const {
  ModelFile model{std::move(weights), plan.description, plan.settings, plan.provenance};
  module_->complete(model, steps_done);
  return model;
}

ModelFile Trainer::final_model() const {
  if (!best_) return current_model();
  ModelFile model = model_of(best_->weights, best_->summary.at("step"));
  model.description["best"] = best_->summary;
  return model;
}

ModelFile Trainer::checkpoint() const {
  ModelFile checkpoint = current_model();
  checkpoint.training_tensors = with_prefix(optimizer.save(), kOptimizerPrefix);
  checkpoint.training_state = {{"data_digest", plan.data_digest},
                               {"batch", plan.batch},
                               {"steps_per_epoch", plan.steps_per_epoch}};
  if (best_) {
    checkpoint.training_state["best"] = best_->summary;
    checkpoint.training_tensors.merge(with_prefix(best_->weights, kBestPrefix));
  }
  module_->save_state(checkpoint);
  return checkpoint;
}

size_t Trainer::peak_bytes() const {
  return store.bytes() + optimizer.bytes() + input_bytes + step->arena_bytes() +
         step->workspace_bytes();
}

void fill_at_random(const Variable& image, const Variable& labels, uint64_t seed, int classes) {
  kernels::Random random(seed, 0, 0, kernels::Use::synthetic_data);
  fill_with<int16_t>(labels, [&] { return random.below(classes); });
  int64_t index = 0;
  fill_with(image, [&] { return random.normal_at(index++); });
}

}  // namespace ingot
