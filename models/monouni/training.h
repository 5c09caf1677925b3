// The pieces of a MonoUNI run: its sampler, batch, loss, initial weights and validation.
#pragma once

#include "engine/program.h"
#include "kernels/core/random.h"
#include "models/data/loader.h"
#include "models/monouni/scores.h"

namespace ingot::monouni {

// Describes a frame for the kernels, by default without augmentation. The caller sets the offsets
// of its pixels and objects on the device.
kernels::FrameSample frame_sample_of(const Frame& frame,
                                     std::optional<kernels::Canvas> canvas = std::nullopt);
// Returns the frame's objects that fill a slot. They refer to all three arguments.
std::vector<kernels::PlacedObject> placed_objects(const Frame& frame,
                                                  const kernels::FrameSample& frame_sample,
                                                  const kernels::TargetParams& params);

// Chooses the frame and the augmentation of each sample of each step, from the seed alone.
class FrameSampler {
 public:
  struct Draw {
    int frame;
    kernels::Canvas canvas;
  };

  // `batch` is the global batch size.
  FrameSampler(std::span<const Frame> frames, const TrainingConfig& config, int batch);

  Draw at(int64_t step, int sample);

 private:
  std::span<const Frame> frames_;
  uint64_t seed_;
  Augmentation augmentation_;
  kernels::TargetParams params_;
  int batch_, steps_per_pass_;
  EpochOrder order_;
};

// One rank's inputs and targets.
template <class Tensor>
struct BatchOf {
  Tensor image, views, slots, targets, depth_targets, heat;

  std::array<Tensor, 6> parts() const {
    return {image, views, slots, targets, depth_targets, heat};
  }
};
using Batch = BatchOf<Value>;
using StoredBatch = BatchOf<Variable>;

// Emits the ops that augment frames and build their targets. `frame_samples` holds the offsets of
// each frame's data in `objects` and `bytes`.
Batch make_batch(Value frame_samples, Value objects, Value bytes, const TrainingConfig& config,
                 DType dtype);

StoredBatch allocate_batch(int samples, const TrainingConfig& config, DType dtype,
                           const std::function<Variable(const TensorType&)>& allocate);
Batch read_batch(Graph& graph, const StoredBatch& stored);
void write_batch(const Batch& batch, const StoredBatch& stored);

// Allocates room for `count` objects, or for one if that is 0, since a variable cannot be empty.
Variable objects_variable(Device& device, size_t count);

// Returns a loader that fills the batch with augmented frames and their targets.
std::unique_ptr<DataLoader> make_loader(std::span<const Frame> frames, const TrainingConfig& config,
                                        const Shard& shard, const StoredBatch& batch,
                                        Runtime& runtime);

// The seven terms of MonoUNI's loss.
using Term = kernels::WeighTerms;
using Terms = std::array<double, Term::kCount>;

constexpr std::array<const char*, Term::kCount> kTermNames{
    "seg_loss",    "offset2d_loss", "size2d_loss", "offset3d_loss",
    "size3d_loss", "heading_loss",  "depth_loss"};

struct Loss {
  Value total;
  Value terms;  // unweighted, then a step count of 1; all 0 if the total is not finite
};

// Whether the loss is averaged over this rank's samples or over the global batch.
enum class Over : uint8_t { own_samples, all_ranks };

Loss loss_of(Value heat, const RegionHeads& heads, const Batch& batch, Value weights, Over over);
HostTensor weights_tensor(const Terms& weights);
Terms equal_weights();

// The last epoch in which only the 2D terms have any weight.
constexpr int kLastEpochIn2d = 5;

// Hierarchical task learning (Lu et al., 2021): a 3D term gains weight as the terms that it builds
// on stop falling. `history` has each term's mean before training, and then in each epoch so far.
// Returns the weights for the next epoch of a run of `epochs`.
Terms hierarchical_weights(std::span<const Terms> history, int64_t epochs);

// Returns the config with values for network.slots and depth.focal, where those are auto. The slots
// then hold the fullest frame's objects, and the depth bins cover every target. A pretrained
// model's bins are kept if they reach far enough.
TrainingConfig fitted_to(const Dataset& dataset, const TrainingConfig& config,
                         const RunContext& context);

// Adds the details of upstream's schedule, and the frozen and pausable parts.
void adjust_optimizer(RunPlan& plan, const TrainingConfig& config);

// Counts, by class, the training objects that fill a slot without augmentation. Warns of objects
// that cannot be learned.
Json count_targets(const Dataset& dataset, const TrainingConfig& config);

// Loads a pretrained model or backbone over the store's random weights. Warns if a frozen part
// keeps any random weights.
void load_first_weights(const ParameterStore& store, const ModelFile* pretrained,
                        const TrainingConfig& config);

// Computes the loss and the detections of the validation frames with the current weights. It runs
// one frame at a time, so the result does not depend on the number of ranks.
class ValidationPass {
 public:
  struct Result {
    double loss;  // the mean over the frames, with equally weighted terms
    std::vector<std::vector<RoadObject>> detections;
  };

  ValidationPass(std::span<const Frame> frames, const TrainingConfig& config, ParameterStore& store,
                 Runtime& runtime);

  // Each rank runs its shard of the frames, and all get the whole result.
  Result run(float threshold) const;

 private:
  Graph graph_of(const TrainingConfig& config, ParameterStore& store, DType dtype);

  std::span<const Frame> frames_;
  ProcessGroup group_;
  Variable frame_sample_, objects_, pixels_, loss_, detections_;
  Program program_;
};

}  // namespace ingot::monouni
