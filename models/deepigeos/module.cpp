#include "models/deepigeos/module.h"

#include "engine/ops/collectives.h"
#include "engine/ops/segmentation/masks.h"
#include "engine/ops/variables.h"
#include "layers/segmentation_loss.h"
#include "models/deepigeos/family.h"

namespace ingot::deepigeos {
namespace {

constexpr const char* kTrainingScores = "training_scores";

TensorType scores_type() { return TensorType::vector(kernels::MaskScore::kCount); }

void add_to(const Variable& sum, Value term) {
  term.graph->write(emit(ops::Add{}, term.graph->read(sum), term), sum);
}

Variable view_of(const Variable& buffer, const Index3& size) {
  TensorType type = buffer.type();
  std::ranges::copy(size, type.shape.begin() + 1);
  const Variable view(type);
  view.place_in(buffer, 0);
  return view;
}

// Returns each rank's tensor, which may be empty, as values of type T.
template <class T>
std::vector<std::vector<T>> all_gather(const ProcessGroup& group, const HostTensor& own) {
  std::vector<std::vector<T>> all;
  for (const std::string& bytes :
       group.all_gather({reinterpret_cast<const char*>(own.bytes().data()), own.bytes().size()}))
    std::ranges::copy(bytes,
                      reinterpret_cast<char*>(all.emplace_back(bytes.size() / sizeof(T)).data()));
  return all;
}

}  // namespace

Training::Training(Trainer& trainer, std::shared_ptr<const TrainingData> data,
                   const TrainingConfig& config, const Description& description,
                   const ModelFile* pnet, fs::path run)
    : Networks(trainer, config, description),
      data_(std::move(data)),
      config_(config),
      run_(std::move(run)),
      accumulates_(trainer.plan.batch > 1 || trainer.runtime.communicator),
      order_(data_->training_cases, config.trainer.seed),
      loader_(sample_source(), config.trainer.data_budget, trainer.runtime),
      input_(trainer.input(TensorType::activation(trainer.runtime.dtype, 1, largest(false),
                                                  cascade.input_channels()))),
      labels_(trainer.input(ops::labels_type(1, largest(false)))),
      mask_(trainer.input(ops::labels_type(1, largest(true)))),
      proposal_(trainer.input(mask_.type())),
      key_(ops::key_type()),
      loss_(*trainer.runtime.device, TensorType::scalar()),
      scores_(*trainer.runtime.device, scores_type()),
      batch_scores_(scores_type()),
      training_scores_(*trainer.runtime.device, scores_type()) {
  spacing_.fill(float(description.spacing));
  std::vector<Graph> graphs;
  const auto add = [&](Graph graph) {
    graphs.push_back(std::move(graph));
    return graphs.size() - 1;
  };
  for (int index = 0; index < std::ssize(data_->cases); ++index) {
    if (!uses(index)) continue;
    const PreparedCase& one = data_->cases[index];
    const StoredCase stored(data_->files_of(one).name, one.grid.size(), one.min_intensity);
    stored.image.place_in(loader_.field(0), loader_.offset(index, 0));
    stored.labels.place_in(loader_.field(1), loader_.offset(index, 0));
    of_case_[index] = add(one.validation ? validation_graph(stored) : augmentation_graph(stored));
    if (!one.validation && !of_size_.contains(stored.size()))
      of_size_[stored.size()] = add(step_graph(stored.size()));
  }
  for (const int samples :
       std::set{batch_size_at(0), batch_size_at(trainer.plan.steps_per_epoch - 1)}) {
    if (accumulates_) of_batch_size_[samples] = add(update_graph(samples));
  }
  programs_ = Program::untuned(std::move(graphs), trainer.runtime);
  if (pnet) with_model_context(*pnet, [&] { cascade.pnet_store().load(pnet->weights); });
}

// An epoch takes each case once, so its last batch may be short.
int Training::batch_size_at(int64_t step) const {
  const RunPlan& plan = trainer_.plan;
  return std::min(plan.batch,
                  data_->training_cases - int(step % plan.steps_per_epoch) * plan.batch);
}

// A step's samples are dealt to the ranks in turn. Returns -1 if none is left for this rank.
int Training::case_at(int64_t batch) {
  const RunPlan& plan = trainer_.plan;
  const ProcessGroup& group = trainer_.runtime.group;
  const int64_t step = batch / plan.micro_batches;
  const int64_t sample = batch % plan.micro_batches * group.size() + group.rank();
  if (sample >= batch_size_at(step)) return -1;
  return order_.of(step / plan.steps_per_epoch)[step % plan.steps_per_epoch * plan.batch + sample];
}

// Any rank may train on any training case, but each validation case belongs to one rank.
bool Training::uses(int index) const {
  const ProcessGroup& group = trainer_.runtime.group;
  const int validation_index = index - data_->training_cases;
  return validation_index < 0 || validation_index % group.size() == group.rank();
}

SampleSource Training::sample_source() {
  std::vector<int64_t> voxels;
  for (const PreparedCase& one : data_->cases) voxels.push_back(volume(one.grid.size()));
  SampleSource source{"volume",
                      {DType::f32, DType::i16},
                      voxels,
                      [this](int index, std::span<std::byte> to) { data_->read_into(data_->cases[index], to); },
                      1,
                      [this](int64_t batch, int /*position*/) { return case_at(batch); }};
  source.is_used = [this](int index) { return uses(index); };
  return source;
}

Index3 Training::largest(bool validation) const {
  Index3 size{1, 1, 1};
  for (const PreparedCase& one : data_->cases) {
    if (one.validation == validation && volume(one.grid.size()) > volume(size))
      size = one.grid.size();
  }
  return size;
}

void Training::load(int64_t batch) {
  loader_.load(batch);
  if (const int index = case_at(batch); index >= 0) programs_[of_case_[index]].run();
}

void Training::step(const MicroBatch& part) {
  const int parts = trainer_.plan.micro_batches;
  if (const int index = case_at(part.step * parts + part.index); index >= 0)
    programs_[of_size_.at(data_->cases[index].grid.size())].run();
  if (accumulates_ && part.index == parts - 1)
    programs_[of_batch_size_.at(batch_size_at(part.step))].run();
}

Graph Training::augmentation_graph(const StoredCase& stored) {
  Graph graph;
  const Value key =
      sample_key(config_.trainer.seed, stored, graph.read(trainer_.optimizer.step_counter()));
  const Value matrix = emit(ops::SampleAffine{config_.augmentation}, key);
  const Value image = emit(ops::Resample{stored.min_intensity}, graph.read(stored.image), matrix);
  const Value labels = emit(ops::Resample{0}, graph.read(stored.labels), matrix);
  const NetworkInput input = cascade.input(image, simulated_clicks(config_.clicks, labels, key));
  graph.write(input.channels, view_of(input_, stored.size()));
  graph.write(labels, view_of(labels_, stored.size()));
  graph.write(key, key_);
  return graph;
}

Graph Training::step_graph(const Index3& size) {
  Graph graph;
  const Value labels = graph.read(view_of(labels_, size));
  const Value logits = cascade.logits(graph.read(view_of(input_, size)), graph.read(key_));
  if (config_.score_training_steps) {
    const Value scores = emit(ops::ScoreMask{spacing_}, emit(ops::ArgMax{}, logits), labels);
    add_to(accumulates_ ? batch_scores_ : training_scores_, scores);
  }
  if (const Value loss = cross_entropy_loss(logits, labels); accumulates_) {
    trainer_.optimizer.accumulate(loss);
  } else {
    trainer_.optimizer.minimise(loss);
  }
  return graph;
}

// All of a step's collectives are in this graph, so every rank issues the same ones whatever the
// sizes of its volumes.
Graph Training::update_graph(int samples) {
  Graph graph = trainer_.optimizer.update_with_mean(samples);
  add_to(training_scores_, emit(ops::AllReduce{}, graph.read(batch_scores_)));
  graph.write(emit_in(graph, ops::Zeros{scores_type()}), batch_scores_);
  return graph;
}

Graph Training::validation_graph(const StoredCase& stored) {
  Graph graph;
  const Value labels = graph.read(stored.labels);
  const Value key = fixed_key(config_.trainer.seed, stored, graph);
  const NetworkInput input =
      cascade.input(graph.read(stored.image), simulated_clicks(config_.clicks, labels, key));
  const Value logits = cascade.logits(input.channels);
  const Value mask = emit(ops::ArgMax{}, logits);
  graph.write(cross_entropy_loss(logits, labels), loss_);
  graph.write(emit(ops::ScoreMask{spacing_}, mask, labels), scores_);
  graph.write(mask, view_of(mask_, stored.size()));
  if (input.proposal) graph.write(input.proposal, view_of(proposal_, stored.size()));
  return graph;
}

Json Training::training_metrics(const EpochEnd& /*epoch*/) {
  const ScoreSums sums(training_scores_.download());
  training_scores_.upload(HostTensor(DType::f32, training_scores_.type().shape));
  return config_.score_training_steps ? sums.metrics("training_") : Json::object();
}

// The ranks take the cases in turn. Results are added in the order of the cases, so they do not
// depend on the number of ranks.
Json Training::validate(const EpochEnd& epoch, bool /*ema*/) {
  const ProcessGroup& group = trainer_.runtime.group;
  const int end = int(data_->cases.size());
  double loss = 0;
  ScoreSums sums;
  for (int first = data_->training_cases; first < end; first += group.size()) {
    const int own = first + group.rank();
    if (own < end) {
      loader_.load_sample(own);
      programs_[of_case_[own]].run();
    }
    const auto losses = all_gather<float>(group, loss_.download());
    const auto scores = all_gather<float>(group, scores_.download());
    for (int rank = 0; rank < std::min(group.size(), end - first); ++rank) {
      loss += losses[rank][0] / double(end - data_->training_cases);
      sums.add(HostTensor::of(scores[rank]));
    }
    const int64_t number = (epoch.steps_done - 1) / trainer_.plan.steps_per_epoch;
    if (config_.save_validation_masks)
      save_masks(first, run_ / "val_preds" / fmt::format("epoch_{:03}", number));
  }
  Json metrics{{"validation_loss", loss}};
  metrics.update(sums.metrics("validation_"));
  return metrics;
}

// The first rank writes the masks that the ranks have just made, one at a time because they are
// large. They are named as upstream names them, but lie on the grids of their sources.
void Training::save_masks(int first, const fs::path& folder) const {
  const ProcessGroup& group = trainer_.runtime.group;
  for (int owner = 0; owner < std::min(group.size(), int(data_->cases.size()) - first); ++owner) {
    const PreparedCase& one = data_->cases[first + owner];
    const auto save = [&](const Variable& mask, const char* ending) {
      const auto masks = all_gather<int16_t>(
          group, group.rank() == owner ? view_of(mask, one.grid.size()).download() : HostTensor());
      if (!group.is_first()) return;
      make_folder(folder);
      write_mask(folder / (segmentation::as_file_name(data_->files_of(one).name) + ending),
                 one.scan.source, on_source_grid(one.grid.on_source(masks[owner]), one.scan),
                 /*replace=*/true);
    };
    save(mask_, cascade.refines() ? "_rnet_pred.nii.gz" : "_pred.nii.gz");
    if (cascade.refines()) save(proposal_, "_pnet_pred.nii.gz");
  }
}

void Training::save_state(ModelFile& checkpoint) const {
  checkpoint.training_tensors[kTrainingScores] = training_scores_.download();
}

void Training::load_state(const ModelFile& checkpoint) {
  cascade.load(checkpoint.weights);
  const auto scores = checkpoint.training_tensors.find(kTrainingScores);
  if (scores == checkpoint.training_tensors.end() || scores->second.dtype() != DType::f32 ||
      scores->second.shape() != training_scores_.type().shape) {
    refuse("its {} are damaged. Restore it from a copy", kTrainingScores);
  }
  training_scores_.upload(scores->second);
}

}  // namespace ingot::deepigeos
