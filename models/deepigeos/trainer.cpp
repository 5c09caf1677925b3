#include "models/deepigeos/trainer.h"

#include <set>

#include "engine/ops/collectives.h"
#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"
#include "engine/ops/variables.h"
#include "layers/segmentation_loss.h"

namespace ingot::deepigeos {
namespace {

TensorType scores_type() { return TensorType::vector(kernels::MaskScore::kCount); }

Index3 largest(const std::vector<StoredCase>& cases) {
  if (cases.empty()) return {1, 1, 1};
  return std::ranges::max_element(cases, {}, [](auto& c) { return volume(c.size()); })->size();
}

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

// The cases that have no memory of their own take turns in one place.
void share_memory(const Trainer::Cases& cases, Device& device) {
  std::vector<StoredCase> absent;
  for (const auto* list : {&cases.training, &cases.validation})
    std::ranges::copy_if(*list, std::back_inserter(absent),
                         [](const StoredCase& c) { return bool(c.open); });
  const Variable image(device, ops::planes_type(1, 1, largest(absent)));
  const Variable labels(device, ops::labels_type(1, largest(absent)));
  for (const StoredCase& stored : absent) {
    stored.image.place_in(image, 0);
    stored.labels.place_in(labels, 0);
  }
}

}  // namespace

Trainer::Trainer(Cases cases, const Epochs& epochs, const Description& description,
                 const TrainingOptions& options, const OptimizerOptions& update, Runtime& runtime)
    : cascade(options.architecture, description.pnet_width, runtime),
      optimizer(*runtime.device, cascade.store(), update),
      training_scores(*runtime.device, scores_type()),
      cases_(std::move(cases)),
      options_(options),
      accumulates_(epochs.batch() > 1 || runtime.communicator),
      input_(*runtime.device, TensorType::activation(runtime.dtype, 1, largest(cases_.training),
                                                     cascade.input_channels())),
      labels_(*runtime.device, ops::labels_type(1, largest(cases_.training))),
      mask_(*runtime.device, ops::labels_type(1, largest(cases_.validation))),
      proposal_(*runtime.device, mask_.type()),
      key_(ops::key_type()),
      loss_(TensorType::scalar()),
      scores_(scores_type()),
      batch_scores_(scores_type()) {
  spacing_.fill(float(description.spacing));
  share_memory(cases_, *runtime.device);
  std::vector<Graph> graphs;
  const auto add = [&](Graph graph) {
    graphs.push_back(std::move(graph));
    return graphs.size() - 1;
  };
  std::map<Index3, size_t> learning_by_size;
  for (const StoredCase& stored : cases_.training) {
    drawing_.push_back(add(drawing_graph(stored)));
    if (!learning_by_size.contains(stored.size()))
      learning_by_size[stored.size()] = add(learning_graph(stored.size()));
    learning_.push_back(learning_by_size[stored.size()]);
  }
  for (const StoredCase& stored : cases_.validation)
    validating_.push_back(add(validating_graph(stored)));
  for (const int samples : std::set{epochs.batch(), epochs.last_batch()}) {
    if (accumulates_) finishing_[samples] = add(finishing_graph(samples));
  }
  programs_ = Program::untuned(std::move(graphs), runtime);
}

void Trainer::draw(int index) const {
  cases_.training[index].bring();
  programs_[drawing_[index]].run();
}

void Trainer::finish_batch(int samples) const {
  if (accumulates_) programs_[finishing_.at(samples)].run();
}

HostTensor Trainer::validate(int index) const {
  cases_.validation[index].bring();
  programs_[validating_[index]].run();
  return loss_.download();
}

HostTensor Trainer::mask(int index, bool proposal) const {
  return view_of(proposal ? proposal_ : mask_, cases_.validation[index].size()).download();
}

Graph Trainer::drawing_graph(const StoredCase& stored) {
  Graph graph;
  const Value key = sample_key(options_.seed, stored, graph.read(optimizer.step_counter()));
  const Value matrix = emit(ops::SampleAffine{options_.augmentation}, key);
  const Value image = emit(ops::Resample{stored.darkest}, graph.read(stored.image), matrix);
  const Value labels = emit(ops::Resample{0}, graph.read(stored.labels), matrix);
  const NetworkInput input = cascade.input(image, simulated_clicks(options_.clicks, labels, key));
  graph.write(input.channels, view_of(input_, stored.size()));
  graph.write(labels, view_of(labels_, stored.size()));
  graph.write(key, key_);
  return graph;
}

Graph Trainer::learning_graph(const Index3& size) {
  Graph graph;
  const Value labels = graph.read(view_of(labels_, size));
  const Value logits = cascade.logits(graph.read(view_of(input_, size)), graph.read(key_));
  if (options_.score_training_steps) {
    const Value scores = emit(ops::ScoreMask{spacing_}, emit(ops::ArgMax{}, logits), labels);
    add_to(accumulates_ ? batch_scores_ : training_scores, scores);
  }
  const Value loss = cross_entropy_loss(logits, labels);
  if (accumulates_) {
    optimizer.accumulate(loss);
  } else {
    optimizer.minimise(loss);
  }
  return graph;
}

// All of a step's collectives are here, so they are the same whatever a rank's samples were.
Graph Trainer::finishing_graph(int samples) {
  Graph graph = optimizer.update_with_mean(samples);
  add_to(training_scores, emit(ops::AllReduce{}, graph.read(batch_scores_)));
  graph.write(emit_in(graph, ops::Zeros{scores_type()}), batch_scores_);
  return graph;
}

Graph Trainer::validating_graph(const StoredCase& stored) {
  Graph graph;
  const Value labels = graph.read(stored.labels);
  const Value key = fixed_key(options_.seed, stored, graph);
  const NetworkInput input =
      cascade.input(graph.read(stored.image), simulated_clicks(options_.clicks, labels, key));
  const Value logits = cascade.logits(input.channels);
  const Value mask = emit(ops::ArgMax{}, logits);
  graph.write(cross_entropy_loss(logits, labels), loss_);
  graph.write(emit(ops::ScoreMask{spacing_}, mask, labels), scores_);
  graph.write(mask, view_of(mask_, stored.size()));
  if (input.proposal) graph.write(input.proposal, view_of(proposal_, stored.size()));
  return graph;
}

}  // namespace ingot::deepigeos
