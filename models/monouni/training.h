// The pieces of a MonoUNI run: its sampler, batch, loss, first weights, validation and modules.
#pragma once

#include "engine/program.h"
#include "engine/runtime.h"
#include "kernels/core/random.h"
#include "models/data/loader.h"
#include "models/model_file.h"
#include "models/monouni/config.h"
#include "models/monouni/dataset.h"
#include "models/monouni/scores.h"
#include "models/training/trainer.h"

namespace ingot::monouni {

// Which frame each sample of each step shows, and on what canvas. It depends on the seed alone.
kernels::Canvas draw_canvas(const Frame& frame, const Augmentation& chances,
                            kernels::Random& random);
// With no place on a device yet.
kernels::FrameSample frame_sample_of(const Frame& frame, const kernels::Canvas& canvas);
// Of those that have a slot.
std::vector<kernels::PlacedObject> placed_objects(const Frame& frame,
                                                  const kernels::FrameSample& frame_sample,
                                                  const kernels::TargetParams& params);

class Draws {
 public:
  struct Draw {
    int frame;
    kernels::Canvas canvas;
  };

  // `batch` is over all ranks.
  Draws(std::span<const Frame> frames, const TrainingConfig& config, int batch);

  Draw at(int64_t step, int sample);

 private:
  std::span<const Frame> frames_;
  uint64_t seed_;
  Augmentation chances_;
  kernels::TargetParams params_;
  int batch_, steps_per_pass_;
  EpochOrder order_;
};

// One rank's samples with their targets, and the ops that make them from frames on the device.
template <class Tensor>
struct BatchOf {
  Tensor image, views, slots, targets, depth_targets, heat;

  std::array<Tensor, 6> parts() const {
    return {image, views, slots, targets, depth_targets, heat};
  }
};
using Batch = BatchOf<Value>;
using StoredBatch = BatchOf<Variable>;

// `frame_samples` say where their objects and pixels lie in the other two.
Batch make_batch(Value frame_samples, Value objects, Value bytes, const TrainingConfig& config,
                 DType dtype);

StoredBatch allocate_batch(int samples, const TrainingConfig& config, DType dtype,
                           const std::function<Variable(const TensorType&)>& allocate);
Batch read_batch(Graph& graph, const StoredBatch& stored);
void write_batch(const Batch& batch, const StoredBatch& stored);

// Never empty, since a variable cannot be.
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
  Value terms;  // unweighted, and followed by a 1. All are 0 if the total is not finite
};

enum class Over : uint8_t { own_samples, all_ranks };

Loss loss_of(Value heat, const RegionHeads& heads, const Batch& batch, Value weights, Over over);
HostTensor weights_tensor(const Terms& weights);
Terms equal_weights();

// Hierarchical task learning (Lu et al., 2021): a 3D term gains weight as the terms that it builds
// on stop falling.
constexpr int kLastEpochIn2d = 5;

// `history` has each term's mean before training, and then in each epoch so far. The weights are
// for the next one, of a run of `epochs`.
Terms hierarchical_weights(std::span<const Terms> history, int64_t epochs);

// With values for network.slots and depth.focal, where those are auto. The slots hold the fullest
// frame, and the depth bins every target. A pretrained model's bins stay if they do.
TrainingConfig fitted_to(const Dataset& dataset, const TrainingConfig& config,
                         const RunContext& context);

// Adds the details of upstream's schedule, and the frozen and pausable parts.
void adjust_optimizer(RunPlan& plan, const TrainingConfig& config);

// The training objects that fill a slot without augmentation, by class. Warns of those that are
// lost.
Json count_targets(const Dataset& dataset, const TrainingConfig& config);

// Puts what a whole model or a backbone has over the store's random weights. Warns of a frozen part
// that keeps any of those.
void load_first_weights(const ParameterStore& store, const ModelFile* pretrained,
                        const TrainingConfig& config);

// The loss and the detections of the held-out frames, with the weights that are being trained. It
// takes one frame at a time, so the number of ranks changes nothing.
class Validator {
 public:
  struct Result {
    double loss;  // a frame's mean, with equal weights
    std::vector<std::vector<RoadObject>> found;
  };

  Validator(std::span<const Frame> frames, const TrainingConfig& config, ParameterStore& store,
            Runtime& runtime);

  // Every rank takes its share, and gets the whole result.
  Result run(float threshold) const;

 private:
  Graph graph_of(const TrainingConfig& config, ParameterStore& store, DType dtype);

  std::span<const Frame> frames_;
  ProcessGroup group_;
  Variable frame_sample_, objects_, pixels_, loss_, found_;
  Program program_;
};

// The step alone, which is all that a benchmark needs.
class Network : public Module {
 public:
  Network(Trainer& trainer, const TrainingConfig& config);

  void complete(ModelFile& model, int64_t steps_done) const override {
    model.weights = with_batch_counters(std::move(model.weights), steps_done);
  }

  const StoredBatch batch;

 protected:
  // Also adds each term of the loss, and a count of 1, to `term_sums_`.
  Value loss(const Scope& scope) const;
  void weigh(const Terms& weights);

  TrainingConfig config_;
  Terms weights_{};
  Variable device_weights_, term_sums_;
};

// `always_ramps` is for a run of format 1, which ramps up the 3D terms however short it is.
std::unique_ptr<Module> make_training(Trainer& trainer, std::shared_ptr<const Dataset> dataset,
                                      const TrainingConfig& config, const Evaluator& scorer,
                                      fs::path run, bool always_ramps);

}  // namespace ingot::monouni
