// MonoUNI's step, the weighting of its loss from epoch to epoch, and the files that its upstreams
// write.
#include "io/console.h"
#include "models/monouni/training.h"

namespace ingot::monouni {
namespace {

constexpr const char* kTermSums = "term_tally";

class Training final : public Network {
 public:
  Training(Trainer& trainer, std::shared_ptr<const Dataset> dataset, const TrainingConfig& config,
           Evaluator scorer, fs::path run, bool always_ramps)
      : Network(trainer, config),
        dataset_(std::move(dataset)),
        scorer_(std::move(scorer)),
        run_(trainer.runtime.group.is_first() ? std::move(run) : fs::path()),
        always_ramps_(always_ramps) {
    if (!config.weighs_equally) {
      Graph graph;
      loss(Scope(graph, trainer.store));
      measure_.emplace(graph, trainer.runtime);
    }
    if (trainer.plan.has_validation)
      validator_.emplace(dataset_->scored, config, trainer.store, trainer.runtime);
    loader_ = make_loader(dataset_->trained, config, trainer.shard, batch, trainer.runtime);
  }

  void start_from(const ModelFile* pretrained) override {
    load_first_weights(trainer_.store, pretrained, config_);
  }
  void load(int64_t number) override { loader_->load(number); }

  // The weighting needs each term's value before training, which takes a pass with no gradient.
  void on_train_start() override {
    if (writes_mfast())
      write_file(run_ / "config.json", {to_json_text(config_.schema.tree(), 4), "\n"});
    if (!history_.empty()) return reweigh(trainer_.optimizer.steps_done());
    if (measure_) {
      Progress progress("measuring the first loss, step", trainer_.plan.steps_per_epoch);
      for (int64_t step = 0; step < trainer_.plan.steps_per_epoch; ++step) {
        loader_->load(step);
        measure_->run();
        progress.advance();
      }
    }
    close_epoch(trainer_.optimizer.steps_done());
  }

  Json training_metrics(const EpochEnd& epoch) override {
    Json metrics = Json::object();
    if (const std::optional<Terms> means = mean_terms()) {
      for (size_t i = 0; i < kTermNames.size(); ++i) {
        metrics[kTermNames[i]] = (*means)[i];
        metrics[fmt::format("weight/{}", kTermNames[i])] = weights_[i];
      }
    }
    if (epoch.is_whole)
      close_epoch(epoch.steps_done);  // a short one goes on if the run is extended
    return metrics;
  }

  // Extending a run can change the length of an epoch, so the history counts them.
  int64_t epochs_done(int64_t /*steps_done*/) const override {
    return first_epoch_ + std::ssize(history_) - 1;
  }

  Json validate(const EpochEnd& /*epoch*/, bool /*ema*/) override {
    if (trainer_.runtime.group.size() > 1 && !config_.synchronises_norms)
      adopt_first_ranks_statistics();
    auto [mean_loss, found] = validator_->run(config_.threshold);
    const std::vector<EvalFrame> evaluated = scorer_.eval_frames(std::move(found));
    const Json coco = scorer_.coco(evaluated);
    if (const double precision = coco.at(kCocoMean); precision > best_precision_) {
      best_precision_ = precision;
      if (writes_mfast()) write_mfast_best(coco);
    }
    return {{"validation_loss", mean_loss},
            {"validation_ap3d", kitti_precision(evaluated, scorer_.headline(evaluated)).average},
            {"validation_coco_map", coco.at(kCocoMean)}};
  }

  // The snapshots are whole checkpoints, which upstream's `resume_model` goes on from.
  void on_epoch_end(const EpochEnd& epoch) override {
    const int every = config_.trainer.snapshot_every;
    if (const int64_t done = epochs_done(epoch.steps_done);
        !run_.empty() && epoch.is_whole && every > 0 && done % every == 0) {
      make_folder(run_ / "checkpoints");
      remove_partial_files(run_ / "checkpoints");
      write(fmt::format("checkpoints/checkpoint_epoch_{}", done), trainer_.checkpoint());
    }
    if (epoch.is_last && writes_mfast())
      write(fmt::format("{}_map_{:.2f}_last", config_.mfast_name, std::max(best_precision_, 0.0)),
            trainer_.current_model());
  }

  void save_state(ModelFile& checkpoint) const override {
    checkpoint.training_state.update({{"term_history", history_},
                                      {"first_epoch", first_epoch_},
                                      {"best_precision", best_precision_}});
    checkpoint.training_tensors[kTermSums] = term_sums_.download();
  }

  void load_state(const ModelFile& checkpoint) override {
    history_ = checkpoint.training_state.at("term_history").get<std::vector<Terms>>();
    first_epoch_ = checkpoint.training_state.value("first_epoch", 0);
    best_precision_ = checkpoint.training_state.at("best_precision");
    const auto sums = checkpoint.training_tensors.find(kTermSums);
    if (history_.empty() || sums == checkpoint.training_tensors.end() ||
        TensorType{sums->second.dtype(), sums->second.shape(), Layout::channels} !=
            term_sums_.type())
      refuse("it lacks the history of its loss. Restore it from a copy");
    term_sums_.upload(sums->second);
    reweigh(trainer_.optimizer.steps_done());
  }

  // Without the history of the loss, the weights of its terms start again, as upstream's do.
  void continue_from(const ModelFile& pretrained) override {
    if (const Json* history = find_member(pretrained.training_state, "term_history"))
      history_ = history->get<std::vector<Terms>>();
    first_epoch_ = trainer_.optimizer.steps_done() / trainer_.plan.steps_per_epoch -
                   std::max<int64_t>(std::ssize(history_) - 1, 0);
  }

 private:
  // Returns the means over this epoch's finite steps, or nothing if it has had none.
  std::optional<Terms> mean_terms() const {
    const HostTensor sums = term_sums_.download();
    const double steps = sums.values<float>().back();
    if (steps == 0) return std::nullopt;
    Terms means;
    for (size_t i = 0; i < means.size(); ++i) means[i] = sums.values<float>()[i] / steps;
    return means;
  }

  void close_epoch(int64_t steps_done) {
    history_.push_back(mean_terms().value_or(history_.empty() ? Terms{} : history_.back()));
    term_sums_.upload(HostTensor(DType::f32, term_sums_.type().shape));
    reweigh(steps_done);
  }

  void reweigh(int64_t steps_done) {
    const RunPlan& plan = trainer_.plan;
    const int64_t left =
        ceil_div(plan.steps, plan.steps_per_epoch) - steps_done / plan.steps_per_epoch;
    const int64_t epochs = std::ssize(history_) - 1 + left;
    // The 3D terms weigh nothing at first, and so would never be learnt in so short a run.
    const bool too_short = epochs <= kLastEpochIn2d + 1 && !always_ramps_;
    weigh(config_.weighs_equally || too_short ? equal_weights()
                                              : hierarchical_weights(history_, epochs));
  }

  // Each rank's batch norms keep their own running statistics, and the model takes the first
  // rank's.
  void adopt_first_ranks_statistics() const {
    const ProcessGroup& group = trainer_.runtime.group;
    NamedTensors weights = trainer_.store.save();
    for (auto& [name, tensor] : weights) {
      if (name.find(".running_") == std::string::npos) continue;
      if (!group.is_first()) std::ranges::fill(tensor.values<float>(), 0.F);
      group.all_reduce(tensor.values<float>());
    }
    trainer_.store.load(weights);
  }

  bool writes_mfast() const { return !run_.empty() && !config_.mfast_name.empty(); }

  void write_mfast_best(const Json& coco) const {
    write(config_.mfast_name + "_map_best", trainer_.current_model());
    std::string text;
    for (const auto& [key, value] : coco.items())
      text += fmt::format("metric/{} : {}\n", key, value.get<double>());
    const std::string data = (fs::path(config_.data_name) / "").parent_path().filename();
    write_file(run_ / (data + "_mAP_best.txt"), {text});
  }

  void write(const std::string& name, ModelFile model) const {
    model.settings = config_.schema.tree();
    write_model(run_ / (name + ".safetensors"), std::move(model));
  }

  std::shared_ptr<const Dataset> dataset_;
  Evaluator scorer_;
  fs::path run_;  // empty on all ranks but the first, which alone writes
  bool always_ramps_;
  std::optional<Program> measure_;
  std::optional<Validator> validator_;
  std::unique_ptr<DataLoader> loader_;
  std::vector<Terms> history_;
  int64_t first_epoch_ = 0;  // of that history
  double best_precision_ = -1;
};

}  // namespace

Network::Network(Trainer& trainer, const TrainingConfig& config)
    : Module(trainer),
      batch(allocate_batch(trainer.shard.count, config, trainer.runtime.dtype,
                           std::bind_front(&Trainer::input, &trainer))),
      config_(config),
      device_weights_(*trainer.runtime.device, ops::WeighTerms::weights_type()),
      term_sums_(*trainer.runtime.device, ops::WeighTerms::terms_type()) {
  trainer.compile([&](const Scope& scope) { return loss(scope); });
  weigh(equal_weights());
}

Value Network::loss(const Scope& scope) const {
  const Norms norms = config_.training_norms(trainer_.runtime.group);
  const Batch in = read_batch(scope.graph(), batch);
  const Trunk maps = trunk(scope, in.image, config_.description, norms);
  const RegionHeads heads =
      region_heads(scope, maps.feature, in.slots, in.views, config_.description, norms);
  const Loss all = loss_of(maps.heat, heads, in, scope.read(device_weights_), Over::all_ranks);
  scope.graph().write(emit(ops::Add{}, scope.read(term_sums_), all.terms), term_sums_);
  return all.total;
}

// While the 3D terms weigh nothing their heads are paused, or weight decay alone would erase them.
void Network::weigh(const Terms& weights) {
  weights_ = weights;
  device_weights_.upload(weights_tensor(weights));
  trainer_.optimizer.pause(std::ranges::max(std::span(weights).subspan(Term::kOffset3d)) == 0);
}

std::unique_ptr<Module> make_training(Trainer& trainer, std::shared_ptr<const Dataset> dataset,
                                      const TrainingConfig& config, const Evaluator& scorer,
                                      fs::path run, bool always_ramps) {
  return std::make_unique<Training>(trainer, std::move(dataset), config, scorer, std::move(run),
                                    always_ramps);
}

}  // namespace ingot::monouni
